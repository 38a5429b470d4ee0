"""A kernel that takes over the elementwise op after it."""

import pytest
from helpers.running import assert_preserves

from tilery.dialects import scf, vector
from tilery.transforms.structured.kernel import build_planned_kernels

_PLAN = "order = [0, 1, 2], registers = [2, 4, 1], lanes = 1, epilogue = true, prefetch_output = true"
_SQUARE = "memref<5x5xi32>"


def layer(product="%new", output="%out", other="%r", read="m, n", between="", after="", plan=""):
    """product = a @ b, and then output = product * other."""
    return f"""
    func.func @f(%a: {_SQUARE}, %b: {_SQUARE}, %r: {_SQUARE}, %given: {_SQUARE}) -> {_SQUARE} {{
      %one = arith.constant 1 : i32
      %c0 = arith.constant 0 : index
      %out = memref.alloc() : {_SQUARE}
      memref.copy %r, %out : {_SQUARE} to {_SQUARE}
      %new = memref.alloc() : {_SQUARE}
      linalg.fill ins(%one : i32) outs({product} : {_SQUARE})
      linalg.matmul {{tilery.kernel = {{{_PLAN}{plan}}}}}
          ins(%a, %b : {_SQUARE}, {_SQUARE}) outs({product} : {_SQUARE})
      {between}
      linalg.generic {{
          indexing_maps = [affine_map<(m, n) -> ({read})>, affine_map<(m, n) -> (n, m)>, affine_map<(m, n) -> (m, n)>],
          iterator_types = ["parallel", "parallel"]}}
          ins({product}, {other} : {_SQUARE}, {_SQUARE}) outs({output} : {_SQUARE})
          attrs = {{tilery.kernel = {{order = [0, 1], registers = [1, 5], lanes = 1}}}} {{
      ^bb0(%x: i32, %y: i32, %old: i32):
        %z = arith.muli %x, %y : i32
        linalg.yield %z : i32
      }}
      {after}
      memref.dealloc %new : {_SQUARE}
      return %out : {_SQUARE}
    }}"""


def has_its_own_loop(module):
    """The second op's plan, unlike the product's, takes whole rows."""
    writes = (write for loop in module.walk(scf.For) for write in loop.walk(vector.TransferWrite))
    return any(write.operands[0].type.shape == (1, 5) for write in writes)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"read": "n, m"},
        {"output": "%new", "after": f"memref.copy %new, %out : {_SQUARE} to {_SQUARE}"},
        {"after": f"memref.copy %new, %given : {_SQUARE} to {_SQUARE}"},
        {"plan": ", threads = [2, 0, 0], packed = [0, 1]"},
    ],
    ids=["plain", "transposed", "in place", "the product is read later", "on threads"],
)
def test_the_next_op_runs_in_the_tiles(changes):
    assert not has_its_own_loop(assert_preserves(layer(**changes), build_planned_kernels))


def test_the_buffer_between_the_ops_goes():
    assert str(assert_preserves(layer(), build_planned_kernels)).count("memref.alloc") == 1


@pytest.mark.parametrize(
    "changes",
    [
        {"output": "%a"},
        {"output": "%given"},
        {"product": "%given"},
        {"other": "%new"},
        {"between": f"memref.store %one, %new[%c0, %c0] : {_SQUARE}"},
        {"plan": ", cache = [0, 0, 2]"},
    ],
    ids=[
        "overwrites a factor",
        "may overwrite one",
        "may be its other input",
        "two maps",
        "a store",
        "blocks",
    ],
)
def test_the_ops_stay_apart_where_a_tile_is_not_final_or_not_alone(changes):
    assert has_its_own_loop(assert_preserves(layer(**changes), build_planned_kernels))
