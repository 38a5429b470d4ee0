"""The types of the shape dialect."""

from __future__ import annotations

from tilery import ir
from tilery.ir import Type
from tilery.ir.interning import Show
from tilery.syntax import register_syntax


class ShapeDialectType(Type):
    name: str

    def text(self, show: Show) -> str:
        return f"!shape.{self.name}"


def _declare(name: str) -> Type:
    register_syntax(f"!shape.{name}", lambda p: ShapeDialectType(name))
    return ShapeDialectType(name)


SHAPE, SIZE, VALUE_SHAPE, WITNESS = map(_declare, ("shape", "size", "value_shape", "witness"))


def extent_tensor(rank: int = ir.DYNAMIC) -> ir.TensorType:
    """The type of a shape that can't be an error."""
    return ir.TensorType((rank,), ir.INDEX)


def can_be_error(type: Type) -> bool:
    return type in (SHAPE, SIZE, VALUE_SHAPE)


def is_scalar(type: Type) -> bool:
    return type in (SIZE, ir.INDEX)
