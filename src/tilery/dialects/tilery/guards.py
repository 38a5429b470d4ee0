"""The op that checks sizes and indices at run time."""

from __future__ import annotations

from tilery.ir import INDEX, Attr, Effect, Index, Op, Operands, Value, join_mixed
from tilery.syntax import kinds

_PREDICATES = ("eq", "ne", "sle", "ult", "mul")


class Guard(Op, name="tilery.guard"):
    """Faults unless the first two indices compare as the predicate says, or one of the others is zero.

    The predicate "mul" holds if their product fits in an index.
    """

    predicate = Attr(kinds.STRING.where(f"one of {', '.join(_PREDICATES)}", _PREDICATES.__contains__))
    values = Operands(INDEX)
    static_values = Attr(kinds.I64_ARRAY)
    message = Attr(kinds.STRING)  # shows the two indices as {0} and {1}
    format = "$predicate custom<MixedList>($values, $static_values) $message attr-dict"

    @property
    def indices(self) -> list[Index]:
        return join_mixed(self.values, self.static_values)

    def effects(self) -> list[tuple[Effect, Value | None]]:
        return [(Effect.WRITE, None)]
