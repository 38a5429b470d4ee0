"""Builders for vector ops. Each leaves out an op that would do nothing."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.affine import AffineMap, invert_permutation
from tilery.dialects import arith, ub
from tilery.dialects.vector.common import Extent, Maskable, combiner_class, vector_of
from tilery.dialects.vector.lanes import Broadcast, Extract, Insert, ShapeCast, Transpose
from tilery.dialects.vector.masks import ConstantMask, CreateMask, Mask
from tilery.dialects.vector.transfers import TransferRead, TransferWrite
from tilery.ir import I1, Index, Op, Type, Value, VectorType, constant_int, split_mixed
from tilery.rewrite import Rewriter


def broadcast(rewriter: Rewriter, source: Value, type: Type) -> Value:
    return source if source.type is type else rewriter.folded(Broadcast(source, result=type))


def shape_cast(rewriter: Rewriter, source: Value, type: Type) -> Value:
    return source if source.type is type else rewriter.folded(ShapeCast(source, result=type))


def transpose(rewriter: Rewriter, source: Value, permutation: Sequence[int]) -> Value:
    is_identity = list(permutation) == list(range(len(permutation)))
    return source if is_identity else rewriter.folded(Transpose(source, tuple(permutation)))


def spread(rewriter: Rewriter, source: Value, dims: Sequence[int], extents: Sequence[Extent]) -> Value:
    """A vector of those extents, from a value that runs along `dims` of them and repeats along the others."""
    order = [*(d for d in range(len(extents)) if d not in dims), *dims]
    repeated = broadcast(rewriter, source, vector_of((extents[d] for d in order), source.type.element))
    return transpose(rewriter, repeated, invert_permutation(order))


def extract(rewriter: Rewriter, source: Value, position: Sequence[Index]) -> Value:
    return rewriter.folded(Extract(source, *split_mixed(position)))


def insert(rewriter: Rewriter, value: Value, dest: Value, position: Sequence[Index]) -> Value:
    return rewriter.folded(Insert(value, dest, *split_mixed(position)))


def combine(rewriter: Rewriter, kind: str, lhs: Value, rhs: Value) -> Value:
    """One step of a reduction of that kind, on scalars or lane by lane."""
    op_class = combiner_class(kind, lhs.type.element)
    assert op_class is not None, f"<{kind}> doesn't combine {lhs.type}"
    return rewriter.value(op_class(lhs, rhs))


def create_mask(rewriter: Rewriter, sizes: Sequence[Index], type: VectorType) -> Value:
    """A mask of the shape of `type`."""
    type = type.with_element(I1)
    known = [size for size in map(constant_int, sizes) if size is not None]
    if len(known) < len(sizes) or type.scalable:
        return rewriter.value(CreateMask(arith.as_values(rewriter, sizes), result=type))
    clamped = [min(size, limit) if min(known) > 0 else 0 for size, limit in zip(known, type.shape or (1,))]
    return rewriter.value(ConstantMask(tuple(clamped), result=type))


def masked(rewriter: Rewriter, op: Maskable, mask: Value | None) -> Op:
    """Inserts a new op, inside a `vector.mask` if there is a mask, and returns the outer one."""
    return rewriter.insert(op if mask is None else Mask.around(op, mask))


def transfer_read(
    rewriter: Rewriter,
    base: Value,
    type: VectorType,
    indices: Sequence[Index] | None = None,
    *,
    map: AffineMap | None = None,
    padding: Value | None = None,
    in_bounds: Sequence[bool] | None = None,
    mask: Value | None = None,
) -> Value:
    """By default: from the origin, along the last dimensions, in bounds, and padded with poison."""
    start, map, flags = _access(rewriter, base, type, indices, map, in_bounds)
    padding = padding or rewriter.value(ub.Poison(result=base.type.element))
    return masked(rewriter, TransferRead(base, start, map, padding, None, flags, result=type), mask).result


def transfer_write(
    rewriter: Rewriter,
    value: Value,
    base: Value,
    indices: Sequence[Index] | None = None,
    *,
    map: AffineMap | None = None,
    in_bounds: Sequence[bool] | None = None,
    mask: Value | None = None,
) -> Op:
    """With the defaults of `transfer_read`. The op that it returns has a result if the base is a tensor."""
    start, map, flags = _access(rewriter, base, value.type, indices, map, in_bounds)
    return masked(rewriter, TransferWrite(value, base, start, map, None, flags), mask)


def _access(
    rewriter: Rewriter,
    base: Value,
    type: Type,
    indices: Sequence[Index] | None,
    map: AffineMap | None,
    in_bounds: Sequence[bool] | None,
) -> tuple[list[Value], AffineMap, tuple[bool, ...]]:
    rank = base.type.rank
    if indices is None:
        indices = [arith.constant(rewriter, 0)] * rank if rank else []
    map = map or AffineMap.minor_identity(rank, type.rank)
    flags = (True,) * len(map.results) if in_bounds is None else tuple(in_bounds)
    return arith.as_values(rewriter, indices), map, flags
