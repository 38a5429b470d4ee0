"""Passes that rewrite structured ops into other structured ops."""

from __future__ import annotations

from tilery.ir import Operation
from tilery.passes import register_pass


@register_pass("linalg-generalize-named-ops")
def _generalize_named_ops(root: Operation) -> None:
    """Turns every named structured op into a linalg.generic."""
    from tilery.transforms.structured.loop_order import generalize_named_ops

    generalize_named_ops(root)


@register_pass("linalg-specialize-generic-ops")
def _specialize_generic_ops(root: Operation) -> None:
    """Turns each linalg.generic that spells out a named op into that op."""
    from tilery.transforms.structured.specialize import specialize_generic_ops

    specialize_generic_ops(root)


@register_pass("linalg-fuse-elementwise-ops")
def _fuse_elementwise_ops(root: Operation) -> None:
    """Fuses each elementwise linalg.generic into the one linalg.generic that reads it."""
    from tilery.transforms.structured.elementwise import fuse_elementwise_ops

    fuse_elementwise_ops(root)


@register_pass("linalg-fold-unit-extent-dims")
def _fold_unit_extent_dims(root: Operation, *, use_rank_reducing_slices: bool = False) -> None:
    """Drops the loops and dimensions of size 1 from linalg.generic ops, pads and slices."""
    from tilery.transforms.structured.unit_dims import fold_unit_extent_dims

    fold_unit_extent_dims(root, via_slices=use_rank_reducing_slices)
