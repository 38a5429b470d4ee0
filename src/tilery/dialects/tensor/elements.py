"""The ops that make a tensor from scalars, or read and replace elements by their indices."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.dialects.checks import check_types
from tilery.dialects.interfaces import DestinationStyle
from tilery.dialects.shaped import INDEX_OR_INTEGER, Named, Sized, check_indices
from tilery.dialects.slices import without
from tilery.ir import (
    INDEX,
    Attr,
    Body,
    Op,
    Operand,
    Operands,
    Result,
    Trait,
    Type,
    Value,
    constant_int,
    plural,
)
from tilery.ir.constraints import RANKED_TENSOR
from tilery.syntax import kinds


class Empty(Sized, name="tensor.empty"):
    """A tensor of these sizes whose elements are undefined."""

    dynamic_sizes = Operands(INDEX)
    result = Result(RANKED_TENSOR)
    traits = Trait.PURE
    format = "`(` $dynamic_sizes `)` attr-dict `:` type($result)"


class Splat(Named, Sized, name="tensor.splat"):
    """A tensor in which every element is one value."""

    input = Operand(type=lambda op: op.result.type.element)
    dynamic_sizes = Operands(INDEX)
    result = Result(RANKED_TENSOR)
    traits = Trait.PURE
    format = "$input (`[` $dynamic_sizes^ `]`)? attr-dict `:` type($result)"

    @property
    def size_operands(self) -> Sequence[Value]:
        return self.dynamic_sizes


class FromElements(Named, name="tensor.from_elements"):
    """A tensor of these elements, in row-major order."""

    elements = Operands(type=lambda op: op.result.type.element)
    result = Result(RANKED_TENSOR)
    traits = Trait.PURE
    format = "$elements attr-dict `:` type($result)"

    def verify(self) -> None:
        type = self.result.type
        if not type.is_static:
            raise self.error(f"needs a result of static shape, not {type}")
        if len(self.elements) != type.num_elements:
            raise self.error(
                f"needs {plural(type.num_elements, 'element')} for {type}, but has {len(self.elements)}"
            )


class Yield(Op, name="tensor.yield"):
    """Ends the region of tensor.generate or tensor.pad with the value of one element."""

    value = Operand()
    traits = Trait.PURE | Trait.TERMINATOR
    parents = ("tensor.generate", "tensor.pad")
    format = "$value attr-dict `:` type($value)"


def check_element_body(op: Op) -> None:
    """The op's region must map an index for each dimension of the result to an element."""
    type, block = op.result.type, op.regions[0].block
    check_types(op, "block argument", block.args, [INDEX] * type.rank, f"a position in {type}")
    check_types(op, "yielded value", block.terminator.operands, [type.element], f"an element of {type}")


class Generate(Sized, name="tensor.generate"):
    """A tensor whose elements a region computes from their indices."""

    dynamic_extents = Operands(INDEX)
    result = Result(RANKED_TENSOR)
    body = Body(terminator="tensor.yield")
    traits = Trait.RECURSIVE_EFFECTS | Trait.SPECULATABLE
    format = "$dynamic_extents $body attr-dict `:` type($result)"

    def result_name(self, result: Value) -> str:
        return "generated"

    def verify(self) -> None:
        super().verify()
        check_element_body(self)


def _is_in_bounds(type: Type, indices: Sequence[Value]) -> bool:
    return all(i is not None and 0 <= i < size for i, size in zip(map(constant_int, indices), type.shape))


class Extract(Op, name="tensor.extract"):
    """One element. Faults if the indices are out of bounds."""

    tensor = Operand(RANKED_TENSOR)
    indices = Operands(INDEX)
    result = Result(type=lambda op: op.tensor.type.element)
    traits = Trait.NO_EFFECT
    format = "$tensor `[` $indices `]` attr-dict `:` type($tensor)"

    def result_name(self, result: Value) -> str:
        return "extracted"

    def is_speculatable(self) -> bool:
        return _is_in_bounds(self.tensor.type, self.indices)

    def verify(self) -> None:
        check_indices(self, self.tensor, self.indices)


class Updating(DestinationStyle):
    """An op whose result is its second operand with some elements replaced."""

    traits = Trait.NO_EFFECT

    @property
    def inits(self) -> tuple[Value, ...]:
        return self.operands[1:2]

    @property
    def init_positions(self) -> Sequence[int]:
        return (1,)


class Insert(Updating, name="tensor.insert"):
    """A tensor with one element replaced. Faults if the indices are out of bounds."""

    scalar = Operand(type=lambda op: op.dest.type.element)
    dest = Operand(RANKED_TENSOR)
    indices = Operands(INDEX)
    result = Result(like="dest")
    format = "$scalar `into` $dest `[` $indices `]` attr-dict `:` type($dest)"

    def result_name(self, result: Value) -> str:
        return "inserted"

    def is_speculatable(self) -> bool:
        return _is_in_bounds(self.dest.type, self.indices)

    def verify(self) -> None:
        check_indices(self, self.dest, self.indices)


def _check_coordinates(op: Op, dims: Sequence[int], whole: Type, indices: Type, slices: Type) -> None:
    """`indices` ends in a coordinate for each of `dims`, and `slices` holds one slice of `whole` for each."""
    if not dims or list(dims) != sorted(set(dims)) or dims[0] < 0 or dims[-1] >= whole.rank:
        raise op.error(f"needs one or more dimensions of {whole} in rising order, but has {list(dims)}")
    if indices.shape[-1:] != (len(dims),):
        raise op.error(f"needs indices whose last dimension has the size {len(dims)}, but has {indices}")
    batch = indices.shape[:-1]
    full = whole.with_shape((*batch, *(1 if i in dims else size for i, size in enumerate(whole.shape))))
    reduced = whole.with_shape((*batch, *without(whole.shape, dims)))
    if slices not in (full, reduced):
        raise op.error(f"needs its slices to be {full} or {reduced}, but they are {slices}")


class Gather(Named, name="tensor.gather"):
    """The slices of a tensor at a list of coordinates. Faults if one is out of bounds."""

    source = Operand(RANKED_TENSOR)
    indices = Operand(RANKED_TENSOR.of(INDEX_OR_INTEGER))
    gather_dims = Attr(kinds.I64_ARRAY)
    unique = Attr(kinds.UNIT, False)
    result = Result(RANKED_TENSOR)
    traits = Trait.NO_EFFECT
    format = (
        "$source `[` $indices `]` `gather_dims` `(` $gather_dims `)` (`unique` $unique^)? "
        "attr-dict `:` functional-type(operands, results)"
    )

    def verify(self) -> None:
        _check_coordinates(self, self.gather_dims, self.source.type, self.indices.type, self.result.type)


class Scatter(Updating, Named, name="tensor.scatter"):
    """A tensor with the slices at a list of distinct coordinates replaced. Faults if one is out of bounds."""

    source = Operand(RANKED_TENSOR)
    dest = Operand(RANKED_TENSOR)
    indices = Operand(RANKED_TENSOR.of(INDEX_OR_INTEGER))
    scatter_dims = Attr(kinds.I64_ARRAY)
    unique = Attr(kinds.UNIT, False)
    result = Result(RANKED_TENSOR, infer=lambda op: op.dest.type)
    format = (
        "$source `into` $dest `[` $indices `]` `scatter_dims` `(` $scatter_dims `)` (`unique` $unique^)? "
        "attr-dict `:` functional-type(operands, results)"
    )

    def verify(self) -> None:
        _check_coordinates(self, self.scatter_dims, self.dest.type, self.indices.type, self.source.type)
        if not self.unique:
            raise self.error("needs 'unique': the promise that no coordinate comes twice")
