"""Tilery leaves its process as it found it, and copes with what the process does."""

import ctypes
import gc
import pickle
import platform
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import numpy as np
import pytest
from helpers.processes import in_child, output_of
from runtime.native_programs import parallel_loop

import tilery
from tilery import runtime
from tilery.ir import Source
from tilery.runtime import loader, support
from tilery.syntax import limits

ONES = np.ones(1000, np.float32)
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def scaling(factor, size=1000):
    t = f"tensor<{size}xf32>"
    return f"""func.func @f(%x: {t}) -> {t} {{
      %k = arith.constant dense<{factor:.1f}> : {t}
      %y = arith.mulf %x, %k : {t}
      return %y : {t}
    }}"""


def nested_ifs(depth):
    opening = "".join(f"%r{i} = scf.if %c -> i32 {{\n" for i in range(depth))
    closing = "".join(
        f"scf.yield %r{i + 1} : i32 }} else {{ scf.yield %x : i32 }}\n" for i in range(depth)[::-1]
    )
    return f"""func.func @f(%c: i1, %x: i32) -> i32 {{
      {opening} %r{depth} = arith.muli %x, %x : i32 {closing} return %r0 : i32 }}"""


def compiles_and_runs():
    assert gc.isenabled()
    assert (tilery.compile(scaling(3)).f(ONES) == 3).all()
    assert (tilery.interpret(scaling(4)).f(ONES) == 4).all()


def test_a_child_forked_while_a_thread_compiles_can_compile(monkeypatch):
    monkeypatch.setenv("TILERY_CACHE", "off")
    stop, limit = threading.Event(), sys.getrecursionlimit()
    pickled = pickle.dumps(tilery.compile(scaling(2)).f)

    def keep_compiling():
        while not stop.is_set():
            pickle.loads(pickle.dumps(tilery.interpret(scaling(2)).f))(ONES)
            tilery.compile(scaling(2)).f(ONES)

    def check():
        compiles_and_runs()
        assert (pickle.loads(pickled)(ONES) == 2).all() and sys.getrecursionlimit() == limit

    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(keep_compiling)
        try:
            for delay in np.random.default_rng(0).uniform(0, 0.02, 15):
                time.sleep(delay)
                in_child(check)
        finally:
            stop.set()
        work.result()


@pytest.mark.parametrize("delay", [0.02, 0.2, 0.5])
def test_a_child_forked_during_the_first_compile_can_compile(delay):
    script = f"""if True:
        import threading, time, tilery
        from helpers.processes import in_child
        source = "func.func @f(%x: i32) -> i32 {{ %y = arith.muli %x, %x : i32 return %y : i32 }}"
        def check():
            assert tilery.compile(source).f(3) == 9
        threading.Thread(target=check).start()
        time.sleep({delay})
        in_child(check)
        print("fine")"""
    assert output_of(script, TILERY_CACHE="off") == "fine\n"


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="cached properties have no locks")
def test_a_child_can_use_a_cached_property_that_a_thread_was_computing():
    member = next(each for each in vars(Source).values() if isinstance(each, cached_property))

    def check():
        assert member.lock.acquire(blocking=False)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(member.lock.acquire).result()
        try:
            in_child(check)
        finally:
            pool.submit(member.lock.release).result()


def test_deep_input_works_and_the_recursion_limit_stays():
    script = f"""if True:
        import pickle, sys, tilery
        sys.setrecursionlimit(300)
        text = {nested_ifs(limits.NESTING - 10)!r}
        module = tilery.parse(str(tilery.parse(text)))
        for f in (tilery.compile(module).f, tilery.interpret(module).f, tilery.interpret(text).f):
            print(f(True, 3), pickle.loads(pickle.dumps(f))(False, 3))
        print(bool(tilery.check(text, trials=1)), sys.getrecursionlimit())"""
    assert output_of(script) == "9 3\n" * 3 + "True 300\n"


def test_the_recursion_limit_comes_back_after_an_error_unless_the_user_has_set_it():
    before = sys.getrecursionlimit()
    with pytest.raises(tilery.Error, match="levels deep"):
        tilery.compile(nested_ifs(5 * limits.NESTING))
    assert sys.getrecursionlimit() == before
    try:
        with limits.deep_nesting:
            sys.setrecursionlimit(54321)
        assert sys.getrecursionlimit() == 54321
    finally:
        sys.setrecursionlimit(before)


def on_small_stack(function, kib):
    results = []
    threading.stack_size(kib * 1024)
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results[0]


@linux_only
def test_no_memory_for_a_spare_stack_is_an_error_that_says_so():
    script = """if True:
        import resource, tilery
        from runtime.test_guest import on_small_stack
        f = tilery.compile("func.func @f(%x: i32) -> i32 { return %x : i32 }").f
        def call():
            before = resource.getrlimit(resource.RLIMIT_AS)
            resource.setrlimit(resource.RLIMIT_AS, (1, before[1]))
            try:
                f(3)
            except tilery.Error as error:
                print(error)
            finally:
                resource.setrlimit(resource.RLIMIT_AS, before)
            return f(3)
        print(on_small_stack(call, 256))"""
    said = "out of memory: this thread's stack is small, and a spare one cannot be allocated"
    assert output_of(script, MALLOC_ARENA_MAX="1") == f"{said}\n3\n"


def test_a_thread_with_a_small_stack_can_call_and_compile():
    script = """if True:
        import numpy as np, tilery
        from runtime.test_guest import nested_ifs, on_small_stack
        t = "tensor<88x88xf32>"
        steps = "".join(f"%x{i + 1} = linalg.matmul ins(%x{i}, %w : {t}, {t}) outs(%c : {t}) -> {t} " for i in range(5))
        chain = f"func.func @f(%x0: {t}, %w: {t}, %c: {t}) -> {t} {{ {steps} return %x5 : {t} }}"
        ones, eye = np.ones((88, 88), np.float32), np.eye(88, dtype=np.float32)
        f = tilery.compile(chain).f
        down = tilery.compile('''func.func @f(%n: i32) -> i32 {
          %0 = arith.constant 0 : i32
          %1 = arith.constant 1 : i32
          %ends = arith.cmpi eq, %n, %0 : i32
          %r = scf.if %ends -> i32 { scf.yield %0 : i32 } else {
            %less = arith.subi %n, %1 : i32
            %rest = func.call @f(%less) : (i32) -> i32
            %sum = arith.addi %rest, %n : i32
            scf.yield %sum : i32
          }
          return %r : i32 }''').f
        def endless():
            try:
                down(-1)
            except tilery.Error as error:
                return "nested too deeply" in str(error)
        print(on_small_stack(lambda: f(ones, eye, ones).max(), 32) == 6)
        for kib in (64, 1024):
            print(on_small_stack(lambda: (f(ones, eye, ones).max(), down(10_000), endless()), kib) == (6, 50005000, True))
            print(on_small_stack(lambda: tilery.compile(chain).f(ones, eye, ones).max(), kib) == 6)
            print(on_small_stack(lambda: tilery.compile(nested_ifs(190)).f(True, 3), kib) == 9)
            print(on_small_stack(lambda: tilery.interpret(nested_ifs(190)).f(True, 3), kib) == 9)"""
    assert output_of(script, TILERY_CACHE="off") == "True\n" * 9


def on_four_threads(monkeypatch, step):
    """A parallel loop in which each iteration waits until four threads are in one."""
    monkeypatch.setattr(loader, "available_cpus", lambda: 4)
    barrier = threading.Barrier(4)

    def host(site, address):
        barrier.wait(100)
        step()

    loop = parallel_loop("call i32 @tilery_host(ptr %ctx, i32 0, ptr null)", host=host)
    return lambda: loop(np.zeros(4, np.int64))


def test_workers_round_as_the_caller_does_at_the_time(monkeypatch):
    upward = {"x86_64": 0x800}.get(platform.machine(), 0x400000)
    sums, one, libm = [], float(len("1")), ctypes.CDLL(None)
    loop = on_four_threads(monkeypatch, lambda: sums.append(one + 1e-30 > one))

    def check():
        for mode in (upward, 0, upward, 0):
            libm.fesetround(mode)
            loop()
        assert sums == ([True] * 4 + [False] * 4) * 2

    in_child(check)


def test_workers_block_signals_but_the_caller_keeps_its_mask(monkeypatch):
    masks = {}
    loop = on_four_threads(
        monkeypatch,
        lambda: masks.update({threading.get_ident(): signal.pthread_sigmask(signal.SIG_BLOCK, [])}),
    )
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    loop()
    assert masks.pop(threading.get_ident()) == before and len(masks) == 3
    for mask in masks.values():
        assert {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1} <= mask and signal.SIGSEGV not in mask


def resident_kib():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4


@linux_only
def test_dropped_programs_leave_little_behind():
    script = """if True:
        import gc, tilery
        from runtime.test_guest import ONES, resident_kib, scaling
        def resident_after(factors):
            for factor in factors:
                tilery.compile(scaling(factor)).f(ONES)
            gc.collect()
            return resident_kib()
        before = resident_after(range(40))
        print((resident_after(range(40, 140)) - before) // 100)"""
    assert int(output_of(script, TILERY_CACHE="off")) < 20


def test_a_function_and_its_results_outlive_the_program():
    program = tilery.compile(scaling(5))
    f, first = program.f, program.f(ONES)
    del program
    gc.collect()
    second = f(ONES)
    del f
    gc.collect()
    compiles_and_runs()
    assert (first == 5).all() and (second == 5).all()


@linux_only
def test_the_idle_pool_gives_its_memory_back_but_keeps_blocks_in_steady_use():
    large, small, steady = (tilery.compile(scaling(2, size)).f for size in (2**22, 2**13, 2**20))
    x = np.ones(2**22, np.float32)

    def check():
        pooled, address = support.variable("tilery_pooled_bytes"), steady(x[: 2**20]).ctypes.data
        before = resident_kib()
        results = [large(x) for _ in range(4)] + [small(x[: 2**13]) for _ in range(2000)]
        last = results.pop()
        assert resident_kib() > before + 100_000
        del results
        while resident_kib() > before + 30_000:
            assert steady(x[: 2**20]).ctypes.data == address
            time.sleep(0.1)
        assert pooled.value <= 2**23 and (last == 2).all()

    in_child(check)


def test_the_runtime_compiles_for_both_architectures():
    for triple, instruction in (
        ("x86_64-unknown-linux-gnu", "ldmxcsr"),
        ("aarch64-unknown-linux-gnu", "FPCR"),
    ):
        target = runtime.host.describe_processor(triple, "generic", {})
        assert instruction in runtime.assembly(support.core_text(target), target)
