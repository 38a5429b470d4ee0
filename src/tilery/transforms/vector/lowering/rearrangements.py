"""Lowers the ops that only move lanes."""

from __future__ import annotations

import math
from functools import cache
from itertools import takewhile

from tilery.affine import invert_permutation
from tilery.dialects import arith, ub, vector
from tilery.dialects.vector import Position, offset_of, positions
from tilery.ir import F32, Operation, Value, VectorType
from tilery.rewrite import Patterns, Rewriter
from tilery.transforms.vector.lowering.pieces import (
    assemble,
    check_unrolling,
    part,
    replace_in_pieces,
    unit_dims,
)

_Part = tuple[Value, dict[int, int]]

BROADCASTS = Patterns()
SHAPE_CASTS = Patterns()
BIT_CASTS = Patterns()
INTERLEAVES = Patterns()
INTERLEAVES_TO_SHUFFLES = Patterns()
FROM_ELEMENTS = Patterns()
TO_ELEMENTS = Patterns()
ELEMENTS_TO_SHUFFLES = Patterns()


@BROADCASTS.on(vector.Broadcast)
def insert_copies(op: vector.Broadcast, rewriter: Rewriter) -> None:
    """What is left are broadcasts of scalars."""
    source, type = op.source, op.result.type
    if not isinstance(source.type, VectorType):
        return
    if source.type.num_elements == 1 and not source.type.scalable:
        lane = part(rewriter, source, [0] * source.type.rank)
        return rewriter.replace(op, vector.Broadcast(lane, result=type))
    is_added, is_stretched = source.type.rank < type.rank, 0 in unit_dims(source.type)

    @cache
    def row(position: Position) -> Value:
        return vector.broadcast(rewriter, part(rewriter, source, position), vector.part_type(type, 1))

    def row_at(position: Position) -> Value:
        if is_added:
            return row(())
        return row((0,) if is_stretched else position)

    replace_in_pieces(rewriter, op, 1, row_at)


def transpose_patterns(strategy: str, *, avx2: bool = False) -> Patterns:
    patterns = Patterns()

    @patterns.on(vector.Transpose)
    def lower_transpose(op: vector.Transpose, rewriter: Rewriter) -> None:
        type = vector.type_of(op.vector)
        moved = [d for d in op.permutation if d not in unit_dims(type)]
        sizes = [type.shape[d] for d in sorted(moved)]
        if moved == sorted(moved):
            rewriter.replace(op, vector.shape_cast(rewriter, op.vector, op.result.type))
        elif not type.scalable and (
            (strategy == "shuffle_16x16" and sizes == [16, 16])
            or (avx2 and type.element is F32 and sizes in ([4, 8], [8, 8]))
        ):
            _transpose_by_zipping(rewriter, op, *sizes)
        elif not type.scalable and strategy.startswith("shuffle"):
            _transpose_by_one_shuffle(rewriter, op)
        else:
            _transpose_by_parts(rewriter, op)

    return patterns


def _transpose_by_parts(rewriter: Rewriter, op: vector.Transpose) -> None:
    depth = max(d + 1 for d, source in enumerate(op.permutation) if d != source)
    inverse = invert_permutation(op.permutation[:depth])
    replace_in_pieces(rewriter, op, depth, lambda at: part(rewriter, op.vector, [at[d] for d in inverse]))


def _transpose_by_one_shuffle(rewriter: Rewriter, op: vector.Transpose) -> None:
    type, inverse = op.vector.type, invert_permutation(op.permutation)
    check_unrolling(op, vector.extents(type))
    flat = vector.shape_cast(rewriter, op.vector, type.with_shape([type.num_elements]))
    picks = [offset_of([at[d] for d in inverse], type.shape) for at in positions(op.result.type.shape)]
    shuffled = rewriter.value(vector.Shuffle(flat, flat, picks))
    rewriter.replace(op, vector.shape_cast(rewriter, shuffled, op.result.type))


def _zipped_lanes(length: int) -> list[int]:
    return [lane + offset for lane in range(length) for offset in (0, length)]


def _transpose_by_zipping(rewriter: Rewriter, op: vector.Transpose, height: int, width: int) -> None:
    """Zipping the upper half of a matrix with the lower, log2(height) times over, transposes it."""
    matrix = vector.shape_cast(rewriter, op.vector, op.vector.type.with_shape([height, width]))
    rows, lanes = [part(rewriter, matrix, [i]) for i in range(height)], _zipped_lanes(width)
    for _ in range(height.bit_length() - 1):
        pairs = zip(rows, rows[height // 2 :])
        rows = [
            rewriter.value(vector.Shuffle(*pair, half))
            for pair in pairs
            for half in (lanes[:width], lanes[width:])
        ]
    zipped = assemble(rewriter, matrix.type, 1, lambda at: rows[at[0]])
    rewriter.replace(op, vector.shape_cast(rewriter, zipped, op.result.type))


@SHAPE_CASTS.on(vector.ShapeCast)
def move_the_longest_runs(op: vector.ShapeCast, rewriter: Rewriter) -> None:
    old, new = vector.extents(op.source.type), vector.extents(op.result.type)
    if not old or not new or old[-1] == new[-1] or (1, False) in (old[-1], new[-1]):
        while old and new and old[-1] == new[-1]:
            old, new = old[:-1], new[:-1]
        check_unrolling(op, old)
        origins = iter(positions(op.source.type.shape[: len(old)]))
        replace_in_pieces(rewriter, op, len(new), lambda _: part(rewriter, op.source, next(origins)))
    elif old[-1][1] == new[-1][1]:
        _cast_rows(rewriter, op)


def _cast_rows(rewriter: Rewriter, op: vector.ShapeCast) -> None:
    """The rows have different lengths, so they are cut into runs of a length that divides both."""
    *leading, (old, scalable) = vector.extents(op.source.type)
    row_type = vector.part_type(op.result.type, op.result.type.rank - 1)
    new, length = row_type.shape[0], math.gcd(old, row_type.shape[0])
    check_unrolling(op, [*leading, (old // length, False)])

    def cut(row: Value, start: int) -> Value:
        if length == old:
            return row
        if scalable:
            type = vector.vector_of([(length, True)], row_type.element)
            return rewriter.value(vector.ScalableExtract(row, start, result=type))
        return rewriter.value(vector.ExtractStridedSlice(row, [start], [length], [1]))

    rows = (part(rewriter, op.source, at) for at in positions(op.source.type.shape[:-1]))
    runs = (cut(row, start) for row in rows for start in range(0, old, length))

    def joined(_: Position) -> Value:
        if length == new:
            return next(runs)
        row = rewriter.value(ub.Poison(result=row_type))
        for start, run in zip(range(0, new, length), runs):
            row = rewriter.value(
                vector.ScalableInsert(run, row, start)
                if scalable
                else vector.InsertStridedSlice(run, row, [start], [1])
            )
        return row

    replace_in_pieces(rewriter, op, op.result.type.rank - 1, joined)


@BIT_CASTS.on(vector.BitCast)
@INTERLEAVES.on(vector.Interleave, vector.Deinterleave)
def row_by_row(op: Operation, rewriter: Rewriter) -> None:
    """Unrolls an op that treats each innermost row apart from the others, up to a scalable dimension."""
    leading = vector.extents(op.results[0].type)[:-1]
    fixed = list(takewhile(lambda extent: not extent[1], leading))
    if not fixed:
        return
    check_unrolling(op, fixed)
    types = [vector.part_type(result.type, len(fixed)) for result in op.results]
    wholes = [
        rewriter.value(ub.Poison(result=result.type))
        if isinstance(op, vector.BitCast)
        else arith.constant(rewriter, 0, result.type)
        for result in op.results
    ]
    for at in positions([size for size, _ in fixed]):
        row = rewriter.insert(op.create([part(rewriter, x, at) for x in op.operands], types, dict(op.attrs)))
        wholes = [rewriter.value(vector.Insert(*pair, (), at)) for pair in zip(row.results, wholes)]
    rewriter.replace(op, wholes)


@INTERLEAVES_TO_SHUFFLES.on(vector.Interleave)
def interleave_by_shuffling(op: vector.Interleave, rewriter: Rewriter) -> None:
    if op.result.type.rank == 1:
        check_unrolling(op, vector.extents(op.result.type))
        rewriter.replace(op, vector.Shuffle(op.lhs, op.rhs, _zipped_lanes(op.lhs.type.num_elements)))


@FROM_ELEMENTS.on(vector.FromElements)
def build_rows(op: vector.FromElements, rewriter: Rewriter) -> None:
    type, elements = op.result.type, op.elements

    def row(at: Position) -> Value:
        start = offset_of(at, type.shape)
        lanes = elements[start : start + type.shape[-1]]
        return rewriter.value(vector.FromElements(lanes, result=vector.part_type(type, len(at))))

    if type.rank > 1:
        replace_in_pieces(rewriter, op, type.rank - 1, row)


@TO_ELEMENTS.on(vector.ToElements)
def take_rows_apart(op: vector.ToElements, rewriter: Rewriter) -> None:
    leading = op.source.type.shape[:-1]
    if leading:
        check_unrolling(op, vector.extents(op.source.type))
        rows = [
            rewriter.insert(vector.ToElements(part(rewriter, op.source, at))) for at in positions(leading)
        ]
        rewriter.replace(op, [lane for row in rows for lane in row.results])


@ELEMENTS_TO_SHUFFLES.on(vector.FromElements)
def shuffle_the_sources(op: vector.FromElements, rewriter: Rewriter) -> None:
    """Merges the sources in pairs. Each part is a vector, and where in it some lanes of the result lie."""
    lanes_of: dict[Value, dict[int, int]] = {}
    for lane, element in enumerate(op.elements):
        origin = element.defined_by(vector.ToElements)
        if origin is None or origin.source.type.rank != 1 or op.result.type.rank != 1:
            return
        lanes_of.setdefault(origin.source, {})[lane] = element.index

    def merged(first: _Part, second: _Part) -> _Part:
        picks = {lane: first[0].type.shape[0] + index for lane, index in second[1].items()} | first[1]
        lanes = sorted(picks)
        shuffled = rewriter.value(vector.Shuffle(first[0], second[0], [picks[lane] for lane in lanes]))
        return shuffled, {lane: index for index, lane in enumerate(lanes)}

    parts = list(lanes_of.items()) * (2 if len(lanes_of) == 1 else 1)
    while len(parts) > 1:
        unpaired = parts[len(parts) // 2 * 2 :]
        parts = [*map(merged, parts[::2], parts[1::2]), *unpaired]
    rewriter.replace(op, parts[0][0])
