"""Builds buffers and views, with types as static as the operands allow."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.dialects.memref import layouts
from tilery.dialects.memref.storage import Alloc
from tilery.dialects.memref.views import Cast, CollapseShape, ExpandShape, SubView
from tilery.dialects.shaped import Groups
from tilery.dialects.slices import static_size, valid_lists
from tilery.ir import Attribute, Index, MemRefType, Type, Value, split_mixed
from tilery.rewrite import Rewriter


def alloc(rewriter: Rewriter, sizes: Sequence[Index], element: Type, space: Attribute | None = None) -> Value:
    dynamic, shape = split_mixed(static_size(rewriter, size) for size in sizes)
    return rewriter.value(Alloc(dynamic, result=MemRefType(shape, element, None, space)))


def cast(rewriter: Rewriter, value: Value, type: Type) -> Value:
    return value if value.type is type else rewriter.value(Cast(value, result=type))


def subview(
    rewriter: Rewriter,
    source: Value,
    offsets: Sequence[Index],
    sizes: Sequence[Index],
    strides: Sequence[Index] | None = None,
    dropped: Sequence[int] = (),
) -> Value:
    """`dropped` lists dimensions of size 1 to leave out."""
    lists = valid_lists(rewriter, source.type, offsets, sizes, strides)
    static = [split_mixed(indices)[1] for indices in lists]
    type = layouts.subview_type(source.type, static[0], static[1], static[2], dropped)
    return rewriter.value(SubView.of(*lists, source=source, result=type))


def expand_shape(
    rewriter: Rewriter, source: Value, groups: Groups, sizes: Sequence[Index], shape: Sequence[int]
) -> Value:
    """`shape` is that of the result's type."""
    return rewriter.value(
        ExpandShape.of(source, groups, sizes, layouts.expanded_type(source.type, groups, shape))
    )


def collapse_shape(rewriter: Rewriter, source: Value, groups: Groups) -> Value:
    type = layouts.collapsed_type(source.type, groups)
    return rewriter.value(CollapseShape(source, tuple(map(tuple, groups)), result=type))
