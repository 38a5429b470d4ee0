"""The scheduler's decisions follow from the target's numbers, and from nothing else about it."""

import math
from dataclasses import replace

import pytest

import tilery
from benchmarks.race import kernels
from tilery.autoschedule.planning import plan_kernel
from tilery.autoschedule.workload import Workload
from tilery.dialects import linalg
from tilery.driver import compiler
from tilery.driver.options import Options
from tilery.target.processor import AVX2, NEON


def plan(kernel, target):
    op = tilery.parse(kernel.mlir()).walk(linalg.StructuredOp)[-1]
    return plan_kernel(Workload(op, target, strict=False), 2)


@pytest.mark.parametrize("kernel", [kernels.dense_layer(96, 200, 300), kernels.softmax(64, 300)])
def test_the_processors_name_decides_nothing(kernel):
    def schedule(target):
        return str(compiler.whole_schedule(tilery.parse(kernel.mlir()), Options(target, 4)))

    disguised = replace(NEON, triple=AVX2.triple, cpu=AVX2.cpu, features=AVX2.features)
    assert schedule(disguised) == schedule(NEON) != schedule(AVX2)


def test_dearer_threads_are_started_for_more_work_only():
    kernel = kernels.row_sums(512, 512)
    assert plan(kernel, AVX2).threads
    assert not plan(kernel, replace(AVX2, least_parallel_cycles=10**6)).threads


def test_a_longer_latency_gets_more_accumulators():
    def accumulators(latency):
        target = replace(AVX2, core=replace(AVX2.core, accumulate_latency=latency))
        return math.prod(plan(kernels.greatest(512), target).registers)

    assert accumulators(1) < accumulators(5) < accumulators(16)


def test_a_smaller_cache_gets_narrower_blocks():
    def width(l2_bytes):
        found = plan(kernels.matmul("square", 2048, 2048, 2048), replace(AVX2, l2_bytes=l2_bytes))
        return found.threads[found.lanes]

    assert width(2**18) < width(2**21)
