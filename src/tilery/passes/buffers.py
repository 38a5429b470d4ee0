"""The passes that turn tensors into buffers, and those that tidy buffers."""

from __future__ import annotations

from typing import Literal

from tilery.ir import Diagnostic, Error, Operation
from tilery.ir.diagnostics import emit
from tilery.passes import register_pass


@register_pass("one-shot-bufferize")
def one_shot_bufferize(
    root: Operation,
    *,
    bufferize_function_boundaries: bool = False,
    allow_unknown_ops: bool = False,
    allow_return_allocs_from_loops: bool = False,
    function_boundary_type_conversion: Literal[
        "infer-layout-map", "identity-layout-map", "fully-dynamic-layout-map"
    ] = "identity-layout-map",
    unknown_type_conversion: Literal[
        "infer-layout-map", "identity-layout-map", "fully-dynamic-layout-map"
    ] = "identity-layout-map",
    copy_before_write: bool = False,
    dialect_filter: tuple[str, ...] = (),
    analysis_heuristic: Literal["bottom-up", "top-down", "bottom-up-from-terminators", "fuzzer"] = "top-down",
    analysis_fuzzer_seed: int = 0,
    check_parallel_regions: bool = True,
    buffer_alignment: int | None = None,
) -> None:
    """Turns tensors into buffers, in place wherever that is safe, and frees each buffer after its last use.

    Loops may always yield new buffers, so `allow-return-allocs-from-loops` is always so.
    """
    from tilery.bufferize import bufferize

    if analysis_heuristic != "top-down" or analysis_fuzzer_seed or not check_parallel_regions:
        message = (
            "--one-shot-bufferize has one analysis, which goes from the top down and minds parallel regions"
        )
        emit(Diagnostic("warning", message))
    if buffer_alignment is not None and (
        not 0 <= buffer_alignment < 2**63 or buffer_alignment.bit_count() > 1
    ):
        raise Error(f"--one-shot-bufferize needs a power of two as buffer-alignment, not {buffer_alignment}")
    before = set(root.walk())
    bufferize(
        root,
        function_boundaries=bufferize_function_boundaries and "func" in (dialect_filter or ["func"]),
        allow_unknown_ops=allow_unknown_ops,
        strided_arguments=function_boundary_type_conversion != "identity-layout-map",
        strided_results=function_boundary_type_conversion == "fully-dynamic-layout-map",
        strided_unknowns=unknown_type_conversion != "identity-layout-map",
        copy_before_write=copy_before_write,
        dialects=dialect_filter or None,
    )
    if buffer_alignment:
        from tilery.dialects import memref

        for allocation in (op for op in root.walk(memref.Alloc) if op not in before):
            allocation.alignment = buffer_alignment


@register_pass("eliminate-empty-tensors")
def eliminate_empty_tensors(root: Operation) -> None:
    """Replaces a tensor.empty by the slice into which its contents are later inserted."""
    from tilery.bufferize.empties import Elimination
    from tilery.rewrite import Rewriter

    Elimination(Rewriter()).run(root)


@register_pass("empty-tensor-to-alloc-tensor")
def empty_tensor_to_alloc_tensor(root: Operation) -> None:
    """Turns each tensor.empty into a bufferization.alloc_tensor."""
    from tilery.bufferize.empties import to_alloc_tensor
    from tilery.dialects import tensor
    from tilery.rewrite import Rewriter

    for empty in root.walk(tensor.Empty):
        to_alloc_tensor(Rewriter(), empty)


@register_pass("buffer-loop-hoisting")
def buffer_loop_hoisting(root: Operation) -> None:
    """Moves allocations, and the ops that free them, out of sequential loops."""
    from tilery.bufferize.hoisting import hoist_allocations

    hoist_allocations(root)


@register_pass("fold-memref-alias-ops")
def fold_memref_alias_ops(root: Operation) -> None:
    """Folds subviews and reshapes into the loads, stores and subviews that use them."""
    from tilery.rewrite import apply_patterns
    from tilery.transforms.cleanup.memref_patterns import VIEWS_INTO_ACCESSES

    apply_patterns(root, [VIEWS_INTO_ACCESSES])


@register_pass("resolve-shaped-type-result-dims")
@register_pass("resolve-ranked-shaped-type-result-dims")
def resolve_result_dims(root: Operation) -> None:
    """Computes the sizes of results from the operands of the ops that give them."""
    from tilery.rewrite import apply_patterns
    from tilery.transforms.cleanup.memref_patterns import RESOLVED_DIMS

    apply_patterns(root, [RESOLVED_DIMS])
