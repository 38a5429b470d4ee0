"""What the ops that ask for a shape or change one share, on tensors and on memrefs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Self

from tilery.dialects import affine
from tilery.dialects.checks import check_mixed_list
from tilery.dialects.interfaces import ReifiesSizes, SizeOf
from tilery.ir import (
    DYNAMIC,
    INDEX,
    Attr,
    Index,
    Op,
    Operand,
    Operands,
    Result,
    Trait,
    Type,
    Value,
    constant_int,
    constraints,
    join_mixed,
    plural,
    split_mixed,
)
from tilery.ir.layouts import multiply_sizes
from tilery.rewrite import Rewriter
from tilery.syntax import kinds

Groups = Sequence[Sequence[int]]
"""For each dimension of a collapsed shape, the dimensions of the expanded shape that it stands for."""

CAST_FORMAT = "$source attr-dict `:` type($source) `to` type($result)"
INDEX_OR_INTEGER = constraints.SIGNLESS | constraints.INDEX
ALONG_ROW = "tilery.along_row"  # marks a gather whose lanes are all enabled, and stay in the row of its start
CHECKED = "tilery.checked"  # marks an access to a memref whose indices must be checked at run time


def check_indices(op: Op, indexed: Value, indices: Sequence[Value]) -> None:
    if len(indices) != indexed.type.rank:
        raise op.error(f"needs an index for each dimension of {indexed.type}, but has {len(indices)}")


def check_dynamic_sizes(op: Op, sizes: Sequence[Value]) -> None:
    type = op.result.type
    if len(sizes) != type.num_dynamic:
        raise op.error(f"needs {plural(type.num_dynamic, 'dynamic size')} for {type}, but has {len(sizes)}")


def check_same_element(op: Op, first: Type, second: Type) -> None:
    if first.element is not second.element:
        raise op.error(f"needs one element type, but has {first} and {second}")


def collapsed_shape(shape: Sequence[int], groups: Groups) -> tuple[int, ...]:
    sizes = ([shape[i] for i in group] for group in groups)
    return tuple(DYNAMIC if DYNAMIC in group else reduce(multiply_sizes, group, 1) for group in sizes)


class Named(Op):
    """An op whose result is printed under the op's own name."""

    def result_name(self, result: Value) -> str:
        return self.name.partition(".")[2]


class Sized(ReifiesSizes):
    """An op that has an operand for each dynamic size of its result."""

    @property
    def size_operands(self) -> Sequence[Value]:
        return self.operands

    @property
    def mixed_sizes(self) -> list[Index]:
        return join_mixed(self.size_operands, self.result.type.shape)

    def result_size(self, rewriter: Rewriter, dim: int, size_of: SizeOf) -> Index:
        return self.mixed_sizes[dim]

    def verify(self) -> None:
        check_dynamic_sizes(self, self.size_operands)


class DimLike(Named):
    source = Operand()
    index = Operand(INDEX)
    result = Result(INDEX)
    traits = Trait.NO_EFFECT
    format = "attr-dict $source `,` $index `:` type($source)"

    @property
    def position(self) -> int | None:
        """The dimension, if it is a constant and the source's type has it."""
        position = constant_int(self.index)
        return position if position is not None and 0 <= position < self.source.type.rank else None

    def is_speculatable(self) -> bool:
        return self.position is not None

    def verify(self) -> None:
        if self.source.type.has_rank and not self.source.type.rank:
            raise self.error(f"asks for a dimension of {self.source.type}, which has none")


class Reassociating(ReifiesSizes):
    """Splits or merges neighbouring dimensions. The elements keep their row-major order."""

    src = Operand()
    reassociation = Attr(kinds.array_of(kinds.array_of(kinds.I64)))
    result = Result()
    traits = Trait.PURE

    @property
    def source(self) -> Value:
        return self.src

    def verify_groups(self, expanded: Type, collapsed: Type) -> None:
        groups = self.reassociation
        if not (expanded.has_rank and collapsed.has_rank):
            raise self.error(f"needs types of known rank, but has {self.src.type} and {self.result.type}")
        check_same_element(self, self.src.type, self.result.type)
        if len(groups) != collapsed.rank:
            raise self.error(f"needs a group for each dimension of {collapsed}, but has {len(groups)}")
        if groups and (not all(groups) or [i for g in groups for i in g] != list(range(expanded.rank))):
            raise self.error(f"needs groups that list the dimensions of {expanded} in order, each once")
        shape = collapsed_shape(expanded.shape, groups)
        if shape != collapsed.shape:
            raise self.error(
                f"has groups that make {expanded} into {collapsed.with_shape(shape)}, not {collapsed}"
            )


class CollapseLike(Reassociating):
    format = "$src $reassociation attr-dict `:` type($src) `into` type($result)"

    def result_size(self, rewriter: Rewriter, dim: int, size_of: SizeOf) -> Index:
        return affine.product(rewriter, [size_of(self.src, i) for i in self.reassociation[dim]])

    def verify(self) -> None:
        self.verify_groups(self.src.type, self.result.type)


class ExpandLike(Reassociating):
    output_shape = Operands(INDEX)
    static_output_shape = Attr(kinds.I64_ARRAY)
    format = (
        "$src $reassociation `output_shape` custom<MixedList>($output_shape, $static_output_shape) "
        "attr-dict `:` type($src) `into` type($result)"
    )

    @classmethod
    def of(cls, source: Value, groups: Groups, sizes: Sequence[Index], type: Type) -> Self:
        return cls(source, tuple(map(tuple, groups)), *split_mixed(sizes), result=type)

    @property
    def mixed_output_shape(self) -> list[Index]:
        return join_mixed(self.output_shape, self.static_output_shape)

    def result_size(self, rewriter: Rewriter, dim: int, size_of: SizeOf) -> Index:
        return self.mixed_output_shape[dim]

    def verify(self) -> None:
        self.verify_groups(self.result.type, self.src.type)
        check_mixed_list(
            self, "output size", self.output_shape, self.static_output_shape, self.result.type.rank
        )


class ReshapeLike(Named):
    source = Operand()
    shape = Operand()
    result = Result()
    format = "$source `(` $shape `)` attr-dict `:` functional-type(operands, results)"

    def verify(self) -> None:
        type, (length,) = self.result.type, self.shape.type.shape
        check_same_element(self, self.source.type, type)
        if type.has_rank and length != type.rank:
            raise self.error(
                f"needs a shape of {plural(type.rank, 'element')} for {type}, not {self.shape.type}"
            )
