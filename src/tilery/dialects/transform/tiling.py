"""Steps that tile, split and fuse."""

from __future__ import annotations

from tilery.dialects.checks import check_mixed_list
from tilery.dialects.transform.base import (
    DEVICE_MAPPING,
    FUNCTIONAL,
    INTEGERS,
    NON_NEGATIVE,
    Consumed,
    Consuming,
    Replacing,
    Step,
    Updating,
    flag,
    integer_array,
)
from tilery.dialects.transform.types import OPS, SIZES
from tilery.ir import DYNAMIC, Attr, Operand, Operands, OptionalAttr, OptionalOperand, Result, Results, plural
from tilery.syntax import kinds


def _check_loop_count(step: Step, loops: int, sizes: tuple[int, ...]) -> None:
    if loops != (tiled := sum(size != 0 for size in sizes)):
        raise step.error(f"makes {plural(tiled, 'loop')}, but has {plural(loops, 'result')} for loops")


class TileUsingFor(Consuming, name="transform.structured.tile_using_for"):
    """Tiles an op with a nest of scf.for."""

    dynamic_sizes = Operands(SIZES)
    static_sizes = integer_array()
    interchange = integer_array()
    scalable_sizes = Attr(kinds.BOOL_ARRAY, ())
    tiled_linalg_op = Result(OPS)
    loops = Results(OPS)
    format = (
        """$target `tile_sizes` custom<ScalableSizes>($dynamic_sizes, $static_sizes, $scalable_sizes)
        (`interchange` `=` $interchange^)?"""
        + FUNCTIONAL
    )

    def verify(self) -> None:
        check_mixed_list(self, "tile size", self.dynamic_sizes, self.static_sizes)
        _check_loop_count(self, len(self.loops), self.static_sizes)
        if self.scalable_sizes and len(self.scalable_sizes) != len(self.static_sizes):
            raise self.error("needs an entry in 'scalable_sizes' for each tile size")


class TileUsingForall(Consuming, name="transform.structured.tile_using_forall"):
    """Tiles an op with an scf.forall, by tile sizes or by numbers of threads."""

    num_threads = Operands(SIZES)
    tile_sizes = Operands(SIZES)
    packed_num_threads = OptionalOperand(SIZES)
    packed_tile_sizes = OptionalOperand(SIZES)
    static_num_threads = integer_array()
    static_tile_sizes = integer_array()
    mapping = OptionalAttr(DEVICE_MAPPING)
    tiled_op = Result(OPS)
    forall_op = Result(OPS)
    format = (
        """$target `` custom<ForallSizes>($packed_num_threads, $num_threads, $static_num_threads,
        $packed_tile_sizes, $tile_sizes, $static_tile_sizes)
        (` ` `(` `mapping` `=` $mapping^ `)`)?"""
        + FUNCTIONAL
    )

    def verify(self) -> None:
        check_mixed_list(self, "thread count", self.num_threads, self.static_num_threads)
        check_mixed_list(self, "tile size", self.tile_sizes, self.static_tile_sizes)
        threads = [given for given in (self.static_num_threads, self.packed_num_threads) if given]
        sizes = [given for given in (self.static_tile_sizes, self.packed_tile_sizes) if given]
        if max(len(threads), len(sizes)) != 1:
            raise self.error("needs 'num_threads' or 'tile_sizes', either as a list or packed in one handle")


class ReductionTiling(Consuming):
    reduction_dims = Attr(INTEGERS, ())
    fill_op = Results(OPS)
    split_op = Result(OPS)
    combining_op = Result(OPS)


class TileReductionUsingFor(ReductionTiling, name="transform.structured.tile_reduction_using_for"):
    """Tiles a reduction into a loop over partial results, and an op that combines them."""

    tile_sizes = Attr(INTEGERS, ())
    for_op = Result(OPS)
    format = "$target (`reduction_dims` `=` $reduction_dims^)? `by` `tile_sizes` `=` $tile_sizes" + FUNCTIONAL


class TileReductionUsingForall(ReductionTiling, name="transform.structured.tile_reduction_using_forall"):
    """Tiles a reduction into partial results that threads compute, and an op that combines them."""

    num_threads = integer_array()
    tile_sizes = integer_array()
    mapping = OptionalAttr(DEVICE_MAPPING)
    forall_op = Result(OPS)
    format = (
        """$target (`reduction_dims` `=` $reduction_dims^)? `by` (`num_threads` `=` $num_threads^)?
        (`tile_sizes` `=` $tile_sizes^)? (`mapping` `=` $mapping^)?"""
        + FUNCTIONAL
    )


class SplitReduction(Consuming, name="transform.structured.split_reduction"):
    """Splits a reduction into a parallel op of partial results, and an op that combines them."""

    split_factor = Attr(kinds.I64, 0)
    insert_split_dimension = Attr(kinds.I64, 0)
    inner_parallel = flag()
    use_scaling_algorithm = flag()
    use_alloc = flag()
    init_or_alloc_op = Result(OPS)
    fill_op = Result(OPS)
    split_linalg_op = Result(OPS)
    combining_linalg_op = Result(OPS)


class Fuse(Consuming, name="transform.structured.fuse"):
    """Tiles an op and computes its producers inside the loops."""

    tile_sizes = Operands(SIZES)
    tile_interchange = Operands(SIZES)
    static_tile_sizes = integer_array()
    static_tile_interchange = integer_array()
    apply_cleanup = flag()
    use_forall = flag()
    transformed = Result(OPS)
    loops = Results(OPS)
    format = (
        """$target oilist(`tile_sizes` custom<MixedList>($tile_sizes, $static_tile_sizes)
        | `interchange` custom<MixedList>($tile_interchange, $static_tile_interchange))"""
        + FUNCTIONAL
    )

    def verify(self) -> None:
        check_mixed_list(self, "tile size", self.tile_sizes, self.static_tile_sizes)
        check_mixed_list(self, "interchange position", self.tile_interchange, self.static_tile_interchange)
        order = [loop for loop in self.static_tile_interchange if loop != DYNAMIC]
        if len(set(order)) < len(order) or not set(order) <= set(range(len(self.static_tile_sizes))):
            raise self.error(f"needs 'interchange' to name different tiled loops, but it has {order}")
        _check_loop_count(self, len(self.loops), (1,) if self.use_forall else self.static_tile_sizes)


class FuseIntoContaining(Step, name="transform.structured.fuse_into_containing_op"):
    """Computes, inside a loop, the part of a producer that the loop uses."""

    producer_op = Consumed(OPS)
    containing_op = Operand(OPS)
    fused_op = Result(OPS)
    new_containing_op = Result(OPS)
    allows_aliases = True
    format = "$producer_op `into` $containing_op" + FUNCTIONAL


class Scalarize(Replacing, name="transform.structured.scalarize"):
    """Tiles each loop of dynamic size by 1."""


class Split(Consuming, name="transform.structured.split"):
    """Cuts an op into consecutive parts along one loop."""

    dimension = Attr(kinds.I64)
    dynamic_chunk_sizes = OptionalOperand(SIZES)
    static_chunk_sizes = Attr(kinds.I64)
    multiway = flag()
    result = Result(OPS, infer=lambda op: op.target.type)
    format = """$target `after` custom<SizeOrHandle>($dynamic_chunk_sizes, $static_chunk_sizes) attr-dict
        `:` type($target) (`,` type($dynamic_chunk_sizes)^)?"""

    def verify(self) -> None:
        if (self.static_chunk_sizes == DYNAMIC) == (self.dynamic_chunk_sizes is None):
            raise self.error("needs either a static or a dynamic split point")


class SizeComputation(Updating):
    dimension = Attr(kinds.I64)
    target_size = Attr(kinds.I64)

    def verify(self) -> None:
        if len({result.type for result in self.results}) > 1:
            raise self.error("needs all its results to have one type")


class MultiTileSizes(SizeComputation, name="transform.structured.multitile_sizes"):
    """Computes two tile sizes that together cover a loop exactly, and where the second takes over."""

    divisor = Attr(kinds.I64, 1)
    low_size = Result(SIZES)
    high_size = Result(SIZES)
    split_point = Result(SIZES)
    format = "$target attr-dict `:` custom<SharedResultType>(type($target), type(results))"


class ContinuousTileSizes(SizeComputation, name="transform.structured.continuous_tile_sizes"):
    """Computes ever smaller tile sizes that cover a loop exactly, and the length that each covers."""

    dimension = Attr(NON_NEGATIVE)
    target_size = Attr(NON_NEGATIVE)
    tile_sizes = Result(SIZES)
    chunk_sizes = Result(SIZES)
    format = MultiTileSizes.format


class MapCopyToThreads(Consuming, name="transform.structured.gpu.map_copy_to_threads"):
    """Tiles a copy or a pad over the threads of a GPU."""

    total_num_threads = Attr(kinds.I64)
    desired_bit_alignment = Attr(kinds.I64)
    forall_op = Result(OPS)
    tiled_op = Result(OPS)
    format = (
        """$target `total_num_threads` `=` $total_num_threads
        `desired_bit_alignment` `=` $desired_bit_alignment"""
        + FUNCTIONAL
    )
