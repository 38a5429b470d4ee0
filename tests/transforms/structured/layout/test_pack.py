import random

import numpy as np
import pytest
from helpers.layouts import after, function, matmul, named, shapes, steps
from helpers.oracle import mlir_opt, needs_mlir
from helpers.scheduling import assert_refused, scheduled
from helpers.structured import generic, last_op, random_program, refusal_of, share_applied, transformed
from helpers.text import op_names

from tilery.dialects import arith, linalg
from tilery.ir import DYNAMIC
from tilery.transforms.structured.layout.lower_pack import lower_pack, lower_unpack
from tilery.transforms.structured.layout.pack import pack, pack_greedily

MATCH = "%m = match linalg.matmul"


def test_a_product_is_packed_and_padded_only_where_a_tile_is_partial():
    module, packed = transformed(matmul(4, 6, 7), lambda rw, op: pack(rw, op, [2, 3, 4]))
    assert shapes(packed) == [(2, 2, 2, 4), (2, 2, 3, 4), (2, 2, 2, 3)]
    assert [op.padding_value is None for op in module.walk(linalg.Pack)] == [False, False, True]
    assert not module.walk(arith.Select)


def test_a_maximum_is_padded_with_minus_infinity():
    text = generic("ik", [("i, k", "?x?xf32")], [("i", "?xf32")], "%y0 = arith.maximumf %a0, %x0 : f32", "k")
    args = [-np.arange(1, 11, dtype=np.float32).reshape(2, 5), np.float32([-99, -99])]
    module, _ = transformed(text, lambda rw, op: pack(rw, op, [0, 4]), args=args)
    assert module.walk(linalg.Pack)[0].padding_value.constant.value == -np.inf


def test_a_tile_size_may_be_known_only_at_run_time():
    body = """%n = arith.addi %d, %d : index
      %r = linalg.matmul ins(%a, %b : <5x7xf32>, <7x3xf32>) outs(%c : <5x3xf32>) -> <5x3xf32>"""
    text = function(["5x7xf32", "7x3xf32", "5x3xf32", "index"], body, "5x3xf32")
    args = [*(np.arange(a * b, dtype=np.float32).reshape(a, b) for a, b in ((5, 7), (7, 3), (5, 3))), 2]
    lines = (MATCH, "%n = match arith.addi", "%p = pack %m packed_sizes = [%n, 0, %n]")
    module = after(text, *lines, args=args)
    assert shapes(last_op(module, linalg.Generic))[0] == (DYNAMIC,) * 4
    for change in (lower_pack, lower_unpack):
        kind = linalg.Pack if change is lower_pack else linalg.UnPack
        transformed(str(module), lambda rw, op, f=change, k=kind: f(rw, op.parent_op.walk(k)[0]), args=args)


def test_loops_in_a_sum_and_ordered_reductions_are_refused():
    text = named("conv_1d", "7xf32", "3xf32", "5xf32")
    assert "can't be packed" in refusal_of(text, lambda rw, op: pack(rw, op, [2, 0]))
    assert "has 2 loops" in refusal_of(text, lambda rw, op: pack(rw, op, [2]))
    horner = "%t = arith.addi %a0, %a0 : i32\n%y0 = arith.addi %t, %x0 : i32"
    text = generic("ijk", [("i, j, k", "2x3x5xi32")], [("i", "2xi32")], horner, "jk")
    assert "reorder a reduction" in refusal_of(text, lambda rw, op: pack(rw, op, [0, 2, 0]))
    transformed(text, lambda rw, op: pack(rw, op, [0, 0, 2]))


def test_random_programs_keep_their_results():
    rng = random.Random(3)

    def case():
        program = random_program(rng, ordered=rng.random() < 0.3)
        sizes, count = [rng.choice([0, 2, 3, 4]) for _ in program.loops], len(program.loops)
        order = rng.sample(range(count), count)
        return program, lambda rw, op: pack(rw, op, sizes, order)

    assert share_applied(case() for _ in range(70)) > 0.4


def test_greedy_packing_finds_the_product_and_orders_its_loops():
    body = "%p = arith.mulf %x0, %x1 : f32\n%y0 = arith.addf %a0, %p : f32"
    inputs = [("k, b, m", "7x2x5xf32"), ("n, b, k", "3x2x7xf32")]
    text = generic("knbm", inputs, [("b, m, n", "2x5x3xf32")], body, "k")
    _, packed = transformed(text, lambda rw, op: pack_greedily(rw, op, [2, 0, 4], [1, 2, 0], [0, 6, 0]))
    assert packed.static_loop_sizes == [2, 2, 3, 1, 4, 2, 6]
    assert packed.reduction_dims == [1, 4]


def test_greedy_packing_passes_over_other_ops():
    step = "%p = pack_greedily %m matmul_packed_sizes = [2, 2, 2] matmul_inner_dims_order = [0, 1, 2]"
    module = after(named("add", "3xf32", "3xf32", "3xf32"), "%m = match linalg.add", step)
    assert op_names(module) == ["linalg.add", "arith.addf"]


BATCH = named("batch_matmul", "3x4x5xf32", "3x5x7xf32", "3x4x7xf32")
PACKED = ("%m = match linalg.batch_matmul", "%p = pack %m packed_sizes = [3, 2, 4, 5]")


@pytest.mark.parametrize("find", ["get_producer_of_operand %p[2]", "get_consumers_of_result %p[0]"])
def test_an_init_is_transposed_together_with_its_unpack(find):
    step = "%n, %a, %b = pack_transpose %x with_compute_op(%p) outer_perm = [1, 2, 0] inner_perm = [2, 0, 1]"
    module = after(BATCH, *PACKED, f"%x = transform.{find}", step)
    (unpack,) = module.walk(linalg.UnPack)
    assert unpack.source.type.shape == (2, 2, 1, 4, 3, 2)
    assert (unpack.outer_dims_perm, unpack.inner_dims_pos) == ((1, 2, 0), (2, 0, 1))


def test_transposing_twice_composes():
    lines = [*PACKED, "%x = transform.get_producer_of_operand %p[1]"]
    lines += ["%q, %y, %u = pack_transpose %x with_compute_op(%p) outer_perm = [1, 2, 0]"]
    lines += ["%s, %z, %v = pack_transpose %y with_compute_op(%q) outer_perm = [1, 2, 0]"]
    assert after(BATCH, *lines).walk(linalg.Pack)[1].outer_dims_perm == (2, 0, 1)


def test_a_permutation_of_the_wrong_length_is_refused():
    lines = ("%p = match linalg.generic", "%x = transform.get_producer_of_operand %p[0]")
    step = "%n, %a, %b = pack_transpose %x with_compute_op(%p) outer_perm = [1, 0]"
    assert_refused(str(scheduled(BATCH, steps(*PACKED))), steps(*lines, step), "3 outer and 3 inner")


@needs_mlir
def test_mlir_accepts_a_packed_and_lowered_product():
    lines = steps(MATCH, "%p = pack %m packed_sizes = [2, 3, 4]")
    assert mlir_opt(scheduled(matmul("?", 5, "?"), lines)).count("linalg.pack") == 3
