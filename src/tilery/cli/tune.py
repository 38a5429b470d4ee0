"""`tilery tune`: searches for a faster schedule than the automatic one."""

from __future__ import annotations

import argparse
import math
import re
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import Context, copy_context
from statistics import median

from tilery.cli import flags, invocation
from tilery.cli.files import check_writable, write_atomically
from tilery.ir import plural
from tilery.support.progress import showing_progress, stage
from tilery.timing import duration_text, silenced
from tilery.tools.tuning import Search

_UNITS = {"ms": 1e-3, "s": 1, "": 1, "m": 60, "min": 60, "h": 3600}
_BAR_WIDTH = 20


def duration(text: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?([a-z]*)", text, re.ASCII)
    if not match or match[2] not in _UNITS or not 0 < float(match[1]) < math.inf:
        raise argparse.ArgumentTypeError(f"expected a time such as 30s, 5m or 1h, but got '{text}'")
    return float(match[1]) * _UNITS[match[2]]


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("tilery tune", description="Search for a faster schedule.")
    flags.add_compile_options(parser, no_auto=False)
    flags.add_call_options(parser)
    parser.add_argument(
        "--budget", type=duration, default=60.0, metavar="TIME", help="how long to search (default: 60s)"
    )
    parser.add_argument("--output", "-o", default="-", metavar="FILE", help="write the schedule to FILE")
    options = flags.parse(parser, argv)
    check_writable(options.output, sources=flags.files_read(options))

    started, interrupted = time.monotonic(), threading.Event()
    with showing_progress(), silenced():
        stage("compiling the default")
        call = invocation.prepare(options)
        settings = flags.settings(options)
        search = Search(call.module, call.function.sym_name, call.arguments, settings, abs(options.seed))

        with_line = copy_context()

        def stop() -> bool:
            filled = min(int((time.monotonic() - started) / options.budget * _BAR_WIDTH), _BAR_WIDTH)
            bar = f"[{'#' * filled:.<{_BAR_WIDTH}}] {search.tried} tried, best {search.gain:.2f}x"
            with_line.run(stage, bar)
            return interrupted.is_set()

        with _noting_interrupts(interrupted):
            # In a context of its own, so that the stages of each compile don't replace the bar.
            Context().run(search.run, max(options.budget - (time.monotonic() - started), 0), stop)
    write_atomically(options.output, str(search.best.schedule))
    print("\n".join(_summary(search, call.function.sym_name, interrupted.is_set())), file=sys.stderr)
    if interrupted.is_set():
        raise KeyboardInterrupt
    return 0


@contextmanager
def _noting_interrupts(interrupted: threading.Event) -> Iterator[None]:
    """The first Ctrl-C only sets the event, since a finalizer could swallow an exception."""

    def note(number: int, frame: object) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()

    previous = signal.signal(signal.SIGINT, note)
    try:
        yield
    except KeyboardInterrupt:
        interrupted.set()
    finally:
        signal.signal(signal.SIGINT, previous)


def _summary(search: Search, entry: str, was_interrupted: bool) -> Iterator[str]:
    tried = plural(search.tried, "candidate")
    if was_interrupted:
        tried += " and an interrupt"
    if not search.default.decisions:
        yield f"@{entry} leaves the automatic scheduler nothing to choose, so the schedule is the default"
    elif search.standing is None:
        yield f"@{entry}: {duration_text(search.default_time)}; the default is the best, after {tried}"
    else:
        before = median(search.standing.holder)
        times = f"{duration_text(before)} -> {duration_text(before / search.gain)}"
        yield f"@{entry}: {times}, {search.gain:.2f}x the default's speed, after {tried}"
    for decision in search.best.decisions.values():
        if changes := decision.changes():
            place = f" at {decision.location}" if decision.location else ""
            yield f"  {decision.subject}{place}: {changes}"
    if search.rejected:
        count = plural(len(search.rejected), "candidate")
        yield f"note: {count} failed or gave another answer; the first: {search.rejected[0]}"
