"""TOSA's operators that move elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from operator import mul

from tilery.affine import is_permutation
from tilery.dialects import arith, tensor
from tilery.dialects.interfaces import ReifiesSizes, SizeOf
from tilery.dialects.quantized import storage_type
from tilery.dialects.tosa.base import (
    INTEGERS,
    NUMBERS,
    ONE_NUMBER,
    RESIZE_MODE,
    SHAPE,
    Operator,
    computed,
    ranked,
    sizes_of,
)
from tilery.ir import DYNAMIC, Attr, Index, IntegerType, Operand, Operands, Value
from tilery.rewrite import Rewriter
from tilery.syntax import kinds

INFERRED = -1
"""In a list of sizes, whatever the input leaves."""


class Move(Operator):
    input = Operand(NUMBERS)
    alike = "input output"


class Concat(Operator, name="tosa.concat"):
    """Joins tensors along an axis."""

    inputs = Operands(NUMBERS)
    axis = Attr(kinds.I32)
    alike = "inputs output"

    def inferred_shape(self) -> Sequence[int] | None:
        if not self.inputs:
            raise self.error("needs an operand")
        rank = self.agreed("rank for its operands", *(v.type.rank for v in self.inputs if v.type.has_rank))
        if rank == DYNAMIC:
            return None
        self.check_axis(self.axis, rank)
        return [
            computed(lambda *each: sum(each), *sizes)
            if axis == self.axis
            else self.agreed(f"size along axis {axis}", *sizes)
            for axis, sizes in enumerate(zip(*(sizes_of(value, rank) for value in self.inputs)))
        ]


class Pad(Move, name="tosa.pad"):
    """Adds elements before and after each axis."""

    padding = Operand(SHAPE)
    value = Operand(ONE_NUMBER)
    alike = "input value output"

    @property
    def widths(self) -> list[tuple[int, int]]:
        values = self.listed(self.padding, 2 * self.input.type.rank if self.input.type.has_rank else None)
        if len(values) % 2 or min(values, default=0) < 0:
            raise self.error(f"needs two widths for each axis that aren't negative, but has {list(values)}")
        return list(zip(values[::2], values[1::2]))

    def inferred_shape(self) -> Sequence[int]:
        widths = self.widths
        return [
            n if n == DYNAMIC else n + sum(pair) for n, pair in zip(sizes_of(self.input, len(widths)), widths)
        ]


class Reshape(Move, name="tosa.reshape"):
    """The same elements in row-major order, with other sizes. One may be -1."""

    shape = Operand(SHAPE)

    def inferred_shape(self) -> Sequence[int]:
        sizes = self.listed(self.shape)
        if sizes.count(INFERRED) > 1 or min(sizes, default=0) < INFERRED:
            raise self.error(f"can have one size of -1 and no other negative one, but has {list(sizes)}")
        given, rest = math.prod(size for size in sizes if size != INFERRED), DYNAMIC
        if self.input.type.is_static:
            total = self.input.type.num_elements
            rest = total // given if given and INFERRED in sizes else 1
            if given * rest != total:
                raise self.error(f"can't reshape {self.input.type} to {list(sizes)}")
        return [rest if size == INFERRED else size for size in sizes]


class Reverse(Move, name="tosa.reverse"):
    """Reverses an axis."""

    axis = Attr(kinds.I32)

    def inferred_shape(self) -> Sequence[int] | None:
        if not self.input.type.has_rank:
            return None
        self.check_axis(self.axis, self.input.type.rank)
        return self.input.type.shape


class Slice(Move, name="tosa.slice"):
    """A box of a tensor. A size of -1 reaches to the end."""

    start = Operand(SHAPE)
    size = Operand(SHAPE)

    def inferred_shape(self) -> Sequence[int]:
        starts = self.listed(self.start, self.input.type.rank if self.input.type.has_rank else None)
        sizes, shape = self.listed(self.size, len(starts)), []
        for start, size, whole in zip(starts, sizes, sizes_of(self.input, len(starts))):
            if start < 0 or size < INFERRED or (whole != DYNAMIC and start + max(size, 0) > whole):
                raise self.error(f"can't take sizes {list(sizes)} at {list(starts)} of {self.input.type}")
            shape.append(computed(lambda n, first: n - first, whole, start) if size == INFERRED else size)
        return shape


class Tile(Move, name="tosa.tile"):
    """Repeats a tensor along each axis."""

    multiples = Operand(SHAPE)

    def inferred_shape(self) -> Sequence[int]:
        counts = self.listed(self.multiples, self.input.type.rank if self.input.type.has_rank else None)
        if min(counts, default=1) < 1:
            raise self.error(f"needs positive multiples, but has {list(counts)}")
        return [computed(mul, *pair) for pair in zip(sizes_of(self.input, len(counts)), counts)]


class Transpose(Move, ReifiesSizes, name="tosa.transpose"):
    """Axis i of the result is axis `perms[i]`."""

    perms = Attr(kinds.I32_ARRAY)

    def inferred_shape(self) -> Sequence[int]:
        shape = sizes_of(self.input, len(self.perms))
        if not is_permutation(self.perms) or len(shape) != len(self.perms):
            raise self.error(f"needs an order of the axes of {self.input.type}, but has {list(self.perms)}")
        return [shape[axis] for axis in self.perms]

    def result_size(self, rewriter: Rewriter, dim: int, size_of: SizeOf) -> Index:
        if not self.input.type.has_rank:
            return rewriter.value(tensor.Dim(self.input, arith.constant(rewriter, self.perms[dim])))
        return size_of(self.input, self.perms[dim])


class Gather(Move, name="tosa.gather"):
    """In each batch, the rows at some positions."""

    input = Operand(ranked(3))
    indices = Operand(ranked(2, INTEGERS))

    def inferred_shape(self) -> Sequence[int]:
        (batch, _, channels), (other, count) = sizes_of(self.input, 3), sizes_of(self.indices, 2)
        return self.agreed("batch size", batch, other), count, channels


class Scatter(Move, name="tosa.scatter"):
    """In each batch, replaces the rows at some positions."""

    input = Operand(ranked(3))
    indices = Operand(ranked(2, INTEGERS))
    updates = Operand(ranked(3))
    alike = "input updates output"

    def inferred_shape(self) -> Sequence[int]:
        whole, indices, updates = (
            sizes_of(self.input, 3),
            sizes_of(self.indices, 2),
            sizes_of(self.updates, 3),
        )
        self.agreed("number of updates", indices[1], updates[1])
        batch = self.agreed("batch size", whole[0], indices[0], updates[0])
        return batch, whole[1], self.agreed("number of channels", whole[2], updates[2])


class Resize(Operator, name="tosa.resize"):
    """Samples images at evenly spaced places, which fractions give."""

    input = Operand(ranked(4))
    scale = Operand(SHAPE)
    offset = Operand(SHAPE)
    border = Operand(SHAPE)
    mode = Attr(RESIZE_MODE)

    @property
    def samplings(self) -> list[tuple[int, int, int, int]]:
        """For the rows and the columns: the scale's numerator and denominator, the offset and the border."""
        scale = self.listed(self.scale, 4)
        if min(scale) < 1:
            raise self.error(f"needs a positive scale, but has {list(scale)}")
        return list(zip(scale[::2], scale[1::2], self.listed(self.offset, 2), self.listed(self.border, 2)))

    def inferred_shape(self) -> Sequence[int]:
        batch, *image, channels = sizes_of(self.input, 4)
        for axis, (up, down, offset, border) in enumerate(self.samplings):
            if image[axis] != DYNAMIC:
                image[axis] = max(((image[axis] - 1) * up - offset + border) // down + 1, 0)
        return batch, *image, channels

    def verify(self) -> None:
        super().verify()
        if _holds_integers(self.input) != _holds_integers(self.output):
            raise self.error(f"can't give {self.output.type.element} for {self.input.type.element}")


def _holds_integers(value: Value) -> bool:
    return isinstance(storage_type(value.type.element), IntegerType)
