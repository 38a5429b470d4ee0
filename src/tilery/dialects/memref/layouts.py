"""The types of views: how slicing, reshaping and transposing a memref change its strides."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from tilery.dialects.shaped import Groups, collapsed_shape
from tilery.dialects.slices import without
from tilery.ir import (
    DYNAMIC,
    Attribute,
    MemRefType,
    StridedLayout,
    Type,
    UnrankedMemRefType,
    compatible_shapes,
    row_major_strides,
    strided_layout,
)
from tilery.ir.constraints import Constraint
from tilery.ir.layouts import add_sizes, multiply_sizes

STRIDED = Constraint(
    "a strided memref", lambda t: isinstance(t, MemRefType) and strided_layout(t) is not None
)


def ranked(type: Type) -> MemRefType:
    assert isinstance(type, MemRefType), type
    return type


def layout_of(type: Type) -> StridedLayout:
    """The strides and the offset of a memref that is known to have them."""
    layout = strided_layout(ranked(type))
    assert layout is not None, type
    return layout


def memory_space_of(type: Type) -> Attribute | None:
    assert isinstance(type, MemRefType | UnrankedMemRefType), type
    return type.memory_space


def has_identity_layout(type: Type) -> bool:
    return not isinstance(type, MemRefType) or type.layout in (None, StridedLayout((1,)))


def restrided(like: Type, shape: Sequence[int], strides: Sequence[int], offset: int) -> MemRefType:
    """A type with the element and the memory space of `like`."""
    return ranked(like.with_shape(shape)).with_layout(StridedLayout(tuple(strides), offset))


def subview_type(
    source: Type,
    offsets: Sequence[int],
    sizes: Sequence[int],
    strides: Sequence[int],
    dropped: Sequence[int] = (),
) -> MemRefType:
    layout = layout_of(source)
    start = layout.offset
    for offset, stride in zip(offsets, layout.strides):
        start = add_sizes(start, multiply_sizes(offset, stride))
    steps = list(map(multiply_sizes, layout.strides, strides))
    return restrided(source, without(sizes, dropped), without(steps, dropped), start)


def transposed_type(source: Type, permutation: Sequence[int]) -> MemRefType:
    layout = layout_of(source)
    shape, strides = ([items[i] for i in permutation] for items in (source.shape, layout.strides))
    return restrided(source, shape, strides, layout.offset)


def expanded_type(source: Type, groups: Groups, shape: Sequence[int]) -> MemRefType:
    if has_identity_layout(source):
        return ranked(source.with_shape(shape))
    layout, strides = layout_of(source), [1] * len(shape)
    for group, stride in zip(groups, layout.strides):
        for i, inner in zip(group, row_major_strides([shape[i] for i in group])):
            strides[i] = multiply_sizes(stride, inner)
    return restrided(source, shape, strides, layout.offset)


def collapsed_type(source: Type, groups: Groups, *, proved: bool = False) -> MemRefType | None:
    """None if the strides show a gap inside a group, or, with `proved`, if they don't rule one out."""
    shape = source.shape
    if has_identity_layout(source):
        return ranked(source.with_shape(collapsed_shape(shape, groups)))
    layout, strides = layout_of(source), []
    for group in groups:
        spread = [i for i in group if shape[i] != 1] or [group[0]]
        for outer, inner in pairwise(spread):
            expected, found = multiply_sizes(layout.strides[inner], shape[inner]), layout.strides[outer]
            if proved if DYNAMIC in (expected, found) else expected != found:
                return None
        last = spread[-1]
        strides.append(layout.strides[last] if shape[last] != DYNAMIC or last == group[0] else DYNAMIC)
    return restrided(source, collapsed_shape(shape, groups), strides, layout.offset)


def is_cast_compatible(source: Type, target: Type) -> bool:
    """Whether one memref could have both types."""
    if source.element is not target.element or memory_space_of(source) is not memory_space_of(target):
        return False
    if not (isinstance(source, MemRefType) and isinstance(target, MemRefType)):
        return source.has_rank or target.has_rank
    if not compatible_shapes(source.shape, target.shape):
        return False
    if source.layout is target.layout:
        return True
    first, second = strided_layout(source), strided_layout(target)
    if first is None or second is None:
        return False
    unit = [i for i, sizes in enumerate(zip(source.shape, target.shape)) if 1 in sizes]
    return compatible_shapes(*([layout.offset, *without(layout.strides, unit)] for layout in (first, second)))


def is_at_least_as_static(source: Type, target: Type) -> bool:
    """Whether `source` has every size, stride and offset that `target` has, so that a cast can't fail."""
    if not (isinstance(source, MemRefType) and isinstance(target, MemRefType)):
        return source is target or not target.has_rank
    pairs = list(zip(source.shape, target.shape))
    if source.layout is not target.layout:
        first, second = strided_layout(source), strided_layout(target)
        if first is None or second is None or (target.layout is None and DYNAMIC in second.strides):
            return False
        pairs += zip((first.offset, *first.strides), (second.offset, *second.strides))
    return all(wanted in (known, DYNAMIC) for known, wanted in pairs)


def with_dynamic_layout(type: Type) -> Type:
    """The type that every strided memref of those sizes can be cast to."""
    return (
        restrided(type, type.shape, [DYNAMIC] * type.rank, DYNAMIC) if isinstance(type, MemRefType) else type
    )
