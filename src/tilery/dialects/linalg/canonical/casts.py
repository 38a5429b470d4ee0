"""Operands take every size that is known: from behind a cast, from a cast of a result, or from each other."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilery import ir
from tilery.dialects import linalg, memref, tensor
from tilery.dialects.interfaces import DestinationStyle
from tilery.dialects.tensor.canonical.casts import before_forgetting
from tilery.ir import DYNAMIC, Error, Op, Type, Value, types_of
from tilery.rewrite import Rewriter, canonicalizes

Rebuild = Callable[[Sequence[Value]], Op]
"""Makes a copy of an op, in no block, for other operands."""


def _would_verify(rebuild: Rebuild, types: Sequence[Type]) -> bool:
    """Static sizes may show a fault that only run time could have, which must not become invalid IR."""
    trial = rebuild([Value(type, None, 0) for type in types])
    try:
        trial.verify()
    except Error:
        return False
    finally:
        trial.erase()
    return True


def _uncast(value: Value) -> Value:
    cast = value.defined_by(memref.Cast)
    if cast and cast.source.type.has_rank and cast.is_speculatable():
        return cast.source
    return before_forgetting(value)


def _known_shapes(op: DestinationStyle) -> list[list[int]]:
    shapes = [list(linalg.shape_of(_uncast(value))) for value in op.operands]
    for result, position in zip(op.results, op.init_positions):
        for user in result.users:
            if isinstance(user, tensor.Cast) and user.parent is op.parent and user.result.type.has_rank:
                pairs = zip(shapes[position], user.result.type.shape)
                shapes[position] = [asserted if size == DYNAMIC else size for size, asserted in pairs]
    return shapes


def _share_sizes(shapes: list[list[int]], equal_dims: Sequence[Sequence[tuple[int, int]]]) -> None:
    """Each group lists dimensions, as (operand, position), that have one size."""
    for group in equal_dims:
        known = {shapes[operand][position] for operand, position in group} - {DYNAMIC}
        if len(known) == 1:
            (size,) = known
            for operand, position in group:
                shapes[operand][position] = size


def _retype(op: DestinationStyle, shapes: list[list[int]], rebuild: Rebuild, rewriter: Rewriter) -> None:
    sources = [_uncast(value) for value in op.operands]
    types = [v.type.with_shape(s) if ir.is_tensor(v.type) else v.type for v, s in zip(sources, shapes)]
    if tuple(types) == types_of(op.operands) or not _would_verify(rebuild, types):
        return
    new = rewriter.insert(
        rebuild([tensor.cast(rewriter, value, type) for value, type in zip(sources, types)])
    )
    results = [tensor.cast(rewriter, value, old.type) for value, old in zip(new.results, op.results)]
    rewriter.replace(op, results)


def _may_know_more(op: Op) -> bool:
    return any(not value.type.is_static or isinstance(value.op, memref.Cast) for value in op.operands)


@canonicalizes(linalg.StructuredOp)
def sharpen_structured_op(op: linalg.StructuredOp, rewriter: Rewriter) -> None:
    if not _may_know_more(op):
        return
    shapes = _known_shapes(op)
    _share_sizes(shapes, op.loop_dims())
    _retype(op, shapes, op.with_operands, rewriter)


@canonicalizes(linalg.Softmax)
def sharpen_softmax(op: linalg.Softmax, rewriter: Rewriter) -> None:
    def rebuild(operands: Sequence[Value]) -> Op:
        return op.create(operands, linalg.tensor_types(operands[1:]), dict(op.attrs), loc=op.loc)

    shapes = _known_shapes(op)
    _share_sizes(shapes, [[(0, d), (1, d)] for d in range(op.input.type.rank)])
    _retype(op, shapes, rebuild, rewriter)


@canonicalizes(linalg.Relayout)
def sharpen_relayout(op: linalg.Relayout, rewriter: Rewriter) -> None:
    """A tile size is static in the op exactly if it is in the packed type."""
    packed, rank = int(isinstance(op, linalg.Pack)), op.unpacked.type.rank
    shapes = _known_shapes(op)
    known = [ir.as_static(tile) for tile in op.mixed_tiles]
    tiles = [
        size if isinstance(tile, Value) and size > 0 else tile
        for tile, size in zip(known, shapes[packed][rank:])
    ]
    values, static = ir.split_mixed(tiles)
    shapes[packed][rank:] = static
    untiled = [(i, d) for i, d in enumerate(op.outer_order) if d not in op.inner_dims_pos]
    _share_sizes(shapes, [[(packed, i), (1 - packed, d)] for i, d in untiled])

    def rebuild(operands: Sequence[Value]) -> Op:
        source, dest = operands[:2]
        return op.copy_with(
            source=source, dest=dest, inner_tiles=values, static_inner_tiles=static, result=dest.type
        )

    _retype(op, shapes, rebuild, rewriter)
