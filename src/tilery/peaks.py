"""Measures what this machine's cores can do at most: FMAs on registers, and reads from caches and memory."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tilery import api, runtime
from tilery.codegen.target import MIB
from tilery.timing import sample_times

_FMA = "%next = vector.fma %sum, %factor, %factor : {vector}"
_READ = "%x = vector.load %data[%task, %i] : {data}, {vector}\n%next = arith.addf %sum, %x : {vector}"
_FMA_STEPS, _TASKS_PER_THREAD = 50_000, 4
_MEMORY_BYTES = 256 * MIB


class Peaks(NamedTuple):
    flops: float  # a second, in f32
    cache_bytes: float  # a second, from the last-level cache
    memory_bytes: float


def measure_peaks(threads: int | None = None, seconds: float = 1.0) -> Peaks:
    """Each is the best of many runs, which take about `seconds` in all."""
    threads, target = threads or runtime.available_cpus(), runtime.host_target()
    width, tasks = target.vector_bytes // 4, threads * _TASKS_PER_THREAD

    def best_time(length: int, lanes: int, steps: int, update: str) -> float:
        main = api.compile(_loops(tasks, length, lanes, steps, update), threads=threads)["main"]
        data = np.ones((tasks, length), np.float32)
        return sample_times(lambda: main(data), seconds / 4)[0]

    def read_rate(size: int) -> float:
        lanes = 8 * width
        steps = max(size // tasks // (4 * lanes), 1)
        return 4 * tasks * steps * lanes / best_time(steps * lanes, lanes, steps, _READ)

    lanes = target.vector_registers * 3 // 4 * width
    flops = 2 * lanes * _FMA_STEPS * tasks / best_time(lanes, lanes, _FMA_STEPS, _FMA)
    beyond_l2 = 4 * threads * target.l2_bytes
    return Peaks(flops, max(read_rate(beyond_l2), read_rate(2 * beyond_l2)), read_rate(_MEMORY_BYTES))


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
