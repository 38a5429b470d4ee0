"""The pass that hoists slices and vector windows out of loops."""

from __future__ import annotations

from tilery.ir import Operation
from tilery.passes import register_pass


@register_pass("loop-invariant-subset-hoisting")
def loop_invariant_subset_hoisting(root: Operation) -> None:
    """Lets loops carry the invariant slices and vector windows of their tensors."""
    from tilery.transforms.loops.hoisting.subsets import hoist_all_invariant_subsets

    hoist_all_invariant_subsets(root)
