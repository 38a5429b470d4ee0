"""Vectorizes a structured op: reads its operands, runs its body on vectors, reduces and writes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from tilery.analysis.aliasing.overlaps import check_no_overlap
from tilery.analysis.bounds.loop_sizes import loop_size_bounds
from tilery.analysis.linear_forms.subscripts import even_steps
from tilery.analysis.reductions.accumulations import Accumulation, accumulation
from tilery.dialects import affine, arith, linalg, vector
from tilery.dialects.vector import Extent
from tilery.ir import Refusal, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders.reordering import allow_reordering
from tilery.transforms.vector.vectorize.accesses import Access, axes_of, axis_of, check_inputs, loop_steps
from tilery.transforms.vector.vectorize.body import Body, check_body
from tilery.transforms.vector.vectorize.contractions import contract, factors_of
from tilery.transforms.vector.vectorize.in_order import vectorize_in_order
from tilery.transforms.vector.vectorize.space import UNIT, Range, Request, Space

_MOST_WINDOW_POSITIONS = 256


def vectorize_structured(
    rewriter: Rewriter, op: linalg.StructuredOp, request: Request, *, named_contraction: bool, may_loop: bool
) -> list[Value]:
    """The values that replace the op's results."""
    check_body(op)
    check_no_overlap(op)
    ranges = [loop_size_bounds(op, loop) for loop in range(op.num_loops)]
    lanes = _without_spare_lanes(op, request.choose(ranges, "loop"), ranges)
    try:
        accumulations = [_accumulation(op, i, lanes, ranges) for i in range(len(op.inits))]
    except Refusal:
        if not may_loop:
            raise
        return vectorize_in_order(rewriter, op, request, lanes)
    windows = _window_loops(op, lanes)
    check_inputs(op, [UNIT if d in windows else extent for d, extent in enumerate(lanes)])
    factors = factors_of(op) if named_contraction else None

    space = request.space(rewriter, lanes, op.loop_sizes(rewriter), "loop")
    outputs = [Access.following(space, init, map) for init, map in zip(op.inits, op.init_maps)]
    if factors is not None:
        results = [contract(space, op, factors, outputs[0])]
    else:
        results = _compute(op, _window_positions(space, windows), accumulations, outputs)
    return [value for output, result in zip(outputs, results) for value in output.write(result).results]


def _compute(
    op: linalg.StructuredOp,
    positions: Iterable[Space],
    accumulations: Sequence[Accumulation | None],
    outputs: Sequence[Access],
) -> list[Value]:
    """What is to be written to each output."""
    for link in (link for found in accumulations if found for link in found.ops):
        allow_reordering(link)
    results: dict[int, Value] = {}
    for space in positions:
        body = _run_body(op, space, accumulations)
        for i, (found, output) in enumerate(zip(accumulations, outputs)):
            if found is None:
                results[i] = output.own_lanes(body.lanes(op.yielded[i]))
            else:
                terms = body.lanes(_term(op, i, found))
                results[i] = _reduce(
                    space, found.kind, terms, results.get(i) or output.read_accumulator(), output
                )
    return list(results.values())


def _without_spare_lanes(
    op: linalg.StructuredOp, lanes: list[Extent], ranges: Sequence[Range]
) -> list[Extent]:
    """A sliding window is read piece by piece, so lanes that are never in use would cost reads."""
    if all(expr.is_dim or expr.is_constant for map in op.indexing_maps for expr in map.results):
        return lanes
    return [
        (high, False) if high and low == high and not scalable else (count, scalable)
        for (count, scalable), (low, high) in zip(lanes, ranges)
    ]


def _window_loops(op: linalg.StructuredOp, lanes: Sequence[Extent]) -> list[int]:
    """The reduction loops to take one position at a time, so that the windows along them don't overlap."""
    exprs = [expr for map in op.input_maps for expr in map.results]
    if any(even_steps(expr) is None for expr in exprs):
        return []
    written = {d for map in op.init_maps for d in map.used_dims()}
    step, windows = list(lanes), []
    for expr in exprs:
        for d in sorted(expr.used_dims(), key=lambda d: lanes[d][0]):
            is_candidate = d not in written and step[d] != UNIT and not step[d][1]
            steps = loop_steps(expr, step) or {}
            if is_candidate and len(steps) > 1 and axis_of(steps, step) is None:
                step[d] = UNIT
                windows.append(d)
    return sorted(windows) if math.prod(lanes[d][0] for d in windows) <= _MOST_WINDOW_POSITIONS else []


def _window_positions(space: Space, windows: Sequence[int]) -> Iterator[Space]:
    if not windows:
        yield space
        return
    lanes = [UNIT if d in windows else extent for d, extent in enumerate(space.lanes)]
    whole = [d for d in space.dims if not space.partial[d]]
    for origin in product(*(range(space.lanes[d][0] if d in windows else 1) for d in space.dims)):
        sizes = [
            affine.sub(space.rewriter, size, at) if at else size for size, at in zip(space.sizes, origin)
        ]
        yield Space(space.rewriter, lanes, sizes, whole, origin)


def _accumulation(
    op: linalg.StructuredOp, i: int, lanes: Sequence[Extent], ranges: Sequence[Range]
) -> Accumulation | None:
    """None if each element of the output is written just once. Refuses if that takes several steps."""
    axes = axes_of(op.init_maps[i], lanes)
    if axes is None or any(axis.stride != 1 for axis in axes):
        raise op.refusal(
            f"output #{i} has the map {op.init_maps[i]}, which no single vector write can follow"
        )
    others = [d for d in range(op.num_loops) if not any(d in axis.loops for axis in axes)]
    if not others:
        return None
    try:
        return accumulation(op, i)
    except Refusal:
        if all(lanes[d] == UNIT and ranges[d] == (1, 1) for d in others):
            return None
        raise


def _term(op: linalg.StructuredOp, i: int, found: Accumulation) -> Value:
    """What one point adds to a result: the combiner's other operand, or its update of a neutral value."""
    combiner = found.ops[0]
    if len(found.ops) == 1 and type(combiner) in vector.KIND_OF:
        return next(value for value in combiner.operands if value is not op.init_args[i])
    return op.yielded[i]


def _run_body(op: linalg.StructuredOp, space: Space, accumulations: Sequence[Accumulation | None]) -> Body:
    body = Body(space)
    for argument, found in zip(op.init_args, accumulations):
        if found:
            body.bind_scalar(argument, space.rewriter.value(arith.Constant(found.neutral)))
    body.run_all(op)
    return body


def _reduce(space: Space, kind: str, terms: Value, accumulator: Value, output: Access) -> Value:
    reduced = [d for d in space.dims if d not in output.loops]
    reduction = vector.MultiDimReduction(kind, terms, accumulator, reduced)
    return vector.masked(space.rewriter, reduction, space.mask()).result
