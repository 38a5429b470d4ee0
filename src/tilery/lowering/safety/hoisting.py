"""Drops the guards that always hold, and takes the others out of loops.

A loop gets two versions. One test before it shows that no guard can fail, and picks the version without them.
Otherwise the loop runs as it was, so it faults exactly where the interpreter does, or not at all.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, reduce

from tilery.analysis.bounds.integers import Integers, depth_of, nonzero
from tilery.analysis.bounds.polynomials import Polynomial, Unknown, fits
from tilery.analysis.bounds.prover import NOTHING_GIVEN, Condition, Prover, all_of, any_of
from tilery.dialects import affine, arith, scf
from tilery.dialects.tilery import Guard
from tilery.ir import I1, INDEX, IntegerType, Operation, Type, Value, is_tensor, wrap_signed
from tilery.rewrite import Rewriter
from tilery.transforms.builders.conditions import choose_version
from tilery.transforms.loops.invariants import LOOPS

_LARGEST_LOOP = 10_000  # ops; a second version of more would take too long to compile


def hoist_guards(root: Operation, guards: Sequence[Guard]) -> None:
    second_chances = _hoist(root, guards, outermost=True)
    if second_chances:
        _hoist(root, second_chances, outermost=False)


def _hoist(root: Operation, guards: Sequence[Guard], *, outermost: bool) -> list[Guard]:
    """Returns the guards, in the checked versions, of nests that may fail their test and yet run well."""
    integers, prover = Integers(root), Prover()
    can_copy = cache(_can_copy)
    hoisted: dict[Operation, dict[Guard, Condition]] = {}
    proved = []
    for guard in guards:
        if _condition(guard, integers, prover, NOTHING_GIVEN):
            proved.append(guard)
            continue
        loops: list[Operation] = [op for op in guard.ancestors() if isinstance(op, LOOPS) and can_copy(op)]
        candidates = loops[::-1] if outermost else loops[:1]
        for loop in candidates:
            if condition := _condition(guard, integers, prover, depth_of(loop.block)):
                hoisted.setdefault(loop, {})[guard] = condition
                break
    rewriter = Rewriter()
    tests = {loop: _Test(rewriter.before(loop)).of(all_of(own.values())) for loop, own in hoisted.items()}
    _erase(rewriter, proved)
    second_chances = []
    for loop in sorted(hoisted, key=lambda loop: depth_of(loop.block)):
        is_rough = any(_is_tested_roughly(guard, loop) for guard in hoisted[loop])
        checked = loop.clone()
        choose_version(rewriter.before(loop), tests[loop], loop, (loop, checked))
        _erase(rewriter, list(hoisted[loop]))
        if is_rough:
            second_chances += [
                guard for guard in checked.walk(Guard) if _innermost_loop(guard) is not checked
            ]
    return second_chances


def _erase(rewriter: Rewriter, guards: Sequence[Guard]) -> None:
    for guard in guards:
        producers = [value.op for value in guard.operands]
        rewriter.erase(guard)
        rewriter.erase_if_dead(*(op for op in producers if op and not op.regions))


def _can_copy(loop: Operation) -> bool:
    """Schedules address linalg ops by number, and a check costs little beside one."""
    ops = loop.walk()
    has_tensors = any(is_tensor(result.type) for op in ops for result in op.results)
    return len(ops) <= _LARGEST_LOOP and not has_tensors and all(op.dialect != "linalg" for op in ops)


def _innermost_loop(op: Operation) -> Operation:
    return next(outer for outer in op.ancestors() if isinstance(outer, LOOPS))


def _is_tested_roughly(guard: Guard, loop: Operation) -> bool:
    """Whether a branch, or a step from a varying start, may keep its indices from their extremes."""
    for outer in guard.ancestors():
        if outer is loop:
            break
        if isinstance(outer, scf.For):
            steps_unevenly = outer.constant_bound(outer.step) != 1
        elif isinstance(outer, affine.For):
            steps_unevenly = outer.step != 1
        else:
            return True
        if steps_unevenly and any(not v.constant and v.is_defined_inside(loop) for v in outer.operands):
            return True
    return False


def _condition(guard: Guard, integers: Integers, prover: Prover, depth: int) -> Condition:
    """What makes the guard hold, in terms of the values that are nested in at most `depth` regions."""
    first, second, *sizes = map(integers.of, guard.indices)
    facts = (*integers.facts_in(guard.block), *(fact for size in sizes for fact in nonzero(size)))
    exact = (*fits(first), *fits(second))
    ways: Sequence[Sequence[Polynomial]]
    if guard.predicate == "ult":
        ways = [(first, second - first - 1, *fits(second))]
    elif guard.predicate == "sle":
        ways = [(second - first, *exact)]
    elif guard.predicate == "eq":
        ways = [(second - first, first - second)]
    elif guard.predicate == "ne":
        ways = [(second - first - 1, *exact), (first - second - 1, *exact)]
    else:
        ways = [(*fits(first * second), *exact)]
    return any_of(prover.condition(forms, facts, depth) for forms in ways)


class _Test:
    """Computes a condition, in integers that are wide enough for nothing to wrap around."""

    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter = rewriter
        self._unknowns: dict[tuple[Unknown, Type], Value] = {}
        self._conditions: dict[Condition, Value] = {}

    def of(self, condition: Condition) -> Value:
        if condition not in self._conditions:
            self._conditions[condition] = self._computed(condition)
        return self._conditions[condition]

    def _computed(self, condition: Condition) -> Value:
        rewriter = self._rewriter
        if isinstance(condition, bool):
            return arith.constant(rewriter, int(condition), I1)
        if not isinstance(condition, Polynomial):
            kind = arith.AndI if condition.needs_all else arith.OrI
            return reduce(lambda a, b: rewriter.value(kind(a, b)), map(self.of, condition.parts))
        positive = Polynomial(term for term in condition.terms.items() if term[1] > 0)
        sides, bits = (positive, positive - condition), 64
        while any(fits(side, bits) for side in sides):
            bits += 64
        type = INDEX if bits == 64 else IntegerType(bits)
        return arith.compare(rewriter, "sge", *(self._sum(side, type) for side in sides))

    def _sum(self, form: Polynomial, type: Type = INDEX) -> Value:
        rewriter, terms = self._rewriter, []
        for monomial, weight in form.terms.items() or [((), 0)]:
            factors = [self._unknown(unknown, type) for unknown in monomial]
            if weight != 1 or not factors:
                factors.append(arith.constant(rewriter, wrap_signed(weight, type.bits), type))
            terms.append(reduce(lambda a, b: rewriter.value(arith.MulI(a, b)), factors))
        return reduce(lambda a, b: rewriter.value(arith.AddI(a, b)), terms)

    def _unknown(self, unknown: Unknown, type: Type) -> Value:
        if (unknown, type) not in self._unknowns:
            assert unknown.build is not None
            if type is INDEX:
                value = unknown.build(self._rewriter, self._sum)
            else:
                value = self._rewriter.value(arith.IndexCast(self._unknown(unknown, INDEX), result=type))
            self._unknowns[unknown, type] = value
        return self._unknowns[unknown, type]
