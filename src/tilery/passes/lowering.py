"""The stages that lead from scheduled ops on tensors to loops on buffers."""

from __future__ import annotations

from tilery.ir import Operation
from tilery.passes import register_stage
from tilery.passes.context import Context
from tilery.passes.record import stages_done


@register_stage("tilery-review-plans")
def review_plans(root: Operation, context: Context) -> None:
    """Refuses a kernel's plan that could change a result, and warns of one that its op can't follow."""
    from tilery.transforms.structured import kernel

    for warning in kernel.review_plans(root):
        context.watcher.warn(warning)


@register_stage("tilery-bufferize")
def bufferize(root: Operation, context: Context) -> None:
    """`one-shot-bufferize` for a whole program, whose callers still pass and get tensors."""
    from tilery import bufferize
    from tilery.arrays.functions import keep_written_types

    keep_written_types(root)
    context.watcher.after_bufferizing(bufferize.bufferize(root, mark_checks=True))


@register_stage("tilery-add-unmasked-versions")
def add_unmasked_versions(root: Operation) -> None:
    """Gives each innermost loop under masks a version without them, for the tiles that are full."""
    from tilery.transforms.loops.vector_rows import unroll_loops_over_vectors
    from tilery.transforms.vector import full_tiles

    unroll_loops_over_vectors(root)
    full_tiles.add_unmasked_versions(root)


@register_stage("tilery-share-planned-kernels")
def share_planned_kernels(root: Operation) -> None:
    """Moves equal ops with equal plans into one function, so that their kernel is built once."""
    from tilery.transforms.graph import sharing

    sharing.share_planned_kernels(root)


@register_stage("tilery-build-kernels")
def build_kernels(root: Operation, context: Context) -> None:
    """Applies `transform.tilery.build_kernel` to each op on buffers that has a plan in `tilery.kernel`."""
    from tilery.transforms.structured import kernel

    if "tilery-review-plans" not in stages_done(root):
        review_plans(root, context)
    kernel.build_planned_kernels(root)


@register_stage("tilery-lower-to-loops")
def lower_to_loops(root: Operation) -> None:
    """Turns the structured ops and the affine loops and branches that are left into scf."""
    from tilery.transforms.linalg_to_loops import linalg_to_loops
    from tilery.transforms.loops.from_affine import lower_affine_control
    from tilery.transforms.structured.long_sums import add_in_blocks

    add_in_blocks(root)
    linalg_to_loops(root)
    lower_affine_control(root)


@register_stage("tilery-share-equal-kernels")
def share_equal_kernels(root: Operation, context: Context) -> None:
    """Moves equal loop nests into one function, so that they are compiled once."""
    from tilery.transforms.graph import sharing

    sharing.share_equal_kernels(root)
    context.watcher.after_lowering()


@register_stage("tilery-plan-arenas")
def plan_arenas(root: Operation) -> None:
    """Gives intermediate buffers of static sizes places in one allocation, unless that takes more memory."""
    from tilery.transforms.graph import arena

    arena.plan_arenas(root)


@register_stage("tilery-cut-long-blocks")
def cut_long_blocks(root: Operation) -> None:
    """Cuts long blocks into functions, since LLVM's time grows faster than a function's length."""
    from tilery.transforms.graph import long_blocks

    long_blocks.cut_long_blocks(root)
