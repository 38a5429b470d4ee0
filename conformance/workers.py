"""Runs a job on each of many items, in processes that may crash or hang without ending the whole run."""

from __future__ import annotations

import multiprocessing
import os
import resource
import time
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple, TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_SECONDS_PER_ITEM = 60
_SECONDS_PER_POLL = 1
_BYTES_PER_WORKER = 8 << 30


class Crash(NamedTuple):
    reason: str


def run_each(
    job: Callable[[Item], Answer], items: Sequence[Item], count: int = CORES
) -> list[Answer | Crash]:
    answers: dict[int, Answer | Crash] = {}
    waiting = list(reversed(range(len(items))))
    workers = [_Worker(job, items) for _ in range(min(count, len(items)))]
    try:
        while len(answers) < len(items):
            for worker in workers:
                if worker.position is None and waiting:
                    worker.give(waiting.pop())
            wait([worker.pipe for worker in workers], timeout=_SECONDS_PER_POLL)
            for worker in workers:
                worker.collect(answers)
    finally:
        for worker in workers:
            worker.stop()
    return [answers[position] for position in range(len(items))]


class _Worker:
    def __init__(self, job: Callable[[Any], Any], items: Sequence[Any]) -> None:
        self._job, self._items = job, items
        self.position: int | None = None
        self._start()

    def _start(self) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(
            target=self._serve, args=(theirs,), daemon=True
        )
        self._process.start()
        theirs.close()

    def _serve(self, pipe: Connection) -> None:
        self.pipe.close()
        resource.setrlimit(resource.RLIMIT_DATA, (_BYTES_PER_WORKER, _BYTES_PER_WORKER))
        while True:
            item = self._items[pipe.recv()]
            try:
                pipe.send(self._job(item))
            except Exception as error:
                frame = traceback.extract_tb(error.__traceback__)[-1]
                pipe.send(
                    Crash(f"{error!r:.200} at {frame.filename.rpartition('tilery/')[2]}:{frame.lineno}")
                )

    def give(self, position: int) -> None:
        self.position, self._waited, self._polled = position, 0.0, time.monotonic()
        self.pipe.send(position)

    def collect(self, answers: dict[int, Any]) -> None:
        is_ready = self.pipe.poll()
        if self.position is None:
            return
        # A long gap between two polls means that the run was suspended, which is not the job's time.
        now = time.monotonic()
        self._waited, self._polled = self._waited + min(now - self._polled, 2 * _SECONDS_PER_POLL), now
        if not is_ready and self._waited <= _SECONDS_PER_ITEM:
            return
        try:
            answer = self.pipe.recv() if is_ready else self._restart(f"took more than {_SECONDS_PER_ITEM} s")
        except (EOFError, ConnectionError):
            self._process.join()
            answer = self._restart(f"the process died with status {self._process.exitcode}")
        answers[self.position], self.position = answer, None

    def _restart(self, reason: str) -> Crash:
        self.stop()
        self._start()
        return Crash(reason)

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self.pipe.close()
