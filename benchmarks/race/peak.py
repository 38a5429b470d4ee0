"""Prints what all cores can do at most: FMAs on registers, and reads from the last-level cache."""

import json

from tilery.tools.report.peaks import measure_peaks

if __name__ == "__main__":
    peaks = measure_peaks(seconds=3)
    print(json.dumps({"flops": peaks.flops, "bytes": peaks.cache_bytes}))
