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
    split_at_joins(root)
    fold_rearranged_constants(root)
    canonicalize(root)
    number_ops(root)
