"""The ops that take part of a tensor, or make a tensor part of a larger one."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from tilery.affine import dim as d
from tilery.dialects import affine
from tilery.dialects.checks import check_mixed_list
from tilery.dialects.interfaces import ReifiesSizes, SizeOf
from tilery.dialects.shaped import Named, check_same_element
from tilery.dialects.slices import SLICE_FORMAT, Slice, TakesSlice
from tilery.dialects.tensor.elements import Updating, check_element_body
from tilery.ir import (
    DYNAMIC,
    INDEX,
    Attr,
    Body,
    Index,
    Op,
    Operand,
    Operands,
    Result,
    Trait,
    Type,
    Value,
    compatible_shapes,
    is_effect_free,
    join_mixed,
)
from tilery.ir.constraints import RANKED_TENSOR
from tilery.ir.layouts import add_sizes
from tilery.rewrite import Rewriter
from tilery.syntax import kinds


class _FromSource(Op):
    source = Operand(RANKED_TENSOR)


class ExtractSlice(TakesSlice, _FromSource, name="tensor.extract_slice"):
    """A strided box of elements, perhaps without some dimensions of size 1. Faults if it is out of bounds."""

    result = Result(RANKED_TENSOR)
    traits = Trait.NO_EFFECT
    format = f"$source {SLICE_FORMAT} `:` type($source) `to` type($result)"

    def result_name(self, result: Value) -> str:
        return "extracted_slice"

    def is_speculatable(self) -> bool:
        return self.is_in_bounds


class _IntoDest(_FromSource):
    dest = Operand(RANKED_TENSOR)


class InsertsSlice(Slice, _IntoDest):
    """An op that puts `source` in a box of `dest`."""

    format = f"$source `into` $dest {SLICE_FORMAT} `:` type($source) `into` type($dest)"

    @property
    def whole(self) -> Value:
        return self.dest

    @property
    def slice_type(self) -> Type:
        return self.source.type


class InsertSlice(InsertsSlice, Updating, name="tensor.insert_slice"):
    """A tensor with a strided box of elements replaced. Faults if the box is out of bounds."""

    result = Result(like="dest")

    def result_name(self, result: Value) -> str:
        return "inserted_slice"

    def is_speculatable(self) -> bool:
        return self.is_in_bounds


class ParallelInsertSlice(InsertsSlice, name="tensor.parallel_insert_slice"):
    """Puts one iteration's part into a shared output of an scf.forall."""

    parents = ("scf.forall.in_parallel",)


def padded_shape(shape: Sequence[int], low: Sequence[int], high: Sequence[int]) -> tuple[int, ...]:
    return tuple(reduce(add_sizes, sizes) for sizes in zip(low, shape, high))


class Pad(ReifiesSizes, name="tensor.pad"):
    """A tensor with more elements before and after each dimension, which a region computes."""

    source = Operand(RANKED_TENSOR)
    low = Operands(INDEX)
    high = Operands(INDEX)
    static_low = Attr(kinds.I64_ARRAY)
    static_high = Attr(kinds.I64_ARRAY)
    nofold = Attr(kinds.UNIT, False)
    result = Result(RANKED_TENSOR, infer=lambda op: op.source.type.with_shape(op.inferred_shape))
    body = Body(terminator="tensor.yield")
    traits = Trait.RECURSIVE_EFFECTS | Trait.SPECULATABLE
    format = (
        "$source (`nofold` $nofold^)? `low` `` custom<MixedList>($low, $static_low) "
        "`high` `` custom<MixedList>($high, $static_high) $body "
        "attr-dict `:` type($source) `to` type($result)"
    )

    @property
    def mixed_low(self) -> list[Index]:
        return join_mixed(self.low, self.static_low)

    @property
    def mixed_high(self) -> list[Index]:
        return join_mixed(self.high, self.static_high)

    @property
    def inferred_shape(self) -> tuple[int, ...]:
        """The sizes that the source's type and the static amounts decide. The result may know more."""
        return padded_shape(self.source.type.shape, self.static_low, self.static_high)

    @property
    def padding_value(self) -> Value | None:
        """The one value of all the padding, if the region does nothing but give that.

        It may be a constant inside the region.
        """
        (value,) = self.body.block.terminator.operands
        is_uniform = value.constant is not None or value.block is not self.body.block
        return value if is_uniform and is_effect_free(self) else None

    def result_name(self, result: Value) -> str:
        return "padded"

    def result_size(self, rewriter: Rewriter, dim: int, size_of: SizeOf) -> Index:
        parts = (self.mixed_low[dim], size_of(self.source, dim), self.mixed_high[dim])
        return affine.apply(rewriter, d(0) + d(1) + d(2), *parts)

    def verify(self) -> None:
        source, result = self.source.type, self.result.type
        check_mixed_list(self, "low amount", self.low, self.static_low, source.rank)
        check_mixed_list(self, "high amount", self.high, self.static_high, source.rank)
        shape = self.inferred_shape
        if result.rank != source.rank or any(n not in (DYNAMIC, m) for n, m in zip(shape, result.shape)):
            raise self.error(f"gives {source.with_shape(shape)}, but its result is {result}")
        check_element_body(self)


def concatenated_shape(types: Sequence[Type], dim: int) -> tuple[int, ...] | None:
    """None if the types differ in another dimension."""
    columns = zip(*(type.shape for type in types))
    shape = tuple(reduce(add_sizes if i == dim else max, sizes) for i, sizes in enumerate(columns))
    others = [DYNAMIC if i == dim else size for i, size in enumerate(shape)]
    return shape if all(compatible_shapes(type.shape, others) for type in types) else None


class Concat(Named, ReifiesSizes, name="tensor.concat"):
    """Joins tensors along one dimension."""

    dim = Attr(kinds.I64)
    inputs = Operands(RANKED_TENSOR)
    result = Result(RANKED_TENSOR, infer=lambda op: op.inputs[0].type.with_shape(op.inferred_shape))
    traits = Trait.NO_EFFECT
    format = "`dim` `(` $dim `)` $inputs attr-dict `:` functional-type(operands, results)"

    @property
    def inferred_shape(self) -> tuple[int, ...] | None:
        return concatenated_shape([value.type for value in self.inputs], self.dim)

    def result_size(self, rewriter: Rewriter, dim: int, size_of: SizeOf) -> Index:
        if dim != self.dim:
            return size_of(max(self.inputs, key=lambda value: value.type.shape[dim]), dim)
        sizes = [size_of(value, dim) for value in self.inputs]
        return reduce(lambda total, size: affine.add(rewriter, total, size), sizes)

    def verify(self) -> None:
        result = self.result.type
        if not self.inputs:
            raise self.error("needs at least one input")
        for value in self.inputs:
            check_same_element(self, value.type, result)
            if value.type.rank != result.rank:
                raise self.error(f"needs one rank, but has {value.type} and {result}")
        if not 0 <= self.dim < result.rank:
            raise self.error(f"joins along dimension {self.dim}, which {result} doesn't have")
        shape = self.inferred_shape
        if shape is None:
            raise self.error(f"needs inputs that differ only in dimension {self.dim}")
        if not compatible_shapes(shape, result.shape):
            raise self.error(f"gives {result.with_shape(shape)}, but its result is {result}")
