"""What a pattern's variables can stand for."""

from __future__ import annotations

from tilery import ir
from tilery.ir.interning import Show
from tilery.syntax import AttributeParser, register_syntax


class EntityType(ir.Type):
    kind: str  # attribute, operation, type or value

    def text(self, show: Show) -> str:
        return f"!pdl.{self.kind}"


class RangeType(ir.Type):
    item: EntityType

    def text(self, show: Show) -> str:
        return f"!pdl.range<{self.item.kind}>"


_KINDS = ("attribute", "operation", "type", "value")
ATTRIBUTE, OPERATION, TYPE, VALUE = (EntityType(kind) for kind in _KINDS)
TYPES, VALUES = RangeType(TYPE), RangeType(VALUE)


def _parse_range(p: AttributeParser) -> RangeType:
    p.expect("<")
    type = RangeType(EntityType(p.keyword(_KINDS)))
    p.expect(">")
    return type


def _register(type: EntityType) -> None:
    register_syntax(str(type), lambda p: type)


register_syntax("!pdl.range", _parse_range)
for _kind in _KINDS:
    _register(EntityType(_kind))
