import random

import numpy as np
import pytest
from helpers.layouts import after, matmul, named, shapes, steps
from helpers.oracle import mlir_opt, needs_mlir
from helpers.running import run
from helpers.scheduling import assert_refused, scheduled
from helpers.structured import generic, random_program, refusal_of, share_applied, transformed
from helpers.text import op_names

from tilery.dialects import arith, linalg, scf, tensor
from tilery.ir import DYNAMIC, F32, I32, number
from tilery.transforms.structured.layout.pad import pad, pad_to_sizes

TILED = ("%m = match linalg.matmul", "%t, %i, %j, %k = tile_using_for %m tile_sizes [4, 3, 5]")


def padding_values(padded):
    return [each.padding_value.constant.value for each in padded.pads]


def row_reduction(combiner, element="f32"):
    body = f"%y0 = arith.{combiner} %a0, %x0 : {element}"
    return generic("ik", [("i, k", f"2x5x{element}")], [("i", f"2x{element}")], body, "k")


@pytest.mark.parametrize("sizes", [(6, 7, 8), ("?", "?", "?")])
@pytest.mark.parametrize("copy", ["none", "linalg.copy", "bufferization.materialize_in_destination"])
def test_partial_tiles_become_static(sizes, copy):
    options = f'{{padding_dimensions = [0, 1, 2], copy_back_op = "{copy}"}}'
    module = after(matmul(*sizes), *TILED, f"%p, %pads, %c = pad %t {options}")
    assert shapes(module.walk(linalg.Matmul)[0]) == [(4, 5), (5, 3), (4, 3)]
    assert (copy in op_names(module)) == (copy != "none")


def test_only_operands_that_grow_or_are_nofold_get_a_pad():
    _, padded = transformed(matmul(4, 6, 7), lambda rw, op: pad(rw, op, [0, 1], [4, 4], nofold=[0]))
    assert [(each.result.type.shape, each.nofold) for each in padded.pads] == [
        ((4, 7), True),
        ((7, 8), False),
        ((4, 8), False),
    ]
    _, padded = transformed(matmul(4, 6, 7), lambda rw, op: pad(rw, op, [1], [4]))
    assert len(padded.pads) == 2


def test_dynamic_sizes_are_rounded_up_or_refused():
    text = matmul("?", 3, "?")
    _, padded = transformed(text, lambda rw, op: pad(rw, op, [2], [4], static=False))
    assert shapes(padded.op)[1] == (DYNAMIC, 3)
    assert "no constant bound" in refusal_of(text, lambda rw, op: pad(rw, op, [2], [4]))


@pytest.mark.parametrize(
    ("combiner", "element", "expected"),
    [
        ("addf", "f32", 0),
        ("subf", "f32", 0),
        ("mulf", "f32", 1),
        ("maximumf", "f32", -np.inf),
        ("minimumf", "f32", np.inf),
        ("maxnumf", "f32", np.nan),
        ("maxsi", "i8", -128),
        ("andi", "i32", -1),
    ],
)
def test_the_neutral_element_is_chosen(combiner, element, expected):
    module, padded = transformed(row_reduction(combiner, element), lambda rw, op: pad(rw, op, [1], [4]))
    np.testing.assert_equal(padding_values(padded), [expected])
    assert not module.walk(arith.Select)


@pytest.mark.parametrize(("combiner", "given"), [("maximumf", 0), ("mulf", 0), ("maxnumf", -np.inf)])
def test_a_harmful_value_is_masked(combiner, given):
    args = [np.float32([[-3, -4, -5, -6, -7], [np.nan] * 5]), np.float32([-20, np.nan])]
    values = [number(given, F32)] * 2
    module, _ = transformed(
        row_reduction(combiner), lambda rw, op: pad(rw, op, [1], [4], values=values), args=args
    )
    assert len(module.walk(arith.Select)) == 1


def test_an_integer_divisor_is_never_zero():
    text, args = named("div", "5xi32", "5xi32", "5xi32"), [np.arange(1, 6, dtype=np.int32)] * 3
    _, padded = transformed(text, lambda rw, op: pad(rw, op, [0], [4]), args=args)
    assert padded.op.name == "linalg.div"
    assert padding_values(padded)[1] == 1
    zeros = [number(0, I32)] * 3
    _, padded = transformed(text, lambda rw, op: pad(rw, op, [0], [4], values=zeros), args=args)
    assert padded.op.name == "linalg.generic"


def test_a_lookup_is_not_made_past_the_end():
    body = "%n = linalg.index 0 : index\n%y0 = tensor.extract %tx0[%n] : tensor<5xf32>"
    module, _ = transformed(
        generic("i", [("i", "5xf32")], [("i", "5xf32")], body), lambda rw, op: pad(rw, op, [0], [4])
    )
    assert module.walk(tensor.Extract)[0].enclosing(scf.If)


def test_a_padded_window_does_not_multiply_an_infinity_by_zero():
    text = named("conv_1d", "7xf32", "3xf32", "5xf32")
    args = [np.float32([1, 2, 3, np.inf, 5, 6, 7]), np.ones(3, np.float32), np.zeros(5, np.float32)]
    module, _ = transformed(text, lambda rw, op: pad(rw, op, [1], [4]), args=args)
    assert run(module, *args)[0] == 6


def test_a_strided_convolution_keeps_its_name():
    strides = "{strides = dense<2> : tensor<1xi64>, dilations = dense<3> : tensor<1xi64>}"
    text = named("conv_1d_nwc_wcf", "1x9x3xf32", "2x3x2xf32", "1x3x2xf32", attributes=strides)
    _, padded = transformed(text, lambda rw, op: pad_to_sizes(rw, op, [0, 4, 0, 0, 4], to_multiples=True))
    assert padded.op.name == "linalg.conv_1d_nwc_wcf"
    assert shapes(padded.op) == [(1, 10, 4), (2, 4, 2), (1, 4, 2)]


@pytest.mark.parametrize("rows", [3, 11])
def test_a_loop_that_may_be_longer_than_its_padded_size_keeps_its_length(rows):
    args = [np.ones((rows, 2), np.float32), np.ones((2, 3), np.float32), np.ones((rows, 3), np.float32)]
    _, padded = transformed(matmul("?", 3, 2), lambda rw, op: pad_to_sizes(rw, op, [8]), args=args)
    assert shapes(padded.op)[0] == (DYNAMIC, 2)


def test_values_may_be_strings_or_poison():
    options = '{padding_values = ["0.0", "0.0 : f32", #ub.poison]}'
    module = after(
        matmul(3, 5, 7), TILED[0], f"%p, %q = pad_tiling_interface %m to padding_sizes [4, 8, 8] {options}"
    )
    assert shapes(module.walk(linalg.Matmul)[0]) == [(4, 8), (8, 8), (4, 8)]


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("%p, %q, %c = pad %m {padding_values = [0 : i32]}", "needs a padding value of type f32"),
        ('%p, %q, %c = pad %m {padding_values = ["many"]}', "not a number of type f32"),
        ("%p, %q, %c = pad %m {transpose_paddings = [[1, 0]]}", "use hoist_pad"),
        ("%p, %q, %c = pad %m pad_to_multiple_of [0] {padding_dimensions = [0]}", "must be positive"),
        ("%p, %q = pad_tiling_interface %m to padding_sizes [2]", "has size 3"),
        ("%p, %q = pad_tiling_interface %m to padding_sizes [4, 8, 8, 8]", "has 3 loops"),
    ],
)
def test_refusals(step, reason):
    assert_refused(matmul(3, 5, 7), steps(TILED[0], step), reason)


def test_buffers_and_reversed_maps_are_refused():
    def change(rewriter, op):
        pad(rewriter, op, [0], [4])

    body = "%y0 = arith.negf %x0 : f32"
    assert "tensors" in refusal_of(
        generic("i", [("i", "5xf32")], [("i", "5xf32")], body, kind="memref"), change
    )
    assert "may not cover" in refusal_of(generic("i", [("4 - i", "5xf32")], [("i", "5xf32")], body), change)


def test_random_programs_keep_their_results():
    rng = random.Random(1)

    def case():
        program = random_program(rng, ordered=rng.random() < 0.3)
        sizes = [rng.choice([0, 2, 3, 4]) for _ in program.loops]
        values = [number(rng.randint(-2, 2), I32) for _ in range(rng.randint(0, 3))]
        return program, lambda rw, op: pad_to_sizes(rw, op, sizes, to_multiples=True, values=values)

    assert share_applied(case() for _ in range(60)) > 0.6


@needs_mlir
def test_mlir_accepts_the_result():
    lines = steps(
        *TILED,
        "%p, %q, %c = pad %t {padding_dimensions = [0, 1, 2], padding_values = [1.0 : f32, 2.0 : f32]}",
    )
    assert "arith.select" in mlir_opt(scheduled(matmul("?", 7, "?"), lines))
