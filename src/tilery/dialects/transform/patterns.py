"""Steps that apply sets of patterns, and the sets other than the vector dialect's."""

from __future__ import annotations

from tilery.dialects.checks import check_holds_only
from tilery.dialects.transform.base import STRINGS, TYPED_TARGET, Updating, flag
from tilery.ir import Attr, Body, Op, OptionalAttr, Region, Trait
from tilery.syntax import kinds


class Descriptor(Op):
    """Names something for the step that holds it to use."""

    format = "attr-dict"


class PatternSet(Descriptor):
    """Patterns for `transform.apply_patterns`."""


class ConversionPatternSet(Descriptor):
    """Patterns for `transform.apply_conversion_patterns`."""


class TypeConverter(Descriptor):
    """Rules for converting types."""


def _check_holds(step: Op, region: Region, kind: type[Descriptor], what: str) -> None:
    ops = (op for block in region.blocks for op in block)
    check_holds_only(step, f"{what} here", ops, lambda op: isinstance(op, kind))


class ApplyPatterns(Updating, name="transform.apply_patterns"):
    """Applies sets of patterns inside the target until none applies."""

    apply_cse = flag()
    max_iterations = Attr(kinds.I64, -1)
    max_num_rewrites = Attr(kinds.I64, -1)
    body = Body()
    traits = Trait.NO_TERMINATOR | Trait.GRAPH_REGIONS
    format = "`to` $target $body" + TYPED_TARGET

    def verify(self) -> None:
        _check_holds(self, self.body, PatternSet, "sets of patterns")


class ApplyConversionPatterns(Updating, name="transform.apply_conversion_patterns"):
    """Converts the ops inside the target to other dialects."""

    legal_ops = OptionalAttr(STRINGS)
    illegal_ops = OptionalAttr(STRINGS)
    legal_dialects = OptionalAttr(STRINGS)
    illegal_dialects = OptionalAttr(STRINGS)
    partial_conversion = flag()
    preserve_handles = flag()
    patterns = Body()
    type_converter = Body(blocks=(0, 1))
    traits = Trait.NO_TERMINATOR | Trait.GRAPH_REGIONS
    format = "`to` $target $patterns (`with` `type_converter` $type_converter^)?" + TYPED_TARGET

    def consumed_operands(self) -> list[int]:
        return [] if self.preserve_handles else [0]

    def verify(self) -> None:
        _check_holds(self, self.patterns, ConversionPatternSet, "sets of conversion patterns")
        _check_holds(self, self.type_converter, TypeConverter, "a type converter")


class ApplyCanonicalizationPatterns(PatternSet, name="transform.apply_patterns.canonicalization"):
    """Every dialect's canonical forms."""


class ApplyDecomposeTensorPackUnpackPatterns(
    PatternSet, name="transform.apply_patterns.linalg.decompose_pack_unpack"
):
    """Turns packs and unpacks of a single tile into simpler ops."""


class ApplyDecomposeTensorPadPatterns(PatternSet, name="transform.apply_patterns.linalg.decompose_pad"):
    """Turns tensor.pad into a fill and an insertion."""


class ApplyEraseUnnecessaryInputsPatterns(
    PatternSet, name="transform.apply_patterns.linalg.erase_unnecessary_inputs"
):
    """Drops the unused and repeated operands of linalg.generic."""


class ApplyFoldAddIntoDestPatterns(PatternSet, name="transform.apply_patterns.linalg.fold_add_into_dest"):
    """Folds an addition into the init of the contraction that feeds it."""


class ApplyFoldPackUnpackIntoEmptyPatterns(
    PatternSet, name="transform.apply_patterns.linalg.fold_pack_unpack_into_empty"
):
    """Folds packs and unpacks of a tensor.empty."""

    fold_single_use_only = Attr(kinds.BOOL, False)


class ApplyFoldUnitExtentDimsViaReshapesPatterns(
    PatternSet, name="transform.apply_patterns.linalg.fold_unit_extent_dims_via_reshapes"
):
    """Drops the unit dimensions of structured ops, with reshapes."""


class ApplyFoldUnitExtentDimsViaSlicesPatterns(
    PatternSet, name="transform.apply_patterns.linalg.fold_unit_extent_dims_via_slices"
):
    """Drops the unit dimensions of structured ops, with slices."""


class ApplyPadVectorizationPatterns(PatternSet, name="transform.apply_patterns.linalg.pad_vectorization"):
    """Folds tensor.pad into the vector transfers and insertions that use it."""


class ApplyTilingCanonicalizationPatterns(
    PatternSet, name="transform.apply_patterns.linalg.tiling_canonicalization"
):
    """The canonical forms that clean up after tiling."""


class ApplyAllocToAlloca(PatternSet, name="transform.apply_patterns.memref.alloc_to_alloca"):
    """Moves small allocations that are freed in their block to the stack."""

    size_limit = OptionalAttr(kinds.I64)
    format = "(`size_limit` `(` $size_limit^ `)`)? attr-dict"


class ApplyExpandOpsPatterns(PatternSet, name="transform.apply_patterns.memref.expand_ops"):
    """Turns memref.reshape of static rank into a reinterpreting cast."""


class ApplyExpandStridedMetadataPatterns(
    PatternSet, name="transform.apply_patterns.memref.expand_strided_metadata"
):
    """Spells out the offsets, sizes and strides of views."""


class ApplyExtractAddressComputationsPatterns(
    PatternSet, name="transform.apply_patterns.memref.extract_address_computations"
):
    """Moves the indices of loads and stores into subviews."""


class ApplyFoldMemrefAliasOpsPatterns(
    PatternSet, name="transform.apply_patterns.memref.fold_memref_alias_ops"
):
    """Folds views into the loads and stores that use them."""


class ApplyResolveRankedShapedTypeResultDimsPatterns(
    PatternSet, name="transform.apply_patterns.memref.resolve_ranked_shaped_type_result_dims"
):
    """Computes the sizes of results from the operands."""


class ApplyForLoopCanonicalizationPatterns(
    PatternSet, name="transform.apply_patterns.scf.for_loop_canonicalization"
):
    """Simplifies affine ops and sizes with what loops tell of them."""


class ApplyBubbleUpExtractSlicePatterns(
    PatternSet, name="transform.apply_patterns.tensor.bubble_up_extract_slice"
):
    """Moves slices above the reshapes that feed them."""


class ApplyDecomposeTensorConcatPatterns(PatternSet, name="transform.apply_patterns.tensor.decompose_concat"):
    """Turns tensor.concat into insertions."""


class ApplyDropRedundantInsertSliceRankExpansionPatterns(
    PatternSet, name="transform.apply_patterns.tensor.drop_redundant_insert_slice_rank_expansion"
):
    """Drops unit dimensions that one slice op adds and the next removes."""


class ApplyFoldIntoPackAndUnpackPatterns(
    PatternSet, name="transform.apply_patterns.tensor.fold_into_pack_and_unpack"
):
    """Folds pads, slices and transposes into packs and unpacks."""


class ApplyFoldTensorEmptyPatterns(PatternSet, name="transform.apply_patterns.tensor.fold_tensor_empty"):
    """Folds slices and reshapes of a tensor.empty."""

    fold_single_use_only = Attr(kinds.BOOL, False)


class ApplyFoldTensorSubsetOpsPatterns(
    PatternSet, name="transform.apply_patterns.tensor.fold_tensor_subset_ops"
):
    """Folds slices into the slices and vector transfers beside them."""


class ApplyFoldTensorSubsetOpsIntoVectorTransfersPatterns(
    PatternSet, name="transform.apply_patterns.tensor.fold_tensor_subset_ops_into_vector_transfers"
):
    """Folds slices into vector transfers."""


class ApplyMergeConsecutiveInsertExtractSlicePatterns(
    PatternSet, name="transform.apply_patterns.tensor.merge_consecutive_insert_extract_slice"
):
    """Merges slices of slices, and insertions of insertions."""


class ApplyReassociativeReshapeFoldingPatterns(
    PatternSet, name="transform.apply_patterns.tensor.reassociative_reshape_folding"
):
    """Folds reshapes into the slices beside them."""


class ApplyRewriteTensorOpsAsConstantPatterns(
    PatternSet, name="transform.apply_patterns.tensor.rewrite_as_constant"
):
    """Computes tensor ops on constants."""

    aggressive = flag()
    format = "(`aggressive` $aggressive^)? attr-dict"


class ApplyToLLVMConversionPatterns(
    ConversionPatternSet, name="transform.apply_conversion_patterns.dialect_to_llvm"
):
    """Converts one dialect to the LLVM dialect."""

    dialect_name = Attr(kinds.STRING)
    format = "$dialect_name attr-dict"


class ApplyFuncToLLVMConversionPatterns(
    ConversionPatternSet, name="transform.apply_conversion_patterns.func.func_to_llvm"
):
    """Converts functions to the LLVM dialect."""


class ApplySCFToControlFlowPatterns(
    ConversionPatternSet, name="transform.apply_conversion_patterns.scf.scf_to_control_flow"
):
    """Converts structured control flow to branches."""


class ApplySCFStructuralConversionPatterns(
    ConversionPatternSet, name="transform.apply_conversion_patterns.scf.structural_conversions"
):
    """Converts the types that structured control flow carries."""


class ApplyVectorToLLVMConversionPatterns(
    ConversionPatternSet, name="transform.apply_conversion_patterns.vector.vector_to_llvm"
):
    """Converts vector ops to the LLVM dialect."""

    reassociate_fp_reductions = Attr(kinds.BOOL, False)
    force_32bit_vector_indices = Attr(kinds.BOOL, True)
    use_vector_alignment = Attr(kinds.BOOL, False)


class MemrefToLLVMTypeConverter(
    TypeConverter, name="transform.apply_conversion_patterns.memref.memref_to_llvm_type_converter"
):
    """Converts memref types to the LLVM dialect's."""

    use_aligned_alloc = Attr(kinds.BOOL, False)
    index_bitwidth = Attr(kinds.I64, 64)
    use_generic_functions = Attr(kinds.BOOL, False)
    use_bare_ptr_call_conv = Attr(kinds.BOOL, False)
    data_layout = OptionalAttr(kinds.STRING)


class TypeConversionCastShapeDynamicDims(
    TypeConverter, name="transform.type_conversion.tensor.cast_shape_dynamic_dims"
):
    """Casts between tensors that differ in which sizes are static."""

    ignore_dynamic_info = flag()
    format = "(`ignore_dynamic_info` $ignore_dynamic_info^)? attr-dict"
