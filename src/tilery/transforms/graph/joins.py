"""Splits an op where it reads across the joins of a concatenation, whose copies are then never made.

A roll is such a concatenation, and so is padding that repeats the edge. Each box of the split op reads one
piece where it lies.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise, product

from tilery.analysis.loop_roles import writes_each_element_once
from tilery.dialects import linalg, scf, tensor
from tilery.ir import DYNAMIC, Operation, Value
from tilery.rewrite import Rewriter
from tilery.transforms.structured.kernel import PLAN
from tilery.transforms.tiling.interface import Span
from tilery.transforms.tiling.registry import tiling_of

_FEWEST_ELEMENTS = 1024  # for each box, on average; less is copied as fast as a loop starts
_MOST_CODE = 600  # ops of the body, in all the boxes together

Ranges = Sequence[range]


def split_at_joins(root: Operation) -> None:
    avoidable = {op for op in root.walk(tensor.Concat) if is_avoidable(op)}
    if not avoidable:
        return
    joins = _Joins(avoidable)
    has_split = [joins.split(op) for op in root.walk(linalg.Generic) if _can_split(op)]
    if any(has_split):
        joins.take_thin_slices_from_pieces(root)


def _can_split(op: linalg.Generic) -> bool:
    is_static = op.on_tensors and DYNAMIC not in op.static_loop_sizes
    return (
        is_static and writes_each_element_once(op) and PLAN not in op.attrs and not op.enclosing(scf.Forall)
    )


def _is_plain_slice(op: Operation | None) -> bool:
    return (
        isinstance(op, tensor.ExtractSlice)
        and not op.dropped_dims
        and set(op.static_strides) == {1}
        and DYNAMIC not in (*op.static_offsets, *op.static_sizes)
    )


def _ranges(op: tensor.ExtractSlice) -> list[range]:
    return [range(start, start + size) for start, size in zip(op.static_offsets, op.static_sizes)]


def is_avoidable(op: tensor.Concat) -> bool:
    """A piece that an op computes is written straight to its place, so that costs no copy."""
    if not all(value.type.is_static for value in (*op.operands, op.result)):
        return False
    largest = max(op.operands, key=lambda piece: piece.type.shape[op.dim])
    is_copied = not (isinstance(largest.op, linalg.StructuredOp) and largest.has_one_use)
    return is_copied and _elements(op.result) >= 2 * _FEWEST_ELEMENTS and _is_only_read(op.result)


def _is_only_read(value: Value) -> bool:
    return all(
        _is_only_read(user.result)
        if isinstance(user, tensor.Concat) or _is_plain_slice(user)
        else isinstance(user, linalg.Generic) and _can_split(user) and value not in user.inits
        for user in value.users
    )


class _Joins:
    def __init__(self, concatenations: set[tensor.Concat]) -> None:
        self._concatenations = concatenations

    def _pieces(self, value: Value, box: Ranges) -> Iterator[tuple[Value, Ranges, int, int]]:
        """What the box is taken from: each source and its box, with the axis and the offset of its place."""
        op = value.op
        if isinstance(op, tensor.ExtractSlice) and _is_plain_slice(op):
            yield op.source, [own[part.start : part.stop] for own, part in zip(_ranges(op), box)], 0, 0
        elif isinstance(op, tensor.Concat) and op in self._concatenations:
            ends = accumulate((piece.type.shape[op.dim] for piece in op.operands), initial=0)
            for piece, (start, stop) in zip(op.operands, pairwise(ends)):
                wanted = box[op.dim]
                if part := range(max(wanted.start, start) - start, min(wanted.stop, stop) - start):
                    inside = [*box[: op.dim], part, *box[op.dim + 1 :]]
                    yield piece, inside, op.dim, part.start + start - wanted.start

    def _cuts(self, value: Value, box: Ranges) -> set[tuple[int, int]]:
        """The axis and the offset in the box of each join."""
        cuts = set()
        for piece, inside, axis, offset in self._pieces(value, box):
            cuts |= {(own, at + offset if own == axis else at) for own, at in self._cuts(piece, inside)}
            if offset:
                cuts.add((axis, offset))
        return cuts

    def _part(self, rewriter: Rewriter, value: Value, box: Ranges) -> Value:
        pieces = list(self._pieces(value, box))
        parts = [self._part(rewriter, piece, inside) for piece, inside, _, _ in pieces]
        if len(parts) > 1:
            return rewriter.value(tensor.Concat(pieces[0][2], parts))
        if parts:
            return parts[0]
        return tensor.extract_slice(rewriter, value, [each.start for each in box], list(map(len, box)))

    def split(self, op: linalg.Generic) -> bool:
        sizes = op.static_loop_sizes
        ends = [{0, size} for size in sizes]
        for value, map in zip(op.inputs, op.input_maps):
            if value.op is not None and map.results and value.type.is_static:
                for axis, offset in self._cuts(value, _whole(value)):
                    if not map.results[axis].is_dim:
                        return False
                    ends[map.results[axis].value].add(offset)
        count = math.prod(len(each) - 1 for each in ends)
        code = count * len(op.body.block.without_terminator())
        if count <= 1 or code > _MOST_CODE or math.prod(sizes) < count * _FEWEST_ELEMENTS:
            return False
        rewriter, tiling = Rewriter().before(op), tiling_of(op)
        results = tiling.destinations(rewriter)
        for box in product(*(pairwise(sorted(each)) for each in ends)):
            part, results = tiling.update(
                rewriter, [Span(start, stop - start) for start, stop in box], results
            )
            for position, value in enumerate(part.operands[: len(op.inputs)]):
                if _is_plain_slice(value.op):
                    rewriter.set_operand(
                        part, position, self._part(rewriter.before(part), value, _whole(value))
                    )
        rewriter.replace(op, results)
        return True

    def take_thin_slices_from_pieces(self, root: Operation) -> None:
        """So that a look at an edge doesn't keep the whole alive."""
        for op in root.walk(tensor.ExtractSlice):
            is_thin = _is_plain_slice(op) and 2 * _elements(op.result) < _elements(op.source)
            if is_thin and op.source.op in self._concatenations:
                rewriter = Rewriter().before(op)
                rewriter.replace(op, self._part(rewriter, op.source, _ranges(op)))


def _whole(value: Value) -> Ranges:
    return [range(size) for size in value.type.shape]


def _elements(value: Value) -> int:
    return math.prod(value.type.shape)
