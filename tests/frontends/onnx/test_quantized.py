"""Models as ONNX Runtime's quantizers and fusions write them."""

from importlib import import_module

import numpy as np
import pytest
from helpers.onnx_models import assert_matches, floats, model_of, onnx, rng

import tilery
from tilery.dialects import arith, linalg

quantization = import_module("onnxruntime.quantization")


def network():
    return model_of(
        """(float[1, 4, 8, 8] x) => (float[1, 5] y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, w, bias)  b = Relu(a)  c = Add(b, x)  d = Sigmoid(c)  e = Mul(c, d)
        f = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(e)  g = LeakyRelu(f)  h = Concat<axis = 1>(f, g)
        i = GlobalAveragePool(h)  j = Flatten(i)  k = MatMul(j, m)  y = Gemm<transB = 1>(k, n, shift) }""",
        w=floats(4, 4, 3, 3) / 6,
        bias=floats(4),
        m=floats(8, 6) / 3,
        n=floats(5, 6) / 3,
        shift=floats(5),
    )


class Images:
    def __init__(self):
        self.left = [{"x": floats(1, 4, 8, 8)} for _ in range(4)]

    def get_next(self):
        return self.left.pop() if self.left else None


@pytest.mark.parametrize(
    ("form", "operator"), [("QDQ", "DequantizeLinear"), ("QOperator", "QGemm"), ("dynamic", "MatMulInteger")]
)
def test_each_form_is_within_a_step_of_onnx_runtime(form, operator, tmp_path):
    source, path = tmp_path / "float.onnx", tmp_path / "quantized.onnx"
    onnx.save(network(), source)
    if form == "dynamic":
        quantization.quantize_dynamic(source, path, weight_type=quantization.QuantType.QUInt8)
    else:
        options = {
            "per_channel": True,
            "reduce_range": True,
            "activation_type": quantization.QuantType.QUInt8,
        }
        quantization.quantize_static(source, path, Images(), quantization.QuantFormat[form], **options)
    model = onnx.load(path)
    assert operator in {node.op_type for node in model.graph.node}
    sums = [
        op for op in tilery.parse(model).walk(linalg.Generic) if op.reduction_dims and len(op.inputs) == 2
    ]
    assert sum(bool(op.walk(arith.MulI)) for op in sums) == 3, "each product multiplies bytes"
    assert_matches(model, [floats(1, 4, 8, 8)], build=tilery.compile, atol=0.03)


@pytest.mark.parametrize("zeros", ["", ", zeros"])
def test_weights_of_four_bits(zeros):
    model = model_of(
        f"""(float[n, 40] x) => (float[n, 3] y) {{
        y = com.microsoft.MatMulNBits<K = 40, N = 3, bits = 4, block_size = 16>(x, w, scales{zeros}) }}""",
        w=rng.integers(0, 256, (3, 3, 8), np.uint8),
        scales=floats(9),
        zeros=rng.integers(0, 256, 6, np.uint8),
    )
    assert_matches(model, [floats(2, 40)], atol=1e-4)


def test_constants_of_int4_can_only_be_dequantized():
    steps = onnx.helper.make_tensor("w", onnx.TensorProto.INT4, [2, 4], [-8, 7, 1, -1, 3, 0, 2, -5])
    text = "() => (float[2, 4] y) { y = DequantizeLinear<block_size = 2>(w, scales) }"
    model = model_of(text, opset=21, scales=floats(2, 2))
    model.graph.initializer.append(steps)
    assert_matches(model, [])
    model = model_of("() => (float[2, 4] y) { y = Cast<to = 1>(w) }", opset=21)
    model.graph.initializer.append(steps)
    with pytest.raises(tilery.Error, match="Cast: values of type int4 are not supported"):
        tilery.parse(model)


def test_fused_operators():
    model = model_of(
        """(float[2, 3, 4] x) => (float[2, 3, 4] y, float[2, 3, 4] total) {
        a = com.microsoft.FusedMatMul<alpha = 0.5, transB = 1>(x, w)
        b = com.microsoft.BiasGelu(a, bias)
        c = com.microsoft.FastGelu(b, bias)
        d = com.microsoft.QuickGelu(c)
        e = com.microsoft.DynamicQuantizeMatMul(x, steps, scale, zero, bias)
        y, mean, factor, total = com.microsoft.SkipLayerNormalization(d, e, bias, bias, bias) }""",
        w=floats(4, 4),
        bias=floats(4),
        steps=rng.integers(0, 256, (4, 4), np.uint8),
        scale=np.float32(0.01),
        zero=np.uint8(100),
    )
    assert_matches(model, [floats(2, 3, 4)], atol=1e-4)
