"""Reductions that keep the best element so far, and perhaps what goes with it: argmax and its kin."""

from __future__ import annotations

import math
from dataclasses import dataclass

from tilery import ir
from tilery.analysis.reductions.accumulations import combiner_kind, dependents, fastmath_of, neutral_element
from tilery.dialects import arith, linalg
from tilery.ir import Attribute, Operation, Value

_SWAPPED = {"gt": "lt", "ge": "le", "lt": "gt", "le": "ge"}
_NEGATED = {"gt": "le", "ge": "lt", "lt": "ge", "le": "gt"}


@dataclass
class Selection:
    """Where `candidate` beats result `key`, the `followers` take new values. Parts must be merged in order.

    A part remembers more than the op's results where the merge needs it, in `extra_states`:
    - best: the last winner, if the key is a `maximumf` or the like, which a later NaN overwrites;
    - taken: whether anything won, if a tie can, since the part's initial value must win no tie;
    - reset: whether a NaN came by, if one wins: whatever came before it then counts for nothing.
    """

    key: int
    followers: list[int]
    candidate: Value
    condition: Value
    wins_if: bool  # the value of `condition` with which the candidate wins
    predicate: str  # for (candidate, key), true if the candidate wins
    extremum: Operation | None  # what updates the key, unless a select does
    tie_break: arith.CmpI | None  # a comparison of the first follower, which decides between equal keys

    @property
    def results(self) -> list[int]:
        return [self.key, *self.followers]

    @property
    def is_float(self) -> bool:
        return isinstance(self.candidate.type, ir.FloatType)

    @property
    def direction(self) -> str:
        return "max" if self.predicate[1] == "g" else "min"

    @property
    def nan_wins(self) -> bool:
        return self.is_float and self.predicate[0] == "u"

    @property
    def order_matters(self) -> bool:
        return bool(self.followers) or self.nan_wins

    @property
    def extra_states(self) -> list[str]:
        ties_win = self.predicate.endswith("e") or self.tie_break is not None
        needed = {
            "best": self.is_float and self.extremum is not None,
            "taken": self.nan_wins or (ties_win and bool(self.followers)),
            "reset": self.nan_wins,
        }
        return [name for name, is_needed in needed.items() if is_needed]

    def neutrals(self, op: linalg.StructuredOp) -> list[Attribute]:
        """The initial values of a part: for the results, and then for the extra states."""
        type = self.candidate.type
        kind = self.direction + ("imumf" if self.is_float else f"{self.predicate[0]}i")
        assert self.condition.op is not None
        flags = fastmath_of(self.condition.op)
        if self.extremum is not None:
            flags |= fastmath_of(self.extremum)
        worst = ir.number(math.nan, type) if self.nan_wins else neutral_element(kind, type, flags)
        followers: list[Attribute] = [ir.number(0, op.yielded[i].type) for i in self.followers]
        if self.tie_break is not None:
            order = _predicate(self.tie_break, op.init_args[self.followers[0]])
            followers[0] = neutral_element(f"min{order[0]}i", op.yielded[self.followers[0]].type)
        return [worst, *followers, *(worst if name == "best" else ir.FALSE for name in self.extra_states)]


@dataclass
class PairSelection(Selection):
    """Picks one of two (key, index) pairs: the first, if its key is better or NaN, or equal at a lower index.

    JAX writes argmax so. The choice is associative whichever pair is the running one, so it merges parts too.
    """

    steps: list[Operation]  # the ops that make the choice, in order
    index: Value  # the candidate's

    @property
    def extra_states(self) -> list[str]:
        return []


def _predicate(comparison: Operation | None, accumulator: Value, *, negated: bool = False) -> str:
    """The order that a comparison tests, with the accumulator on the right; "" if it is no such test."""
    if not isinstance(comparison, arith.CmpF | arith.CmpI) or comparison.operands.count(accumulator) != 1:
        return ""
    family, relation = comparison.predicate[0], comparison.predicate[1:]
    if relation not in _SWAPPED:
        return ""
    relation = _SWAPPED[relation] if comparison.lhs is accumulator else relation
    if isinstance(comparison, arith.CmpF):
        is_ordered = (family == "o") != negated or "nnan" in comparison.fastmath
        family = "o" if is_ordered else "u"
    return family + (_NEGATED[relation] if negated else relation)


def _other_operand(op: Operation, accumulator: Value) -> Value:
    first, second = op.operands
    return second if first is accumulator else first


def _in_both_orders(op: Operation | None) -> list[tuple[Value, Value]]:
    """The operands of a commutative op, if there is one."""
    if op is None:
        return []
    first, second = op.operands
    return [(first, second), (second, first)]


def _as_choice(op: linalg.StructuredOp, result_index: int) -> tuple[Value, bool, Value] | None:
    """For a select between the accumulator and a new value: its condition, when it takes that, and that."""
    select, accumulator = op.yielded[result_index].defined_by(arith.Select), op.init_args[result_index]
    if select is None or select.operands[1:].count(accumulator) != 1:
        return None
    takes_if = select.false_value is accumulator
    return select.condition, takes_if, select.true_value if takes_if else select.false_value


def _split_tie_break(condition: Value) -> list[tuple[Operation, ...]]:
    """The ways to read a condition as `beats or (equal and earlier)`: those three, and the and."""
    either = condition.defined_by(arith.OrI)
    readings: list[tuple[Operation, ...]] = []
    for beats, tie in _in_both_orders(either):
        both = tie.defined_by(arith.AndI)
        for equal, earlier in _in_both_orders(both):
            if both and beats.op and equal.op and earlier.op:
                readings.append((beats.op, equal.op, earlier.op, both))
    return readings


def find_selection(op: linalg.StructuredOp, key: int) -> Selection | None:
    """The selection that result `key` leads, if the body is exactly one."""
    pairs = (_find_pair_selection(op, key, i) for i in range(len(op.inits)) if i != key)
    return _find_keyed_selection(op, key) or next(filter(None, pairs), None)


def _without_nan_test(condition: Value, first: Value) -> tuple[Operation | None, list[Operation]]:
    """Reads `comparison or first != first`, or the comparison alone: that, and the other ops."""
    either = condition.defined_by(arith.OrI)
    for comparison, other in _in_both_orders(either):
        test = other.defined_by(arith.CmpF)
        if either and test and test.predicate in ("une", "uno") and test.lhs is test.rhs is first:
            return comparison.op, [test, either]
    return condition.op, []


def _find_pair_selection(op: linalg.StructuredOp, key: int, follower: int) -> PairSelection | None:
    key_choice, index_choice = _as_choice(op, key), _as_choice(op, follower)
    if key_choice is None or index_choice is None or key_choice[1] != index_choice[1]:
        return None
    (is_better, wins_if, candidate), (condition, _, index) = key_choice, index_choice
    selects = [select for i in (key, follower) if (select := op.yielded[i].op)]
    (first, second), (first_index, second_index) = (select.operands[1:] for select in selects)
    comparison, nan_test = _without_nan_test(is_better, first)
    predicate = _predicate(comparison, second)
    is_unordered = isinstance(comparison, arith.CmpF) and predicate.startswith("u")
    if comparison is None or first not in comparison.operands or not predicate.endswith("t") or is_unordered:
        return None
    if isinstance(comparison, arith.CmpF) and not nan_test:
        return None  # a NaN would neither win nor lose
    for beats, equal, earlier, both in _split_tie_break(condition):
        if (
            beats is is_better.op
            and _is_equality(equal, comparison)
            and isinstance(earlier, arith.CmpI)
            and first_index in earlier.operands
            and _predicate(earlier, second_index) in ("slt", "ult")
        ):
            own = {comparison, *nan_test, equal, earlier, both, condition.op, *selects}
            steps = [step for step in op.body.block if step in own]
            found = PairSelection(
                key, [follower], candidate, condition, wins_if, predicate, None, earlier, steps, index
            )
            is_sound = candidate is not index and _is_closed(op, found, steps, [candidate, index])
            return found if is_sound else None
    return None


def _is_equality(op: Operation, comparison: Operation) -> bool:
    """Whether the op tests the comparison's operands for equality."""
    return getattr(op, "predicate", "") in ("eq", "oeq") and set(op.operands) == set(comparison.operands)


def _find_keyed_selection(op: linalg.StructuredOp, key: int) -> Selection | None:
    accumulator = op.init_args[key]
    choices = {i: choice for i in range(len(op.inits)) if (choice := _as_choice(op, i))}
    reached = dependents([accumulator])
    members = {i: choice for i, choice in choices.items() if choice[0].op in reached}
    followers = [i for i in members if i != key]
    decisions = {members[i][:2] for i in followers or members}
    if len(decisions) != 1:
        return None
    ((condition, wins_if),) = decisions
    extremum = None if key in members else op.yielded[key].op
    assert condition.op is not None
    comparison, tie_break, deciders = condition.op, None, [condition.op]
    readings = _split_tie_break(condition) if wins_if else []
    for beats, equal, earlier, both in readings:
        ranked = [i for i in followers if _predicate(earlier, op.init_args[i]) in ("slt", "ult")]
        if (
            ranked
            and _is_equality(equal, beats)
            and isinstance(earlier, arith.CmpI)
            and members[ranked[0]][2] in earlier.operands
        ):
            followers.sort(key=lambda i: i not in ranked)
            comparison, tie_break, deciders = beats, earlier, [condition.op, beats, equal, earlier, both]
    predicate = _predicate(comparison, accumulator, negated=not wins_if)
    if not predicate:
        return None
    candidate = _other_operand(comparison, accumulator)
    selection = Selection(key, followers, candidate, condition, wins_if, predicate, extremum, tie_break)
    new_values = [candidate, *(choice[2] for choice in members.values())]
    # After a tie the key is the same whoever wins, so its own select may ask the comparison alone.
    key_choices = [(decision, wins_if, candidate) for decision in (condition, comparison.result)]
    updates_key = members[key] in key_choices if key in members else _is_extremum(op, selection)
    is_plain_order = tie_break is None or (predicate.endswith("t") and not selection.nan_wins)
    is_sound = updates_key and is_plain_order and _is_closed(op, selection, deciders, new_values)
    return selection if is_sound else None


def _is_extremum(op: linalg.StructuredOp, selection: Selection) -> bool:
    extremum, predicate = selection.extremum, selection.predicate
    if extremum is None or set(extremum.operands) != {selection.candidate, op.init_args[selection.key]}:
        return False
    kind, way = combiner_kind(extremum), selection.direction
    if not selection.is_float:
        return kind == f"{way}{predicate[0]}i"
    # A maxnumf replaces a NaN without the followers noticing, so it must never start from one.
    ignores_nan = kind == f"{way}numf" and (
        "nnan" in fastmath_of(extremum) or _is_filled_with_number(op, selection.key)
    )
    return not selection.nan_wins and (kind == f"{way}imumf" or ignores_nan)


def _is_filled_with_number(op: linalg.StructuredOp, result_index: int) -> bool:
    value = linalg.uniform_constant(op.inits[result_index])
    return value is not None and not math.isnan(value.value)


def _is_closed(
    op: linalg.StructuredOp, selection: Selection, deciders: list[Operation], new_values: list[Value]
) -> bool:
    """Whether the running values go nowhere else, and the new ones depend on no running value."""
    results = selection.results
    own = {*deciders, *(op.yielded[i].op for i in results)}
    running = dependents(op.init_args)
    if any(link not in own for link in dependents([op.init_args[i] for i in results])):
        return False
    if any(value.op in running or value in op.init_args for value in new_values):
        return False
    accumulators = [op.init_args[i] for i in results]
    leaks = any(v.op in own or v in accumulators for i, v in enumerate(op.yielded) if i not in results)
    scalars = all(isinstance(v.type, ir.IntegerType | ir.IndexType | ir.FloatType) for v in accumulators)
    return scalars and not leaks and len({op.init_maps[i] for i in results}) == 1
