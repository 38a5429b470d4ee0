"""Calls that use mutable globals take turns, compiled or interpreted."""

import contextlib
import io
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers.processes import in_child

import tilery

T, M = "tensor<20000xi32>", "memref<20000xi32>"
COUNTERS = {
    "ml_program": f"""
    ml_program.global private mutable @count(dense<0> : {T}) : {T}
    func.func @bump() -> {T} {{
      %one = arith.constant dense<1> : {T}
      %old = ml_program.global_load @count : {T}
      %new = arith.addi %old, %one : {T}
      ml_program.global_store @count = %new : {T}
      return %new : {T}
    }}""",
    "memref": f"""
    memref.global "private" @count : {M} = dense<0>
    memref.global "private" constant @one : {M} = dense<1>
    func.func @bump() -> {M} {{
      %count = memref.get_global @count : {M}
      %one = memref.get_global @one : {M}
      linalg.add ins(%count, %one : {M}, {M}) outs(%count : {M})
      return %count : {M}
    }}""",
}
PRINTING = """
memref.global "private" @count : memref<i32> = dense<0>
func.func @bump(%is_fine: i1) -> i32 {
  %count = memref.get_global @count : memref<i32>
  cf.assert %is_fine, "not fine"
  %old = memref.load %count[] : memref<i32>
  vector.print %old : i32
  %one = arith.constant 1 : i32
  %new = arith.addi %old, %one : i32
  memref.store %new, %count[] : memref<i32>
  return %new : i32
}
func.func @same(%x: i32) -> i32 { return %x : i32 }"""

both_ways = pytest.mark.parametrize("build", [tilery.compile, tilery.interpret])


def counter(build, kind):
    type = T if kind == "ml_program" else M
    return build(f"""{COUNTERS[kind]}
    func.func @by_value() -> {type} {{
      %f = func.constant @bump : () -> {type}
      %r = func.call_indirect %f() : () -> {type}
      return %r : {type}
    }}""")


def on_print(action):
    stream = io.StringIO()
    stream.write = lambda text: action()
    return contextlib.redirect_stdout(stream)


@both_ways
@pytest.mark.parametrize("kind", COUNTERS)
def test_each_call_from_several_threads_sees_a_count_of_its_own(build, kind):
    program = counter(build, kind)

    def counts(name):
        results = (program[name]() for _ in range(300))
        return [(int(each.min()), int(each.max())) for each in results]

    with ThreadPoolExecutor(4) as pool:
        seen = sorted(pair for pairs in pool.map(counts, ["bump", "by_value"] * 2) for pair in pairs)
    assert seen == [(n, n) for n in range(1, 1201)]


@both_ways
def test_a_fault_ends_the_turn_and_a_call_inside_a_call_is_refused(build):
    program = build(PRINTING)

    def check():
        with pytest.raises(tilery.Error, match="not fine"):
            program.bump(False)
        with on_print(lambda: program.bump(True)), pytest.raises(tilery.Error, match=r":3:1: .*same thread"):
            program.bump(True)
        with on_print(lambda: program.same(1)):
            assert program.bump(True) == 1

    in_child(check)


@both_ways
def test_a_child_gets_whole_globals_while_threads_change_them(build):
    program, stop = counter(build, "memref"), threading.Event()

    def keep_calling():
        while not stop.is_set():
            program.bump()

    def check():
        first = program.bump()
        assert (first == first[0]).all() and np.array_equal(program.bump(), first + 1)

    with ThreadPoolExecutor(2) as pool:
        calls = [pool.submit(keep_calling) for _ in range(2)]
        try:
            for _ in range(10):
                in_child(check)
        finally:
            stop.set()
        assert [call.result() for call in calls] == [None, None]


@both_ways
def test_a_child_refuses_globals_that_a_long_call_was_using(build):
    program, inside, release = build(PRINTING), threading.Event(), threading.Event()

    def check():
        assert program.same(4) == 4
        for _ in range(2):
            with pytest.raises(tilery.Error, match="forked during a call"):
                program.bump(True)

    with on_print(lambda: (inside.set(), release.wait(100))), ThreadPoolExecutor(1) as pool:
        call = pool.submit(program.bump, True)
        assert inside.wait(100)
        try:
            in_child(check)
        finally:
            release.set()
        assert call.result() == 1 and program.bump(True) == 2
