"""Hoisting never makes an op fault that the program would not have run."""

import numpy as np
import pytest
from helpers.running import assert_preserves
from helpers.text import op_names

from tilery.dialects import scf
from tilery.dialects.reader import read_module
from tilery.transforms.loops.invariants import hoist_all_invariants

T = "tensor<?xi32>"
ZERO = "{ ^bb0(%j: index): tensor.yield %z : i32 }"
# Each faults if %a and %b differ in size and %n is negative.
SIZED = {
    "linalg.add": f"ins(%a, %b : {T}, {T}) outs(%a : {T}) -> {T}",
    "tensor.empty": f"(%n) : {T}",
    "tensor.splat": f"%z[%n] : {T}",
    "tensor.generate": f"%n {ZERO} : {T}",
    "tensor.pad": f"%a low[%n] high[0] {ZERO} : {T} to {T}",
    "tensor.expand_shape": f"%a [[0, 1]] output_shape [%n, 2] : {T} into tensor<?x2xi32>",
}
FAULTING = {**SIZED, "arith.addi": f"%a, %b : {T}", "math.ipowi": "%z, %k : i32"}
PACKING = "inner_dims_pos = [0] inner_tiles = [2] into"


def loop(body, upper="%n"):
    return f"""func.func @f(%a: {T}, %b: {T}, %n: index, %k: i32, %p: i1) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %z = arith.constant 0 : i32
      scf.for %i = %c0 to {upper} step %c1 {{ {body} }}
      return
    }}"""


def left_in_the_loop(text):
    module = read_module(text)
    hoist_all_invariants(module)
    return op_names(module.walk(scf.For)[0])[1:]


@pytest.mark.parametrize("name", FAULTING)
def test_an_op_that_may_fault_stays_in_a_loop_that_may_not_run(name):
    args = [np.ones(2, np.int32), np.ones(3, np.int32), -3, -1, True]
    assert_preserves(loop(f"%x = {name} {FAULTING[name]}"), hoist_all_invariants, args=args)


@pytest.mark.parametrize("name", SIZED)
def test_an_op_that_is_sure_to_run_moves_unless_a_check_precedes_it(name):
    op = f"%x = {name} {SIZED[name]}"
    assert left_in_the_loop(loop(op, "%c1")) == []
    assert name in left_in_the_loop(loop(f'cf.assert %p, "the sizes differ" {op}', "%c1"))


@pytest.mark.parametrize(
    "body",
    [
        f"%d = tensor.dim %a, %c0 : {T} %x = tensor.empty(%d) : {T}",
        f"%x = arith.muli %a, %a : {T}",
        "%x = math.ipowi %k, %z : i32",
    ],
)
def test_what_cannot_fault_moves(body):
    assert left_in_the_loop(loop(body)) == []


@pytest.mark.parametrize(
    ("name", "rest", "moves"),
    [
        ("affine.for", "%j = 0 to 4 {}", True),
        ("affine.for", "%j = 0 to affine_map<()[a] -> (8 floordiv a)>()[%n] {}", False),
        ("affine.if", "affine_set<()[a] : (a == 0)>()[%n] {}", True),
        ("affine.if", "affine_set<()[a] : (8 mod a == 0)>()[%n] {}", False),
        ("linalg.pack", f"%flat {PACKING} %tiles : tensor<4xi32> -> tensor<2x2xi32>", True),
        ("linalg.pack", f"%a {PACKING} %tiles : {T} -> tensor<2x2xi32>", False),
        ("linalg.pack", f"%a padding_value(%z : i32) {PACKING} %tiles : {T} -> tensor<2x2xi32>", False),
        ("linalg.unpack", f"%tiles {PACKING} %flat : tensor<2x2xi32> -> tensor<4xi32>", True),
        ("shape.div", "%size, %size : !shape.size, !shape.size -> !shape.size", True),
        ("shape.div", "%n, %n : index, index -> index", False),
    ],
)
def test_loops_packs_and_sizes_move_only_if_they_cannot_fault(name, rest, moves):
    values = """%flat = arith.constant dense<1> : tensor<4xi32>
      %tiles = tensor.empty() : tensor<2x2xi32>
      %size = shape.const_size 0"""
    text, args = loop(f"{values} {name} {rest}"), [np.ones(9, np.int32), np.ones(3, np.int32), 0, 1, True]
    assert_preserves(text, hoist_all_invariants, args=args)
    assert (name not in left_in_the_loop(text)) == moves
