"""Separates an argmax or argmin into two reductions whose terms may come in any order.

The first finds the best value, and the second the least position at which it stands. Both can then use all
lanes and threads.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from tilery import ir
from tilery.affine import AffineMap
from tilery.analysis.bounds.loop_sizes import longest_extent
from tilery.analysis.loop_roles import revisiting_loops
from tilery.analysis.reductions.rescalings import Scalar
from tilery.analysis.reductions.score_bounds import computation_of
from tilery.analysis.reductions.selections import PairSelection, Selection, find_selection
from tilery.dialects import arith, linalg, tensor, vector
from tilery.ir import I32, I64, Type, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders.views import empty_like


class Separated(NamedTuple):
    best: linalg.Generic
    position: linalg.Generic


def check_separation(op: linalg.StructuredOp) -> Selection:
    if not op.on_tensors or len(op.inits) != 2 or not ir.is_effect_free(op):
        raise op.refusal("the op must be on tensors, with two results and no effects")
    found = find_selection(op, 0) or find_selection(op, 1)
    if found is None or len(found.followers) != 1 or not op.init_maps[0].is_projected_permutation():
        raise op.refusal("the op doesn't keep the best value and its position")
    reduced = revisiting_loops(op, 0)
    if len(reduced) != 1 or not _is_position(op, _new_position(op, found), reduced[0]):
        raise op.refusal("the op must reduce one loop, whose index is the position")
    start = linalg.uniform_constant(op.inits[found.key])
    if start is None or math.isnan(start.value):
        raise op.refusal("the best value must start from one constant, which isn't NaN")
    if isinstance(found, PairSelection):
        is_first = not found.wins_if or not found.is_float
    else:
        is_strict = found.predicate.endswith("t") and found.tie_break is None
        is_first = is_strict and not found.nan_wins and not (found.is_float and found.extremum is not None)
    if not is_first:
        raise op.refusal("the first of equal values must win, and a NaN either never or if it is the first")
    return found


def separate_selection(rewriter: Rewriter, op: linalg.StructuredOp) -> Separated:
    found, here = check_separation(op), rewriter.before(op)
    (loop,), kept = revisiting_loops(op, 0), op.init_maps[0]
    source, read, element = _candidates(here, op, found)
    nan_wins = isinstance(found, PairSelection) and found.is_float
    if found.is_float:
        kind = found.direction + ("imumf" if nan_wins else "numf")
    else:
        kind = f"{found.direction}{found.predicate[0]}i"

    def keep_best(inside: Rewriter, x: list[Value]) -> list[Value]:
        return [vector.combine(inside, kind, x[1], element(inside, x[0]))]

    best = linalg.generic(here, [source], [op.inits[found.key]], [read, kept], op.iterator_types, keep_best)
    longest = longest_extent(op, loop)
    narrow = I32 if longest is not None and longest < 2**31 - 1 else I64
    nowhere = arith.constant(here, 2 ** (narrow.bits - 1) - 1, narrow)

    def keep_first(inside: Rewriter, x: list[Value]) -> list[Value]:
        candidate = element(inside, x[0])
        is_best = _equal(inside, candidate, x[1])
        if nan_wins:
            is_best = inside.value(arith.OrI(is_best, inside.value(arith.CmpF("uno", candidate, candidate))))
        own = inside.value(arith.IndexCast(inside.value(linalg.Index(loop)), result=narrow))
        return [inside.value(arith.MinSI(x[2], inside.value(arith.Select(is_best, own, nowhere))))]

    start = linalg.fill(here, nowhere, tensor.empty(here, tensor.sizes(here, best.result), narrow)).result
    position = linalg.generic(
        here, [source, best.result], [start], [read, kept, kept], op.iterator_types, keep_first
    )
    results = {
        found.key: best.result,
        found.followers[0]: _with_init(here, op, found, best, position, nowhere),
    }
    rewriter.replace(op, [results[0], results[1]])
    return Separated(best, position)


def _new_position(op: linalg.StructuredOp, found: Selection) -> Value:
    (follower,) = found.followers
    select = op.yielded[follower].op
    assert select is not None
    return next(value for value in select.operands[1:] if value is not op.init_args[follower])


def _is_position(op: linalg.StructuredOp, value: Value, loop: int) -> bool:
    if cast := value.defined_by(arith.IndexCast):
        longest = longest_extent(op, loop)
        if value.type.bits < 64 and (longest is None or longest >= 2 ** (value.type.bits - 1)):
            return False
        value = cast.source
    return isinstance(value.op, linalg.Index) and value.op.dim == loop


def _candidates(
    rewriter: Rewriter, op: linalg.StructuredOp, found: Selection
) -> tuple[Value, AffineMap, Callable[[Rewriter, Value], Value]]:
    """A tensor, its map, and how an element becomes a candidate.

    Computed ones are stored, since two kernels might round them differently.
    """
    arguments, ops = computation_of(Scalar(op, found.candidate))
    is_loaded = len(arguments) == 1 and all(
        isinstance(each, arith.ExtF | arith.ExtSI | arith.ExtUI) for each in ops
    )
    if is_loaded and op.indexing_maps[arguments[0].index].is_permutation:

        def widened(inside: Rewriter, value: Value) -> Value:
            for each in ops:
                value = inside.clone(each, {each.operands[0]: value}).result
            return value

        return op.operands[arguments[0].index], op.indexing_maps[arguments[0].index], widened

    def compute(inside: Rewriter, elements: list[Value]) -> list[Value]:
        mapping = dict(zip(op.body.block.args[: len(op.inputs)], elements))
        for each in ops:
            inside.clone(each, mapping)
        return [mapping.get(found.candidate, found.candidate)]

    whole, empty = (
        AffineMap.identity(op.num_loops),
        tensor.empty(rewriter, op.loop_sizes(rewriter), found.candidate.type),
    )
    maps, iterators = [*op.input_maps, whole], [linalg.PARALLEL] * op.num_loops
    return (
        linalg.generic(rewriter, op.inputs, [empty], maps, iterators, compute).result,
        whole,
        lambda _, x: x,
    )


def _equal(rewriter: Rewriter, left: Value, right: Value) -> Value:
    if isinstance(left.type, ir.FloatType):
        return rewriter.value(arith.CmpF("oeq", left, right))
    return rewriter.value(arith.CmpI("eq", left, right))


def _with_init(
    rewriter: Rewriter,
    op: linalg.StructuredOp,
    found: Selection,
    best: linalg.Generic,
    position: linalg.Generic,
    nowhere: Value,
) -> Value:
    """The position as the op gives it: where nothing beats the first value, the first position competes."""
    init, start = op.inits[found.followers[0]], linalg.uniform_constant(op.inits[found.key])
    assert start is not None
    first, known = rewriter.value(arith.Constant(start)), linalg.uniform_constant(init)

    def body(inside: Rewriter, x: list[Value]) -> list[Value]:
        given = x[2] if known is None else inside.value(arith.Constant(known))
        own, tied = _resized(inside, x[1], given.type), given
        if isinstance(found, PairSelection) and found.tie_break is not None:
            lesser = vector.combine(inside, f"min{found.tie_break.predicate[0]}i", given, own)
            tied = inside.value(arith.Select(_equal(inside, x[1], nowhere), given, lesser))
        return [inside.value(arith.Select(_equal(inside, x[0], first), tied, own))]

    rank, dest = init.type.rank, init if known is None else empty_like(rewriter, init)
    maps, iterators = [AffineMap.identity(rank)] * 3, [linalg.PARALLEL] * rank
    return linalg.generic(rewriter, [best.result, position.result], [dest], maps, iterators, body).result


def _resized(rewriter: Rewriter, value: Value, type: Type) -> Value:
    if value.type is type:
        return value
    kind = (
        arith.IndexCast if type is ir.INDEX else arith.ExtSI if type.bits > value.type.bits else arith.TruncI
    )
    return rewriter.value(kind(value, result=type))
