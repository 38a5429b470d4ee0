"""Passes that split or lower structured ops."""

from __future__ import annotations

from tilery.ir import Diagnostic, Operation, Refusal
from tilery.ir.diagnostics import emit
from tilery.passes import register_pass
from tilery.passes.attempts import try_each


@register_pass("convert-linalg-to-loops")
def _convert_linalg_to_loops(root: Operation, *, carry_accumulators: bool = False) -> None:
    """Turns structured ops on memrefs into nests of scf.for."""
    from tilery.transforms.linalg_to_loops import linalg_to_loops

    _keep_sums_accurate(root)
    linalg_to_loops(root, carry_accumulators=carry_accumulators)


@register_pass("convert-linalg-to-affine-loops")
def _convert_linalg_to_affine_loops(root: Operation) -> None:
    """Turns structured ops on memrefs into nests of affine.for."""
    from tilery.dialects import linalg
    from tilery.rewrite import apply_patterns
    from tilery.transforms.structured.other_loops import convert_to_affine_loops

    _keep_sums_accurate(root)
    try_each(root.walk(linalg.StructuredOp, post_order=True), convert_to_affine_loops)
    apply_patterns(root, [])


@register_pass("convert-linalg-to-parallel-loops")
def _convert_linalg_to_parallel_loops(root: Operation) -> None:
    """Turns structured ops on memrefs into scf.parallel, and scf.for where they reduce."""
    from tilery.dialects import linalg
    from tilery.rewrite import apply_patterns
    from tilery.transforms.structured.other_loops import convert_to_parallel_loops

    _keep_sums_accurate(root)
    try_each(root.walk(linalg.StructuredOp, post_order=True), convert_to_parallel_loops)
    apply_patterns(root, [])


def _keep_sums_accurate(root: Operation) -> None:
    from tilery.transforms.structured.long_sums import add_in_blocks
    from tilery.transforms.sums.widening import widen_all_accumulators

    widen_all_accumulators(root)
    add_in_blocks(root)


@register_pass("convert-linalg-to-std")
def _convert_linalg_to_calls(root: Operation) -> None:
    """Turns structured ops on memrefs into calls of external functions."""
    from tilery.dialects import linalg
    from tilery.lowering.expansions.library_calls import to_library_call

    try_each(root.walk(linalg.StructuredOp), to_library_call)


@register_pass("convert-elementwise-to-linalg")
def _convert_elementwise_to_linalg(root: Operation) -> None:
    """Turns arithmetic on whole tensors into linalg.generic."""
    from tilery.bufferize.elementwise import is_elementwise, lower_elementwise

    ops = [op for op in root.walk() if op.dialect != "tensor" and is_elementwise(op)]
    try_each(ops, lambda rewriter, op: lower_elementwise(op, rewriter))


@register_pass("convert-tensor-to-linalg")
def _convert_tensor_to_linalg(root: Operation) -> None:
    """Turns each tensor.pad into a fill and the insertion of a slice."""
    from tilery.rewrite import apply_patterns
    from tilery.transforms.cleanup.tensor_patterns.contents import DECOMPOSED_PADS

    apply_patterns(root, [DECOMPOSED_PADS])


@register_pass("split-reduction")
def _split_reduction(
    root: Operation,
    *,
    split_factor: int = 4,
    insert_split_dimension: int = 0,
    inner_parallel: bool = False,
    use_scaling_algorithm: bool = False,
    use_alloc: bool = False,
    marker: str = "split_reduction",
) -> None:
    """Splits every reduction that lacks the marker into partial results and their combination."""
    from tilery.transforms.split_reduction import split_reductions

    outcomes = split_reductions(
        root,
        lambda op: (split_factor, insert_split_dimension),
        marker=marker,
        inner_parallel=inner_parallel,
        scaling=use_scaling_algorithm,
        use_alloc=use_alloc,
    )
    for outcome in outcomes:
        if isinstance(outcome, Refusal):
            emit(Diagnostic("remark", f"this reduction is not split: {outcome.message}", outcome.location))
