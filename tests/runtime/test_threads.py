import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers.compiling import compiled, generated
from runtime.native_programs import parallel_loop

from tilery import runtime
from tilery.codegen.abi import Fault
from tilery.ir.diagnostics import Error
from tilery.runtime import loader

COUNT = """
  %block = call ptr @tilery_alloc(ptr %ctx, i64 %i)
  atomicrmw add ptr %cell, i64 1 monotonic
  call void @tilery_free(ptr %ctx, ptr %block)"""
CALL_HOST = """
  %site = trunc i64 %i to i32
  call i32 @tilery_host(ptr %ctx, i32 %site, ptr %ctx)"""


@pytest.fixture(autouse=True)
def four_cpus(monkeypatch):
    monkeypatch.setattr(loader, "available_cpus", lambda: 4)


def meeting(size, **options):
    """A loop that finishes only if `size` threads are in it at once, and the thread of each iteration."""
    barrier, seen = threading.Barrier(size), {}

    def host(site, address):
        seen[site] = threading.get_ident()
        barrier.wait(20)

    return parallel_loop(CALL_HOST, host=host, **options), seen


def test_each_iteration_runs_once_from_several_python_threads():
    count = parallel_loop(COUNT)

    def check(seed):
        for size in (2 ** np.random.default_rng(seed).uniform(0, 11, 100)).astype(int) - 1:
            cells = np.zeros(size, np.int64)
            count(cells)
            assert (cells == 1).all()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(check, range(3)))


def test_sleeping_workers_wake():
    meet, seen = meeting(4)
    for _ in range(3):
        meet(np.zeros(4, np.int64))
        assert len(set(seen.values())) == 4 and seen[0] == threading.get_ident()
        time.sleep(0.005)


@pytest.mark.parametrize("threads", [1, 2])
def test_threads_is_a_limit(threads):
    seen = set()
    loop = parallel_loop(
        CALL_HOST, threads=threads, host=lambda *_: (seen.add(threading.get_ident()), time.sleep(0.001))
    )
    loop(np.zeros(20, np.int64))
    assert 1 <= len(seen) <= threads


def test_nested_loops_run_inline():
    inner = """
    define internal i32 @inner(ptr %ctx, ptr %cell, i64 %begin, i64 %end) {
      %length = sub i64 %end, %begin
      atomicrmw add ptr %cell, i64 %length monotonic
      ret i32 0
    }"""
    cells = np.zeros(100, np.int64)
    parallel_loop("call i32 @tilery_parallel(ptr %ctx, ptr @inner, ptr %cell, i64 %i)", inner)(cells)
    assert cells.tolist() == list(range(100))


def test_a_fault_in_any_share_is_raised_and_leaks_nothing():
    step = """
      %leftover = call ptr @tilery_alloc(ptr %ctx, i64 8)
      %value = load i64, ptr %cell
      %bad = icmp ne i64 %value, 0
      br i1 %bad, label %fail, label %fine
    fail:
      call void @tilery_fail(ptr %ctx, i32 0, i64 %i, i64 0, i64 0)
      ret i32 1
    fine:"""
    check, before = parallel_loop(step, faults=[Fault("bad at {0}")]), runtime.live_blocks()
    for position in range(0, 1000, 111):
        with pytest.raises(Error, match=f"bad at {position}$"):
            check((np.arange(1000) == position).astype(np.int64))
        check(np.zeros(1000, np.int64))
    assert runtime.live_blocks() <= before


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_during_a_call_gets_a_pool_of_its_own():
    inside, release = threading.Event(), threading.Event()
    blocked = parallel_loop(CALL_HOST, host=lambda *_: (inside.set(), release.wait(20)))
    meet, seen = meeting(4)
    caller = threading.Thread(target=blocked, args=(np.zeros(4, np.int64),))
    caller.start()
    assert inside.wait(20)
    child = os.fork()
    if child == 0:
        status = 1
        try:
            signal.alarm(30)
            meet(np.zeros(4, np.int64))
            status = len(set(seen.values())) != 4
        finally:
            os._exit(status)
    release.set()
    caller.join()
    assert os.waitpid(child, 0)[1] == 0


def test_a_threads_buffers_need_no_block():
    text = """
    func.func @f(%out: memref<8xf32>) {
      scf.forall (%i) in (8) {
        %own = memref.alloc() : memref<100000xf32>
        %number = arith.index_cast %i : index to i32
        %x = arith.sitofp %number : i32 to f32
        linalg.fill ins(%x : f32) outs(%own : memref<100000xf32>)
        %total = memref.subview %out[%i] [1] [1] : memref<8xf32> to memref<f32, strided<[], offset: ?>>
        linalg.reduce { arith.addf } ins(%own : memref<100000xf32>)
          outs(%total : memref<f32, strided<[], offset: ?>>) dimensions = [0]
        memref.dealloc %own : memref<100000xf32>
      }
      return
    }"""
    llvm = generated(text).native.llvm
    assert "call i32 @tilery_parallel" in llvm and "call ptr @tilery_alloc" not in llvm
    compiled(text).f(out := np.zeros(8, np.float32))
    assert out.tolist() == list(range(0, 800_000, 100_000))
