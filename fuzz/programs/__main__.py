"""python -m fuzz.programs FIRST COUNT: runs the cases with those seeds."""

from __future__ import annotations

import argparse
import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from fuzz.programs.campaign import Report, run_seeds, save_reduced, summary
from fuzz.programs.families import FAMILIES, seeds_of

_BATCH = 500


def _logged(log: Path) -> dict[int, Report]:
    reports = {}
    for line in log.read_text().splitlines():
        with suppress(json.JSONDecodeError):  # a run that is killed may leave half a line
            report = Report(*json.loads(line))
            reports[report.seed] = report
    return reports


def main() -> int:
    parser = argparse.ArgumentParser("python -m fuzz.programs", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, help="how many seeds")
    parser.add_argument(
        "--families", nargs="+", choices=FAMILIES, default=FAMILIES, help="pass over the seeds of the others"
    )
    parser.add_argument("--workers", type=int, default=1, metavar="N", help="run N cases at a time")
    parser.add_argument(
        "--log", type=Path, help="append a line for each case, and skip the cases that passed"
    )
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="write each failing case, reduced")
    parser.add_argument(
        "--optimize-every",
        type=int,
        default=1,
        metavar="N",
        help="run LLVM's optimizer on every Nth seed only",
    )
    options = parser.parse_args()
    os.environ["TILERY_CACHE"] = "off"

    seeds, reports = seeds_of(options.families, options.first, options.count), {}
    if options.log and options.log.exists():
        earlier = _logged(options.log)
        reports = {seed: earlier[seed] for seed in seeds if seed in earlier}
    waiting = [seed for seed in seeds if seed not in reports or reports[seed].failure]
    for start in range(0, len(waiting), _BATCH):
        batch = run_seeds(waiting[start : start + _BATCH], options.workers, options.optimize_every)
        reports |= {report.seed: report for report in batch}
        if options.log:
            options.log.parent.mkdir(parents=True, exist_ok=True)
            with options.log.open("a") as log:
                log.write("".join(f"\n{json.dumps(report)}" for report in batch))
        for report in (report for report in batch if report.failure):
            print(f"seed {report.seed}: {report.failure}", flush=True)
            if options.save:
                save_reduced(report.seed, options.save)
    print(summary(list(reports.values())))
    return any(report.failure for report in reports.values())


if __name__ == "__main__":
    sys.exit(main())
