"""Measures what this machine's cores can do at most: FMAs on registers, and reads from caches and memory."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from tilery import api, runtime
from tilery.target.processor import MIB
from tilery.timing import sample_times

_FMA = "%next = vector.fma %sum, %factor, %factor : {vector}"
_READ = "%x = vector.load %data[%task, %i] : {data}, {vector}\n%next = arith.addf %sum, %x : {vector}"
_FMA_STEPS, _TASKS_PER_THREAD = 50_000, 4
_ROUNDS = 5
_MEMORY_BYTES = 256 * MIB


class Peaks(NamedTuple):
    flops: float  # a second, in f32
    cache_bytes: float  # a second, from the last-level cache
    memory_bytes: float


class Trial(NamedTuple):
    amount: int  # of operations or bytes, in one call
    call: Callable[[], object]


def fma_trial(threads: int, steps: int = _FMA_STEPS) -> Trial:
    target, tasks = runtime.host_target(), threads * _TASKS_PER_THREAD
    # Enough sums to hide the latency, with no spills.
    lanes = target.vector_registers * 3 // 4 * target.vector_bytes // 4
    return Trial(2 * lanes * steps * tasks, _compiled_loops(threads, lanes, lanes, steps, _FMA))


def reading_trial(threads: int, size: int) -> Trial:
    """Reads about so many bytes, from whichever cache holds them."""
    tasks, lanes = threads * _TASKS_PER_THREAD, 8 * runtime.host_target().vector_bytes // 4
    steps = max(size // tasks // (4 * lanes), 1)
    return Trial(4 * tasks * steps * lanes, _compiled_loops(threads, steps * lanes, lanes, steps, _READ))


def _compiled_loops(threads: int, length: int, lanes: int, steps: int, update: str) -> Callable[[], object]:
    tasks = threads * _TASKS_PER_THREAD
    main = api.compile(_loops(tasks, length, lanes, steps, update), threads=threads)["main"]
    return partial(main, np.ones((tasks, length), np.float32))


def measure_peaks(threads: int | None = None, seconds: float = 1.0) -> Peaks:
    """Each is the best of many runs, which take about `seconds` in all."""
    threads = threads or runtime.available_cpus()
    beyond_l2 = 4 * threads * runtime.host_target().l2_bytes
    sizes = beyond_l2, 2 * beyond_l2, _MEMORY_BYTES
    trials = [fma_trial(threads), *(reading_trial(threads, size) for size in sizes)]
    # They take turns, so that a spell in which another program has a core doesn't spoil all of one's runs.
    turn = seconds / _ROUNDS / len(trials)
    rates = [[amount / sample_times(call, turn, 1)[0] for amount, call in trials] for _ in range(_ROUNDS)]
    flops, nearer, further, memory = map(max, zip(*rates))
    return Peaks(flops, max(nearer, further), memory)


def _loops(tasks: int, length: int, lanes: int, steps: int, update: str) -> str:
    """A loop for each task, in which `update` computes %next from %sum and the task's row of %data."""
    vector, data = f"vector<{lanes}xf32>", f"memref<{tasks}x{length}xf32>"
    return f"""
    func.func @main(%data: {data}) {{
      %first = arith.constant 0 : index
      %stride = arith.constant {lanes} : index
      %end = arith.constant {steps * lanes} : index
      scf.forall (%task) in ({tasks}) {{
        %start = vector.load %data[%task, %first] : {data}, {vector}
        %factor = arith.constant dense<0.5> : {vector}
        %total = scf.for %i = %first to %end step %stride iter_args(%sum = %start) -> {vector} {{
          {update.format(data=data, vector=vector)}
          scf.yield %next : {vector}
        }}
        vector.store %total, %data[%task, %first] : {data}, {vector}
      }}
      return
    }}"""
