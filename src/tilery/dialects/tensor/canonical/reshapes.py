"""Reshapes, of tensors and of memrefs, cancel and merge. Those of tensors become static where they can."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.dialects import memref, tensor
from tilery.dialects.shaped import CollapseLike, ExpandLike, Groups, Reassociating, collapsed_shape
from tilery.dialects.slices import static_size
from tilery.dialects.tensor.canonical.casts import before_forgetting
from tilery.ir import DYNAMIC, DenseElements, Value, compatible_shapes, is_tensor, split_mixed
from tilery.rewrite import IN_PLACE, Folded, Rewriter, canonicalizes, folds


@folds(Reassociating)
def reshape_that_changes_nothing(op: Reassociating) -> Folded:
    if op.src.type.rank == op.result.type.rank:
        return op.src
    first = op.src.defined_by(Reassociating)
    is_back = first and (tensor.undoes(op, first) or first.src.type.is_static)
    return first.src if first and is_back else None


@folds(tensor.ExpandShape, tensor.CollapseShape, tensor.Reshape)
def reshape_of_a_constant(op: Reassociating | tensor.Reshape) -> Folded:
    constant, type = op.source.constant, op.result.type
    if isinstance(constant, DenseElements) and constant.type.num_elements == type.num_elements:
        return DenseElements(constant.data, type)
    return None


@folds(tensor.Reshape)
def simplify_a_reshape(op: tensor.Reshape) -> Folded:
    if first := op.source.defined_by(tensor.Reshape):
        if first.source.type.is_static and op.result.type.num_elements not in (
            DYNAMIC,
            first.source.type.num_elements,
        ):
            return None
        op.source = first.source
        return IN_PLACE
    type, listed = op.source.type, op.shape.defined_by(tensor.FromElements)
    if type is not op.result.type or not type.has_rank:
        return None
    has_own_sizes = listed and all(tensor.has_size(op.source, *size) for size in enumerate(listed.elements))
    return op.source if type.rank <= 1 or has_own_sizes else None


def _composed(outer: Groups, inner: Groups) -> Groups:
    """`outer` groups the dimensions that `inner` makes of the finest ones."""
    return tuple(tuple(fine for middle in group for fine in inner[middle]) for group in outer)


def _is_row_major(*values: Value) -> bool:
    return all(memref.has_identity_layout(value.type) for value in values)


@canonicalizes(CollapseLike)
def merge_collapses(op: CollapseLike, rewriter: Rewriter) -> None:
    first = op.src.defined_by(CollapseLike)
    if first and _is_row_major(first.src, op.result):
        groups = _composed(op.reassociation, first.reassociation)
        rewriter.replace(op, op.copy_with(src=first.src, reassociation=groups))


@canonicalizes(ExpandLike)
def merge_expansions(op: ExpandLike, rewriter: Rewriter) -> None:
    first = op.src.defined_by(ExpandLike)
    if first and _is_row_major(first.src, op.result):
        groups = _composed(first.reassociation, op.reassociation)
        rewriter.replace(op, op.copy_with(src=first.src, reassociation=groups))


def _coarsening(fine: Groups, coarse: Groups) -> Groups | None:
    """Both group the same dimensions. Gives the groups of `fine` that make up each one of `coarse`."""
    found = [[i for i, group in enumerate(fine) if set(group) <= set(whole)] for whole in coarse]
    return found if coarse and sum(map(len, found)) == len(fine) else None


def _static_groups(fine: Sequence[int], coarse: Sequence[int]) -> Groups | None:
    """The groups by which one static shape collapses into another."""
    groups: list[list[int]] = []
    following = 0
    for size in coarse:
        start, product = following, 1
        while following < len(fine) and (product < size or following == start):
            product, following = product * fine[following], following + 1
        groups.append(list(range(start, following)))
    if groups:
        groups[-1] += range(following, len(fine))
    return groups if all(groups) and collapsed_shape(fine, groups) == tuple(coarse) else None


@canonicalizes(Reassociating)
def merge_opposite_reshapes(op: Reassociating, rewriter: Rewriter) -> None:
    first = op.src.defined_by(Reassociating)
    if first is None or type(first) is type(op) or not _is_row_major(first.src, op.result):
        return
    source, result = first.src.type, op.result.type
    expands = source.rank < result.rank
    fine, coarse = (op, first) if expands else (first, op)
    if source.is_static and result.is_static:
        groups = _static_groups(*((result.shape, source.shape) if expands else (source.shape, result.shape)))
    else:
        groups = (
            _coarsening(fine.reassociation, coarse.reassociation) if isinstance(op, CollapseLike) else None
        )
    if groups is None or source.rank == result.rank:
        return
    dialect = tensor if is_tensor(source) else memref
    if expands:
        rewriter.replace(
            op, dialect.ExpandShape.of(first.src, groups, tensor.sizes(rewriter, op.result), result)
        )
    else:
        rewriter.replace(op, dialect.CollapseShape(first.src, tuple(map(tuple, groups)), result=result))


@canonicalizes(tensor.CollapseShape)
def collapse_before_a_cast(op: tensor.CollapseShape, rewriter: Rewriter) -> None:
    source = before_forgetting(op.src)
    if source is not op.src:
        tensor.replace_through_cast(rewriter, op, tensor.collapse_shape(rewriter, source, op.reassociation))


@canonicalizes(tensor.ExpandShape)
def make_expansion_static(op: tensor.ExpandShape, rewriter: Rewriter) -> None:
    source, groups = before_forgetting(op.src), op.reassociation
    pairs = zip(op.mixed_output_shape, op.result.type.shape)
    sizes = [static_size(rewriter, size) if known == DYNAMIC else known for size, known in pairs]
    for group, whole in zip(groups, source.type.shape):
        if len(group) == 1 and whole != DYNAMIC:
            sizes[group[0]] = whole
    shape = split_mixed(sizes)[1]
    if shape != op.result.type.shape and compatible_shapes(collapsed_shape(shape, groups), source.type.shape):
        tensor.replace_through_cast(rewriter, op, tensor.expand_shape(rewriter, source, groups, sizes))


@canonicalizes(tensor.ExpandShape, tensor.CollapseShape)
def reshape_of_scalars(op: Reassociating, rewriter: Rewriter) -> None:
    producer = op.src.op
    is_same_size = op.src.type.is_static and op.src.type.num_elements == op.result.type.num_elements
    if isinstance(producer, tensor.Splat | tensor.FromElements) and is_same_size:
        rewriter.replace(op, producer.copy_with(result=op.result.type))
