"""The passes that decide where buffers are allocated and freed."""

from __future__ import annotations

from tilery.ir import Operation
from tilery.passes import Count, register_pass
from tilery.passes.attempts import try_each
from tilery.passes.context import Context


@register_pass("ownership-based-buffer-deallocation")
def free_leaked_buffers(root: Operation) -> None:
    """Frees, with bufferization.dealloc, each buffer that the program doesn't free itself."""
    from tilery.bufferize import ownership
    from tilery.dialects import func

    try_each([op for op in root.walk(func.Func) if not op.is_external], ownership.free_leaked_buffers)


@register_pass("buffer-deallocation-simplification")
def simplify_deallocations(root: Operation) -> None:
    """Takes out of each bufferization.dealloc the comparisons of addresses that the IR decides."""
    from tilery.bufferize import ownership
    from tilery.dialects import bufferization

    try_each(root.walk(bufferization.Dealloc), ownership.simplify_deallocation)


@register_pass("bufferization-lower-deallocations")
def lower_deallocations(root: Operation) -> None:
    """Turns each bufferization.dealloc into comparisons of addresses and memref.dealloc."""
    from tilery.bufferize.ownership_ops import lower_dealloc
    from tilery.dialects import bufferization

    try_each(root.walk(bufferization.Dealloc), lambda rewriter, op: lower_dealloc(op, rewriter))


@register_pass("convert-bufferization-to-memref")
def convert_bufferization_to_memref(root: Operation) -> None:
    """Turns bufferization.clone and bufferization.dealloc into ops of memref."""
    from tilery.bufferize.ownership_ops import lower_clone
    from tilery.dialects import bufferization

    try_each(root.walk(bufferization.Clone), lambda rewriter, op: lower_clone(op, rewriter))
    lower_deallocations(root)


@register_pass("buffer-deallocation-pipeline")
def deallocation_pipeline(root: Operation, context: Context) -> None:
    """Frees, with memref.dealloc, each buffer that the program doesn't free itself."""
    from tilery.passes.runner import run_items

    passes = (
        "ownership-based-buffer-deallocation, canonicalize, buffer-deallocation-simplification, "
        "bufferization-lower-deallocations, cse, canonicalize"
    )
    run_items(root, passes, context)


@register_pass("optimize-allocation-liveness")
def free_early(root: Operation) -> None:
    """Moves each memref.dealloc to just after the last use of its buffer."""
    from tilery.bufferize.placement import free_after_last_use
    from tilery.dialects import memref

    try_each(root.walk(memref.Alloc), free_after_last_use)


@register_pass("buffer-hoisting")
def hoist_buffers(root: Operation) -> None:
    """Moves allocations of static size out of branches and to the start of their blocks."""
    from tilery.bufferize.placement import hoist_out_of_branches
    from tilery.dialects import memref

    try_each(reversed(root.walk(memref.Alloc)), hoist_out_of_branches)


@register_pass("promote-buffers-to-stack")
def promote_to_stack(root: Operation, *, max_alloc_size_in_bytes: Count = 1024) -> None:
    """Turns each small memref.alloc of static size, outside loops, into a memref.alloca."""
    from tilery.bufferize.placement import move_to_the_stack
    from tilery.dialects import memref

    try_each(
        root.walk(memref.Alloc), lambda rewriter, op: move_to_the_stack(rewriter, op, max_alloc_size_in_bytes)
    )


@register_pass("drop-equivalent-buffer-results")
def drop_equivalent_results(root: Operation) -> None:
    """Drops the results of private functions that are just their arguments."""
    from tilery.bufferize.results import drop_returned_arguments
    from tilery.dialects import func

    try_each([op for op in root.walk(func.Func) if not op.is_public], drop_returned_arguments)


@register_pass("buffer-results-to-out-params")
def results_to_out_params(
    root: Operation,
    *,
    add_result_attr: bool = False,
    hoist_static_allocs: bool = False,
    modify_public_functions: bool = False,
) -> None:
    """Turns the memref results of private functions, or of all, into arguments that callers allocate."""
    from tilery.bufferize.results import results_to_arguments
    from tilery.dialects import func

    try_each(
        [op for op in root.walk(func.Func) if modify_public_functions or not op.is_public],
        lambda rw, op: results_to_arguments(
            rw, op, marks=add_result_attr, computes_in_place=hoist_static_allocs
        ),
    )
