"""Conditions on the types of operands and results, each with the words that an error uses for it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from tilery.ir import types
from tilery.ir.types import Type


class Constraint:
    def __init__(self, description: str, accepts: Callable[[Type], bool]) -> None:
        self.description = description
        self.accepts = cache(accepts)

    def __or__(self, other: Constraint) -> Constraint:
        description = f"{self.description} or {other.description}"
        return Constraint(description, lambda type: self.accepts(type) or other.accepts(type))

    def of(self, element: Constraint | Type) -> Constraint:
        """This container, with such elements."""
        inner = exactly(element) if isinstance(element, Type) else element
        description = f"{self.description} whose element is {inner.description}"
        return Constraint(description, lambda type: self.accepts(type) and inner.accepts(type.element))

    def of_rank(self, *ranks: int) -> Constraint:
        description = f"{self.description} of rank {' or '.join(map(str, ranks))}"
        return Constraint(
            description, lambda type: self.accepts(type) and type.has_rank and type.rank in ranks
        )

    def elementwise(self) -> Constraint:
        """This scalar, or a vector or tensor of it."""
        container = (VECTOR | TENSOR).of(self)
        description = f"{self.description}, or a vector or tensor of that"
        return Constraint(description, lambda type: self.accepts(type) or container.accepts(type))


def exactly(expected: Type) -> Constraint:
    return Constraint(str(expected), lambda type: type is expected)


def instance_of(description: str, *kinds: type[Type]) -> Constraint:
    return Constraint(description, lambda type: isinstance(type, kinds))


ANY = Constraint("any type", lambda type: True)
BOOL = exactly(types.I1)
INDEX = exactly(types.INDEX)
INTEGER = instance_of("an integer", types.IntegerType)
SIGNLESS = Constraint("a signless integer", lambda t: isinstance(t, types.IntegerType) and not t.signedness)
FLOAT = instance_of("a float", types.FloatType)
VECTOR = instance_of("a vector", types.VectorType)
TENSOR = Constraint("a tensor", types.is_tensor)
RANKED_TENSOR = instance_of("a ranked tensor", types.TensorType)
MEMREF = Constraint("a memref", types.is_memref)
RANKED_MEMREF = instance_of("a ranked memref", types.MemRefType)
SHAPED = instance_of("a shaped type", types.ShapedType)

BOOL_LIKE = BOOL.elementwise()
SIGNLESS_LIKE = SIGNLESS.elementwise()
INTEGER_LIKE = (SIGNLESS | INDEX).elementwise()
FLOAT_LIKE = FLOAT.elementwise()
