"""The passes over the loops and branches of scf."""

from __future__ import annotations

from tilery.ir import Operation
from tilery.passes import Size, register_pass
from tilery.passes.attempts import report_refusal, try_each


@register_pass("scf-for-loop-canonicalization")
def canonicalize_in_loops(root: Operation) -> None:
    """Simplifies affine.min and affine.max by the ranges of loops, and the sizes of what loops carry."""
    from tilery.dialects import affine
    from tilery.rewrite import Rewriter, apply_patterns
    from tilery.transforms.cleanup.memref_patterns import RESOLVED_DIMS
    from tilery.transforms.loops.extremes import simplify_extremes

    simplify_extremes(Rewriter(), root.walk(affine.MinMax))
    apply_patterns(root, [RESOLVED_DIMS])


@register_pass("scf-for-loop-peeling")
def peel_loops(root: Operation, *, peel_front: bool = False, skip_partial: bool = True) -> None:
    """Splits a last partial step, or the first iteration, off each scf.for."""
    from tilery.dialects import scf
    from tilery.rewrite import Rewriter, apply_patterns
    from tilery.transforms.loops import peel

    def split(rewriter: Rewriter, loop: scf.For) -> None:
        if peel_front:
            peel.peel_front(rewriter, loop)
        elif (rest := peel.peel(rewriter, loop)[1]) is not None and not skip_partial:
            try_each(rest.walk(scf.For)[1:], split)

    try_each(root.walk(scf.For), split)
    apply_patterns(root, [])


@register_pass("scf-for-loop-range-folding")
def fold_ranges(root: Operation) -> None:
    """Moves into the range of an scf.for the sums and products that are all that its counter is used for."""
    from tilery.dialects import scf
    from tilery.transforms.loops.fold_range import fold_range

    try_each(root.walk(scf.For), fold_range)


@register_pass("scf-for-loop-specialization")
def specialize_fors(root: Operation) -> None:
    """Gives each scf.for whose bound is an affine.min a version with the constant of that minimum."""
    from tilery.dialects import scf
    from tilery.transforms.loops.specialize import specialize

    try_each(root.walk(scf.For, post_order=True), specialize)


@register_pass("scf-parallel-loop-specialization")
def specialize_parallels(root: Operation) -> None:
    """Gives each scf.parallel whose bounds are affine.min ops a version with their constants."""
    from tilery.dialects import scf
    from tilery.transforms.loops.specialize import specialize

    try_each(root.walk(scf.Parallel, post_order=True), specialize)


@register_pass("scf-for-to-while")
def fors_to_whiles(root: Operation) -> None:
    """Turns each scf.for into an scf.while."""
    from tilery.dialects import scf
    from tilery.rewrite import apply_patterns
    from tilery.transforms.loops.whiles import for_to_while

    try_each(root.walk(scf.For), for_to_while)
    apply_patterns(root, [])


@register_pass("scf-forall-to-for")
def foralls_to_fors(root: Operation) -> None:
    """Turns each scf.forall into a nest of scf.for."""
    from tilery.dialects import scf
    from tilery.transforms.loops.convert import to_nested_fors

    try_each(root.walk(scf.Forall), to_nested_fors)


@register_pass("scf-forall-to-parallel")
def foralls_to_parallels(root: Operation) -> None:
    """Turns each scf.forall on buffers into an scf.parallel."""
    from tilery.dialects import scf
    from tilery.transforms.loops.convert import forall_to_parallel

    try_each(root.walk(scf.Forall), forall_to_parallel)


@register_pass("scf-parallel-for-to-nested-fors")
def parallels_to_fors(root: Operation) -> None:
    """Turns each scf.parallel that doesn't reduce into a nest of scf.for."""
    from tilery.dialects import scf
    from tilery.transforms.loops.convert import to_nested_fors

    try_each([loop for loop in root.walk(scf.Parallel) if not loop.results], to_nested_fors)


@register_pass("scf-parallel-loop-tiling")
def tile_parallels(
    root: Operation, *, parallel_loop_tile_sizes: tuple[Size, ...] = (), no_min_max_bounds: bool = False
) -> None:
    """Tiles the innermost scf.parallel loops."""
    from tilery.dialects import scf
    from tilery.transforms.loops.tile_parallel import tile_parallel

    try_each(
        [loop for loop in root.walk(scf.Parallel) if len(loop.walk(scf.Parallel)) == 1],
        lambda rw, loop: tile_parallel(
            rw, loop, parallel_loop_tile_sizes, test_in_the_body=no_min_max_bounds
        ),
    )


@register_pass("scf-parallel-loop-fusion")
def fuse_parallels(root: Operation) -> None:
    """Fuses the scf.parallel loops of a block that have the same range, where their dependences allow it."""
    from tilery.dialects import scf
    from tilery.transforms.loops.fuse_neighbours import fuse_neighbours

    fuse_neighbours(root, scf.Parallel, lambda first, second: True, report_refusal)


@register_pass("control-flow-sink")
def sink_into_branches(root: Operation) -> None:
    """Moves each op without effects into the one arm of a branch that uses it."""
    from tilery.transforms.cleanup.sinking import sink_into_branches

    sink_into_branches(root)
