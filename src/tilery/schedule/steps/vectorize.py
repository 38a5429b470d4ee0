"""Steps that vectorize, that hoist transfers, and that tidy what vectorization leaves."""

from __future__ import annotations

from tilery.dialects import transform
from tilery.ir import Error, Operation, Trait, constant_int
from tilery.rewrite import Patterns
from tilery.schedule.state import State, applies
from tilery.schedule.wiring import applies_to_each, apply_to_each, pattern_set
from tilery.transforms.loops import hoisting
from tilery.transforms.loops.hoisting.loops import SequentialLoop
from tilery.transforms.vector.patterns import (
    MASKS_AS_OPERANDS,
    PAD_INTO_TRANSFERS,
    REDUCTION_TO_CONTRACT,
    SLICES_INTO_TRANSFERS,
    TRANSFER_PERMUTATIONS,
)
from tilery.transforms.vector.vectorize import vectorize, vectorize_children

_PATTERN_SETS: dict[type, Patterns] = {
    transform.ApplyVectorReductionToContractPatterns: REDUCTION_TO_CONTRACT,
    transform.ApplyTransferPermutationPatterns: TRANSFER_PERMUTATIONS,
    transform.ApplyLowerMaskedTransfersPatterns: MASKS_AS_OPERANDS,
    transform.ApplyFoldTensorSubsetOpsIntoVectorTransfersPatterns: SLICES_INTO_TRANSFERS,
    transform.ApplyPadVectorizationPatterns: PAD_INTO_TRANSFERS,
}


@pattern_set(*_PATTERN_SETS)
def tidying_patterns(descriptor: transform.PatternSet) -> Patterns:
    return _PATTERN_SETS[type(descriptor)]


@applies(transform.Vectorize)
def vectorize_targets(step: transform.Vectorize, state: State) -> None:
    targets = state.ops(step.operands[0])
    if not targets:
        return
    sizes_of = dict(zip(targets, state.sizes(step.vector_sizes, step.static_vector_sizes, len(targets))))

    def apply(target: Operation) -> None:
        sizes = [size for size in map(constant_int, sizes_of[target]) if size is not None]
        if len(sizes) < len(step.static_vector_sizes):
            raise Error("each vector size must be a constant")
        vectorize(
            state.rewriter,
            target,
            sizes,
            step.scalable_sizes,
            exact=step.assume_dynamic_dims_match_vec_sizes,
            named_contraction=step.create_named_contraction,
        )

    apply_to_each(step, state, apply)


@applies_to_each(transform.VectorizeChildrenAndApplyPatterns)
def vectorize_inside(
    step: transform.VectorizeChildrenAndApplyPatterns, target: Operation, state: State
) -> Operation:
    if not target.has(Trait.ISOLATED):
        raise step.error("requires isolated-from-above targets").note("non-isolated target", target.loc)
    vectorize_children(
        state.rewriter,
        target,
        padding=step.vectorize_padding,
        nd_extract=step.vectorize_nd_extract,
        contractions=not step.disable_multi_reduction_to_contract_patterns,
        permutations=not step.disable_transfer_permutation_map_lowering_patterns,
        flatten_depthwise=step.flatten_1d_depthwise_conv,
        extensions=step.fold_type_extensions_into_contract,
    )
    return target


@applies_to_each(transform.HoistRedundantVectorTransfers)
def hoist_transfers(
    step: transform.HoistRedundantVectorTransfers, target: Operation, state: State
) -> Operation:
    hoisting.hoist_redundant_transfers(state.rewriter, target, may_guard=not step.verify_non_zero_trip)
    return target


@applies_to_each(transform.HoistRedundantVectorBroadcasts)
def hoist_broadcasts(step: transform.Step, target: Operation, state: State) -> Operation:
    hoisting.hoist_redundant_broadcasts(state.rewriter, target)
    return target


@applies_to_each(transform.HoistLoopInvariantSubsets, SequentialLoop)
def hoist_subsets(step: transform.Step, target: SequentialLoop, state: State) -> None:
    hoisting.hoist_invariant_subsets(state.rewriter, target)
