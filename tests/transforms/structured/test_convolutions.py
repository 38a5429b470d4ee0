import numpy as np
import pytest
from helpers.layouts import after, matmul, named, shapes
from helpers.structured import last_op, refusal_of, transformed

from tilery.transforms.structured.convolutions import (
    convert_to_img2col,
    decompose_convolution,
    transpose_conv2d,
    transpose_matmul,
)

STEPS = "{strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<[1, 3]> : tensor<2xi64>}"


def convolution(name, operands, *, dynamic=False):
    """The text, and arguments for it."""
    sizes = [tuple(map(int, shape.split("x"))) for shape in operands.split()]
    types = ["".join("?x" if dynamic else f"{n}x" for n in shape) + "i32" for shape in sizes]
    rng = np.random.default_rng(0)
    return named(name, *types, attributes=STEPS), [rng.integers(-9, 9, shape, np.int32) for shape in sizes]


@pytest.mark.parametrize(
    ("name", "operands", "expected"),
    [
        ("conv_2d_nhwc_hwcf", "2x3x7x2 1x2x2x3 2x1x4x3", "conv_1d_nwc_wcf"),
        ("conv_2d_nchw_fchw", "2x2x6x1 3x2x2x1 2x3x3x1", "conv_1d_ncw_fcw"),
        ("depthwise_conv_2d_nhwc_hwc", "1x1x7x2 1x2x2 1x1x4x2", "depthwise_conv_1d_nwc_wc"),
        ("pooling_nhwc_max_unsigned", "1x6x2x2 2x1 1x3x1x2", "pooling_nwc_max_unsigned"),
    ],
)
def test_a_unit_axis_is_dropped(name, operands, expected):
    text, args = convolution(name, operands)
    assert transformed(text, decompose_convolution, args=args)[1].name == f"linalg.{expected}"


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("name", "operands", "columns"),
    [
        ("conv_2d_nhwc_hwcf", "2x7x7x5 3x2x5x3 2x3x4x3", (2, 12, 30)),
        ("conv_2d_nhwc_fhwc", "2x7x7x5 4x3x2x5 2x3x4x4", (2, 12, 30)),
        ("conv_2d_nchw_fchw", "2x5x7x7 4x5x3x2 2x4x3x4", (2, 30, 12)),
        ("depthwise_conv_2d_nhwc_hwc", "2x7x7x5 3x2x5 2x3x4x5", (2, 12, 6, 5)),
        ("depthwise_conv_2d_nchw_chw", "2x5x7x7 5x3x2 2x5x3x4", (2, 5, 6, 12)),
    ],
)
def test_img2col(name, operands, columns, dynamic):
    text, args = convolution(name, operands, dynamic=dynamic)
    module, converted = transformed(text, convert_to_img2col, args=args)
    assert last_op(module).num_loops == 4
    assert converted.result.name == "tensor.expand_shape"
    assert dynamic or converted.columns.result.type.shape == columns


def test_a_filter_is_transposed():
    text, args = convolution("conv_2d_nhwc_fhwc", "1x7x7x5 4x3x2x5 1x3x4x4")
    _, new = transformed(text, transpose_conv2d, args=args)
    assert (new.name, shapes(new)[1]) == ("linalg.conv_2d_nhwc_hwcf", (3, 2, 5, 4))


@pytest.mark.parametrize(
    ("side", "expected"), [("", [(5, 3, 2), (5, 3, 4)]), ("<rhs>", [(5, 2, 3), (5, 4, 3)])]
)
def test_an_input_of_a_product_is_transposed(side, expected):
    text = named("batch_matmul", "5x2x3xf32", "5x3x4xf32", "5x2x4xf32")
    module = after(text, "%m = match linalg.batch_matmul", f"%t = transpose_matmul %m {side}")
    assert shapes(last_op(module))[:2] == expected


def test_other_ops_are_refused():
    text, _ = convolution("conv_2d_nhwc_hwcf", "2x7x7x5 3x2x5x3 2x3x4x3")
    assert "neither axis" in refusal_of(text, decompose_convolution)
    assert "linalg.matmul" in refusal_of(text, transpose_matmul)
    assert "fhwc" in refusal_of(text, transpose_conv2d)
    assert "not a 2-D convolution" in refusal_of(matmul(2, 3, 4), decompose_convolution)
    assert "not to 'linalg.matmul'" in refusal_of(matmul(2, 3, 4), convert_to_img2col)
