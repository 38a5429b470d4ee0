"""What the ops of the vector dialect share: constraints, combining kinds and maskability."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import product
from typing import ClassVar

from tilery.dialects import arith, shaped
from tilery.ir import (
    I1,
    INDEX,
    FloatType,
    IntegerType,
    MemRefType,
    Op,
    Type,
    Value,
    VectorType,
    strided_layout,
)
from tilery.ir.constraints import VECTOR, Constraint
from tilery.syntax import kinds

Extent = tuple[int, bool]
"""A dimension of a vector: its size, and whether that is scalable."""

Position = tuple[int, ...]

POISON_INDEX = -1
"""A position that selects poison."""

NONZERO_RANK = Constraint("a vector of rank 1 or more", lambda t: isinstance(t, VectorType) and t.rank > 0)
FIXED = Constraint("a vector of fixed size", lambda t: isinstance(t, VectorType) and not t.scalable)
MASK = VECTOR.of(I1)
NONZERO_RANK_MASK = NONZERO_RANK.of(I1)

COMBINERS: dict[str, tuple[type[arith.Binary], ...]] = {
    "add": (arith.AddI, arith.AddF),
    "mul": (arith.MulI, arith.MulF),
    "minui": (arith.MinUI,),
    "minsi": (arith.MinSI,),
    "minnumf": (arith.MinNumF,),
    "maxui": (arith.MaxUI,),
    "maxsi": (arith.MaxSI,),
    "maxnumf": (arith.MaxNumF,),
    "and": (arith.AndI,),
    "or": (arith.OrI,),
    "xor": (arith.XOrI,),
    "minimumf": (arith.MinimumF,),
    "maximumf": (arith.MaximumF,),
}
"""The arith ops that each combining kind stands for: the one on integers first, where there are two."""

KIND_OF: dict[type, str] = {op: kind for kind, ops in COMBINERS.items() for op in ops}
KIND = kinds.enum("vector.kind", " ".join(COMBINERS))


def is_lane_type(type: Type) -> bool:
    return type is INDEX or isinstance(type, IntegerType | FloatType)


def combiner_class(kind: str, element: Type) -> type[arith.Binary] | None:
    """The op that combines such elements, or None if the kind doesn't apply to them."""
    if not is_lane_type(element):
        return None
    family = arith.FloatBinary if isinstance(element, FloatType) else arith.IntegerBinary
    return next((op for op in COMBINERS[kind] if issubclass(op, family)), None)


def check_kind(op: Op, kind: str, element: Type) -> None:
    if combiner_class(kind, element) is None:
        raise op.error(f"can't combine elements of type {element} with <{kind}>")


def check_same_element(op: Op, first: Value, second: Value) -> None:
    shaped.check_same_element(op, first.type, second.type)


def extents(type: Type) -> list[Extent]:
    """Empty for anything but a vector."""
    return list(zip(type.shape, type.scalable_dims)) if isinstance(type, VectorType) else []


def vector_of(dims: Iterable[Extent], element: Type) -> VectorType:
    pairs = list(dims)
    return VectorType(tuple(size for size, _ in pairs), element, tuple(flag for _, flag in pairs))


def vector_or_scalar(dims: Iterable[Extent], element: Type) -> Type:
    type = vector_of(dims, element)
    return type if type.rank else element


@cache
def part_type(type: Type, depth: int) -> Type:
    """What a position of that length selects."""
    return vector_or_scalar(extents(type)[depth:], type.element)


def type_of(value: Value) -> VectorType:
    """The type of a value that is known to be a vector."""
    assert isinstance(value.type, VectorType), value
    return value.type


def positions(shape: Sequence[int]) -> list[Position]:
    """In row-major order."""
    return list(product(*map(range, shape)))


def offset_of(position: Sequence[int], shape: Sequence[int]) -> int:
    """The row-major number of the first lane at a position, which may leave out the last indices."""
    return sum(index * math.prod(shape[d + 1 :]) for d, index in enumerate(position))


def has_dense_rows(type: Type) -> bool:
    """Whether it is a memref whose last stride, if it has any, is 1."""
    layout = strided_layout(type) if isinstance(type, MemRefType) else None
    return layout is not None and layout.strides[-1:] in ((), (1,))


class Maskable(Op):
    """An op that `vector.mask` can hold."""

    takes_passthru: ClassVar[bool] = False

    @property
    def mask_type(self) -> VectorType:
        """The type of a mask for this op."""
        raise NotImplementedError

    @property
    def masking_op(self) -> Op | None:
        """The `vector.mask` around this op, if any."""
        parent = self.parent_op
        return parent if isinstance(parent, Op) and parent.name == "vector.mask" else None

    @property
    def region_mask(self) -> Value | None:
        """The mask of the `vector.mask` around this op, if any."""
        parent = self.masking_op
        return None if parent is None else parent.operands[0]

    @property
    def outer(self) -> Op:
        """The op that stands in the enclosing block: the `vector.mask` around this one, or else itself."""
        return self.masking_op or self
