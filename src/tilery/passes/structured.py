"""Passes that split or lower structured ops."""

from __future__ import annotations

from tilery.ir import Diagnostic, Operation, Refusal
from tilery.ir.diagnostics import emit
from tilery.passes import register_pass


@register_pass("convert-linalg-to-loops")
def _convert_linalg_to_loops(root: Operation, *, carry_accumulators: bool = False) -> None:
    """Turns structured ops on memrefs into nests of scf.for."""
    from tilery.transforms.linalg_to_loops import linalg_to_loops
    from tilery.transforms.structured.long_sums import add_in_blocks
    from tilery.transforms.sums.widening import widen_all_accumulators

    widen_all_accumulators(root)
    add_in_blocks(root)
    linalg_to_loops(root, carry_accumulators=carry_accumulators)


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
