"""Folds and patterns: small functions, indexed by the class of op that they start from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, Generic, TypeVar

from tilery.ir import Attribute, Operation, Region, Trait, Type, Value, registry
from tilery.support import extensions

F = TypeVar("F", bound=Callable[..., Any])
Rule = TypeVar("Rule")


class InPlace(Enum):
    IN_PLACE = "the fold changed the op itself"


IN_PLACE = InPlace.IN_PLACE
Folded = Value | Attribute | Sequence[Value | Attribute] | InPlace | None
"""What a fold returns: an existing value or a constant for each result. A fold creates no op."""


class RuleTable(Generic[Rule]):
    """A rule for a class applies to its subclasses too, after theirs."""

    def __init__(self) -> None:
        self._declared: dict[type, list[Rule]] = {}
        self._resolved: dict[type, list[Rule]] = {}
        self._is_tilerys = extensions.is_tilery_loading()

    def on(self, *op_classes: type[Operation]) -> Callable[[F], F]:
        def register(rule: Any) -> Any:
            if self._is_tilerys:
                extensions.note_rule(*op_classes)
            for op_class in op_classes:
                self._declared.setdefault(op_class, []).append(rule)
            self._resolved.clear()
            return rule

        return register

    def rules_for(self, op: Operation) -> list[Rule]:
        rules = self._resolved.get(type(op))
        if rules is None:
            registry.load_rules(op.dialect)
            rules = [rule for base in type(op).__mro__ for rule in self._declared.get(base, ())]
            self._resolved[type(op)] = rules
        return rules


class Patterns(RuleTable[Callable[[Any, Any], None]]):
    """A set of `pattern(op, rewriter)` functions. The rewriter inserts before the op.

    A pattern that doesn't apply returns, or raises Refusal, without having touched the rewriter.
    """

    def __init__(self) -> None:
        super().__init__()
        self.graph_rules: list[Callable[[Region, Any], None]] = []

    def on_graphs(self, rule: F) -> F:
        """Registers `rule(region, rewriter)` for regions of several blocks, all of them reachable.

        It runs when no pattern applies any more, so it can afford to look at the whole region.
        """
        if self._is_tilerys:
            extensions.note_rule(Region)
        self.graph_rules.append(rule)
        return rule


FOLDS: RuleTable[Callable[[Any], Folded]] = RuleTable()
CANONICAL = Patterns()
folds = FOLDS.on
canonicalizes = CANONICAL.on

_materializers: dict[str, Callable[[Attribute, Type], Operation | None]] = {}


def materializes(dialect: str) -> Callable[[F], F]:
    """Registers what turns the attribute from a fold of the dialect's ops into a constant op of a type."""

    def register(build: F) -> F:
        extensions.note_rule(dialect)
        _materializers[dialect] = build
        return build

    return register


def _materialize(op: Operation, attribute: Attribute, type: Type) -> Operation | None:
    for dialect in (op.dialect, "arith"):
        registry.load_rules(dialect)
        if dialect in _materializers and (constant := _materializers[dialect](attribute, type)):
            return constant
    return None


def fold(op: Operation) -> list[Value] | InPlace | None:
    """The values that can replace the results. New constants among them are in no block yet."""
    if op.traits & Trait.COMMUTATIVE and len(op.operands) == 2:
        lhs, rhs = op.operands
        if lhs.constant is not None and rhs.constant is None:
            op.set_operands((rhs, lhs))
            return IN_PLACE
    for rule in FOLDS.rules_for(op):
        outcome = rule(op)
        if outcome is IN_PLACE:
            return IN_PLACE
        if outcome is not None:
            values = _as_values(op, outcome if isinstance(outcome, Sequence) else [outcome])
            if values is not None:
                return values
    return None


def _as_values(op: Operation, outcome: Sequence[Value | Attribute]) -> list[Value] | None:
    """None unless each item can stand in for its result: a fold never changes a type."""
    values = []
    for item, result in zip(outcome, op.results, strict=True):
        constant = None if isinstance(item, Value) else _materialize(op, item, result.type)
        value = item if constant is None else constant.result
        if not isinstance(value, Value) or value.type is not result.type or value.op is op:
            return None
        values.append(value)
    return values
