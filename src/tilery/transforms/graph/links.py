"""The ops of a chain: for a box of its result, each says which boxes of its operands it needs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from tilery import ir
from tilery.affine import Expr, const, dim, dims
from tilery.analysis.bounds.multiples import known_divisor
from tilery.dialects import affine, bounds, linalg, tensor
from tilery.dialects.slices import without
from tilery.ir import DYNAMIC, Index, Operation, Value
from tilery.rewrite import Rewriter
from tilery.transforms.tiling.interface import Box, Span, sizes_of
from tilery.transforms.tiling.structured import StructuredTiling, operand_box

OpT = TypeVar("OpT", bound=Operation)
Subscripts = Sequence[
    Expr | None
]  # for each dimension of a source, over the link's loops; None for all of it


def span_at(offset: Index, size: Index, may_be_empty: bool) -> Span:
    return Span(offset, size, known_divisor(offset), may_be_empty)


class Link(Generic[OpT]):
    """The defaults suit an op whose loops are the dimensions of its one result."""

    def __init__(self, op: OpT) -> None:
        self.op = op

    @property
    def sources(self) -> Sequence[Value]:
        return self.op.operands[:1]

    @property
    def written(self) -> Sequence[int]:
        """The loop along each dimension of the results."""
        return range(self.op.results[0].type.rank)

    @property
    def whole_dims(self) -> Sequence[int]:
        """The dimensions of the results of which a tile always has all."""
        return ()

    def subscripts(self) -> list[Subscripts]:
        """Roughly where each source is read, for estimates."""
        return [dims(len(self.written))] * len(self.sources)

    def widened(self, rewriter: Rewriter, box: Box) -> Box:
        """The least box of the results that holds this one, and can be computed by itself."""
        result, whole = self.op.results[0], self.whole_dims
        return [Span.whole(tensor.dim(rewriter, result, d)) if d in whole else s for d, s in enumerate(box)]

    def needs(self, rewriter: Rewriter, box: Box) -> list[Box]:
        """A box of each source."""
        return [box] * len(self.sources)

    def tile(self, rewriter: Rewriter, box: Box, parts: Sequence[Value]) -> Sequence[Value]:
        """The box of the results, from the parts that `needs` has asked for."""
        return parts


class StructuredLink(Link[linalg.StructuredOp]):
    @property
    def sources(self) -> Sequence[Value]:
        return self.op.operands

    @property
    def written(self) -> Sequence[int]:
        return self.op.init_maps[0].positions

    def subscripts(self) -> list[Subscripts]:
        return [map.results for map in self.op.indexing_maps]

    def needs(self, rewriter: Rewriter, box: Box) -> list[Box]:
        spans = dict(zip(self.written, box))
        self.loops = [spans.get(loop) or Span.whole(n) for loop, n in enumerate(self.op.loop_sizes(rewriter))]
        return [operand_box(rewriter, *pair, self.loops) for pair in zip(self.sources, self.op.indexing_maps)]

    def tile(self, rewriter: Rewriter, box: Box, parts: Sequence[Value]) -> Sequence[Value]:
        count = len(self.op.inputs)
        return StructuredTiling(self.op).on_slices(rewriter, self.loops, parts[:count], parts[count:]).results


class PadLink(Link[tensor.Pad]):
    """A tile pads the part of the source that it overlaps."""

    def needs(self, rewriter: Rewriter, box: Box) -> list[Box]:
        self.cuts = [self._cut(rewriter, d, span) for d, span in enumerate(box)]
        return [[span for span, _, _ in self.cuts]]

    def _cut(self, rewriter: Rewriter, position: int, span: Span) -> tuple[Span, Index, Index]:
        """The part of the source, and the padding before and after it."""
        low, high = self.op.mixed_low[position], self.op.mixed_high[position]
        if low == 0 and high == 0:
            return span, 0, 0
        extent = tensor.dim(rewriter, self.op.source, position)
        if span.is_whole:
            return Span.whole(extent), low, high
        start, (d0, d1, d2) = affine.sub(rewriter, span.offset, low), dims(3)
        # One minimum, so that the length is seen to be at most the size.
        length = affine.minimum(rewriter, [d1, d0 + d1, d2 - d0, d2], start, span.size, extent)
        first, before = (affine.maximum(rewriter, [expr, 0], start) for expr in (d0, -d0))
        overlaps = bounds.prove_le(1, extent) and all(bounds.prove_lt(n, span.size) for n in (low, high))
        if not overlaps:
            length = affine.maximum(rewriter, [d0, 0], length)
            first = affine.minimum(rewriter, [d0, d1], first, extent)
            before = affine.minimum(rewriter, [d0, d1], before, span.size)
        after = affine.apply(rewriter, d0 - d1 - d2, span.size, length, before)
        return Span(first, length, 1, not overlaps), 0 if low == 0 else before, 0 if high == 0 else after

    def tile(self, rewriter: Rewriter, box: Box, parts: Sequence[Value]) -> Sequence[Value]:
        low, high = [low for _, low, _ in self.cuts], [high for _, _, high in self.cuts]
        inferred = tensor.padded_shape(parts[0].type.shape, *(_static_shape(side) for side in (low, high)))
        type = parts[0].type.with_shape(map(max, inferred, _static_shape(sizes_of(box))))
        value = tensor.outer_padding_value(rewriter, self.op)
        return [tensor.pad(rewriter, parts[0], low, high, value, type=type)]


class SliceLink(Link[tensor.ExtractSlice]):
    def subscripts(self) -> list[Subscripts]:
        op, kept = self.op, self.op.kept_dims
        steps = [dim(kept.index(d)) * n if d in kept else const(0) for d, n in enumerate(op.static_strides)]
        return [[step + max(offset, 0) for step, offset in zip(steps, op.static_offsets)]]

    def needs(self, rewriter: Rewriter, box: Box) -> list[Box]:
        op, spans, needed = self.op, dict(zip(self.op.kept_dims, box)), []
        for d, (offset, stride) in enumerate(zip(op.mixed_offsets, op.static_strides)):
            span = spans.get(d, Span(0, 1))
            if span.is_whole and offset == 0 and stride == 1 and tensor.has_size(op.source, d, span.size):
                needed.append(span)
                continue
            start = affine.apply(rewriter, dim(0) + dim(1) * stride, offset, span.offset)
            size = affine.apply(rewriter, (dim(0) - 1) * stride + 1, span.size)
            if span.may_be_empty and stride > 1:
                size = affine.maximum(rewriter, [dim(0), 0], size)
            needed.append(span_at(start, size, span.may_be_empty))
        return [needed]

    def tile(self, rewriter: Rewriter, box: Box, parts: Sequence[Value]) -> Sequence[Value]:
        op, kept = self.op, dict(zip(self.op.kept_dims, sizes_of(box)))
        sizes = [kept.get(d, 1) for d in range(op.source.type.rank)]
        type = op.result.type.with_shape(without(_static_shape(sizes), op.dropped_dims))
        return [tensor.extract_slice(rewriter, parts[0], [0] * len(sizes), sizes, op.mixed_strides, type)]


def _leader(shape: Sequence[int], group: Sequence[int]) -> int:
    """The one of a reshape's dimensions that can be cut: the first that may have several elements."""
    return next((d for d in group if shape[d] != 1), group[-1])


class ExpandLink(Link[tensor.ExpandShape]):
    @property
    def whole_dims(self) -> Sequence[int]:
        shape = self.op.result.type.shape
        return [d for group in self.op.reassociation for d in group if d != _leader(shape, group)]

    def subscripts(self) -> list[Subscripts]:
        shape, exprs = self.op.result.type.shape, list[Expr | None]()
        for group in self.op.reassociation:
            leader = _leader(shape, group)
            expr: Expr | None = dim(leader)
            for d in range(leader + 1, group[-1] + 1):
                expr = None if expr is None or shape[d] == DYNAMIC else expr * shape[d] + dim(d)
            exprs.append(expr)
        return [exprs]

    def needs(self, rewriter: Rewriter, box: Box) -> list[Box]:
        needed = []
        for position, group in enumerate(self.op.reassociation):
            leader = _leader(self.op.result.type.shape, group)
            span, inner = box[leader], affine.product(rewriter, (box[d].size for d in group if d > leader))
            if span.is_whole:
                needed.append(Span.whole(tensor.dim(rewriter, self.op.src, position)))
            else:
                offset, size = (affine.mul(rewriter, index, inner) for index in span[:2])
                needed.append(span_at(offset, size, span.may_be_empty or not bounds.prove_le(1, inner)))
        return [needed]

    def tile(self, rewriter: Rewriter, box: Box, parts: Sequence[Value]) -> Sequence[Value]:
        return [tensor.expand_shape(rewriter, parts[0], self.op.reassociation, sizes_of(box))]


class CollapseLink(Link[tensor.CollapseShape]):
    """A tile has whole rows of the dimensions that are merged."""

    def _rows(self) -> list[tuple[int, int | None]]:
        """For each group, its leader and the elements for each step along that, if that is static."""
        type, found = self.op.src.type, []
        for group in self.op.reassociation:
            leader = _leader(type.shape, group)
            row = type.with_shape(type.shape[leader + 1 : group[-1] + 1]).num_elements
            found.append((leader, row if row > 0 else None))
        return found

    @property
    def whole_dims(self) -> Sequence[int]:
        return [d for d, (_, row) in enumerate(self._rows()) if row is None]

    def subscripts(self) -> list[Subscripts]:
        leaders = {leader: dim(d) // row for d, (leader, row) in enumerate(self._rows()) if row}
        return [[leaders.get(d) for d in range(self.op.src.type.rank)]]

    def widened(self, rewriter: Rewriter, box: Box) -> Box:
        spans = list(super().widened(rewriter, box))
        for d, ((_, row), span) in enumerate(zip(self._rows(), spans)):
            if row and not span.is_whole and (span.grain % row or known_divisor(span.size) % row):
                first, end = dim(0) // row * row, (dim(0) + dim(1)).ceildiv(row) * row
                offset, size = (affine.apply(rewriter, expr, *span[:2]) for expr in (first, end - first))
                spans[d] = Span(offset, size, row, span.may_be_empty)
        return spans

    def needs(self, rewriter: Rewriter, box: Box) -> list[Box]:
        needed = [Span.whole(size) for size in tensor.sizes(rewriter, self.op.src)]
        for (leader, row), span in zip(self._rows(), box):
            if row and not span.is_whole:
                offset, size = (affine.floordiv(rewriter, index, row) for index in span[:2])
                needed[leader] = span_at(offset, size, span.may_be_empty)
        return [needed]

    def tile(self, rewriter: Rewriter, box: Box, parts: Sequence[Value]) -> Sequence[Value]:
        return [tensor.collapse_shape(rewriter, parts[0], self.op.reassociation)]


class ConcatLink(Link[tensor.Concat]):
    @property
    def sources(self) -> Sequence[Value]:
        return self.op.operands

    @property
    def whole_dims(self) -> Sequence[int]:
        return [self.op.dim]

    def subscripts(self) -> list[Subscripts]:
        return [[None if d == self.op.dim else dim(d) for d in self.written]] * len(self.sources)

    def needs(self, rewriter: Rewriter, box: Box) -> list[Box]:
        d = self.op.dim
        return [[*box[:d], Span.whole(tensor.dim(rewriter, part, d)), *box[d + 1 :]] for part in self.sources]

    def tile(self, rewriter: Rewriter, box: Box, parts: Sequence[Value]) -> Sequence[Value]:
        shape = tensor.concatenated_shape(ir.types_of(parts), self.op.dim)
        assert shape is not None
        return [rewriter.value(self.op.copy_with(inputs=parts, result=parts[0].type.with_shape(shape)))]


def _static_shape(sizes: Sequence[Index]) -> Sequence[int]:
    return ir.split_mixed(map(ir.as_static, sizes))[1]


def link_of(op: Operation | None) -> Link[Any] | None:
    """None for an op that a chain can't compute tile by tile, or not several times."""
    if op is None or not op.results or not all(map(_is_plain, (*op.results, *op.operands))):
        return None
    if isinstance(op, linalg.StructuredOp):
        is_plain = len(set(op.init_maps)) == 1 and op.init_maps[0].is_projected_permutation()
        return StructuredLink(op) if is_plain and ir.is_effect_free(op) else None
    if isinstance(op, tensor.Pad):
        return PadLink(op) if op.padding_value is not None and not op.nofold else None
    if isinstance(op, tensor.ExtractSlice):
        return SliceLink(op) if min(op.static_strides, default=0) > 0 else None
    if isinstance(op, tensor.ExpandShape):
        return ExpandLink(op) if op.reassociation else None
    if isinstance(op, tensor.CollapseShape):
        return CollapseLink(op) if op.reassociation else None
    if isinstance(op, tensor.Concat):
        return ConcatLink(op)
    return Link(op) if isinstance(op, tensor.Cast) else None


def _is_plain(value: Value) -> bool:
    type = value.type
    if isinstance(type, ir.TensorType):
        return type.has_rank and type.encoding is None and 0 not in type.shape
    return not ir.is_memref(type)
