"""Reads the scores of a softmax as a formula that rises with each of its parts.

Upper bounds on the parts, over a block, then give one on the scores, which shows where a mask hides them all.
"""

from __future__ import annotations

from typing import NamedTuple

from tilery.analysis.contractions import Factor, plain_factors
from tilery.analysis.reductions.rescalings import Rescaling, Scalar, behind_casts, number_in
from tilery.dialects import arith, linalg
from tilery.ir import Operation, Type, Value


class Masked(NamedTuple):
    """Is `level`, the same at every point, wherever the condition isn't `shows_if`."""

    condition: Scalar
    shows_if: bool
    level: Scalar


class Bias(NamedTuple):
    """Comes from the inputs by elementwise work alone."""

    term: Scalar


class Product(NamedTuple):
    op: linalg.StructuredOp
    factors: list[Factor]


class Added(NamedTuple):
    left: Formula
    right: Formula


class Scaled(NamedTuple):
    """By a `factor` that is the same at every point. `kind` is a multiplication or a division."""

    inner: Formula
    kind: type[arith.MulF | arith.DivF]
    factor: Scalar


class Resized(NamedTuple):
    inner: Formula
    type: Type


Formula = Masked | Bias | Product | Added | Scaled | Resized
_DEEPEST = 16  # ops between the maximum and a part


def masked_formula(found: Rescaling) -> Formula | None:
    """None unless the scores have a mask or a bias, and are made of nothing but the known parts."""
    formula = _formula(found, Scalar(found.maximum, found.combiner.contribution), _DEEPEST)
    has_mask = formula is not None and any(isinstance(part, Masked | Bias) for part in parts_of(formula))
    return formula if has_mask and not isinstance(formula, Bias) else None


def parts_of(formula: Formula) -> list[Formula]:
    if isinstance(formula, Added):
        return parts_of(formula.left) + parts_of(formula.right)
    return parts_of(formula.inner) if isinstance(formula, Scaled | Resized) else [formula]


def computation_of(scalar: Scalar) -> tuple[list[Value], list[Operation]]:
    """The arguments and the ops of the body that the value needs, in order."""
    block = scalar.op.body.block
    needed, ops = {scalar.value}, []
    for op in reversed(block.without_terminator()):
        if any(result in needed for result in op.results):
            needed.update(op.operands)
            ops.append(op)
    return [argument for argument in block.args if argument in needed], ops[::-1]


def is_uniform(scalar: Scalar) -> bool:
    """Whether the value is the same at every point."""
    arguments, ops = computation_of(scalar)
    is_fixed = all(not scalar.op.indexing_maps[argument.index].results for argument in arguments)
    return is_fixed and not any(isinstance(op, linalg.Index) or op.regions for op in ops)


def feeder_of(found: Rescaling, scalar: Scalar) -> linalg.StructuredOp | None:
    """The one that computes the value, if that is an argument."""
    op, value = scalar
    if value.op is not None or value.block is not op.body.block:
        return None
    producer = behind_casts(op.operands[value.index]).defined_by(linalg.StructuredOp)
    return producer if producer in found.feeders else None


def where_computed(found: Rescaling, scalar: Scalar) -> Scalar:
    """Follows an argument into the body of the elementwise feeder that computes it."""
    while (feeder := feeder_of(found, scalar)) and not feeder.reduction_dims:
        scalar = Scalar(feeder, feeder.yielded[0])
    return scalar


def _formula(found: Rescaling, scalar: Scalar, depth: int) -> Formula | None:
    op, value = scalar = where_computed(found, scalar)
    if product := feeder_of(found, scalar):
        factors = plain_factors(product)
        starts_from_zero = number_in(product, product.inits[0]) == 0
        return Product(product, factors) if factors and starts_from_zero else None

    def inner(operand: Value) -> Formula | None:
        return _formula(found, Scalar(op, operand), depth - 1) if depth else None

    last = value.op if value.block is op.body.block else None
    if isinstance(last, arith.Select):
        for level, shows_if in ((last.false_value, True), (last.true_value, False)):
            if is_uniform(Scalar(op, level)) and not _is_zero_or_more(number_in(op, level)):
                return Masked(Scalar(op, last.condition), shows_if, Scalar(op, level))
    arguments, ops = computation_of(scalar)
    if not any(feeder_of(found, Scalar(op, argument)) for argument in arguments):
        is_from_inputs = all(argument.index < len(op.inputs) for argument in arguments)
        return Bias(scalar) if is_from_inputs and not any(each.regions for each in ops) else None
    if isinstance(last, arith.ExtF | arith.TruncF):
        source = inner(last.source)
        return source and Resized(source, value.type)
    if isinstance(last, arith.AddF):
        left, right = map(inner, last.operands)
        return left and right and Added(left, right)
    if isinstance(last, arith.MulF | arith.DivF):
        orders = [last.operands, last.operands[::-1]] if isinstance(last, arith.MulF) else [last.operands]
        for varying, factor in orders:
            if is_uniform(Scalar(op, factor)):
                source = inner(varying)
                return source and Scaled(source, type(last), Scalar(op, factor))
    return None


def _is_zero_or_more(number: float | None) -> bool:
    return number is not None and number >= 0
