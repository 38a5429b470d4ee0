"""TOSA's control flow, variables, types and errors, against answers that NumPy gives."""

import re

import numpy as np
import pytest
from helpers.oracle import mlir_opt, needs_mlir, run_mlir_opt
from helpers.running import assert_same_results

import tilery
from tilery.passes.context import Context
from tilery.passes.runner import parse_pass, run_pass

ZERO = '%zero = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>'

CLASSIFIER = f"""
func.func @main(%x: tensor<?x6x6x3xf32>, %w: tensor<4x3x3x3xf32>, %b: tensor<4xf32>) -> tensor<?x36xf32> {{
  {ZERO}
  %0 = tosa.conv2d %x, %w, %b, %zero, %zero
    {{pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>, dilation = array<i64: 1, 1>, acc_type = f32}}
    : (tensor<?x6x6x3xf32>, tensor<4x3x3x3xf32>, tensor<4xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<*xf32>
  %1 = tosa.clamp %0 {{min_val = 0.0 : f32, max_val = 6.0 : f32}} : (tensor<*xf32>) -> tensor<*xf32>
  %2 = tosa.max_pool2d %1
    {{kernel = array<i64: 2, 2>, stride = array<i64: 2, 2>, pad = array<i64: 0, 0, 0, 0>}}
    : (tensor<*xf32>) -> tensor<?x?x?x?xf32>
  %flat = tosa.const_shape {{values = dense<[-1, 36]> : tensor<2xindex>}} : () -> !tosa.shape<2>
  %3 = tosa.reshape %2, %flat : (tensor<?x?x?x?xf32>, !tosa.shape<2>) -> tensor<?x36xf32>
  return %3 : tensor<?x36xf32>
}}"""

DOUBLING = """
tosa.variable @calls = dense<0> : tensor<1xi32>
func.func @main(%x: tensor<1xi32>, %negate: tensor<i1>) -> (tensor<1xi32>, tensor<1xi32>) {
  %one = "tosa.const"() <{values = dense<1> : tensor<1xi32>}> : () -> tensor<1xi32>
  %limit = "tosa.const"() <{values = dense<100> : tensor<1xi32>}> : () -> tensor<1xi32>
  %large = tosa.while_loop (%n = %x) : (tensor<1xi32>) -> tensor<1xi32> {
    %more = tosa.greater %limit, %n : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi1>
    tosa.yield %more : tensor<1xi1>
  } do {
  ^bb0(%n: tensor<1xi32>):
    %twice = tosa.add %n, %n : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi32>
    tosa.yield %twice : tensor<1xi32>
  }
  %y = tosa.cond_if %negate (%n = %large) : tensor<i1> (tensor<1xi32>) -> tensor<1xi32> {
  ^bb0(%n: tensor<1xi32>):
    %less = tosa.sub %one, %n : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi32>
    tosa.yield %less : tensor<1xi32>
  } else {
  ^bb0(%n: tensor<1xi32>):
    tosa.yield %n : tensor<1xi32>
  }
  %old = tosa.variable_read @calls : tensor<1xi32>
  %new = tosa.add %old, %one : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi32>
  tosa.variable_write @calls, %new : tensor<1xi32>
  return %y, %new : tensor<1xi32>, tensor<1xi32>
}"""

QUANTIZED = """
!pixels = tensor<3x!quant.uniform<u8:f32, 0.5:128>>
!signed = tensor<3x!quant.uniform<i8:f32, 0.25>>
func.func @main(%x: !pixels) -> !signed {
  %scale = "tosa.const"() <{values = dense<1073741824> : tensor<1xi32>}> : () -> tensor<1xi32>
  %shift = "tosa.const"() <{values = dense<29> : tensor<1xi8>}> : () -> tensor<1xi8>
  %from = "tosa.const"() <{values = dense<-128> : tensor<1xi8>}> : () -> tensor<1xi8>
  %to = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %y = tosa.rescale %x, %scale, %shift, %from, %to {scale32 = true, rounding_mode = SINGLE_ROUND,
    per_channel = false, input_unsigned = true, output_unsigned = false}
    : (!pixels, tensor<1xi32>, tensor<1xi8>, tensor<1xi8>, tensor<1xi8>) -> !signed
  return %y : !signed
}"""

BOTH_WAYS = pytest.mark.parametrize("load", [tilery.interpret, tilery.compile])


def function_of(op, *types):
    """`op` reads %a0, %a1 and so on. The last type is that of its result."""
    *inputs, result = (f"tensor<{type}>" for type in types)
    parameters = ", ".join(f"%a{i}: {type}" for i, type in enumerate(inputs))
    body = f"%r = {op} : ({', '.join(inputs)}) -> {result}\n  return %r : {result}"
    return f"func.func @main({parameters}) -> {result} {{\n  {body}\n}}"


def classifier_case():
    rng = np.random.default_rng(0)
    x, w, b = (rng.normal(size=shape).astype(np.float32) for shape in [(2, 6, 6, 3), (4, 3, 3, 3), 4])
    padded = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
    features = (np.einsum("nyxchw,fhwc->nyxf", windows, w) + b).clip(0, 6)
    return (x, w, b), features.reshape(2, 3, 2, 3, 2, 4).max((2, 4)).reshape(2, 36)


def after(text, *passes):
    module = tilery.parse(text)
    for each in passes:
        run_pass(module, parse_pass(*each.split("=", 1)), Context())
    return str(tilery.parse(module))


@BOTH_WAYS
def test_a_network_with_open_sizes_and_ranks(load):
    args, expected = classifier_case()
    assert_same_results(load(CLASSIFIER).main(*args), expected)


@pytest.mark.parametrize(
    ("option", "named"),
    [("", "conv_2d_nhwc_fhwc"), ("prefer-conv2d-kernel-layout-hwcf", "conv_2d_nhwc_hwcf")],
)
def test_the_flags_make_named_ops_and_leave_the_rest_to_compiling(option, named):
    text = after(CLASSIFIER, "tosa-infer-shapes", f"tosa-to-linalg-named={option}")
    assert f"linalg.{named} " in text
    assert "linalg.pooling_nhwc_max " in text
    assert "tosa.clamp" in text
    args, expected = classifier_case()
    assert_same_results(tilery.interpret(text).main(*args), expected)


def test_check_takes_tosa():
    assert tilery.check(function_of("tosa.reduce_sum %a0 {axis = 0 : i32}", "9x4xf32", "1x4xf32")).trials == 3


@BOTH_WAYS
def test_loops_branches_and_variables(load):
    main = load(DOUBLING).main
    assert np.array_equal(main(np.int32([3]), np.array(False)), [[192], [1]])
    assert np.array_equal(main(np.int32([7]), np.array(True)), [[-111], [2]])


@BOTH_WAYS
def test_quantized_tensors_are_their_integers(load):
    assert_same_results(load(QUANTIZED).main(np.uint8([0, 120, 131])), np.int8([-128, -16, 6]))


@BOTH_WAYS
def test_a_size_of_1_stretches_at_run_time_and_no_other_does(load):
    add = load(function_of("tosa.add %a0, %a1", "?x2xf32", "?x2xf32", "?x2xf32")).main
    x = np.arange(6, dtype=np.float32).reshape(3, 2)
    for a, b in ((x, x), (x[:1], x), (x, x[1:2])):
        assert_same_results(add(a, b), a + b)
    with pytest.raises(tilery.Error, match="don't broadcast along axis 0"):
        add(x, x[:2])


@BOTH_WAYS
def test_a_row_that_is_not_there_is_a_fault(load):
    gather = load(function_of("tosa.gather %a0, %a1", "1x3x2xf32", "1x1xi32", "1x1x2xf32")).main
    for row in (3, -1):
        with pytest.raises(tilery.Error, match="<string>:2"):
            gather(np.zeros((1, 3, 2), np.float32), np.int32([[row]]))


def test_a_sample_before_the_first_pixel_takes_its_value():
    text = """
    func.func @main(%x: tensor<1x1x2x1xi8>) -> tensor<1x1x4x1xi32> {
      %scale = tosa.const_shape {values = dense<[1, 1, 4, 2]> : tensor<4xindex>} : () -> !tosa.shape<4>
      %offset = tosa.const_shape {values = dense<[0, -1]> : tensor<2xindex>} : () -> !tosa.shape<2>
      %border = tosa.const_shape {values = dense<[0, 1]> : tensor<2xindex>} : () -> !tosa.shape<2>
      %y = tosa.resize %x, %scale, %offset, %border {mode = BILINEAR}
        : (tensor<1x1x2x1xi8>, !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>) -> tensor<1x1x4x1xi32>
      return %y : tensor<1x1x4x1xi32>
    }"""
    assert tilery.interpret(text).main(np.int8([[[[10], [20]]]])).ravel().tolist() == [40, 50, 70, 80]


def test_an_operator_with_no_meaning_is_an_error_that_names_it():
    op = 'tosa.custom %a0 {operator_name = "f", domain_name = "d", implementation_attrs = ""}'
    with pytest.raises(tilery.Error, match=r"<string>:2:\d+: error: 'tosa.custom' op can't be lowered"):
        tilery.compile(function_of(op, "2xf32", "2xf32"))


POOL = "tosa.max_pool2d %a0 {{kernel = array<i64: 2, 2>, stride = array<i64: {}>, pad = array<i64: {}>}}"
INVALID = [
    (("tosa.add %a0, %a1", "2xf32", "3xf32", "3xf32"), "needs one size along axis 0, but has 2 and 3"),
    (("tosa.add %a0, %a1", "2xf32", "1x2xf32", "1x2xf32"), "needs one rank for its operands"),
    (("tosa.add %a0, %a1", "2xf32", "2xi32", "2xf32"), "to have one element type"),
    (("tosa.exp %a0", "2xf32", "3xf32"), "but its operands give tensor<2xf32>"),
    (("tosa.reduce_sum %a0 {axis = 1 : i32}", "2xf32", "1xf32"), "has the axis 1"),
    (("tosa.transpose %a0 {perms = array<i32: 0, 0>}", "2x2xf32", "2x2xf32"), "needs an order of the axes"),
    (("tosa.concat %a0, %a1 {axis = 0 : i32}", "2x2xf32", "2x3xf32", "4x2xf32"), "size along axis 1"),
    (("tosa.clamp %a0 {min_val = 2 : i8, max_val = 1 : i8}", "2xi8", "2xi8"), "range from 2 to 1"),
    (("tosa.maximum %a0, %a1 {nan_mode = DROP}", "2xf32", "2xf32", "2xf32"), "one of PROPAGATE, IGNORE"),
    (("tosa.gather %a0, %a1", "2x3x2xf32", "1x1xi32", "2x1x2xf32"), "needs one batch size"),
    ((POOL.format("2, 2", "0, 0, 0, 0"), "1x5x4x1xf32", "1x2x2x1xf32"), "can't cover a padded size of 5"),
    ((POOL.format("0, 1", "0, 0, 0, 0"), "1x4x4x1xf32", "1x2x2x1xf32"), "each 1 or more"),
    ((POOL.format("2, 2", "2, 0, 0, 0"), "1x4x4x1xf32", "1x3x2x1xf32"), "to be less than its window"),
    (
        ("tosa.matmul %a0, %a1, %a2, %a3", "1x2x3xf32", "1x4x2xf32", "1xf32", "1xf32", "1x2x2xf32"),
        "needs one inner size",
    ),
]


@pytest.mark.parametrize(("case", "message"), INVALID)
def test_an_invalid_operator_is_refused(case, message):
    with pytest.raises(tilery.Error, match=re.escape(message)):
        tilery.parse(function_of(*case))


@needs_mlir
def test_mlir_agrees_on_what_is_valid():
    accepted = [message for case, message in INVALID if run_mlir_opt(function_of(*case)).returncode == 0]
    assert accepted == ["needs one inner size"]  # until it lowers the op
    for text in (CLASSIFIER, DOUBLING, QUANTIZED):
        printed = str(tilery.parse(text))
        assert mlir_opt(printed) == mlir_opt(text)
        assert mlir_opt(tilery.parse(mlir_opt(text))) == mlir_opt(text)
        assert "tosa." not in mlir_opt(after(text, "tilery-lower-tosa"))
