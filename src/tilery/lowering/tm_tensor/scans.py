"""Running totals. Each lane follows a line of its own in order, and the threads share the lines.

Where the lines are too few for that, each is split like a sum: its parts take the place of lines.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tilery import ir
from tilery.affine import AffineMap, dim
from tilery.analysis.reductions.accumulations import fastmath_of, neutral_element
from tilery.dialects import affine, arith, tensor, vector
from tilery.dialects.tilery import Accumulate
from tilery.ir import DYNAMIC, Attribute, Index, Type, Value, VectorType
from tilery.lowering.tm_tensor.builder import Builder, runs_on_lanes
from tilery.transforms.sums.other_reductions import widen_combiner
from tilery.transforms.sums.policy import wants_accurate_sums
from tilery.transforms.sums.widening import resized
from tilery.transforms.tiling.interface import Box, Span, slice_of

_ROWS = 8  # lines that lie apart, and are transposed into the lanes
_ROW_STEPS = 16  # taken from each at once: a cache line of f32
_COLUMNS = 64  # lines that lie side by side
_PART = 33 * _ROW_STEPS  # of a line that is split. With an odd multiple, the parts use different cache sets
_LEAST_PARALLEL_ELEMENTS = 16384


class _Lines(NamedTuple):
    """Those of one task. The totals are scalars if there is one lane."""

    source: Value
    along: int  # the dimension of the steps
    across: int | None  # that of the lanes
    lanes: int

    def point(self, step: Index) -> list[Index]:
        return [step if d == self.along else 0 for d in range(self.source.type.rank)]

    def _access(self, count: int) -> tuple[list[int], AffineMap, list[bool]]:
        """The vector has the dimensions of the source, in their order."""
        assert self.across is not None
        dims, is_full = sorted([self.along, self.across]), self.source.type.shape[self.across] == self.lanes
        shape = [count if d == self.along else self.lanes for d in dims]
        return (
            shape,
            AffineMap.projection(self.source.type.rank, dims),
            [d == self.along or is_full for d in dims],
        )

    def _turned(self, b: Builder, tile: Value) -> Value:
        is_turned = self.across is not None and self.across < self.along
        return vector.transpose(b.rewriter, tile, [1, 0]) if is_turned else tile

    def read(self, b: Builder, step: Index, count: int) -> list[Value]:
        if self.across is None:
            return [b.read(self.source, self.point(step))]
        (shape, map, in_bounds), element = self._access(count), self.source.type.element
        type, zero = VectorType(tuple(shape), element), arith.constant(b.rewriter, 0, element)
        tile = vector.transfer_read(
            b.rewriter, self.source, type, self.point(step), map=map, padding=zero, in_bounds=in_bounds
        )
        tile = self._turned(b, tile)
        return [vector.extract(b.rewriter, tile, [i]) for i in range(count)]

    def write(self, b: Builder, values: Sequence[Value], dest: Value, step: Index) -> Value:
        if self.across is None:
            return b.write(values[0], dest, self.point(step))
        _, map, in_bounds = self._access(len(values))
        tile = arith.constant(b.rewriter, 0, VectorType((len(values), self.lanes), dest.type.element))
        for i, value in enumerate(values):
            tile = vector.insert(b.rewriter, value, tile, [i])
        return vector.transfer_write(
            b.rewriter, self._turned(b, tile), dest, self.point(step), map=map, in_bounds=in_bounds
        ).result

    @property
    def steps_at_once(self) -> int:
        return _ROW_STEPS if self.across is not None and self.across < self.along else 1


def accumulate(b: Builder, op: Accumulate) -> list[Value]:
    """The running totals can have a wider type than the results."""
    neutral = _neutral_to_split(b, op)
    if wants_accurate_sums(op):
        widen_combiner(b.rewriter, op.regions[0].block)
    if neutral is None:
        return _scan_lines(b, op)
    start = _as(b, b.rewriter.value(arith.Constant(neutral)), _total_type(b))
    return _scan_parts(b, op, start)


def _total_type(b: Builder) -> Type:
    return b.op.regions[0].block.args[0].type


def _as(b: Builder, value: Value, element: Type) -> Value:
    return value if value.type.element is element else resized(b.rewriter, value, element)


def _advance(
    b: Builder,
    lines: _Lines,
    steps: tuple[Index, Index],
    total: Value,
    dests: Sequence[Value],
    *,
    result_of: Callable[[Builder, Value], Value] = lambda _, total: total,
) -> list[Value]:
    """The total after a range of steps, and `dests`, if there is one, with each total on the way."""

    def take(b: Builder, step: Index, count: int, carried: list[Value]) -> list[Value]:
        total, *dests = carried
        results = []
        for term in lines.read(b, step, count):
            total = b.apply_body(total, _as(b, term, total.type.element))
            results += [_as(b, result_of(b, total), dest.type.element) for dest in dests]
        return [total, *(lines.write(b, results, dest, step) for dest in dests)]

    def over(start: Index, stop: Index, count: int, carried: list[Value]) -> list[Value]:
        if start == stop:
            return carried
        return b.loop((start, stop, count), carried, lambda b, at, values: take(b, at[0], count, values))

    (start, stop), count, carried = steps, lines.steps_at_once, [total, *dests]
    if count > 1:  # whole tiles start at multiples, as cache lines do
        head = affine.minimum(b.rewriter, [dim(0).ceildiv(count) * count, dim(1)], start, stop)
        tail = affine.maximum(b.rewriter, [dim(0) // count * count, dim(1)], stop, head)
        carried, start = over(head, tail, count, over(start, head, 1, carried)), tail
    return over(start, stop, 1, carried)


def _lanes_for(op: Accumulate) -> tuple[int | None, int]:
    """The last dimension that has several lines, and how many of them a task takes."""
    shape = op.inputs[0].type.shape
    across = max((d for d in op.other_dims if shape[d] not in (0, 1)), default=None)
    if across is None or not runs_on_lanes(op):
        return None, 1
    most = _ROWS if across < op.dimension else _COLUMNS
    return across, most if shape[across] == DYNAMIC else min(most, 1 << (shape[across] - 1).bit_length())


def _scan_lines(b: Builder, op: Accumulate) -> list[Value]:
    source, (across, lanes) = op.inputs[0], _lanes_for(op)
    sizes = b.sizes(source)
    length = sizes[op.dimension]

    def task(b: Builder, box: Box, dests: Sequence[Value]) -> tuple[list[Value], list[Box]]:
        lines = _Lines(slice_of(b.rewriter, source, box), op.dimension, across, lanes)
        output = slice_of(b.rewriter, dests[0], box)

        def run(b: Builder) -> list[Value]:
            (first,) = lines.read(b, 0, 1)
            started = lines.write(b, [first], output, 0)
            return _advance(b, lines, (1, length), _as(b, first, _total_type(b)), [started])[1:]

        return b.branch(b.compare("sgt", length, 0), [output], run), [box]

    tile = {d: lanes if d == across else 1 for d in op.other_dims}
    is_small = source.type.is_static and source.type.num_elements < _LEAST_PARALLEL_ELEMENTS
    return b.share(sizes, tile, op.inits, task, in_turn=is_small)


def _neutral_to_split(b: Builder, op: Accumulate) -> Attribute | None:
    """The combiner's neutral element, if the lines may be split and that pays."""
    block, (*others, length) = op.regions[0].block, op.inputs[0].type.shape
    combiner = block.terminator.operands[0].op
    if combiner is None or type(combiner) not in vector.KIND_OF:
        return None
    is_plain = block.without_terminator() == [combiner] and set(combiner.operands) == set(block.args)
    if not (is_plain and op.dimension == op.rank - 1) or DYNAMIC in others:
        return None
    # A part's product could overflow where the line's doesn't.
    if isinstance(combiner, arith.MulF) or (isinstance(combiner, arith.AddF) and not wants_accurate_sums(op)):
        return None
    lines = math.prod(others)
    if not lines or 0 <= length < _LEAST_PARALLEL_ELEMENTS:
        return None
    turns = -(-lines // (_ROWS * b.threads))  # in each of which a thread goes along a whole line
    if 2 * lines / (_ROWS * b.threads) >= turns:  # a split reads everything twice
        return None
    if isinstance(combiner, arith.AddF):
        return ir.number(-0.0, combiner.result.type)
    return neutral_element(vector.KIND_OF[type(combiner)], combiner.result.type, fastmath_of(combiner))


def _scan_parts(b: Builder, op: Accumulate, neutral: Value) -> list[Value]:
    """A result is what came before its part, combined with the total within that.

    The last of a part is then just what the next starts from, so sums of positive terms never fall.
    """
    source = op.inputs[0]
    *others, length = b.sizes(source)
    groups = affine.floordiv(b.rewriter, length, _ROWS * _PART)
    each_line, part_count = dict.fromkeys(op.other_dims, 1), affine.mul(b.rewriter, groups, _ROWS)
    each_group, flat = each_line | {op.dimension: 1}, [list(range(op.rank))]

    def stretched(b: Builder, box: Box, size: int) -> Box:
        return [*box[:-1], Span(affine.mul(b.rewriter, box[-1].offset, size), size)]

    def as_parts(b: Builder, whole: Value, box: Box) -> Value:
        line = slice_of(b.rewriter, whole, stretched(b, box, _ROWS * _PART))
        return tensor.expand_shape(
            b.rewriter, tensor.collapse_shape(b.rewriter, line, flat), [[0, 1]], [_ROWS, _PART]
        )

    def total_parts(b: Builder, box: Box, dests: Sequence[Value]) -> tuple[list[Value], list[Box]]:
        parts, place = _Lines(as_parts(b, source, box), 1, 0, _ROWS), stretched(b, box, _ROWS)
        (totals,) = _advance(b, parts, (0, _PART), b.splat(neutral, _ROWS), [])
        return [vector.transfer_write(b.rewriter, totals, slice_of(b.rewriter, dests[0], place)).result], [
            place
        ]

    blank = tensor.empty(b.rewriter, [*others, part_count], neutral.type)
    (totals,) = b.share([*others, groups], each_group, [blank], total_parts)

    def between_parts(b: Builder, line: list[Value], carried: list[Value]) -> list[Value]:
        """Replaces each part's total by what comes before it, and scans the end that fills no group."""
        totals, output = carried

        def skip(b: Builder, at: list[Value], carried: list[Value]) -> list[Value]:
            total, totals = carried
            return [b.apply_body(total, b.read(totals, line + at)), b.write(total, totals, line + at)]

        def step(b: Builder, at: list[Value], carried: list[Value]) -> list[Value]:
            total = b.apply_body(carried[0], _as(b, b.read(source, line + at), neutral.type))
            return [total, b.write(_as(b, total, output.type.element), carried[1], line + at)]

        total, totals = b.loop((0, part_count, 1), [neutral, totals], skip)
        total, output = b.loop((affine.mul(b.rewriter, part_count, _PART), length, 1), [total, output], step)
        return [totals, output]

    befores, output = b.nest(others, [totals, op.inits[0]], between_parts)

    def scan_parts(b: Builder, box: Box, dests: Sequence[Value]) -> tuple[list[Value], list[Box]]:
        first = [span.offset for span in stretched(b, box, _ROWS)]
        before = vector.transfer_read(b.rewriter, befores, VectorType((_ROWS,), neutral.type), first)
        _, done = _advance(
            b,
            _Lines(as_parts(b, source, box), 1, 0, _ROWS),
            (0, _PART),
            b.splat(neutral, _ROWS),
            [as_parts(b, dests[0], box)],
            result_of=lambda b, total: b.apply_body(before, total),
        )
        return [tensor.collapse_shape(b.rewriter, done, [[0, 1]])], [stretched(b, box, _ROWS * _PART)]

    return b.share([*others, groups], each_group, [output], scan_parts)
