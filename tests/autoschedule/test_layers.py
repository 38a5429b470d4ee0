import numpy as np
import pytest
from helpers.kernels import compile_like, whole_numbers

import tilery
from tilery.driver import compiler
from tilery.driver.options import Options
from tilery.target.processor import AVX2, AVX512


def tensor(shape):
    return f"tensor<{'x'.join(map(str, shape))}xf32>"


def layer(op, x, weights, result, attrs="", constant=True):
    """The op and then a negation, with the weights as a constant or an argument."""
    (values,) = whole_numbers(weights)
    x, weights, result = map(tensor, (x, weights, result))
    return f"""
    func.func @f(%x: {x}{"" if constant else f", %w: {weights}"}) -> {result} {{
      {f'%w = arith.constant dense<"0x{values.tobytes().hex()}"> : {weights}' if constant else ""}
      %one = arith.constant 1.0 : f32
      %empty = tensor.empty() : {result}
      %start = linalg.fill ins(%one : f32) outs(%empty : {result}) -> {result}
      %y = linalg.{op} {attrs} ins(%x, %w : {x}, {weights}) outs(%start : {result}) -> {result}
      %z = linalg.negf ins(%y : {result}) outs(%empty : {result}) -> {result}
      return %z : {result}
    }}"""


def window(strides=1, dilations=1):
    return f"{{strides = dense<{strides}> : vector<2xi64>, dilations = dense<{dilations}> : vector<2xi64>}}"


TRANSPOSED = "indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]"
LAYERS = [
    ("matmul", (37, 130), (130, 211), (37, 211)),
    ("matmul", (37, 130), (211, 130), (37, 211), TRANSPOSED),
    ("vecmat", (300,), (300, 101), (101,)),
    ("batch_matmul", (3, 20, 33), (3, 33, 50), (3, 20, 50)),
    ("conv_2d_nchw_fchw", (1, 19, 15, 17), (35, 19, 3, 3), (1, 35, 7, 8), window(2)),
    ("conv_2d_nhwc_hwcf", (2, 13, 11, 20), (3, 2, 20, 27), (2, 9, 9, 27), window(1, 2)),
    ("conv_2d_ngchw_gfchw", (1, 2, 5, 9, 9), (2, 17, 5, 3, 3), (1, 2, 17, 7, 7), window()),
    ("depthwise_conv_2d_nhwc_hwc", (1, 21, 19, 43), (3, 3, 43), (1, 10, 9, 43), window(2)),
    ("depthwise_conv_2d_nchw_chw", (1, 11, 14, 29), (11, 3, 3), (1, 11, 12, 27), window()),
    ("pooling_nchw_max", (1, 9, 23, 41), (3, 3), (1, 9, 11, 20), window(2)),
    ("pooling_nhwc_sum", (1, 12, 12, 35), (2, 2), (1, 6, 6, 35), window(2)),
]


@pytest.mark.parametrize(("constant", "target"), [(True, AVX2), (False, AVX2), (True, AVX512)])
@pytest.mark.parametrize("case", LAYERS, ids=lambda case: case[0])
def test_a_layer_is_right(case, constant, target):
    text = layer(*case, constant=constant)
    arguments = whole_numbers(*case[1 : 2 if constant else 3])
    np.testing.assert_array_equal(
        compile_like(text, target).f(*arguments), tilery.interpret(text).f(*arguments)
    )


def test_constant_weights_are_packed_once_and_kept_only_so():
    native = compiler.lower(tilery.parse(layer(*LAYERS[1])), Options(AVX2, 2)).native
    (packed,) = native.constants
    assert packed.shape[1] == 130 and packed.shape[0] * packed.shape[2] >= 211
