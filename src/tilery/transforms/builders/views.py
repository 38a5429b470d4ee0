"""Builds the operands of a rewritten op: slices, reshapes and transposes, and empty tensors to write to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Sized

from tilery import ir
from tilery.affine import invert_permutation
from tilery.dialects import arith, linalg, memref, tensor
from tilery.dialects.memref.layouts import collapsed_type
from tilery.dialects.shaped import Groups
from tilery.dialects.slices import without
from tilery.ir import Index, Operation, Value
from tilery.rewrite import Rewriter


def corner(rewriter: Rewriter, value: Value, sizes: Sequence[Index], dropped: Sequence[int] = ()) -> Value:
    """The box of these sizes at the origin, less the `dropped` dimensions, whose sizes are 1."""
    origin = [0] * len(sizes)
    if ir.is_memref(value.type):
        return memref.subview(rewriter, value, origin, sizes, dropped=dropped)
    shape = without(ir.split_mixed(map(ir.as_static, sizes))[1], dropped)
    return tensor.extract_slice(rewriter, value, origin, sizes, type=value.type.with_shape(shape))


def trimmed(rewriter: Rewriter, value: Value, sizes: Mapping[int, Index]) -> Value:
    """The value with some dimensions cut down to the given sizes."""
    if all(tensor.has_size(value, d, size) for d, size in sizes.items()):
        return value
    rank = value.type.rank
    return corner(
        rewriter, value, [sizes[d] if d in sizes else tensor.dim(rewriter, value, d) for d in range(rank)]
    )


def sliced_without(rewriter: Rewriter, value: Value, dropped: Sequence[int]) -> Value:
    """What lies at index 0 of the `dropped` dimensions."""
    if not dropped:
        return value
    sizes = [1 if d in dropped else tensor.dim(rewriter, value, d) for d in range(value.type.rank)]
    return corner(rewriter, value, sizes, dropped)


def put_back(rewriter: Rewriter, part: Value, dest: Value, dropped: Sequence[int]) -> Value:
    """Undoes `sliced_without`, on tensors."""
    if not dropped:
        return tensor.cast(rewriter, part, dest.type)
    sizes = [1 if d in dropped else tensor.dim(rewriter, dest, d) for d in range(dest.type.rank)]
    return tensor.insert_slice(rewriter, part, dest, [0] * len(sizes), sizes)


def groups_without(rank: int, dropped: Sequence[int]) -> list[list[int]]:
    """Groups in which each dropped dimension joins the kept one before it, or else the first."""
    starts = without(range(rank), dropped)
    starts[:1] = [0] if starts else []
    return [list(range(start, end)) for start, end in zip(starts, [*starts[1:], rank])]


def consecutive(groups: Sequence[Sized]) -> list[list[int]]:
    """Groups of the same lengths that count up from 0."""
    numbers = iter(range(sum(map(len, groups))))
    return [[next(numbers) for _ in range(len(group))] for group in groups]


def can_collapse(value: Value, groups: Groups) -> bool:
    return ir.is_tensor(value.type) or collapsed_type(value.type, groups, proved=True) is not None


def collapsed(rewriter: Rewriter, value: Value, groups: Groups) -> Value:
    if len(groups) == value.type.rank:
        return value
    collapse = tensor.collapse_shape if ir.is_tensor(value.type) else memref.collapse_shape
    return collapse(rewriter, value, groups)


def expanded_like(rewriter: Rewriter, value: Value, groups: Groups, model: Value) -> Value:
    """Undoes `collapsed(model, groups)`, on tensors."""
    if len(groups) != model.type.rank:
        value = tensor.expand_shape(rewriter, value, groups, tensor.sizes(rewriter, model))
    return tensor.cast(rewriter, value, model.type)


def empty_of_type(rewriter: Rewriter, sizes: Sequence[Index], type: ir.Type) -> Value:
    """A tensor.empty of exactly that type, which gives the static sizes."""
    dynamic = [size for size, static in zip(sizes, type.shape) if static == ir.DYNAMIC]
    return rewriter.value(tensor.Empty(arith.as_values(rewriter, dynamic), result=type))


def empty_like(rewriter: Rewriter, value: Value) -> Value:
    return empty_of_type(rewriter, tensor.sizes(rewriter, value), value.type)


def transposed(
    rewriter: Rewriter, value: Value, permutation: Sequence[int], dest: Value | None = None
) -> Operation:
    """A linalg.transpose of a tensor, into `dest` or a new tensor."""
    if dest is None:
        type = value.type.with_shape([value.type.shape[d] for d in permutation])
        dest = empty_of_type(rewriter, [tensor.dim(rewriter, value, d) for d in permutation], type)
    shape = [dest.type.shape[d] for d in invert_permutation(permutation)]
    return linalg.transpose(
        rewriter, tensor.cast(rewriter, value, value.type.with_shape(shape)), dest, permutation
    )
