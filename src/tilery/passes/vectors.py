"""The passes that lower vector ops to simpler ones."""

from __future__ import annotations

from typing import Literal

from tilery.ir import Operation
from tilery.passes import Count, register_pass
from tilery.passes.attempts import once


@register_pass("convert-vector-to-scf")
def convert_vector_to_scf(
    root: Operation, *, full_unroll: bool = False, target_rank: Count = 1, lower_tensors: bool = False
) -> None:
    """Turns transfers into loops, or runs, of transfers of lower rank."""
    from tilery.dialects import vector
    from tilery.ir import is_tensor
    from tilery.rewrite import Patterns, Rewriter, apply_patterns
    from tilery.transforms.vector.lowering.transfer_loops import transfer_loop_patterns

    lowering, patterns = transfer_loop_patterns(target_rank, unroll=full_unroll), Patterns()

    @patterns.on(vector.Transfer)
    def lower(op: vector.Transfer, rewriter: Rewriter) -> None:
        if lower_tensors or not is_tensor(op.base.type):
            once(lowering)(rewriter, op)

    apply_patterns(root, [patterns])


@register_pass("lower-vector-mask")
def lower_vector_mask(root: Operation) -> None:
    """Gives transfers and gathers the masks of the vector.mask ops around them."""
    from tilery.rewrite import apply_patterns
    from tilery.transforms.vector.patterns.transfers import MASKS_AS_OPERANDS

    apply_patterns(root, [MASKS_AS_OPERANDS])


@register_pass("lower-vector-to-from-elements-to-shuffle-tree")
def elements_to_shuffles(root: Operation) -> None:
    """Turns a vector.from_elements of the lanes of vector.to_elements ops into a tree of shuffles."""
    from tilery.rewrite import apply_patterns
    from tilery.transforms.vector.lowering.rearrangements import ELEMENTS_TO_SHUFFLES

    apply_patterns(root, [ELEMENTS_TO_SHUFFLES])


@register_pass("lower-vector-multi-reduction")
def lower_vector_multi_reduction(
    root: Operation, *, lowering_strategy: Literal["inner-parallel", "inner-reduction"] = "inner-parallel"
) -> None:
    """Turns each vector.multi_reduction into elementwise ops, or into a vector.reduction for each lane."""
    from tilery.rewrite import apply_patterns
    from tilery.transforms.vector.lowering.reductions import INNER_PARALLEL, INNER_REDUCTION

    apply_patterns(root, [INNER_PARALLEL if lowering_strategy == "inner-parallel" else INNER_REDUCTION])
