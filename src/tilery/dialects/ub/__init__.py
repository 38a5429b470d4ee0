"""The ub dialect: undefined values and behaviour."""

from __future__ import annotations

from tilery.ir import Attr, Attribute, Op, Result, Trait, Value
from tilery.ir.interning import Show
from tilery.syntax import kinds, register_syntax


class PoisonAttr(Attribute):
    def text(self, show: Show) -> str:
        return "#ub.poison"


POISON = PoisonAttr()
register_syntax("#ub.poison", lambda p: POISON)


class Poison(Op, name="ub.poison"):
    """A value that the program must not depend on."""

    value = Attr(kinds.instance_of("#ub.poison", PoisonAttr), POISON)
    result = Result()
    traits = Trait.PURE | Trait.CONSTANT
    format = "attr-dict (`<` $value^ `>`)? `:` type($result)"

    def constant_value(self) -> Attribute:
        return POISON


class Unreachable(Op, name="ub.unreachable"):
    """Ends a block that the program never reaches."""

    traits = Trait.TERMINATOR
    format = "attr-dict"


def is_poison(value: Value) -> bool:
    return isinstance(value.op, Poison)
