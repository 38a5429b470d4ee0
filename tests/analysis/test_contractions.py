"""The questions about contractions, side by side on the same ops."""

import pytest

import tilery
from tilery.analysis.contractions import (
    is_contraction,
    matmul_loops,
    plain_factors,
    product_factors,
    reuses_several_inputs,
)
from tilery.dialects import linalg
from tilery.ir import Refusal

SUM_OF_PRODUCTS = "%p = arith.mulf %a, %b : f32\n%r = arith.addf %c, %p : f32"


def einsum(equation, body=SUM_OF_PRODUCTS, element="f32", **sizes):
    """A linalg.generic whose loops are the letters in alphabetical order."""
    operands = equation.replace("->", ",").split(",")
    loops = sorted(set("".join(operands)))
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(own)})>" for own in operands)
    iterators = ", ".join('"parallel"' if loop in operands[-1] else '"reduction"' for loop in loops)
    x, y, z = (
        f"tensor<{''.join(f'{sizes.get(loop, 4)}x' for loop in own)}{type}>"
        for own, type in zip(operands, (element, element, "f32"))
    )
    module = tilery.parse(f"""
        func.func @f(%x: {x}, %y: {y}, %z: {z}) -> {z} {{
          %0 = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{iterators}]}}
              ins(%x, %y : {x}, {y}) outs(%z : {z}) {{
          ^bb0(%a: {element}, %b: {element}, %c: f32):
            {body}
            linalg.yield %r : f32
          }} -> {z}
          return %0 : {z}
        }}""")
    return module.walk(linalg.Generic)[0]


@pytest.mark.parametrize(
    ("equation", "sizes", "contracts", "reuses", "loops"),
    [
        ("ik,kj->ij", {}, True, True, (0, 1, 2)),
        ("bik,bkj->bij", {}, True, True, (1, 2, 3)),
        ("ik,kj->ij", {"j": 1}, True, False, (0, 1, 2)),
        ("ik,k->i", {}, True, False, None),
        ("k,k->", {}, False, False, None),
        ("ik,ik->i", {}, False, False, None),
        ("i,j->ij", {}, False, False, None),
    ],
)
def test_how_the_inputs_are_read(equation, sizes, contracts, reuses, loops):
    op = einsum(equation, **sizes)
    assert is_contraction(op) == contracts
    assert reuses_several_inputs(op, op.static_loop_sizes) == reuses
    assert matmul_loops(op) == loops


def described(factors):
    return [(factor.position, [each.name for each in factor.conversions]) for factor in factors]


def test_factors_come_in_the_order_of_the_product_with_their_casts():
    body = """%u = arith.extf %a : f16 to f32
              %v = arith.extf %b : f16 to f32
              %p = arith.mulf %v, %u : f32
              %r = arith.addf %p, %c : f32"""
    assert described(plain_factors(einsum("ik,kj->ij", body, "f16"))) == [
        (1, ["arith.extf"]),
        (0, ["arith.extf"]),
    ]


def test_an_input_may_be_both_factors():
    body = "%u = arith.extf %a : f16 to f32\n%p = arith.mulf %u, %u : f32\n%r = arith.addf %c, %p : f32"
    assert [factor.position for factor in plain_factors(einsum("k,k->", body, "f16"))] == [0, 0]


@pytest.mark.parametrize(
    "body",
    [
        "%n = arith.negf %a : f32\n%p = arith.mulf %n, %b : f32\n%r = arith.addf %c, %p : f32",
        "%p = arith.mulf %a, %b : f32\n%n = arith.negf %p : f32\n%r = arith.addf %c, %n : f32",
        "%p = arith.mulf %a, %b : f32\n%n = arith.negf %c : f32\n%r = arith.addf %n, %p : f32",
        "%p = arith.mulf %a, %b : f32\n%n = arith.addf %c, %p : f32\n%r = arith.negf %n : f32",
    ],
)
def test_other_unary_ops_are_looked_through_but_are_not_plain(body):
    op = einsum("ik,kj->ij", body)
    assert [factor.position for factor in product_factors(op, "arith.mulf", "arith.addf")] == [0, 1]
    assert plain_factors(op) is None


def test_any_two_ops_may_multiply_and_add():
    op = einsum("ik,kj->ij", "%p = arith.addf %a, %b : f32\n%r = arith.minimumf %c, %p : f32")
    assert described(product_factors(op, "arith.addf", "arith.minimumf")) == [(0, []), (1, [])]
    assert plain_factors(op) is None


@pytest.mark.parametrize(
    "body",
    [
        "%p = arith.mulf %a, %c : f32\n%r = arith.addf %c, %p : f32",
        "%p = arith.mulf %a, %b : f32\n%r = arith.addf %a, %p : f32",
        "%r = arith.addf %c, %c : f32",
    ],
)
def test_a_body_that_misuses_the_accumulator_is_refused(body):
    with pytest.raises(Refusal, match="doesn't combine the accumulator with a product"):
        product_factors(einsum("ik,kj->ij", body), "arith.mulf", "arith.addf")
