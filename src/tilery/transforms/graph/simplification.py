"""The graph's first simplification, after which its pads and concatenations are still whole."""

from __future__ import annotations

from tilery.dialects import tensor
from tilery.ir import Operation
from tilery.rewrite import Rewriter, canonicalize
from tilery.transforms.graph.constant_arrays import fold_rearranged_constants
from tilery.transforms.graph.joins import split_at_joins
from tilery.transforms.graph.layouts import choose_layouts
from tilery.transforms.graph.preparation import fold_and_fuse
from tilery.transforms.graph.stages import merge_stages
from tilery.transforms.structured.schedule_attributes import number_ops
from tilery.transforms.structured.unit_dims import drop_from_pad


def simplify_graph(root: Operation, *, layouts: bool = True) -> None:
    if layouts:
        choose_layouts(root)
    for op in root.walk(tensor.Pad):
        drop_from_pad(Rewriter().before(op), op, via_slices=False)
    fold_and_fuse(root)
    merge_stages(root)
    _collapse_before_joining(root)
    split_at_joins(root)
    fold_rearranged_constants(root)
    canonicalize(root)
    number_ops(root)


def _collapse_before_joining(root: Operation) -> None:
    """Drops a concatenation's unit dimensions as its readers have, so that no reshape stands between them."""
    has_changed = False
    for op in root.walk(tensor.CollapseShape):
        join, shape = op.src.defined_by(tensor.Concat), op.src.type.shape
        if join is None or not op.src.has_one_use or not all(part.type.is_static for part in join.operands):
            continue
        if not op.src.type.is_static or any(
            sum(shape[d] != 1 for d in group) > 1 for group in op.reassociation
        ):
            continue
        if shape[join.dim] > 1:
            here = Rewriter().before(op)
            parts = [tensor.collapse_shape(here, part, op.reassociation) for part in join.operands]
            axis = next(i for i, group in enumerate(op.reassociation) if join.dim in group)
            tensor.replace_through_cast(here, op, here.value(tensor.Concat(axis, parts)))
            here.erase_if_dead(join)
            has_changed = True
    if has_changed:
        canonicalize(root)
