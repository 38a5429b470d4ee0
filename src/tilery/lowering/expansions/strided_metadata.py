"""Writes each view of a memref as arithmetic on its source's offset and strides, and a reinterpret_cast."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tilery.dialects import affine, arith, memref
from tilery.dialects.slices import without
from tilery.ir import DYNAMIC, Index, MemRefType, Value, as_static
from tilery.lowering.safety import check_before_expanding
from tilery.rewrite import Patterns, Rewriter

EXPANDED_VIEWS = Patterns()

_View = memref.SubView | memref.ExpandShape | memref.CollapseShape


class Metadata(NamedTuple):
    base: Value  # any memref that starts where the buffer does
    offset: Index
    sizes: Sequence[Index]
    strides: Sequence[Index]


def _row_major(rewriter: Rewriter, sizes: Sequence[Index], innermost: Index = 1) -> list[Index]:
    strides = [innermost] if sizes else []
    for size in reversed(sizes[1:]):
        strides.insert(0, affine.mul(rewriter, strides[0], size))
    return strides


def _with_static(type: MemRefType, data: Metadata) -> Metadata:
    """What the type says replaces what was computed."""
    layout = memref.layout_of(type)

    def merged(stated: Sequence[int], computed: Sequence[Index]) -> list[Index]:
        return [index if number == DYNAMIC else number for number, index in zip(stated, computed)]

    (offset,) = merged([layout.offset], [data.offset])
    return Metadata(data.base, offset, merged(type.shape, data.sizes), merged(layout.strides, data.strides))


def metadata_of(rewriter: Rewriter, value: Value) -> Metadata:
    base, offset, *rest = rewriter.insert(memref.ExtractStridedMetadata(value)).results
    rank = value.type.rank
    return _with_static(memref.ranked(value.type), Metadata(base, offset, rest[:rank], rest[rank:]))


def _of_subview(rewriter: Rewriter, op: memref.SubView, source: Metadata) -> Metadata:
    offset = source.offset
    for start, stride in zip(op.mixed_offsets, source.strides):
        offset = affine.add(rewriter, offset, affine.mul(rewriter, start, stride))
    strides = [affine.mul(rewriter, *pair) for pair in zip(op.mixed_strides, source.strides)]
    return Metadata(
        source.base, offset, without(op.mixed_sizes, op.dropped_dims), without(strides, op.dropped_dims)
    )


def _of_expansion(rewriter: Rewriter, op: memref.ExpandShape, source: Metadata) -> Metadata:
    sizes = op.mixed_output_shape
    strides: list[Index] = [] if op.reassociation else [1] * len(sizes)
    for group, stride in zip(op.reassociation, source.strides):
        strides += _row_major(rewriter, [sizes[d] for d in group], stride)
    return source._replace(sizes=sizes, strides=strides)


def _of_collapse(rewriter: Rewriter, op: memref.CollapseShape, source: Metadata) -> Metadata:
    """A group goes by the stride of its last dimension that isn't 1 long: those may have any stride."""
    sizes = [affine.product(rewriter, [source.sizes[d] for d in group]) for group in op.reassociation]
    strides = []
    for first, *others in op.reassociation:
        stride = source.strides[first]
        for d in others:
            if isinstance(size := as_static(source.sizes[d]), Value):
                choices = arith.as_values(rewriter, [stride, source.strides[d]])
                stride = rewriter.folded(arith.Select(arith.compare(rewriter, "eq", size, 1), *choices))
            elif size != 1:
                stride = source.strides[d]
        strides.append(stride)
    return source._replace(sizes=sizes, strides=strides)


@EXPANDED_VIEWS.on(memref.SubView, memref.ExpandShape, memref.CollapseShape)
def reinterpret_the_buffer(op: _View, rewriter: Rewriter) -> None:
    check_before_expanding(rewriter, op)
    type, source = memref.ranked(op.result.type), metadata_of(rewriter, op.source)
    if isinstance(op, memref.SubView):
        data = _of_subview(rewriter, op, source)
    elif isinstance(op, memref.ExpandShape):
        data = _of_expansion(rewriter, op, source)
    else:
        data = _of_collapse(rewriter, op, source)
    base, offset, sizes, strides = _with_static(type, data)
    layout = memref.layout_of(type)
    lists = [
        [arith.as_value(rewriter, index) if number == DYNAMIC else index for number, index in zip(*pair)]
        for pair in (([layout.offset], [offset]), (type.shape, sizes), (layout.strides, strides))
    ]
    rewriter.replace(op, memref.ReinterpretCast.of(*lists, source=base, result=type))


@EXPANDED_VIEWS.on(memref.ExtractStridedMetadata)
def take_metadata_from_the_producer(op: memref.ExtractStridedMetadata, rewriter: Rewriter) -> None:
    producer, type, base = op.source.op, memref.ranked(op.source.type), op.results[0]
    if isinstance(producer, memref.ReinterpretCast | memref.Cast) and memref.STRIDED.accepts(
        producer.source.type
    ):
        check_before_expanding(rewriter, producer)
        data = metadata_of(rewriter, producer.source)
        if isinstance(producer, memref.ReinterpretCast):
            (offset,), sizes, strides = producer.mixed_lists
            data = Metadata(data.base, offset, sizes, strides)
    elif isinstance(producer, memref.Allocation | memref.GetGlobal) and type.layout is None:
        sizes = producer.mixed_sizes if isinstance(producer, memref.Allocation) else [*type.shape]
        start = memref.ReinterpretCast.of([0], [], [], source=op.source, result=base.type)
        data = Metadata(rewriter.value(start), 0, sizes, _row_major(rewriter, sizes))
    else:
        return
    data = _with_static(type, data)
    rewriter.replace(op, [data.base, *arith.as_values(rewriter, [data.offset, *data.sizes, *data.strides])])


@EXPANDED_VIEWS.on(memref.ExtractAlignedPointerAsIndex)
def take_the_pointer_of_the_source(op: memref.ExtractAlignedPointerAsIndex, rewriter: Rewriter) -> None:
    if isinstance(view := op.source.op, memref.SubView | memref.ReinterpretCast | memref.Cast):
        rewriter.set_operand(op, 0, view.source)
