"""Lets a loop compute one tile of a producer for several shifted slices of it, as a stencil reads them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple

from tilery import ir
from tilery.affine import Expr, Linear, dim
from tilery.analysis.linear_forms.indices import IndexForms
from tilery.analysis.statements import statement_of
from tilery.dialects import affine, bounds, tensor
from tilery.ir import Index, Operation, Value
from tilery.rewrite import Rewriter

_UNBOUNDED_EXTENT = 1024  # stands for a size that has no known bound, in weighing a halo against its tile


def views_used_inside(value: Value, container: Operation) -> list[Operation]:
    """The slices and casts of `value` that lie before `container`, and lead to a use inside it."""
    return [
        view
        for view in value.users
        if isinstance(view, tensor.ExtractSlice | tensor.Cast)
        and view.operands[0] is value
        and value.type.has_rank
        and not container.contains(view)
        and (_readers_inside(view.result, container) or views_used_inside(view.result, container))
    ]


def _readers_inside(value: Value, container: Operation) -> list[Operation]:
    inside = (user for user in value.users if user is not container and container.contains(user))
    return [user for user in inside if not isinstance(user, tensor.Dim)]


def sink_views(rewriter: Rewriter, value: Value, container: Operation) -> None:
    """Makes the ops in `container` take their slices straight from `value`, and not from views of it."""
    for view in views_used_inside(value, container):
        sink_views(rewriter, view.result, container)
        for reader in _readers_inside(view.result, container):
            here = rewriter.before(statement_of(reader))
            if not isinstance(reader, tensor.ExtractSlice):
                rewriter.replace_operand(reader, view.result, here.clone(view).result)
                continue
            lists = reader.mixed_lists
            if isinstance(view, tensor.ExtractSlice):
                lists = view.lists_in_whole(here, reader)
            rewriter.replace(reader, tensor.extract_slice(here, value, *lists, type=reader.slice_type))
        if view.is_unused:
            rewriter.erase(view)


class _Reach(NamedTuple):
    """The box that a slice lies in. Each bound is a number, added to a part that shifted slices share."""

    taken: tensor.ExtractSlice
    shared: tuple[Expr, ...]
    starts: list[int]
    ends: list[int]
    extents: list[int]  # at most


def _reach(taken: tensor.ExtractSlice, forms: IndexForms) -> _Reach | None:
    shared: list[Expr] = []
    starts, ends, extents = [], [], []
    for offset, size, step in zip(*taken.mixed_lists):
        stride, may_be_empty = ir.constant_int(step), not bounds.prove_le(1, size)
        if stride is None or stride < 1 or (stride > 1 and may_be_empty):
            return None
        if may_be_empty:  # then all the slices of a group are empty together
            shared.append(forms.of(size))
        start = Linear.of(forms.of(offset))
        end = Linear.of(forms.of(offset) + (forms.of(size) - 1) * stride + 1)
        shared += (Linear(bound.terms, 0).expr() for bound in (start, end))
        starts.append(start.constant)
        ends.append(end.constant)
        most = bounds.constant_bounds(size)[1]
        extents.append(_UNBOUNDED_EXTENT if most is None else (most - 1) * stride + 1)
    return _Reach(taken, tuple(shared), starts, ends, extents)


def _margins(group: Sequence[_Reach]) -> list[tuple[int, int]]:
    """How far the group's box reaches beyond that of its first slice, on both sides of each dimension."""
    first = group[0]
    return [
        (start - min(each.starts[d] for each in group), max(each.ends[d] for each in group) - end)
        for d, (start, end) in enumerate(zip(first.starts, first.ends))
    ]


def _pays(group: Sequence[_Reach]) -> bool:
    """Whether the group's box has no more elements than its slices have together."""
    around = prod(extent + low + high for extent, (low, high) in zip(group[0].extents, _margins(group)))
    return around <= sum(prod(each.extents) for each in group)


def _groups(shifted: list[_Reach]) -> list[list[_Reach]]:
    if _pays(shifted):
        return [shifted]
    groups: list[list[_Reach]] = []
    for reach in shifted:
        near = next((group for group in groups if _pays([*group, reach])), None)
        if near is None:
            groups.append([reach])
        else:
            near.append(reach)
    return groups


def merge_shifted_slices(
    rewriter: Rewriter, slices: Iterable[tensor.ExtractSlice]
) -> list[tensor.ExtractSlice]:
    """Takes slices that lie a constant distance apart from one slice around them, whose strides are 1.

    Returns the slices that are then taken from the original tensors.
    """
    forms, remaining = IndexForms(), list[tensor.ExtractSlice]()
    classes: dict[object, list[_Reach]] = {}
    for taken in sorted(slices, key=ir.program_order):
        if reach := _reach(taken, forms):
            # A slice in another block may not run, and then need not be in bounds.
            classes.setdefault((taken.whole, taken.block, reach.shared), []).append(reach)
        else:
            remaining.append(taken)
    for group in (group for shifted in classes.values() for group in _groups(shifted)):
        is_plain = len(group) == 1 and group[0].taken.has_unit_strides
        remaining.append(group[0].taken if is_plain else _merge(rewriter, group))
    return remaining


def _merge(rewriter: Rewriter, group: Sequence[_Reach]) -> tensor.ExtractSlice:
    first, margins = group[0], _margins(group)
    here = rewriter.before(first.taken)
    offsets: list[Index] = []
    sizes: list[Index] = []
    for offset, size, stride, (low, high) in zip(*first.taken.mixed_lists, margins):
        offsets.append(affine.sub(here, offset, low))
        extent = affine.mul(here, affine.sub(here, size, 1), stride)
        widened = [dim(0) + 1 + low + high]
        if not bounds.prove_le(1, size):  # an empty slice may lie anywhere, so it gets no margins
            widened.append((dim(0) + 1) * (1 + low + high))
        sizes.append(affine.minimum(here, widened, extent))
    around = tensor.extract_slice(here, first.taken.whole, offsets, sizes)
    for taken, _, starts, _, _ in group:
        within = [start - origin + low for start, origin, (low, _) in zip(starts, first.starts, margins)]
        part = tensor.extract_slice(
            rewriter.before(taken), around, within, taken.mixed_sizes, taken.mixed_strides, taken.slice_type
        )
        rewriter.replace(taken, part)
    assert isinstance(around.op, tensor.ExtractSlice)
    return around.op
