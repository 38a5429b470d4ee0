"""The IR graph, its attributes and its verifier."""

import math
import random

import pytest
from helpers.text import assert_rejected

from tilery import ir
from tilery.dialects import arith, func
from tilery.dialects.reader import read_module
from tilery.ir import F32, I8, Block, number
from tilery.rewrite import Rewriter


def test_uses_are_counted_by_operand():
    block = Block([I8, I8])
    a, b = block.args
    add = block.insert(arith.AddI(a, a))
    assert a.uses == [(add, 0), (add, 1)]
    assert not a.has_one_use
    add.set_operand(1, b)
    assert a.has_one_use
    Rewriter().replace_uses(a, b)
    assert (a.users, add.operands) == ({}, (b, b))
    add.erase()
    assert (b.users, block.first, block.last) == ({}, None, None)


def test_order_survives_many_insertions_at_one_place():
    rng, block, model = random.Random(0), Block(), []
    for i in range(400):
        position = min(len(model), 1) if i < 200 else rng.randrange(len(model))
        op = block.insert(arith.Constant(number(i, I8)), model[position] if position < len(model) else None)
        model.insert(position, op)
        j, k = rng.randrange(len(model)), rng.randrange(len(model))
        assert model[j].is_before(model[k]) == (j < k)
    assert list(block) == model


def test_a_clone_shares_nothing_even_with_forward_uses():
    module = read_module(
        "func.func @f() -> i1 { cf.br ^b\n^a: return %x : i1\n^b: %x = arith.constant true\ncf.br ^a }"
    )
    copy = module.clone()
    ir.verify(copy)
    assert str(copy) == str(module)
    assert all(copy.contains(value.owner) for op in copy.walk() for value in op.operands)


def test_a_clone_maps_each_operand_once():
    module = read_module("""func.func @f(%a: i8, %b: i8) -> i8 {
      %r = scf.execute_region -> i8 { cf.br ^next
      ^next: %d = arith.subi %a, %b : i8
        scf.yield %d : i8 }
      return %r : i8
    }""")
    block = module.walk(func.Func)[0].body.block
    a, b = block.args
    assert block.first.clone({a: b, b: a}).walk(arith.SubI)[0].operands == (b, a)


def test_attributes_are_interned_by_their_bits():
    assert number(255, I8) is number(-1, I8)
    assert number(0.0, F32) is not number(-0.0, F32)
    assert number(math.nan, F32) is number(math.nan, F32)
    type = ir.TensorType((3,), I8)
    assert ir.DenseElements.of([7, 7, 7], type) is number(7, type)
    assert not ir.DenseElements.of([7, 7, 8], type).is_splat


def test_symbol_lookup_follows_changes():
    module = read_module("func.func private @a()\nfunc.func private @b()")
    first, second = module.walk(func.Func)
    assert ir.lookup_symbol(second, "a") is first
    first.sym_name = "c"
    assert (ir.lookup_symbol(second, "a"), ir.lookup_symbol(second, "c")) == (None, first)
    first.erase()
    assert ir.lookup_symbol(second, "c") is None


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('"arith.addi"(%x) : (i8) -> i8\nreturn', "expects 2 operands, but has 1"),
        ('"arith.addi"(%x, %x) : (i8, i8) -> i16\nreturn', "to be i8 to match 'lhs'"),
        ('"arith.addf"(%x, %x) : (i8, i8) -> i8\nreturn', "to be a float"),
        ('"arith.cmpi"(%x, %x) : (i8, i8) -> i1\nreturn', "requires attribute 'predicate'"),
        ('"arith.cmpi"(%x, %x) {predicate = 99} : (i8, i8) -> i1\nreturn', "needs 'predicate' to be"),
        ("arith.addi %x, %x : i8", "is not a terminator"),
        ("return\nreturn", "must be the last op"),
        ("return %x : i8", "has 1 operand, but the result list of @f has 0"),
        ("call @missing() : () -> ()\nreturn", "no function of that name"),
        ("func.func private @inner()\nreturn", "is not a symbol table"),
        ("return }\nfunc.func @f() { return", "redefinition of symbol @f"),
    ],
)
def test_the_verifier_names_the_fault(body, message):
    assert_rejected(f"func.func @f(%x: i8) {{\n{body}\n}}", message)
