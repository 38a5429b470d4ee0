"""Folds and canonical forms of cmpi and cmpf."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from tilery.dialects import arith
from tilery.dialects.arith.canonical.casts import converts_exactly, extended_alike, extension_of
from tilery.dialects.arith.canonical.integers import complemented
from tilery.dialects.arith.canonical.lanes import float_of, fold_lanes, integer_of, integer_range, is_integer
from tilery.ir import I1, IntegerAttr, Value, number
from tilery.rewrite import IN_PLACE, Folded, Rewriter, canonicalizes, folds

# A predicate is a relation, after a letter that says how to read the operands.
_RELATIONS: dict[str, Callable[[Any, Any], bool]] = {
    name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_NEGATED = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}


def compare_integers(predicate: str, a: IntegerAttr, b: IntegerAttr) -> bool:
    operands = (a.signed, b.signed) if predicate[0] == "s" else (a.unsigned, b.unsigned)
    return _RELATIONS[predicate[-2:]](*operands)


def _same_throughout(relation: str, lowest: int, highest: int, constant: float) -> bool | None:
    """The one answer that every integer of the range gives, if there is one."""
    nearest = min(max(constant, lowest), highest)
    answers = {_RELATIONS[relation](x, constant) for x in (lowest, math.floor(nearest), highest)}
    return answers.pop() if len(answers) == 1 else None


def _decided(predicate: str, lhs: Value, rhs: Value) -> bool | None:
    """The outcome of comparing integers, if it doesn't depend on the left one."""
    if lhs is rhs:
        return _RELATIONS[predicate[-2:]](0, 0)
    constant, signed = integer_of(rhs), predicate[0] == "s"
    if constant is None:
        return None
    value = constant.signed if signed else constant.unsigned
    return _same_throughout(predicate[-2:], *integer_range(lhs.type.bits, signed=signed), value)


@folds(arith.CmpI)
def decide_a_comparison(op: arith.CmpI) -> Folded:
    outcome = _decided(op.predicate, op.lhs, op.rhs)
    if outcome is not None:
        return number(outcome, op.result.type)
    return fold_lanes(op, lambda a, b: compare_integers(op.predicate, a, b))


@folds(arith.CmpI)
def put_the_constant_on_the_right(op: arith.CmpI) -> Folded:
    if op.lhs.constant is None or op.rhs.constant is not None:
        return None
    op.set_operands((op.rhs, op.lhs))
    op.predicate = op.predicate[:-2] + _MIRRORED[op.predicate[-2:]]
    return IN_PLACE


@folds(arith.CmpI)
def take_a_boolean_as_it_is(op: arith.CmpI) -> Folded:
    """b != 0 is b, also after an extension, and so is b == true."""
    extension = extension_of(op.lhs)
    source = extension.source if extension else op.lhs
    if source.type.element is not I1:
        return None
    if op.predicate == "ne" and is_integer(op.rhs, 0):
        return source
    return source if op.predicate == "eq" and extension is None and is_integer(op.rhs, 1) else None


@canonicalizes(arith.CmpI)
def compare_before_extending(op: arith.CmpI, rewriter: Rewriter) -> None:
    if op.predicate in ("eq", "ne") and (pair := extended_alike(op.lhs, op.rhs)):
        rewriter.replace(op, arith.CmpI(op.predicate, pair[0].source, pair[1].source))


@canonicalizes(arith.XOrI)
def negate_a_comparison(op: arith.XOrI, rewriter: Rewriter) -> None:
    flipped = complemented(op.result)
    if flipped and (inner := flipped.defined_by(arith.CmpI)):
        rewriter.replace(op, inner.copy_with(predicate=inner.predicate[:-2] + _NEGATED[inner.predicate[-2:]]))


def _against_nan(predicate: str) -> bool:
    return predicate[0] in "ut"


def _compare_floats(predicate: str, a: float, b: float) -> bool:
    if a != a or b != b:
        return _against_nan(predicate)
    return _RELATIONS[predicate[1:]](a, b) if predicate[1:] in _RELATIONS else predicate in ("ord", "true")


@folds(arith.CmpF)
def decide_a_float_comparison(op: arith.CmpF) -> Folded:
    if op.predicate in ("true", "false") or any(math.isnan(float_of(value) or 0) for value in op.operands):
        return number(_against_nan(op.predicate), op.result.type)
    if op.lhs.type.bits > 64:
        return None
    return fold_lanes(op, lambda a, b: _compare_floats(op.predicate, a.value, b.value))


@canonicalizes(arith.CmpF)
def compare_a_converted_integer_itself(op: arith.CmpF, rewriter: Rewriter) -> None:
    conversion, constant = op.lhs.defined_by(arith.IntegerToFloat), float_of(op.rhs)
    relation = op.predicate[1:]
    if conversion is None or constant is None or relation not in _RELATIONS or math.isnan(constant):
        return
    if not converts_exactly(conversion):
        return
    source, signed = conversion.source, isinstance(conversion, arith.SIToFP)
    outcome = _same_throughout(relation, *integer_range(source.type.bits, signed=signed), constant)
    if outcome is not None:
        rewriter.replace(op, arith.constant(rewriter, outcome, op.result.type))
        return
    bound = math.trunc(constant)
    if bound != constant:
        below, above = ("le", "gt") if bound < constant else ("lt", "ge")
        relation = below if relation[0] == "l" else above
    predicate = relation if relation in ("eq", "ne") else "us"[signed] + relation
    rewriter.replace(op, arith.CmpI(predicate, source, arith.constant(rewriter, bound, source.type)))
