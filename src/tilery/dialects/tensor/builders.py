"""Builds tensor ops, with types as static as the operands allow."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.dialects.shaped import Groups, collapsed_shape
from tilery.dialects.slices import Lists, dropped_unit_dims, static_size, valid_lists, without
from tilery.dialects.tensor.elements import Empty, Yield
from tilery.dialects.tensor.parts import ExtractSlice, InsertSlice, Pad, ParallelInsertSlice
from tilery.dialects.tensor.shapes import Cast, CollapseShape, ExpandShape
from tilery.ir import DYNAMIC, INDEX, Block, Index, Operation, TensorType, Type, Value, as_static, split_mixed
from tilery.rewrite import Rewriter


def empty(rewriter: Rewriter, sizes: Sequence[Index], element: Type) -> Value:
    dynamic, shape = split_mixed(static_size(rewriter, size) for size in sizes)
    return rewriter.value(Empty(dynamic, result=TensorType(shape, element)))


def cast(rewriter: Rewriter, value: Value, type: Type) -> Value:
    producer = value.defined_by(Cast)
    if producer and producer.source.type is type and producer.is_speculatable():
        return producer.source
    return value if value.type is type else rewriter.value(Cast(value, result=type))


def replace_through_cast(rewriter: Rewriter, op: Operation, value: Value) -> None:
    """Replaces an op of one result by a value whose type may say more or less about its sizes."""
    rewriter.replace(op, cast(rewriter, value, op.result.type))


def dropped_for(sizes: Sequence[Index], shape: Sequence[int]) -> tuple[int, ...]:
    """The sizes of 1 that a slice of `shape` leaves out. Either side may know more than the other."""
    static = split_mixed(map(as_static, sizes))[1]
    exact = () if len(shape) == len(static) else dropped_unit_dims(static, shape)
    if exact is not None:
        return exact
    dropped: list[int] = []
    for i, size in enumerate(static):
        kept = i - len(dropped)
        if size == 1 and len(dropped) < len(static) - len(shape) and shape[kept : kept + 1] != (1,):
            dropped.append(i)
    return tuple(dropped)


def extract_slice(
    rewriter: Rewriter,
    source: Value,
    offsets: Sequence[Index],
    sizes: Sequence[Index],
    strides: Sequence[Index] | None = None,
    type: Type | None = None,
) -> Value:
    """`type`, which may leave out sizes of 1, is that of the result, by way of a cast if need be."""
    lists = valid_lists(rewriter, source.type, offsets, sizes, strides)
    dropped = () if type is None else dropped_for(lists[1], type.shape)
    exact = source.type.with_shape(without(split_mixed(lists[1])[1], dropped))
    result = rewriter.value(ExtractSlice.of(*lists, source=source, result=exact))
    return cast(rewriter, result, type or exact)


def _insertion(
    rewriter: Rewriter,
    source: Value,
    dest: Value,
    offsets: Sequence[Index],
    sizes: Sequence[Index],
    strides: Sequence[Index] | None,
) -> tuple[Value, Lists]:
    """Brings the source's type and the sizes into line: each takes what the other knows."""
    known = list(sizes)
    dropped = dropped_for(sizes, source.type.shape)
    for position, size in zip(without(range(len(sizes)), dropped), source.type.shape):
        if size != DYNAMIC and isinstance(as_static(known[position]), Value):
            known[position] = size
    lists = valid_lists(rewriter, dest.type, offsets, known, strides)
    return cast(rewriter, source, source.type.with_shape(without(split_mixed(lists[1])[1], dropped))), lists


def insert_slice(
    rewriter: Rewriter,
    source: Value,
    dest: Value,
    offsets: Sequence[Index],
    sizes: Sequence[Index],
    strides: Sequence[Index] | None = None,
) -> Value:
    source, lists = _insertion(rewriter, source, dest, offsets, sizes, strides)
    return rewriter.value(InsertSlice.of(*lists, source=source, dest=dest))


def parallel_insert_slice(
    rewriter: Rewriter,
    source: Value,
    dest: Value,
    offsets: Sequence[Index],
    sizes: Sequence[Index],
    strides: Sequence[Index] | None = None,
) -> ParallelInsertSlice:
    """Appends to the terminator of the scf.forall whose shared output is `dest`."""
    terminator = dest.block.terminator
    source, lists = _insertion(rewriter.before(terminator), source, dest, offsets, sizes, strides)
    inside = rewriter.at_end(terminator.regions[0].block)
    return inside.insert(ParallelInsertSlice.of(*lists, source=source, dest=dest))


def pad(
    rewriter: Rewriter,
    source: Value,
    low: Sequence[Index],
    high: Sequence[Index],
    value: Value,
    *,
    type: Type | None = None,
    nofold: bool = False,
) -> Value:
    """`type` is that of the result, where the caller knows more sizes than the operands tell."""
    body = Block([INDEX] * source.type.rank)
    body.insert(Yield(value))
    (lows, static_low), (highs, static_high) = (split_mixed(map(as_static, side)) for side in (low, high))
    given = {} if type is None else {"result": type}
    op = Pad(source, lows, highs, static_low, static_high, nofold, body, attrs=None, **given)
    return rewriter.value(op)


def outer_padding_value(rewriter: Rewriter, op: Pad) -> Value:
    """The one value of all the padding, usable outside the op's region."""
    value = op.padding_value
    assert value is not None
    return rewriter.clone(value.op).result if value.op and value.block is op.body.block else value


def expand_shape(rewriter: Rewriter, source: Value, groups: Groups, sizes: Sequence[Index]) -> Value:
    known = [static_size(rewriter, size) for size in sizes]
    shape = split_mixed(known)[1]
    source = cast(rewriter, source, source.type.with_shape(collapsed_shape(shape, groups)))
    if len(shape) == source.type.rank:
        return source
    return rewriter.value(ExpandShape.of(source, groups, known, source.type.with_shape(shape)))


def collapse_shape(rewriter: Rewriter, source: Value, groups: Groups) -> Value:
    if len(groups) == source.type.rank:
        return source
    type = source.type.with_shape(collapsed_shape(source.type.shape, groups))
    return rewriter.value(CollapseShape(source, tuple(map(tuple, groups)), result=type))
