"""Common subexpressions and dead code."""

import pytest
from helpers.running import assert_preserves
from helpers.text import op_names

from tilery.transforms.cleanup.cse import eliminate_common_subexpressions
from tilery.transforms.cleanup.dce import eliminate_dead_code

LOAD, STORE = "memref.load %m[] : memref<i32>", "memref.store %y, %m[] : memref<i32>"
CHOICE = (
    "scf.if %c -> i32 {{ %t = arith.muli %x, {} : i32 scf.yield %t : i32 }} else {{ scf.yield %x : i32 }}"
)


def function(body):
    return f"func.func @f(%x: i32, %y: i32, %c: i1, %m: memref<i32>) -> (i32, i32) {{\n{body}\nreturn %a, %b : i32, i32 }}"


@pytest.mark.parametrize(
    ("first", "between", "second", "merges"),
    [
        ("arith.addi %x, %y : i32", STORE, "arith.addi %y, %x : i32", True),
        ("arith.subi %x, %y : i32", "", "arith.subi %y, %x : i32", False),
        ("arith.addi %x, %y overflow<nsw> : i32", "", "arith.addi %x, %y : i32", False),
        ("arith.addi %x, %y overflow<none> : i32", "", "arith.addi %x, %y : i32", True),
        ("arith.addi %x, %y : i32", "cf.br ^next ^next:", "arith.addi %x, %y : i32", True),
        (LOAD, "", LOAD, True),
        (LOAD, STORE, LOAD, False),
        (LOAD, f"scf.if %c {{ {STORE} }}", LOAD, False),
        (CHOICE.format("%y"), "", CHOICE.format("%y"), True),
        (CHOICE.format("%y"), "", CHOICE.format("%x"), False),
    ],
)
def test_which_ops_merge(first, between, second, merges):
    module = assert_preserves(
        function(f"%a = {first}\n{between}\n%b = {second}"), eliminate_common_subexpressions
    )
    a, b = module.walk()[-1].operands
    assert (a is b) == merges


def test_ops_on_separate_paths_stay():
    body = """cf.cond_br %c, ^left, ^right
      ^left: %l = arith.muli %x, %y : i32 cf.br ^end(%l : i32)
      ^right: %r = arith.muli %x, %y : i32 cf.br ^end(%r : i32)
      ^end(%a: i32): %b = arith.muli %x, %y : i32"""
    assert (
        op_names(assert_preserves(function(body), eliminate_common_subexpressions)).count("arith.muli") == 3
    )


def test_allocations_never_merge():
    body = f"""%p = memref.alloca() : memref<i32>
      %q = memref.alloca() : memref<i32>
      memref.store %x, %p[] : memref<i32>
      {STORE.replace("%m", "%q")}
      %a = {LOAD.replace("%m", "%p")}
      %b = {LOAD.replace("%m", "%q")}"""
    assert (
        op_names(assert_preserves(function(body), eliminate_common_subexpressions)).count("memref.alloca")
        == 2
    )


def test_dead_code_goes_and_effects_stay():
    body = f"""%read = {LOAD}
      %unused = arith.addi %read, %x : i32
      %choice = {CHOICE.format("%unused")}
      %memory = memref.alloc() : memref<i32>
      {STORE}
      cf.br ^end(%x, %y : i32, i32)
      ^nowhere: {STORE} cf.br ^nowhere
      ^end(%a: i32, %b: i32):"""
    assert op_names(assert_preserves(function(body), eliminate_dead_code)) == ["memref.store", "cf.br"]


def test_the_indices_of_nested_structured_ops_never_merge():
    generic = """linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%t : tensor<3xindex>)"""
    text = f"""func.func @f(%t: tensor<3xindex>) -> tensor<3xindex> {{
      %c2 = arith.constant 2 : index
      %r = {generic} {{ ^bb0(%old: index):
        %i = linalg.index 0 : index
        %again = linalg.index 0 : index
        %u = {generic} {{ ^bb0(%inner: index):
          %j = linalg.index 0 : index
          linalg.yield %j : index
        }} -> tensor<3xindex>
        %two = tensor.extract %u[%c2] : tensor<3xindex>
        %square = arith.muli %i, %again : index
        %sum = arith.addi %two, %square : index
        linalg.yield %sum : index
      }} -> tensor<3xindex>
      return %r : tensor<3xindex>
    }}"""
    assert op_names(assert_preserves(text, eliminate_common_subexpressions)).count("linalg.index") == 2
