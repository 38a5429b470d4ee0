"""The sets of patterns on vector ops."""

from __future__ import annotations

from tilery.dialects.transform.patterns import PatternSet
from tilery.ir import I32, Attr
from tilery.syntax import kinds

_SPLIT = kinds.int_enum("none vector-transfer linalg-copy force-in-bounds", I32)
_SPLIT.spelled(_SPLIT.parse, lambda attribute, show: f'"{_SPLIT.decode(attribute)}"', _SPLIT.starts)


class ApplyCastAwayVectorLeadingOneDimPatterns(
    PatternSet, name="transform.apply_patterns.vector.cast_away_vector_leading_one_dim"
):
    """Drops leading unit dimensions from vector ops."""


class ApplyDropInnerMostUnitDimsFromXferOpsPatterns(
    PatternSet, name="transform.apply_patterns.vector.drop_inner_most_unit_dims_from_xfer_ops"
):
    """Drops trailing unit dimensions from transfers."""


class ApplyDropUnitDimWithShapeCastPatterns(
    PatternSet, name="transform.apply_patterns.vector.drop_unit_dims_with_shape_cast"
):
    """Drops unit dimensions from elementwise ops and transposes."""


class ApplyFoldElementwiseToVectorPatterns(
    PatternSet, name="transform.apply_patterns.vector.elementwise_to_vector"
):
    """Turns products of broadcasts into outer products."""


class ApplyFoldArithExtensionPatterns(
    PatternSet, name="transform.apply_patterns.vector.fold_arith_extension"
):
    """Folds extensions of the operands into contractions."""


class ApplyInterleaveToShufflePatterns(
    PatternSet, name="transform.apply_patterns.vector.interleave_to_shuffle"
):
    """Turns 1-D interleaves into shuffles."""


class ApplyLowerBitCastPatterns(PatternSet, name="transform.apply_patterns.vector.lower_bitcast"):
    """Turns n-D bitcasts into 1-D ones."""


class ApplyLowerBroadcastPatterns(PatternSet, name="transform.apply_patterns.vector.lower_broadcast"):
    """Turns n-D broadcasts into insertions of simpler ones."""


class ApplyLowerContractionPatterns(PatternSet, name="transform.apply_patterns.vector.lower_contraction"):
    """Turns contractions into outer products, dot products or elementwise ops."""

    lowering_strategy = Attr(kinds.int_enum("dot llvmintr outerproduct parallelarith", I32), "outerproduct")
    format = "(`lowering_strategy` `=` $lowering_strategy^)? attr-dict"


class ApplyLowerCreateMaskPatterns(PatternSet, name="transform.apply_patterns.vector.lower_create_mask"):
    """Turns n-D masks into insertions of 1-D ones."""


class ApplyLowerGatherPatterns(PatternSet, name="transform.apply_patterns.vector.lower_gather"):
    """Turns n-D gathers into 1-D ones."""


class ApplyLowerInterleavePatterns(PatternSet, name="transform.apply_patterns.vector.lower_interleave"):
    """Turns n-D interleaves and deinterleaves into 1-D ones."""


class ApplyLowerMaskedTransfersPatterns(
    PatternSet, name="transform.apply_patterns.vector.lower_masked_transfers"
):
    """Moves the mask of a vector.mask onto the transfer or gather inside it."""


class ApplyLowerMasksPatterns(PatternSet, name="transform.apply_patterns.vector.lower_masks"):
    """Turns n-D masks into insertions of 1-D ones, as lower_create_mask does."""


class ApplyLowerMultiReductionPatterns(
    PatternSet, name="transform.apply_patterns.vector.lower_multi_reduction"
):
    """Turns multi-dimensional reductions into 1-D or elementwise ones."""

    lowering_strategy = Attr(kinds.int_enum("innerparallel innerreduction", I32), "innerparallel")
    format = "(`lowering_strategy` `=` $lowering_strategy^)? attr-dict"


class ApplyLowerOuterProductPatterns(PatternSet, name="transform.apply_patterns.vector.lower_outerproduct"):
    """Turns outer products into broadcasts and multiply-adds."""


class ApplyLowerScanPatterns(PatternSet, name="transform.apply_patterns.vector.lower_scan"):
    """Turns scans into slices and elementwise ops."""


class ApplyLowerShapeCastPatterns(PatternSet, name="transform.apply_patterns.vector.lower_shape_cast"):
    """Turns shape casts into extractions and insertions."""


class ApplyLowerTransferPatterns(PatternSet, name="transform.apply_patterns.vector.lower_transfer"):
    """Turns transfers of low rank into vector loads and stores."""

    max_transfer_rank = Attr(kinds.I64, 1)
    format = "(`max_transfer_rank` `=` $max_transfer_rank^)? attr-dict"


class ApplyLowerTransposePatterns(PatternSet, name="transform.apply_patterns.vector.lower_transpose"):
    """Turns transposes into shuffles, or extractions and insertions."""

    lowering_strategy = Attr(kinds.int_enum("eltwise llvmintr shuffle_1d shuffle_16x16", I32), "eltwise")
    avx2_lowering_strategy = Attr(kinds.BOOL, False)
    format = """oilist(`lowering_strategy` `=` $lowering_strategy
        | `avx2_lowering_strategy` `=` $avx2_lowering_strategy) attr-dict"""


class ApplyMaterializeMasksPatterns(PatternSet, name="transform.apply_patterns.vector.materialize_masks"):
    """Turns 1-D masks and the bounds of transfers into comparisons."""


class ApplyRankReducingSubviewPatterns(
    PatternSet, name="transform.apply_patterns.vector.rank_reducing_subview_patterns"
):
    """Drops the unit dimensions of transfers, with subviews."""


class ApplyVectorReductionToContractPatterns(
    PatternSet, name="transform.apply_patterns.vector.reduction_to_contract"
):
    """Turns reductions of products into contractions, and folds into those."""


class ApplyRewriteNarrowTypePatterns(PatternSet, name="transform.apply_patterns.vector.rewrite_narrow_types"):
    """Turns casts of integers narrower than a byte into shifts and masks."""


class ApplySinkVectorMemPatterns(PatternSet, name="transform.apply_patterns.vector.sink_mem_ops"):
    """Narrows loads to what is extracted, and stores to what was broadcast."""


class ApplySinkVectorPatterns(PatternSet, name="transform.apply_patterns.vector.sink_ops"):
    """Moves broadcasts and transposes below elementwise ops."""


class ApplySplitTransferFullPartialPatterns(
    PatternSet, name="transform.apply_patterns.vector.split_transfer_full_partial"
):
    """Gives transfers that may leave their bounds a fast path for when they don't."""

    split_transfer_strategy = Attr(_SPLIT, "linalg-copy")
    format = "(`split_transfer_strategy` `=` $split_transfer_strategy^)? attr-dict"


class ApplyTransferPermutationPatterns(
    PatternSet, name="transform.apply_patterns.vector.transfer_permutation_patterns"
):
    """Moves the permutations and broadcasts of transfers into ops of their own."""


class ApplyTransferToScfPatterns(PatternSet, name="transform.apply_patterns.vector.transfer_to_scf"):
    """Turns n-D transfers into loops, or runs, of transfers of lower rank."""

    max_transfer_rank = Attr(kinds.I64, 1)
    full_unroll = Attr(kinds.BOOL, False)
    format = """oilist(`max_transfer_rank` `=` $max_transfer_rank | `full_unroll` `=` $full_unroll)
        attr-dict"""


class ApplyUnrollFromElementsPatterns(
    PatternSet, name="transform.apply_patterns.vector.unroll_from_elements"
):
    """Turns n-D vector.from_elements into 1-D ones."""


class ApplyUnrollToElementsPatterns(PatternSet, name="transform.apply_patterns.vector.unroll_to_elements"):
    """Turns n-D vector.to_elements into 1-D ones."""
