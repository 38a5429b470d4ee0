"""The steps that ready a product's narrow factors."""

import numpy as np
import pytest
from helpers.products import Product
from helpers.scheduling import preserved_by, refusal_by


def batched(sizes=(2, 3, 5, 40), element="i8", cast="cast_signed"):
    b, m, n, k = sizes
    lhs, rhs, out = (
        f"tensor<{b}x{m}x{k}x{element}>",
        f"tensor<{b}x{k}x{n}x{element}>",
        f"tensor<{b}x{m}x{n}xi32>",
    )
    return f"""
    func.func @f(%a: {lhs}, %b: {rhs}, %c: {out}) -> {out} {{
      %d = linalg.batch_matmul {{cast = #linalg.type_fn<{cast}>}} ins(%a, %b : {lhs}, {rhs}) outs(%c : {out}) -> {out}
      return %d : {out}
    }}"""


def offsetting(position):
    return lambda s: s.match("linalg.batch_matmul").apply("tilery.offset_factor", input=position)


@pytest.mark.parametrize("position", [0, 1])
@pytest.mark.parametrize("sizes", [(2, 3, 5, 40), "????"], ids=["static", "dynamic"])
def test_an_offset_keeps_sums_that_wrap(position, sizes):
    random = np.random.default_rng(position)
    a, b = (random.integers(-128, 128, shape, np.int8) for shape in [(2, 3, 40), (2, 40, 5)])
    start = np.full((2, 3, 5), 2**31 - 1, np.int32)
    assert "arith.extui" in str(preserved_by(batched(sizes), offsetting(position), args=[a, b, start]))


@pytest.mark.parametrize(
    ("payload", "position", "reason"),
    [
        (batched(element="i16"), 0, "two inputs of signed i8"),
        (batched(cast="cast_unsigned"), 0, "two inputs of signed i8"),
        (batched(), 2, "no input #2"),
    ],
    ids=["wider", "unsigned", "no such input"],
)
def test_other_products_get_no_offset(payload, position, reason):
    assert reason in refusal_by(payload, offsetting(position))


SCALED = Product(3, 5, 7, "i8 weights", is_scaled=True)


def fusing(position):
    return lambda s: (
        s.match("linalg.fill")
        .apply("get_consumers_of_result", result_number=0)
        .apply("tilery.fuse_input", input=position)
    )


def test_a_fused_input_is_never_stored():
    assert "tensor<7x5xf32>" in SCALED.text()
    assert "tensor<7x5xf32>" not in str(preserved_by(SCALED.text(), fusing(1), args=SCALED.arguments()))


@pytest.mark.parametrize(
    ("position", "reason"), [(0, "not the result of a structured op"), (9, "no input #9")]
)
def test_only_a_computed_input_is_fused(position, reason):
    assert reason in refusal_by(SCALED.text(), fusing(position))
