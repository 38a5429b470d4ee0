"""Steps that pad and pack."""

from __future__ import annotations

from tilery.dialects.checks import check_mixed_list
from tilery.dialects.transform.base import (
    FUNCTIONAL,
    INTEGERS,
    Consumed,
    Consuming,
    Replacing,
    Step,
    Updating,
    flag,
    integer_array,
)
from tilery.dialects.transform.types import OPS, SIZES, ops_named
from tilery.ir import Attr, Operand, Operands, Result
from tilery.syntax import kinds

_COPY_BACK_OPS = ("bufferization.materialize_in_destination", "linalg.copy", "none")


class Pad(Consuming, name="transform.structured.pad"):
    """Pads the operands of a structured op to static or rounded sizes."""

    padding_values = Attr(kinds.ARRAY, ())
    padding_dimensions = Attr(INTEGERS, ())
    pad_to_multiple_of = Operands(SIZES)
    static_pad_to_multiple_of = integer_array()
    nofold_flags = Attr(INTEGERS, ())
    transpose_paddings = Attr(kinds.array_of(INTEGERS), ())
    copy_back_op = Attr(kinds.STRING, _COPY_BACK_OPS[0])
    use_prescribed_tensor_shapes = flag()
    padded = Result(OPS)
    pad = Result(OPS)
    copy = Result(OPS)
    format = (
        """$target (`pad_to_multiple_of` custom<MixedList>($pad_to_multiple_of, $static_pad_to_multiple_of)^)?
        (`use_prescribed_tensor_shapes` $use_prescribed_tensor_shapes^)?"""
        + FUNCTIONAL
    )

    def verify(self) -> None:
        check_mixed_list(self, "multiple", self.pad_to_multiple_of, self.static_pad_to_multiple_of)
        if not set(self.nofold_flags) <= {0, 1}:
            raise self.error(f"needs 'nofold_flags' to be 0s and 1s, but they are {list(self.nofold_flags)}")
        if min(self.padding_dimensions, default=0) < 0:
            raise self.error("can't have negative 'padding_dimensions'")
        if len(self.static_pad_to_multiple_of) not in (0, len(self.padding_dimensions)):
            raise self.error("needs as many multiples as 'padding_dimensions'")
        for order in self.transpose_paddings:
            self.check_permutation("transpose_paddings", order)
        if self.copy_back_op not in _COPY_BACK_OPS:
            raise self.error(f"needs 'copy_back_op' to be one of {', '.join(_COPY_BACK_OPS)}")


class PadTilingInterface(Consuming, name="transform.structured.pad_tiling_interface"):
    """Pads the loops of an op to given sizes, or to multiples of them."""

    padding_values = Attr(kinds.ARRAY, ())
    padding_sizes = Operands(SIZES)
    static_padding_sizes = integer_array()
    pad_to_multiple_of = flag()
    padded = Result(OPS)
    pad = Result(OPS)
    format = (
        """$target `to` (`padding_sizes` custom<MixedList>($padding_sizes, $static_padding_sizes)^)?
        (`pad_to_multiple_of` $pad_to_multiple_of^)?"""
        + FUNCTIONAL
    )

    def verify(self) -> None:
        check_mixed_list(self, "padding size", self.padding_sizes, self.static_padding_sizes)


class HoistPad(Replacing, name="transform.structured.hoist_pad"):
    """Computes a tensor.pad for all iterations before some enclosing loops."""

    num_loops = Attr(kinds.I64)
    transpose = integer_array()
    format = "$target `by` $num_loops `loops` (`,` `transpose` `by` $transpose^)?" + FUNCTIONAL

    def verify(self) -> None:
        self.check_permutation("transpose", self.transpose)


class HoistPadBuildPackingLoopNest(Updating, name="transform.structured.hoist_pad.build_packing_loop_nest"):
    """Builds, before a loop, the loops that compute a tensor.pad for all its iterations."""

    loop = Operand(OPS)
    transpose = integer_array()
    result = Result(OPS)
    format = "$target `above` $loop (`,` `transpose` `by` $transpose^)?" + FUNCTIONAL

    def verify(self) -> None:
        self.check_permutation("transpose", self.transpose)


class MakeLoopIndependent(Replacing, name="transform.tensor.make_loop_independent"):
    """Gives a tensor.pad or tensor.empty a size that doesn't depend on the enclosing loops."""

    num_loops = Attr(kinds.I64)


class Pack(Replacing, name="transform.structured.pack"):
    """Lays out the operands of a structured op in tiles."""

    packed_sizes = Operands(OPS)
    static_packed_sizes = integer_array()
    format = "$target `packed_sizes` `=` custom<MixedList>($packed_sizes, $static_packed_sizes)" + FUNCTIONAL

    def verify(self) -> None:
        check_mixed_list(self, "packed size", self.packed_sizes, self.static_packed_sizes)


class PackGreedily(Replacing, name="transform.structured.pack_greedily"):
    """Finds a matmul among the loops of a structured op, and packs it."""

    matmul_packed_sizes = Operands(OPS)
    static_matmul_packed_sizes = integer_array()
    matmul_padded_sizes_next_multiple_of = integer_array()
    matmul_inner_dims_order = integer_array()
    format = (
        """$target
        (`matmul_packed_sizes` `=` custom<MixedList>($matmul_packed_sizes, $static_matmul_packed_sizes)^
        (`matmul_padded_sizes_next_multiple_of` `=` $matmul_padded_sizes_next_multiple_of^)?
        `matmul_inner_dims_order` `=` $matmul_inner_dims_order)?"""
        + FUNCTIONAL
    )

    def verify(self) -> None:
        sizes, multiples = self.static_matmul_packed_sizes, self.matmul_padded_sizes_next_multiple_of
        check_mixed_list(self, "packed size", self.matmul_packed_sizes, sizes)
        if len(sizes) != 3 or len(self.matmul_inner_dims_order) != 3 or len(multiples) not in (0, 3):
            raise self.error("needs three entries in each list: for m, n and k")
        self.check_permutation("matmul_inner_dims_order", self.matmul_inner_dims_order)
        if any(size and multiple for size, multiple in zip(sizes, multiples)):
            raise self.error("can't have both a packed size and a multiple for one loop")


class PackTranspose(Step, name="transform.structured.pack_transpose"):
    """Permutes the layout of one packed operand of a structured op."""

    target_pack_or_un_pack_op = Consumed(OPS)
    target_linalg_op = Consumed(OPS)
    outer_perm = integer_array()
    inner_perm = integer_array()
    packed_op = Result(OPS)
    pack_op = Result(OPS)
    un_pack_op = Result(OPS)
    format = (
        """$target_pack_or_un_pack_op `with_compute_op` `(` $target_linalg_op `)`
        (`outer_perm` `=` $outer_perm^)? (`inner_perm` `=` $inner_perm^)?"""
        + FUNCTIONAL
    )

    def verify(self) -> None:
        self.check_permutation("outer_perm", self.outer_perm)
        self.check_permutation("inner_perm", self.inner_perm)
        if not (self.outer_perm or self.inner_perm):
            raise self.error("needs 'outer_perm' or 'inner_perm'")


class LowerPack(Consuming, name="transform.structured.lower_pack"):
    """Turns a linalg.pack into a pad, a reshape and a transpose."""

    target = Consumed(ops_named("linalg.pack"))
    lower_pad_like_with_insert_slice = Attr(kinds.BOOL, True, key="lowerPadLikeWithInsertSlice")
    pad_op = Result(ops_named("tensor.pad"))
    expand_shape_op = Result(ops_named("tensor.expand_shape"))
    transpose_op = Result(ops_named("linalg.transpose"))


class LowerUnPack(Consuming, name="transform.structured.lower_unpack"):
    """Turns a linalg.unpack into a transpose, a reshape and a slice."""

    target = Consumed(ops_named("linalg.unpack"))
    lower_unpad_like_with_extract_slice = Attr(kinds.BOOL, True, key="lowerUnpadLikeWithExtractSlice")
    empty_op = Result(ops_named("tensor.empty"))
    transpose_op = Result(ops_named("linalg.transpose"))
    collapse_shape_op = Result(ops_named("tensor.collapse_shape"))
    extract_slice_op = Result(ops_named("tensor.extract_slice"))
