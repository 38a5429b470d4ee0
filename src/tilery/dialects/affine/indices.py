"""The affine ops that compute indices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from tilery.dialects.affine import syntax, validity
from tilery.ir import (
    DYNAMIC,
    FALSE,
    INDEX,
    UNIT,
    Attr,
    Index,
    Op,
    Operand,
    Operands,
    Result,
    Results,
    Trait,
    Value,
    constant_int,
    join_mixed,
    plural,
    split_mixed,
)
from tilery.syntax import Parser, Printer, directive, kinds, mixed_list_text, parse_mixed_list


class MapOp(Op):
    """Computes an index from the results of a map."""

    map = Attr(kinds.MAP)
    map_operands = Operands(INDEX)
    result = Result(INDEX)
    traits = Trait.NO_EFFECT

    def is_speculatable(self) -> bool:
        return not any(result.may_fault for result in self.map.results)

    @classmethod
    def parse(cls, p: Parser) -> Self:
        return cls(*syntax.parse_applied_map(p), attrs=p.attr_dict())

    def print(self, out: Printer) -> None:
        out.write(
            f" {syntax.applied_map_text(out, self.map, self.operands)}{out.attr_dict(self.extra_attrs)}"
        )

    def verify(self) -> None:
        validity.check_operand_count(self, self.map, self.operands)
        if not self.map.results:
            raise self.error("needs a map with a result")


class Apply(MapOp, name="affine.apply"):
    """The value of an affine expression."""

    def verify(self) -> None:
        super().verify()
        if len(self.map.results) != 1:
            raise self.error(f"needs a map with one result, but has {len(self.map.results)}")
        symbols = self.operands[self.map.num_dims :]
        if symbols and any(map(validity.Scope.of(self).is_only_dim, symbols)):
            raise self.error("has as a symbol a value that depends on an affine loop's induction variable")


class MinMax(MapOp):
    """`sign` is 1 if the least result is taken, and -1 if the greatest."""

    sign: int


class Min(MinMax, name="affine.min"):
    """The least result of an affine map."""

    sign = 1


class Max(MinMax, name="affine.max"):
    """The greatest result of an affine map."""

    sign = -1


def _print_basis(out: Printer, op: Op, values: Sequence[Value], static: Sequence[int]) -> None:
    out.write(mixed_list_text(out, join_mixed(values, static), "()"))


directive("Basis", lambda p: split_mixed(parse_mixed_list(p, "()")), _print_basis)


class MixedRadix(Op):
    """Converts between one index and its digits. The basis may leave out the outermost size."""

    traits = Trait.PURE

    if TYPE_CHECKING:
        multi_index: Any
        dynamic_basis: Any
        static_basis: Any

    @property
    def basis(self) -> list[Index]:
        return join_mixed(self.dynamic_basis, self.static_basis)

    @property
    def inner_basis(self) -> list[Index]:
        """The sizes of all digits but the first."""
        basis = self.basis
        return basis[len(basis) - len(self.multi_index) + 1 :]

    def verify(self) -> None:
        dynamic, static = self.dynamic_basis, self.static_basis
        if len(self.multi_index) - len(static) not in (0, 1):
            digits = plural(len(self.multi_index), "digit")
            raise self.error(
                f"has {digits}, so its basis needs as many sizes or one fewer, not {len(static)}"
            )
        if len(dynamic) != static.count(DYNAMIC):
            raise self.error(f"needs {static.count(DYNAMIC)} dynamic sizes, but has {len(dynamic)}")


class DelinearizeIndex(MixedRadix, name="affine.delinearize_index"):
    """Splits an index into its digits in a mixed radix."""

    linear_index = Operand(INDEX)
    dynamic_basis = Operands(INDEX)
    static_basis = Attr(kinds.I64_ARRAY)
    multi_index = Results(INDEX)
    traits = Trait.NO_EFFECT
    format = (
        "$linear_index `into` custom<Basis>($dynamic_basis, $static_basis) attr-dict `:` type($multi_index)"
    )

    def result_name(self, result: Value) -> str | None:
        """MLIR can't read `%name#0` and `%name#1` in one list of subscripts, so those get a name each."""
        users = (user for digit in self.results for user in digit.users if user.dialect == "affine")
        inline = (user for user in users if not isinstance(user, MapOp | MixedRadix))
        return "digit" if any(sum(v.op is self for v in user.operands) > 1 for user in inline) else None

    def is_speculatable(self) -> bool:
        return all((constant_int(size) or 0) > 0 for size in self.inner_basis)

    def verify(self) -> None:
        super().verify()
        if any(DYNAMIC < size <= 0 for size in self.static_basis):
            raise self.error("has a size in its basis that is not positive")


# MLIR holds this flag in a property, which the generic form prints as `false` when it is off.
_DISJOINT = kinds.Kind[bool](
    "a unit attribute, true or false",
    lambda a: a is UNIT or kinds.BOOL.accepts(a),
    lambda a: a is not FALSE,
    lambda value: UNIT if value else FALSE,
)
directive(
    "Disjoint",
    lambda p: (p.accept("disjoint") or None,),
    lambda out, op, disjoint: out.write("disjoint " if disjoint else ""),
)


class LinearizeIndex(MixedRadix, name="affine.linearize_index"):
    """Joins digits in a mixed radix into one index. With `disjoint`, each is promised to be in range."""

    multi_index = Operands(INDEX)
    dynamic_basis = Operands(INDEX)
    static_basis = Attr(kinds.I64_ARRAY)
    disjoint = Attr(_DISJOINT, False)
    result = Result(INDEX)
    format = (
        "custom<Disjoint>($disjoint) `[` $multi_index `]` `by` custom<Basis>($dynamic_basis, $static_basis)"
        " attr-dict `:` type($result)"
    )
