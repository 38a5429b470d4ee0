"""Simplifies integer ops by the intervals that their operands lie in."""

from __future__ import annotations

import operator
from collections.abc import Callable

from tilery.dialects import arith, bounds, scf
from tilery.ir import I1, INDEX, IndexType, IntegerAttr, IntegerType, Operation, Value
from tilery.rewrite import Rewriter

Interval = tuple[int, int]

_MONOTONIC: dict[type, Callable[[int, int], int]] = {
    arith.AddI: operator.add,
    arith.SubI: operator.sub,
    arith.MulI: operator.mul,
    arith.MinSI: min,
    arith.MaxSI: max,
}
_UNSIGNED: dict[type, type[arith.Elementwise]] = {
    arith.DivSI: arith.DivUI,
    arith.CeilDivSI: arith.CeilDivUI,
    arith.FloorDivSI: arith.DivUI,
    arith.RemSI: arith.RemUI,
    arith.MinSI: arith.MinUI,
    arith.MaxSI: arith.MaxUI,
    arith.ExtSI: arith.ExtUI,
}
_ORDERS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}


def _is_integer(value: Value) -> bool:
    return isinstance(value.type, IndexType) or (
        isinstance(value.type, IntegerType) and not value.type.signedness
    )


class Intervals:
    """Of scalar integers, read as signed. Ask in program order, or long chains go deep."""

    def __init__(self) -> None:
        self._known: dict[Value, Interval] = {}

    def of(self, value: Value) -> Interval:
        if value not in self._known:
            half = 1 << value.type.bits >> 1
            self._known[value] = low, high = -half, half - 1
            found = self._derived(value)
            if found is not None and low <= found[0] <= found[1] <= high:  # otherwise it may wrap
                low, high = found
            if value.type is INDEX:
                least, greatest = bounds.constant_bounds(value)
                low, high = (
                    max(low, low if least is None else least),
                    min(high, high if greatest is None else greatest),
                )
            if low <= high:
                self._known[value] = low, high
        return self._known[value]

    def _derived(self, value: Value) -> Interval | None:
        op, loop = value.op, value.owner
        if isinstance(value.constant, IntegerAttr):
            return value.constant.signed, value.constant.signed
        if isinstance(loop, scf.For) and value is loop.induction_var and not loop.unsigned_cmp:
            return self.of(loop.lower_bound)[0], self.of(loop.upper_bound)[1] - 1
        if op is None or op.dialect != "arith" or not all(map(_is_integer, op.operands)):
            return None
        ranges = [self.of(operand) for operand in op.operands]
        if type(op) in _MONOTONIC:
            corners = [_MONOTONIC[type(op)](a, b) for a in ranges[0] for b in ranges[1]]
            return min(corners), max(corners)
        if isinstance(op, arith.Select):
            return min(ranges[1][0], ranges[2][0]), max(ranges[1][1], ranges[2][1])
        if isinstance(op, arith.ExtUI | arith.IndexCastUI) and ranges[0][0] < 0:
            return 0, (1 << op.source.type.bits) - 1
        if isinstance(op, arith.IntegerResize | arith.IndexConversion):
            return ranges[0]
        naturals = [high for low, high in ranges if low >= 0]
        if isinstance(op, arith.AndI | arith.MinUI) and naturals:
            return 0, min(naturals)
        if isinstance(op, arith.RemUI | arith.RemSI) and ranges[1][0] > 0:
            is_natural = isinstance(op, arith.RemUI) or ranges[0][0] >= 0
            return 0 if is_natural else 1 - ranges[1][1], ranges[1][1] - 1
        if isinstance(op, arith.DivSI | arith.DivUI) and len(naturals) == 2 and ranges[1][0] > 0:
            return ranges[0][0] // ranges[1][1], ranges[0][1] // ranges[1][0]
        return None

    def verdict(self, op: arith.CmpI) -> bool | None:
        lhs, rhs = self.of(op.lhs), self.of(op.rhs)
        if op.predicate in ("eq", "ne"):
            return op.predicate == "ne" if lhs[1] < rhs[0] or rhs[1] < lhs[0] else None
        if op.predicate[0] == "u" and min(lhs[0], rhs[0]) < 0:
            return None
        answers = {_ORDERS[op.predicate[1:]](a, b) for a in lhs for b in rhs}
        return answers.pop() if len(answers) == 1 else None


def _integer_ops(root: Operation) -> list[Operation]:
    return [
        op
        for op in root.walk()
        if len(op.results) == 1 and _is_integer(op.result) and op.result.constant is None
    ]


def fold_by_ranges(root: Operation) -> None:
    intervals, rewriter = Intervals(), Rewriter()
    for op in _integer_ops(root):
        low, high = intervals.of(op.result)
        if isinstance(op, arith.CmpI) and (verdict := intervals.verdict(op)) is not None:
            rewriter.replace(op, arith.constant(rewriter.before(op), verdict, I1))
        elif low == high:
            rewriter.replace_uses(op.result, arith.constant(rewriter.before(op), low, op.result.type))
        elif isinstance(op, arith.RemSI | arith.RemUI):
            least, greatest = intervals.of(op.lhs)
            if least >= 0 and greatest < intervals.of(op.rhs)[0]:
                rewriter.replace(op, op.lhs)


def make_unsigned(root: Operation) -> None:
    """Where no operand is negative."""
    intervals, rewriter = Intervals(), Rewriter()
    for op in _integer_ops(root):
        intervals.of(op.result)
        is_ordering = isinstance(op, arith.CmpI) and op.predicate[0] == "s"
        if (is_ordering or type(op) in _UNSIGNED) and all(
            intervals.of(value)[0] >= 0 for value in op.operands
        ):
            if isinstance(op, arith.CmpI):
                op.predicate = f"u{op.predicate[1:]}"
            else:
                rewriter.replace(
                    op, _UNSIGNED[type(op)].create(op.operands, [op.result.type], dict(op.attrs))
                )
