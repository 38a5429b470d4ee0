import pytest
from helpers.layouts import after, named
from helpers.structured import generic, last_op, refusal_of, transformed

from tilery.transforms.structured.specialize import specialize

STEPS = "{strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<[1, 3]> : tensor<2xi64>}"
PRODUCT = "%p = arith.mulf %x1, %x0 : f32\n%y0 = arith.addf %p, %a0 : f32"


@pytest.mark.parametrize(
    ("name", "operands", "attributes"),
    [
        ("matmul", "2x3xf32 3x4xf32 2x4xf32", ""),
        ("matmul", "2x3xi8 3x4xi8 2x4xi32", "{cast = #linalg.type_fn<cast_unsigned>}"),
        ("batch_matmul", "5x2x3xf32 5x3x4xf32 5x2x4xf32", ""),
        ("matvec", "2x3xf32 3xf32 2xf32", ""),
        ("copy", "2x3xf32 2x3xf32", ""),
        ("exp", "2x3xf32 2x3xf32", ""),
        ("sub", "2x3xi32 2x3xi32 2x3xi32", ""),
        ("conv_2d_nhwc_hwcf", "1x6x7x2xf32 2x2x2x3xf32 1x3x4x3xf32", STEPS),
        ("depthwise_conv_2d_nchw_chw", "1x2x6x7xf32 2x2x2xf32 1x2x3x4xf32", STEPS),
        ("pooling_nhwc_min", "1x6x7x2xf32 2x2xf32 1x3x4x2xf32", STEPS),
    ],
)
def test_a_generalized_op_is_found_again(name, operands, attributes):
    text = named(name, *operands.split(), attributes=attributes)
    module = after(text, f"%m = match linalg.{name}", "%g = generalize %m", "%s = specialize %g")
    assert last_op(module).name == f"linalg.{name}"


@pytest.mark.parametrize(
    ("loops", "inputs", "output", "body", "name"),
    [
        ("knm", [("k, m", "3x2xf32"), ("n, k", "4x3xf32")], ("m, n", "2x4xf32"), PRODUCT, "matmul"),
        ("ij", [("i, j", "2x3xf32")] * 2, ("i, j", "2x3xf32"), "%y0 = arith.subf %x1, %x0 : f32", "sub"),
        ("ijk", [("j, k, i", "3x4x2xf32")], ("i, j, k", "2x3x4xf32"), "", "transpose"),
        ("ijk", [("i, j, k", "2x3x4xf32")], ("j, k, i", "3x4x2xf32"), "", "transpose"),
        ("ijk", [("i, k", "2x4xf32")], ("i, j, k", "2x3x4xf32"), "", "broadcast"),
    ],
)
def test_loops_and_operands_may_come_in_any_order(loops, inputs, output, body, name):
    text = generic(loops, inputs, [output], body, "k" if name == "matmul" else "")
    assert transformed(text if body else text.replace("%y0", "%x0"), specialize)[1].name == f"linalg.{name}"


@pytest.mark.parametrize(
    "body",
    [
        "%y0 = arith.mulf %x0, %x1 : f32",
        "%p = arith.mulf %x0, %x0 : f32\n%y0 = arith.addf %p, %a0 : f32",
        "%p = arith.mulf %x0, %x1 : f32\n%y0 = arith.subf %a0, %p : f32",
    ],
)
def test_near_misses_are_refused(body):
    text = generic("mnk", [("m, k", "2x3xf32"), ("k, n", "3x4xf32")], [("m, n", "2x4xf32")], body, "k")
    assert "no named op" in refusal_of(text, specialize)
