"""The sets of patterns that lower vector ops."""

from __future__ import annotations

from tilery.dialects import transform
from tilery.rewrite import Patterns
from tilery.schedule.wiring import pattern_set
from tilery.transforms.vector.lowering import (
    accesses,
    masks,
    narrow_integers,
    products,
    rearrangements,
    reductions,
    sinking,
    transfer_loops,
    transfer_splitting,
    unit_dims,
)
from tilery.transforms.vector.patterns import EXTENSIONS_INTO_CONTRACT

_WITHOUT_OPTIONS: dict[type, Patterns] = {
    transform.ApplyCastAwayVectorLeadingOneDimPatterns: unit_dims.LEADING_UNIT_DIMS,
    transform.ApplyDropInnerMostUnitDimsFromXferOpsPatterns: unit_dims.TRAILING_UNIT_DIMS_OF_MEMREFS,
    transform.ApplyDropUnitDimWithShapeCastPatterns: unit_dims.ALL_UNIT_DIMS,
    transform.ApplyFoldArithExtensionPatterns: EXTENSIONS_INTO_CONTRACT,
    transform.ApplyFoldElementwiseToVectorPatterns: sinking.PRODUCTS_OF_BROADCASTS,
    transform.ApplyInterleaveToShufflePatterns: rearrangements.INTERLEAVES_TO_SHUFFLES,
    transform.ApplyLowerBitCastPatterns: rearrangements.BIT_CASTS,
    transform.ApplyLowerBroadcastPatterns: rearrangements.BROADCASTS,
    transform.ApplyLowerCreateMaskPatterns: masks.MASKS_TO_ROWS,
    transform.ApplyLowerGatherPatterns: accesses.GATHERS,
    transform.ApplyLowerInterleavePatterns: rearrangements.INTERLEAVES,
    transform.ApplyLowerMasksPatterns: masks.MASKS_TO_ROWS,
    transform.ApplyLowerOuterProductPatterns: products.OUTER_PRODUCTS,
    transform.ApplyLowerScanPatterns: reductions.SCANS,
    transform.ApplyLowerShapeCastPatterns: rearrangements.SHAPE_CASTS,
    transform.ApplyMaterializeMasksPatterns: masks.MASKS_TO_COMPARISONS,
    transform.ApplyRankReducingSubviewPatterns: unit_dims.UNIT_DIMS_OF_MEMREFS,
    transform.ApplyRewriteNarrowTypePatterns: narrow_integers.NARROW_INTEGERS,
    transform.ApplySinkVectorMemPatterns: sinking.INTO_ACCESSES,
    transform.ApplySinkVectorPatterns: sinking.PAST_ARITHMETIC,
    transform.ApplyUnrollFromElementsPatterns: rearrangements.FROM_ELEMENTS,
    transform.ApplyUnrollToElementsPatterns: rearrangements.TO_ELEMENTS,
}


@pattern_set(*_WITHOUT_OPTIONS)
def without_options(descriptor: transform.PatternSet) -> Patterns:
    return _WITHOUT_OPTIONS[type(descriptor)]


@pattern_set(transform.ApplyLowerContractionPatterns)
def lower_contraction(descriptor: transform.ApplyLowerContractionPatterns) -> Patterns:
    return products.contraction_patterns(descriptor.lowering_strategy)


@pattern_set(transform.ApplyLowerMultiReductionPatterns)
def lower_multi_reduction(descriptor: transform.ApplyLowerMultiReductionPatterns) -> Patterns:
    is_parallel = descriptor.lowering_strategy == "innerparallel"
    return reductions.INNER_PARALLEL if is_parallel else reductions.INNER_REDUCTION


@pattern_set(transform.ApplyLowerTransposePatterns)
def lower_transpose(descriptor: transform.ApplyLowerTransposePatterns) -> Patterns:
    return rearrangements.transpose_patterns(
        descriptor.lowering_strategy, avx2=descriptor.avx2_lowering_strategy
    )


@pattern_set(transform.ApplyLowerTransferPatterns)
def lower_transfer(descriptor: transform.ApplyLowerTransferPatterns) -> Patterns:
    return accesses.load_and_store_patterns(descriptor.max_transfer_rank)


@pattern_set(transform.ApplyTransferToScfPatterns)
def transfer_to_scf(descriptor: transform.ApplyTransferToScfPatterns) -> Patterns:
    return transfer_loops.transfer_loop_patterns(descriptor.max_transfer_rank, unroll=descriptor.full_unroll)


@pattern_set(transform.ApplySplitTransferFullPartialPatterns)
def split_transfers(descriptor: transform.ApplySplitTransferFullPartialPatterns) -> list[Patterns]:
    strategy = descriptor.split_transfer_strategy
    if strategy == "force-in-bounds":
        raise descriptor.refusal(
            '"force-in-bounds" would let transfers stray: use "vector-transfer" or "linalg-copy"'
        )
    return {
        "none": [],
        "vector-transfer": [transfer_splitting.SPLIT_WITH_TRANSFERS],
        "linalg-copy": [transfer_splitting.SPLIT_WITH_COPIES],
    }[strategy]
