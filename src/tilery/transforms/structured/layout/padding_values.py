"""Sees to it that the iterations which padding adds never reach a result and never fault.

The body stays as it is where constants in the padded operands are proved to be enough, and is masked if not.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from math import isnan
from typing import NamedTuple

from tilery import ir
from tilery.affine import dim
from tilery.analysis.loop_roles import revisiting_loops
from tilery.analysis.reductions.accumulations import (
    accumulation,
    combiner_kind,
    fastmath_of,
    neutral_element,
    reduction_combiner,
)
from tilery.dialects import arith, linalg, math, scf, ub
from tilery.ir import Attribute, Block, Index, Operation, Refusal, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders.loop_indices import loop_index

_MOST_TRIALS = 64
_Number = ir.IntegerAttr | ir.FloatAttr


class Padding(NamedTuple):
    values: list[Attribute | None]  # for each operand; None where its elements have no constant
    needs_mask: bool

    def value(self, rewriter: Rewriter, position: int, type: ir.Type) -> Value:
        return _constant(rewriter, self.values[position], type)


def _constant(rewriter: Rewriter, chosen: Attribute | None, type: ir.Type) -> Value:
    is_poison = chosen is None or chosen is ub.POISON
    return rewriter.value(ub.Poison(result=type) if is_poison else arith.Constant(chosen))


def default_padding(rewriter: Rewriter, type: ir.Type) -> Value:
    """For padding that nothing reads."""
    return _constant(rewriter, _zero_of(type), type)


def plan_padding(op: linalg.StructuredOp, loops: Sequence[int], given: Sequence[Attribute] = ()) -> Padding:
    """Chooses the values that aren't `given`, for an op whose `loops` are about to grow."""
    defaults = [_zero_of(linalg.element_of(value)) for value in op.operands]
    for i, (attribute, value) in enumerate(zip(given, op.operands)):
        element = linalg.element_of(value)
        if attribute is not ub.POISON and not (isinstance(attribute, _Number) and attribute.type is element):
            raise op.refusal(
                f"operand #{i} needs a padding value of type {element}, but was given {attribute}"
            )
        defaults[i] = attribute
    for values in itertools.islice(_choices(op, loops, defaults, len(given)), _MOST_TRIALS):
        if all(_is_harmless(op, loop, values) for loop in loops):
            return Padding(list(values), False)
    return Padding(defaults, True)


def _zero_of(type: ir.Type) -> Attribute | None:
    return ir.number(0, type) if isinstance(type, ir.FloatType | ir.IntegerType | ir.IndexType) else None


def _choices(
    op: linalg.StructuredOp, loops: Sequence[int], defaults: Sequence[Attribute | None], fixed: int
) -> Iterator[tuple[Attribute | None, ...]]:
    neutrals = []
    for i in range(len(op.inits)):
        with suppress(Refusal):
            neutrals.append(accumulation(op, i).neutral)
    options = [[default] for default in defaults]
    for i in range(fixed, len(op.inputs)):
        type = linalg.element_of(op.inputs[i])
        if op.reads(i) and defaults[i] and any(dim(loop) in op.indexing_maps[i].results for loop in loops):
            extremes = ("maximumf", "minimumf") if isinstance(type, ir.FloatType) else ()
            others: list[Attribute] = [n for n in neutrals if isinstance(n, _Number) and n.type is type]
            others += [ir.number(1, type), *(neutral_element(kind, type) for kind in extremes)]
            options[i] = list(dict.fromkeys([defaults[i], *others]))
    return itertools.product(*options)


def _is_harmless(op: linalg.StructuredOp, loop: int, values: Sequence[Attribute | None]) -> bool:
    """Folds a copy of the body, with what is known of its arguments past the end of one loop."""
    scratch = Block(ir.types_of(op.body.block.args))
    rewriter, arguments = Rewriter().at_end(scratch), list(scratch.args)
    for i, (indexing, value) in enumerate(zip(op.input_maps, values)):
        if dim(loop) in indexing.results and isinstance(value, _Number):
            arguments[i] = rewriter.value(arith.Constant(value))
    mapping = dict(zip(op.body.block.args, arguments))
    try:
        for scalar in op.body.block.without_terminator():
            if not _add_folded(rewriter, scalar, mapping):
                return False
        return all(
            _leaves_alone(rewriter, mapping.get(op.yielded[i], op.yielded[i]), mapping[accumulator])
            for i, accumulator in enumerate(op.init_args)
            if loop in revisiting_loops(op, i)
        )
    finally:
        for copy in reversed(list(scratch)):
            copy.erase()


def _add_folded(rewriter: Rewriter, op: Operation, mapping: dict[Value, Value]) -> bool:
    """Copies the op, unless it may fault or have effects."""
    copy = rewriter.clone(op, mapping)
    if not ir.is_pure(copy):
        return False
    if len(op.results) == 1 and not op.regions and not isinstance(op, linalg.Index):
        mapping[op.result] = rewriter.folded(copy)
    return True


def _leaves_alone(rewriter: Rewriter, yielded: Value, accumulator: Value) -> bool:
    """Whether the value is the accumulator, combined with nothing but neutral elements."""
    while yielded is not accumulator:
        op, kind = yielded.op, combiner_kind(yielded.op)
        if op is None or kind is None:
            return False
        running, other = op.operands[0], op.operands[1]
        if isinstance(op, math.Fma):
            running, other = op.operands[2], rewriter.folded(arith.MulF(running, other))
        elif op.has(ir.Trait.COMMUTATIVE) and other.constant is None:
            running, other = other, running
        if not _is_neutral(other.constant, kind, op):
            return False
        yielded = running
    return True


def _is_neutral(constant: Attribute | None, kind: str, op: Operation) -> bool:
    if not isinstance(constant, _Number):
        return False
    neutral = neutral_element(kind, constant.type, fastmath_of(op))
    if kind == "add":
        return constant.value == 0
    if isinstance(neutral, ir.FloatAttr) and isnan(neutral.value):
        return isnan(constant.value)
    return constant is neutral


def mask_iterations(
    rewriter: Rewriter, op: linalg.Generic, original: linalg.StructuredOp, sizes: Mapping[int, Index]
) -> None:
    """Makes the body do nothing past the `sizes` of loops of `original`, for which it is still written."""
    block = op.body.block
    scalars = [scalar for scalar in block.without_terminator() if not isinstance(scalar, linalg.Index)]
    start, end = rewriter.at_start(block), rewriter.before(block.terminator)
    tests = {loop: arith.compare(start, "slt", loop_index(start, loop), size) for loop, size in sizes.items()}
    unsafe = [scalar for scalar in scalars if not ir.is_pure(scalar)]
    is_real = arith.all_of(start, tests.values()) if unsafe else None
    if is_real and not all(isinstance(scalar, arith.Division) for scalar in unsafe):
        _put_under_a_branch(end, op, scalars, is_real)
        return
    for division in unsafe:
        here, divisor = rewriter.before(division), division.operands[1]
        one = arith.constant(here, 1, divisor.type)
        rewriter.set_operand(division, 1, here.value(arith.Select(is_real, divisor, one)))
    for i in range(len(op.inits)):
        if counts := arith.all_of(start, map(tests.get, revisiting_loops(original, i))):
            _mask_update(end, op, i, counts)


def _mask_update(rewriter: Rewriter, op: linalg.Generic, result: int, is_real: Value) -> None:
    """Where one op combines, it gets its neutral element, so that the reduction is still recognized."""
    try:
        combiner = reduction_combiner(op, result)
    except Refusal:
        kept = rewriter.value(arith.Select(is_real, op.yielded[result], op.init_args[result]))
        rewriter.set_operand(op.body.block.terminator, result, kept)
        return
    here = rewriter.before(combiner.op)
    masked = here.value(
        arith.Select(is_real, combiner.contribution, here.value(arith.Constant(combiner.neutral)))
    )
    rewriter.set_operand(combiner.op, combiner.op.operands.index(combiner.contribution), masked)


def _put_under_a_branch(
    rewriter: Rewriter, op: linalg.Generic, scalars: Sequence[Operation], condition: Value
) -> None:
    branch = scf.If.build(rewriter, condition, ir.types_of(op.yielded), with_else=True)
    taken, skipped = (region.block.terminator for region in branch.regions)
    for scalar in scalars:
        rewriter.before(taken).insert(scalar)
    taken.set_operands(op.yielded)
    skipped.set_operands(op.init_args)
    op.body.block.terminator.set_operands(branch.results)
