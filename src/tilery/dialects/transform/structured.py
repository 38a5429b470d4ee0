"""Steps that rewrite structured ops into other ops, vector ones included."""

from __future__ import annotations

from tilery.dialects.checks import check_mixed_list
from tilery.dialects.transform.base import FUNCTIONAL, TYPED_TARGET, Consuming, Replacing, flag, integer_array
from tilery.dialects.transform.types import OPS, SIZES
from tilery.ir import I32, Attr, Body, Operands, Result, Trait
from tilery.syntax import kinds


class Generalize(Replacing, name="transform.structured.generalize"):
    """Turns a named structured op into a linalg.generic."""


class Specialize(Replacing, name="transform.structured.specialize"):
    """Turns a linalg.generic into the named op that computes the same."""


class Interchange(Replacing, name="transform.structured.interchange"):
    """Reorders the loops of a linalg.generic."""

    iterator_interchange = integer_array()
    format = "$target (`iterator_interchange` `=` $iterator_interchange^)?" + FUNCTIONAL

    def verify(self) -> None:
        self.check_permutation("iterator_interchange", self.iterator_interchange)


class Decompose(Replacing, name="transform.structured.decompose"):
    """Turns a 2-D convolution or pooling with a unit dimension into a 1-D one."""


class DecomposeInterface(Replacing, name="transform.structured.decompose_interface"):
    """Turns an aggregate op, such as softmax, into simpler ones."""


class FlattenElementwiseLinalg(Replacing, name="transform.structured.flatten_elementwise"):
    """Collapses the loops of an elementwise op into one."""


class ConvertToLoops(Replacing, name="transform.structured.convert_to_loops"):
    """Turns a structured op on buffers into loops."""


class ConvertConv2DToImg2Col(Consuming, name="transform.structured.convert_conv2d_to_img2col"):
    """Turns a 2-D convolution into a copy of its windows and a matmul."""

    img2col_tensor = Result(OPS)
    transformed = Result(OPS)


class RewriteInDestinationPassingStyle(
    Replacing, name="transform.structured.rewrite_in_destination_passing_style"
):
    """Turns an op that makes a tensor into ops that fill a tensor.empty."""


class InsertSliceToCopy(Replacing, name="transform.structured.insert_slice_to_copy"):
    """Makes the copy in an insertion explicit, as a linalg.copy."""


class TransposeConv2D(Replacing, name="transform.structured.transpose_conv2d"):
    """Transposes the filter of a convolution from FHWC to HWCF."""


class TransposeMatmul(Replacing, name="transform.structured.transpose_matmul"):
    """Makes a matmul read one operand transposed."""

    input_to_transpose = Attr(kinds.int_enum("lhs rhs", I32), "lhs", key="inputToTranspose")
    format = "$target (`<` $input_to_transpose^ `>`)?" + FUNCTIONAL


class WinogradConv2D(Replacing, name="transform.structured.winograd_conv2d"):
    """Rewrites a convolution by Winograd's algorithm."""

    fmr = Attr(kinds.int_enum("F_2_3 F_4_3 F_2_5", I32))


class DecomposeWinograd(Replacing, name="transform.structured.decompose_winograd_op"):
    """Turns a Winograd transform into two contractions with a constant matrix."""


class Replace(Replacing, name="transform.structured.replace"):
    """Replaces ops that have no operands by copies of the op in the region."""

    body = Body()
    traits = Trait.ISOLATED | Trait.NO_TERMINATOR | Trait.GRAPH_REGIONS
    format = "$target attr-dict-with-keyword $body `:` functional-type(operands, results)"

    def verify(self) -> None:
        op = self.body.block.first
        if op is None or op.next is not None:
            raise self.error("needs exactly one op in its region")
        if op.operands or (op.regions and not op.has(Trait.ISOLATED)):
            raise op.error("can be a replacement only if it uses no value from outside itself")


class Vectorize(Consuming, name="transform.structured.vectorize"):
    """Turns an op into vector ops, masked where the vectors may be larger than it."""

    vector_sizes = Operands(SIZES)
    static_vector_sizes = integer_array()
    vectorize_nd_extract = flag()
    assume_dynamic_dims_match_vec_sizes = flag()
    create_named_contraction = flag()
    scalable_sizes = Attr(kinds.BOOL_ARRAY, ())
    format = (
        "$target `` custom<VectorSizes>($vector_sizes, $static_vector_sizes, $scalable_sizes)"
        + TYPED_TARGET
        + " (`,` type($vector_sizes)^)?"
    )

    def verify(self) -> None:
        check_mixed_list(self, "vector size", self.vector_sizes, self.static_vector_sizes)
        if self.scalable_sizes and len(self.scalable_sizes) != len(self.static_vector_sizes):
            raise self.error("needs an entry in 'scalable_sizes' for each vector size")


class VectorizeChildrenAndApplyPatterns(
    Replacing, name="transform.structured.vectorize_children_and_apply_patterns"
):
    """Vectorizes every op of static shape inside a function, and cleans up."""

    fold_type_extensions_into_contract = flag()
    vectorize_padding = flag()
    vectorize_nd_extract = flag()
    flatten_1d_depthwise_conv = flag()
    disable_multi_reduction_to_contract_patterns = flag()
    disable_transfer_permutation_map_lowering_patterns = flag()


class HoistRedundantVectorTransfers(Replacing, name="transform.structured.hoist_redundant_vector_transfers"):
    """Moves out of loops the vector reads and writes that every iteration repeats."""

    verify_non_zero_trip = flag()


class HoistRedundantVectorBroadcasts(
    Replacing, name="transform.structured.hoist_redundant_vector_broadcasts"
):
    """Moves out of loops the pairs of vector.extract and vector.broadcast on a carried value."""
