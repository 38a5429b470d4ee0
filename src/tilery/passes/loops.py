"""The passes over affine ops and loops."""

from __future__ import annotations

from tilery.ir import Operation
from tilery.passes import register_pass


@register_pass("loop-invariant-code-motion")
def loop_invariant_code_motion(root: Operation) -> None:
    """Moves out of loops the ops that don't depend on them, have no effects and can't fault."""
    from tilery.transforms.loops.invariants import hoist_all_invariants

    hoist_all_invariants(root)


@register_pass("lower-affine")
def lower_affine(root: Operation) -> None:
    """Turns the affine dialect into arith, scf, memref and vector ops."""
    from tilery.transforms.loops import from_affine

    from_affine.lower_affine(root)


@register_pass("loop-invariant-subset-hoisting")
def loop_invariant_subset_hoisting(root: Operation) -> None:
    """Lets loops carry the invariant slices and vector windows of their tensors."""
    from tilery.transforms.loops.hoisting.subsets import hoist_all_invariant_subsets

    hoist_all_invariant_subsets(root)
