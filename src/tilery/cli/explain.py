"""`tilery explain`: shows what the automatic scheduler decided."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from tilery import api, pipeline, runtime
from tilery.cli.files import write_atomically
from tilery.cli.invocation import positive
from tilery.syntax.sources import read_source


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("tilery explain", description="Show how a file is scheduled.")
    parser.add_argument("file", help="the MLIR file, or - for standard input")
    parser.add_argument(
        "--schedule",
        action="store_true",
        required=True,
        help="print the whole schedule: the file's own, and then the automatic one",
    )
    parser.add_argument("--no-schedule", action="store_true", help="ignore the schedule in the file")
    parser.add_argument("--threads", type=positive, metavar="N", help="schedule for N threads")
    parser.add_argument("--strict", action="store_true", help="keep the order of floating-point arithmetic")
    parser.add_argument("--output", "-o", default="-", metavar="FILE", help="write to FILE")
    options = parser.parse_args(argv)
    threads = options.threads or runtime.available_cpus()
    settings = pipeline.Options(
        runtime.host_target(), threads, not options.no_schedule, strict=options.strict
    )
    write_atomically(
        options.output, str(pipeline.whole_schedule(api.parse(read_source(options.file)), settings))
    )
    return 0
