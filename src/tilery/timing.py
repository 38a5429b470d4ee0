"""Measures how long a call takes."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout

_SHORTEST_SAMPLE = 2e-4  # seconds; quicker calls are timed in batches, so that the clock's cost vanishes


def sample_times(call: Callable[[], object], seconds: float = 1.0, least: int = 3) -> list[float]:
    """Seconds per call, sorted, from about `seconds` of calls after a warm-up of a fifth of that."""
    count, started = 0, time.perf_counter()
    while not count or time.perf_counter() - started < seconds / 5:
        call()
        count += 1
    batch = max(1, int(_SHORTEST_SAMPLE * count / (time.perf_counter() - started)))
    samples: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(samples) < least or time.perf_counter() < deadline:
        started = time.perf_counter()
        for _ in range(batch):
            call()
        samples.append((time.perf_counter() - started) / batch)
    return sorted(samples)


def median_time(call: Callable[[], object], seconds: float = 1.0) -> float:
    samples = sample_times(call, seconds)
    return samples[len(samples) // 2]


@contextmanager
def silenced() -> Iterator[None]:
    """For a function that prints, and is called only to be timed."""
    with open(os.devnull, "w", errors="replace") as nowhere, redirect_stdout(nowhere):
        yield


def duration_text(seconds: float) -> str:
    if seconds >= 1:
        number, unit = seconds, "s"
    elif seconds >= 1e-3:
        number, unit = seconds / 1e-3, "ms"
    else:
        number, unit = seconds / 1e-6, "us"
    has_three_digits = number < 999.5  # more would get an exponent
    return f"{number:.3g} {unit}" if has_three_digits else f"{number:.0f} {unit}"
