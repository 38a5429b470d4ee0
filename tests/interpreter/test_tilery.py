"""Tilery's own ops mean the same in the interpreter and in compiled code."""

import numpy as np
import pytest

import tilery
from tilery.driver.pipeline import run_pipeline_until
from tilery.passes.context import Context

VIEW = "memref<?xi32, strided<[?], offset: ?>>"


def both(text):
    return tilery.interpret(text).f, tilery.compile(text, auto=False).f


@pytest.mark.parametrize(
    ("predicate", "holding", "failing"),
    [
        ("eq", (3, 3), (3, 4)),
        ("ne", (3, 4), (3, 3)),
        ("sle", (-5, 2), (2, -5)),
        ("ult", (2, -5), (-5, 2)),
        ("mul", (-(2**62), 2), (2**62, 2)),
    ],
)
def test_a_guard_faults_unless_it_holds_or_a_size_is_zero(predicate, holding, failing):
    for f in both(f"""func.func @f(%a: index, %b: index, %size: index) {{
          tilery.guard "{predicate}" [%a, %b, %size] "got {{0}} and {{1}}"
          return
        }}"""):
        f(*holding, 1)
        f(*failing, 0)
        with pytest.raises(tilery.Error, match=f"got {failing[0]} and {failing[1]}"):
            f(*failing, 1)


def test_tests_of_addresses():
    text = f"""func.func @f(%m: memref<16xi32>, %a: index, %b: index, %n: index, %step: index) -> (i1, i1, i1) {{
      %x = memref.reinterpret_cast %m to offset: [%a], sizes: [%n], strides: [%step] : memref<16xi32> to {VIEW}
      %y = memref.reinterpret_cast %m to offset: [%b], sizes: [%n], strides: [%step] : memref<16xi32> to {VIEW}
      %apart = tilery.apart %x, %y : {VIEW}, {VIEW}
      %or_same = tilery.apart %x, %y or_same : {VIEW}, {VIEW}
      %one_to_one = tilery.one_to_one %x : {VIEW}
      return %apart, %or_same, %one_to_one : i1, i1, i1
    }}"""
    cases = {
        (0, 4, 4, 1): (True, True, True),
        (0, 3, 4, 1): (False, False, True),
        (2, 2, 4, 1): (False, True, True),
        (7, 4, 4, -1): (False, False, True),
        (7, 3, 4, -1): (True, True, True),
        (0, 1, 4, 0): (True, True, False),
    }
    for f in both(text):
        assert {view: f(np.zeros(16, np.int32), *view) for view in cases} == cases


def test_a_snapshot_is_a_copy_unless_it_is_needless():
    for f in both("""func.func @f(%m: memref<i32>, %needless: i1, %new: i32) -> (i32, i32) {
          %snapshot = tilery.snapshot %m unless %needless : memref<i32>
          memref.store %new, %m[] : memref<i32>
          %seen = memref.load %snapshot[] : memref<i32>
          tilery.drop_snapshot %snapshot : memref<i32>
          %kept = memref.load %m[] : memref<i32>
          return %seen, %kept : i32, i32
        }"""):
        assert f(np.array(1, np.int32), False, 2) == (1, 2)
        assert f(np.array(1, np.int32), True, 2) == (2, 2)


LIFETIMES = f"""
memref.global "private" constant @table : memref<4xi32> = dense<7>
func.func @f(%free: i1, %constant: i1, %offset: index) -> i32 {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %five = arith.constant 5 : i32
  %own = memref.alloc() : memref<4xi32>
  %table = memref.get_global @table : memref<4xi32>
  %m = arith.select %constant, %table, %own : memref<4xi32>
  scf.if %free {{ memref.dealloc %own : memref<4xi32> }}
  %v = memref.reinterpret_cast %m to offset: [%offset], sizes: [%c1], strides: [%c1] : memref<4xi32> to {VIEW}
  memref.store %five, %v[%c0] : {VIEW}
  %r = memref.load %v[%c0] : {VIEW}
  memref.dealloc %own : memref<4xi32>
  return %r : i32
}}"""


def test_the_checks_on_lifetimes_find_each_fault():
    module = tilery.parse(LIFETIMES)
    run_pipeline_until(module, Context(), until="tilery-insert-memory-checks")
    assert "tilery.ask" in str(module)
    f = tilery.interpret(str(module)).f
    assert f(False, False, 3) == 5
    faults = {"freed": (True, False, 0), "constant": (False, True, 0), "outside": (False, False, 4)}
    for word, arguments in faults.items():
        with pytest.raises(tilery.Error, match=rf"(?s){word}.*tilery\.guard"):
            f(*arguments)
