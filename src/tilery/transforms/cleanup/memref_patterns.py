"""Patterns on memrefs that a schedule may ask for."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.affine import AffineMap
from tilery.dialects import affine, arith, func, memref, tensor, vector
from tilery.dialects.affine.validity import Scope
from tilery.dialects.shaped import DimLike
from tilery.dialects.tensor.canonical.dims import size_from_producers
from tilery.ir import DYNAMIC, Index, Value
from tilery.ir.attributes import storage_bytes
from tilery.rewrite import Patterns, Rewriter

RESOLVED_DIMS = Patterns()
RESOLVED_DIMS.on(DimLike)(size_from_producers)

VIEWS_INTO_ACCESSES = Patterns()
VIEWS_INTO_AFFINE_ACCESSES = Patterns()

_View = memref.SubView | memref.ExpandShape | memref.CollapseShape


def _before_expansion(rewriter: Rewriter, view: memref.ExpandShape, indices: Sequence[Index]) -> list[Index]:
    sizes = view.mixed_output_shape
    return [
        affine.linear_index(rewriter, [indices[d] for d in group], [sizes[d] for d in group[1:]])
        for group in view.reassociation
    ]


def _before_collapse(rewriter: Rewriter, view: memref.CollapseShape, indices: Sequence[Index]) -> list[Index]:
    split: list[Index] = []
    for group, index in zip(view.reassociation, indices):
        split += affine.digits(rewriter, index, [tensor.dim(rewriter, view.src, d) for d in group[1:]])
    return split or [0] * view.src.type.rank


@VIEWS_INTO_ACCESSES.on(memref.Load, memref.Store)
def access_the_source_of_a_view(op: memref.Load | memref.Store, rewriter: Rewriter) -> None:
    """A checked access stays, since the view's own bounds are the ones that count."""
    view = op.memref.op
    if isinstance(view, _View) and not op.is_checked and 0 not in op.memref.type.shape:
        op.memref, op.indices = view.source, _in_source(rewriter, view, op.indices)
        rewriter.modified(op)


def _in_source(rewriter: Rewriter, view: _View, indices: Sequence[Index]) -> list[Value]:
    if isinstance(view, memref.SubView):
        return arith.as_values(rewriter, view.indices_in_whole(rewriter, indices))
    if isinstance(view, memref.ExpandShape):
        return arith.as_values(rewriter, _before_expansion(rewriter, view, indices))
    return arith.as_values(rewriter, _before_collapse(rewriter, view, indices))


@VIEWS_INTO_AFFINE_ACCESSES.on(affine.Load, affine.Store)
def access_the_source_of_an_affine_view(op: affine.Load | affine.Store, rewriter: Rewriter) -> None:
    view, scope = op.memref.op, Scope.of(op)
    if not isinstance(view, _View) or 0 in op.memref.type.shape:
        return
    if isinstance(view, memref.SubView):
        is_affine = all(map(scope.is_dim, view.offsets)) and all(map(scope.is_symbol, view.strides))
    elif isinstance(view, memref.ExpandShape):
        is_affine = all(map(scope.is_symbol, view.output_shape))
    else:
        is_affine = all(view.src.type.shape[d] != DYNAMIC for group in view.reassociation for d in group[1:])
    if is_affine:
        indices = _in_source(rewriter, view, affine.apply_map(rewriter, op.map, op.indices))
        op.memref, op.map, op.indices = view.source, AffineMap.identity(len(indices)), indices
        rewriter.modified(op)


@VIEWS_INTO_ACCESSES.on(vector.Transfer)
def transfer_with_the_source_of_a_subview(op: vector.Transfer, rewriter: Rewriter) -> None:
    view = op.base.defined_by(memref.SubView)
    is_simple = all(op.in_bounds) and op.base.type.element is op.vector_type.element
    if view is None or not is_simple or not view.has_unit_strides:
        return
    outside = rewriter.before(op.outer)
    op.indices = arith.as_values(outside, view.indices_in_whole(outside, op.indices))
    op.permutation_map = op.permutation_map.compose(
        AffineMap.projection(view.source.type.rank, view.kept_dims)
    )
    op.base = view.source
    rewriter.modified(op)


@VIEWS_INTO_ACCESSES.on(memref.SubView)
def merge_subviews(op: memref.SubView, rewriter: Rewriter) -> None:
    outer = op.source.defined_by(memref.SubView)
    if outer is None:
        return
    dropped = sorted([*outer.dropped_dims, *(outer.kept_dims[dim] for dim in op.dropped_dims)])
    merged = memref.subview(rewriter, outer.source, *outer.lists_in_whole(rewriter, op), dropped)
    rewriter.replace(op, memref.cast(rewriter, merged, op.result.type))


def _bytes(buffer: Value) -> int:
    element = buffer.type.element
    return buffer.type.num_elements * element.num_elements * storage_bytes(element.element)


def allocations_to_stack(most_bytes: int | None) -> Patterns:
    """A buffer that its own block frees becomes a memref.alloca. Given a limit, it must be smaller."""
    patterns = Patterns()

    @patterns.on(memref.Alloc)
    def move_to_the_stack(op: memref.Alloc, rewriter: Rewriter) -> None:
        frees = [user for user in op.result.users if isinstance(user, memref.Dealloc)]
        if len(frees) != 1 or frees[0].block is not op.block or op.enclosing(func.Func) is None:
            return
        if most_bytes is None or (op.result.type.is_static and _bytes(op.result) < most_bytes):
            rewriter.erase(frees[0])
            rewriter.replace(op, memref.Alloca.create(op.operands, [op.result.type], dict(op.attrs)))

    return patterns
