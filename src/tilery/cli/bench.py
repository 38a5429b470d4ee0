"""`tilery bench`: times a compiled function."""

from __future__ import annotations

import argparse
import math
import time
from collections.abc import Sequence
from functools import partial

from tilery.cli import flags, invocation
from tilery.timing import duration_text, sample_times


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("tilery bench", description="Time a compiled function.")
    flags.add_compile_options(parser)
    flags.add_call_options(parser)
    parser.add_argument(
        "--seconds", type=float, default=1.0, metavar="S", help="how long to measure (default: 1)"
    )
    options = flags.parse(parser, argv)
    if not 0 < options.seconds < math.inf:
        parser.error("--seconds needs a positive number")

    call = invocation.prepare(options)
    started = time.perf_counter()
    function = invocation.compiled(call, options)
    compile_time = time.perf_counter() - started
    samples = sample_times(partial(function, *call.arguments), options.seconds)
    median, best, worst = (duration_text(samples[i]) for i in (len(samples) // 2, 0, -1))
    print(f"@{call.function.sym_name}: median {median}, best {best}, worst {worst} in {len(samples)} samples")
    print(f"compiled in {duration_text(compile_time)}")
    return 0
