"""Ops that MLIR's verifier accepts, but that have no meaning."""

import pytest
from helpers.running import random_arguments
from helpers.vector_lowering import function

import tilery

MATRIX, ROW = "vector<2x3xi32>", "vector<3xi32>"
ZERO = "%0 = arith.constant 0 : index"


def reduction(kind, dims):
    return f"%r = vector.multi_reduction <{kind}>, %a, %b {dims} : {MATRIX} to {ROW}"


@pytest.mark.parametrize(
    ("other", "result", "body", "reason"),
    [
        (ROW, ROW, reduction("add", [0, 5]), r"\[0, 5\] are not distinct dimensions"),
        (ROW, ROW, reduction("add", [0, 0]), r"\[0, 0\] are not distinct dimensions"),
        (ROW, ROW, reduction("maximumf", [0]), "doesn't combine elements of type i32"),
        (
            "vector<4xi32>",
            MATRIX,
            f"%r = vector.insert %b, %a[1] : vector<4xi32> into {MATRIX}",
            "is no part of",
        ),
        (
            "tensor<4x4xi16>",
            "tensor<4x4xi16>",
            f"{ZERO} %r = vector.transfer_write %a, %b[%0, %0] : {MATRIX}, tensor<4x4xi16>",
            "a transfer between",
        ),
        (
            "memref<8xi32>",
            MATRIX,
            f"""{ZERO} %m = vector.constant_mask [2, 1] : vector<2x3xi1>
              %r = vector.maskedload %b[%0], %m, %a : memref<8xi32>, vector<2x3xi1>, {MATRIX} into {MATRIX}""",
            "a higher rank than its memref",
        ),
        (
            "vector<3xi8>",
            MATRIX,
            f"%r, %s = vector.scan <add>, %a, %b {{inclusive = false, reduction_dim = 0}} : {MATRIX}, vector<3xi8>",
            "can't start from",
        ),
        (
            "vector<2xi1>",
            MATRIX,
            f"%r = vector.mask %b, %a {{ vector.yield %a : {MATRIX} }} : vector<2xi1> -> {MATRIX}",
            "differ in shape",
        ),
        (
            "vector<2xi1>",
            ROW,
            f"%r = vector.mask %b {{ vector.yield %a : {MATRIX} }} : vector<2xi1> -> {ROW}",
            "yields other types",
        ),
    ],
)
@pytest.mark.parametrize("load", [tilery.interpret, tilery.compile])
def test_they_are_read_but_do_not_run(other, result, body, reason, load):
    module = tilery.parse(function([MATRIX, other], result, body))
    with pytest.raises(tilery.Error, match=reason):
        load(module).f(*random_arguments(module))
