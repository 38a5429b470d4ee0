"""Reads the integers of a program as polynomials, and its loops and branches as facts about them.

Integers wrap around. So a value only equals its polynomial modulo its type's range, and whatever needs more
than that carries the premise that the polynomial fits.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from typing import Any

from tilery.affine import AffineMap, Expr, Kind
from tilery.analysis.bounds.polynomials import (
    ONE,
    ZERO,
    Case,
    Evaluate,
    Fact,
    Limit,
    Polynomial,
    Unknown,
    fits,
    signed_range,
)
from tilery.analysis.bounds.prover import KnownFacts
from tilery.dialects import affine, arith, index, linalg, scf, tensor
from tilery.dialects.bounds.facts import GREATEST_SIZE, NATURAL_DIVISIONS, SIGNED_DIVISIONS, stated_size
from tilery.dialects.shaped import DimLike
from tilery.dialects.tilery.lifetimes import Ask, freeing_ops
from tilery.ir import INDEX, Block, Index, Operation, Value, constant_int
from tilery.rewrite import Rewriter

_LONGEST_CHAIN = 24  # of producers, and of unknowns
_MOST_TERMS = 24
_MOST_FACTORS = 4
_MOST_FACTS = 16  # from one condition

_SIGNED_CASTS = (arith.IndexCast, arith.ExtSI, arith.TruncI, index.CastS)
_UNSIGNED_CASTS = (arith.IndexCastUI, arith.ExtUI, index.CastU)
_RING_OPERATIONS: dict[type, Callable[[Polynomial, Polynomial], Polynomial]] = {
    arith.AddI: operator.add,
    arith.SubI: operator.sub,
    arith.MulI: operator.mul,
}
_NEGATIONS = {"eq": "ne", "ne": "eq", "lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}

Build = Callable[[Rewriter, Evaluate], Value]


def depth_of(block: Block) -> int:
    """How many regions the block is nested in."""
    holder = block.parent_op
    return 0 if holder is None else 1 + sum(1 for _ in holder.ancestors())


def nonzero(form: Polynomial) -> list[Fact]:
    return _comparison("ne", ZERO, form, 64)


class Integers:
    def __init__(self, root: Operation) -> None:
        self._forms: dict[Hashable, Polynomial] = {}
        self._facts: dict[Block, KnownFacts] = {}
        self._freeing = freeing_ops(root)
        self._count = self._chain = 0

    def of(self, value: Index) -> Polynomial:
        if not isinstance(value, Value):
            return Polynomial.of(value)
        if value not in self._forms:
            form = None
            if 1 < value.type.bits <= 64 and self._chain < _LONGEST_CHAIN:
                self._chain += 1
                form = self._argument(value) if value.op is None else self._result(value, value.op)
                self._chain -= 1
            self._forms[value] = self._named(value) if form is None or _is_unwieldy(form) else form
        return self._forms[value]

    def facts_in(self, block: Block) -> KnownFacts:
        """What holds whenever the block runs."""
        holder = block.parent_op
        if holder is None or holder.parent is None:
            return ()
        if block not in self._facts:
            self._facts[block] = (*self.facts_in(holder.block), *self._entry_facts(holder, block))
        return self._facts[block]

    def _unknown(
        self,
        depth: int,
        interval: tuple[int, int],
        build: Build | None,
        lows: Sequence[Limit] = (),
        highs: Sequence[Limit] = (),
        cases: Sequence[Case] = (),
    ) -> Polynomial:
        """`depth` is 0 for an unknown that is computed from those in its limits."""
        limits = [*lows, *highs, *(case.limit for case in cases)]
        earlier = [
            unknown
            for limit in limits
            for form in (limit.form, limit.divisor, *limit.premises)
            for unknown in form.unknowns
        ]
        if not depth and any(unknown.build is None for unknown in earlier):
            build = None
        depth = max([depth, *(unknown.depth for unknown in earlier)])
        height = 1 + max((unknown.height for unknown in earlier), default=0)
        self._count += 1
        return Polynomial.of(Unknown(depth, self._count, height, interval, build, lows, highs, cases))

    def _named(self, value: Value, interval: tuple[int, int] | None = None, **limits: Any) -> Polynomial:
        """The unknown that is this value."""

        def build(rewriter: Rewriter, evaluate: Evaluate) -> Value:
            return value if value.type is INDEX else rewriter.value(arith.IndexCast(value, result=INDEX))

        interval = interval or signed_range(value.type.bits)
        return self._unknown(depth_of(value.block), interval, build, **limits)

    def _once(self, key: Hashable, make: Callable[[], Polynomial]) -> Polynomial:
        if key not in self._forms:
            self._forms[key] = make()
        return self._forms[key]

    def _wrapped(self, form: Polynomial, bits: int) -> Polynomial:
        """The signed integer that the form comes to."""
        if not (premises := fits(form, bits)):
            return form
        same = [Limit(form, premises)]
        build = (lambda _, evaluate: evaluate(form)) if bits == 64 else None
        return self._once((form, bits), lambda: self._unknown(0, signed_range(bits), build, same, same))

    def _size(self, value: Value, axis: int) -> Polynomial:
        value = tensor.size_origin(value, axis)
        if (stated := stated_size(value, axis)) is not None:
            return self.of(stated)

        def build(rewriter: Rewriter, evaluate: Evaluate) -> Value:
            return arith.as_value(rewriter, tensor.dim(rewriter, value, axis))

        depth = depth_of(value.block)
        return self._once((value, axis), lambda: self._unknown(depth, (0, GREATEST_SIZE), build))

    def _answer(self, op: Ask) -> Polynomial:
        """It stays the same within any op that frees nothing."""
        holder = next((outer for outer in op.ancestors() if outer in self._freeing), None)
        depth = max(depth_of(op.memref.block), 0 if holder is None else depth_of(holder.regions[0].block))

        def build(rewriter: Rewriter, evaluate: Evaluate) -> Value:
            return rewriter.value(Ask(op.memref, op.question))

        return self._once((op.memref, op.question, holder), lambda: self._unknown(depth, (0, 1), build))

    def _extreme(self, sign: int, forms: Sequence[Polynomial], bits: int = 64) -> Polynomial:
        """The least of the forms if `sign` is 1, and the greatest if it is -1."""
        if len(forms) == 1:
            return forms[0]
        limits = [Limit(form, fits(form, bits)) for form in forms]
        pick, kind = (min, arith.MinSI) if sign > 0 else (max, arith.MaxSI)
        lows, highs = zip(*(_interval(form, bits) for form in forms))

        def build(rewriter: Rewriter, evaluate: Evaluate) -> Value:
            return reduce(lambda a, b: rewriter.value(kind(a, b)), map(evaluate, forms))

        return self._once(
            (sign, bits, *forms),
            lambda: self._unknown(
                0,
                (pick(lows), pick(highs)),
                build if bits == 64 else None,
                lows=() if sign > 0 else limits,
                highs=limits if sign > 0 else (),
                cases=list(map(Case, limits)),
            ),
        )

    def _quotient(self, form: Polynomial, divisor: int) -> Polynomial:
        """`form floordiv divisor`, for a form that fits in an index."""
        whole = Polynomial((m, w // divisor) for m, w in form.terms.items() if not m or w % divisor == 0)
        rest = form - whole * divisor
        if rest.static is not None:
            return whole
        if fits(rest):
            whole, rest = ZERO, form

        def build(rewriter: Rewriter, evaluate: Evaluate) -> Value:
            return rewriter.value(arith.FloorDivSI(evaluate(rest), arith.constant(rewriter, divisor)))

        low, high = (end // divisor for end in _interval(rest, 64))
        lows, highs = ([Limit(end, fits(rest), ONE * divisor)] for end in (rest - (divisor - 1), rest))
        return whole + self._once(
            (rest, "/", divisor), lambda: self._unknown(0, (low, high), build, lows, highs)
        )

    def _division(self, kind: Kind, dividend: Polynomial, divisor: Polynomial, bits: int = 64) -> Polynomial:
        """Rounds down or up, as affine expressions do."""
        dividend, divisor = self._wrapped(dividend, bits), self._wrapped(divisor, bits)
        if kind is Kind.CEILDIV and divisor.static is not None and divisor.static > 0 and not fits(-dividend):
            return -self._quotient(-dividend, divisor.static)
        if kind is not Kind.CEILDIV and divisor.static is not None and divisor.static > 0:
            quotient = self._quotient(dividend, divisor.static)
            return quotient if kind is Kind.FLOORDIV else dividend - quotient * divisor
        lows, highs = _division_limits(kind, dividend, divisor, ())
        key = (kind, dividend, divisor)
        return self._once(key, lambda: self._unknown(0, signed_range(bits), None, lows, highs))

    def _results(self, map: AffineMap, operands: Sequence[Value]) -> list[Polynomial]:
        def read(expr: Expr) -> Polynomial:
            if not expr.depth:
                return self.of(expr.value if expr.is_constant else operands[map.input_position(expr)])
            lhs, rhs = read(expr.lhs), read(expr.rhs)
            if expr.is_division:
                return self._division(expr.kind, lhs, rhs)
            form = lhs + rhs if expr.kind is Kind.ADD else lhs * rhs
            return self._unknown(0, signed_range(64), None) if _is_unwieldy(form) else form

        return [read(result) for result in map.results]

    def _result(self, value: Value, op: Operation) -> Polynomial | None:
        if (number := constant_int(value)) is not None:
            return self.of(number)
        if isinstance(op, affine.MapOp):
            return self._extreme(-1 if isinstance(op, affine.Max) else 1, self._results(op.map, op.operands))
        if isinstance(op, DimLike) and op.position is not None and 0 <= op.position < op.source.type.rank:
            return self._size(op.source, op.position)
        if isinstance(op, Ask):
            return self._answer(op)
        if isinstance(op, affine.MixedRadix):
            return self._digits(value, op)
        if isinstance(op, (*_SIGNED_CASTS, *_UNSIGNED_CASTS)):
            return self._cast(value, op.operands[0], is_signed=isinstance(op, _SIGNED_CASTS))
        if isinstance(op, arith.Select):
            arms = zip((True, False), map(self.of, (op.true_value, op.false_value)))
            cases = [
                Case(Limit(form, fits(form, value.type.bits)), tuple(self._condition(op.condition, holds)))
                for holds, form in arms
            ]
            return self._named(value, cases=cases)
        if isinstance(op, linalg.Index):
            return self._structured_index(value, op)
        if isinstance(op, arith.IntegerBinary | index.Binary):  # an index op names its twin in arith
            return self._arithmetic(value, getattr(op, "same_as", type(op)), *map(self.of, op.operands))
        return None

    def _digits(self, value: Value, op: affine.MixedRadix) -> Polynomial:
        sizes = list(map(self.of, op.inner_basis))
        if isinstance(op, affine.LinearizeIndex):
            total, *digits = list(map(self.of, op.multi_index)) or [ZERO]
            for digit, size in zip(digits, sizes):
                total = total * size + digit
            return total
        rest = self.of(op.operands[0])
        for size in reversed(sizes[value.index :]):
            rest = self._division(Kind.FLOORDIV, rest, size)
        return self._division(Kind.MOD, rest, sizes[value.index - 1]) if value.index else rest

    def _cast(self, value: Value, source: Value, *, is_signed: bool) -> Polynomial | None:
        bits = source.type.bits
        if bits > 64:
            return None
        form = self.of(source)
        if bits >= value.type.bits:
            return form
        premises = fits(form, bits) if is_signed or form.interval[0] >= 0 else (form, *fits(form, bits))
        if not premises:
            return form
        same = [Limit(form, premises)]
        return self._named(
            value, signed_range(bits) if is_signed else (0, 2**bits - 1), lows=same, highs=same
        )

    def _structured_index(self, value: Value, op: linalg.Index) -> Polynomial:
        highs = []
        if isinstance(holder := op.parent_op, linalg.StructuredOp):
            for operand, map in zip(holder.operands, holder.indexing_maps):
                axes = [axis for axis, r in enumerate(map.results) if r.is_dim and r.value == op.dim]
                sizes = [self._size(operand, axis) for axis in axes]
                highs += [Limit(size - 1, fits(size)) for size in sizes]
        return self._named(value, (0, GREATEST_SIZE), highs=highs)

    def _arithmetic(self, value: Value, kind: type, lhs: Polynomial, rhs: Polynomial) -> Polynomial | None:
        bits, number = value.type.bits, rhs.static
        if kind in _RING_OPERATIONS:
            return _RING_OPERATIONS[kind](lhs, rhs)
        if kind in (arith.MinSI, arith.MaxSI):
            return self._extreme(1 if kind is arith.MinSI else -1, [lhs, rhs], bits)
        if kind in SIGNED_DIVISIONS:
            return self._division(SIGNED_DIVISIONS[kind], lhs, rhs, bits)
        if kind in (arith.ShLI, arith.ShRSI, arith.ShRUI):
            if number is None or number not in range(bits - 1):
                return None
            if kind is arith.ShLI:
                return lhs * (1 << number)
            kind, rhs = arith.DivUI, ONE * (1 << number)
        lhs, rhs = self._wrapped(lhs, bits), self._wrapped(rhs, bits)
        if kind in (arith.AndI, arith.MinUI):  # no greater than any operand that isn't negative
            sides = [side for side in (lhs, rhs) if side.static is not None] or [lhs, rhs]
            lows = [Limit(ZERO, (side,)) for side in sides]
            highs = [Limit(side, (side,)) for side in (lhs, rhs)]
            return self._named(value, lows=lows, highs=highs)
        if kind not in NATURAL_DIVISIONS:
            return None
        if lhs.interval[0] >= 0 and rhs.interval[0] >= 0:
            return self._division(NATURAL_DIVISIONS[kind], lhs, rhs, bits)
        premises = () if kind is arith.RemUI else (lhs,)
        lows, highs = _division_limits(NATURAL_DIVISIONS[kind], lhs, rhs, premises)
        return self._named(value, lows=lows, highs=highs)

    def _range(self, loop: Operation, axis: int) -> tuple[Polynomial, list[Polynomial], Polynomial]:
        """The first value, the bounds that the variable stays below, and the step."""
        if isinstance(loop, scf.Loop):
            lower, upper, step = map(self.of, loop.ranges[axis])
            return lower, [upper], step
        assert isinstance(loop, affine.For | affine.Parallel)
        if isinstance(loop, affine.For):
            lowers, uppers, stride = loop.lower_bound_map, loop.upper_bound_map, loop.step
        else:
            lowers, uppers = loop.lower_bound_maps[axis], loop.upper_bound_maps[axis]
            stride = loop.steps[axis]
        lower = self._extreme(-1, self._results(lowers, loop.lower_bound_operands))
        return lower, self._results(uppers, loop.upper_bound_operands), self.of(stride)

    def _argument(self, value: Value) -> Polynomial | None:
        loop, bits = value.owner, value.type.bits
        if isinstance(loop, scf.While) and value.block is loop.after.block:
            return self._while_counter(value, loop)
        if loop is None or value.index >= _rank(loop):
            return None
        lower, uppers, step = self._range(loop, value.index)
        is_unsigned = getattr(loop, "unsigned_cmp", False)
        stride = self._wrapped(step, bits).static or 0
        lows, highs = [Limit(lower, fits(lower, bits))], []
        for upper in uppers:
            last, premises = upper - 1, fits(upper, bits)
            if stride > 1:
                premises += (*fits(lower, bits), *fits(last - lower))
                last = lower + self._quotient(last - lower, stride) * stride
            highs.append(Limit(last, premises))
        if is_unsigned:
            natural = (lower, uppers[0], *lows[0].premises, *highs[0].premises)
            return self._named(value, lows=[Limit(lower, natural)], highs=[Limit(highs[0].form, natural)])
        least = _interval(lower, bits)[0]
        greatest = min(_interval(upper, bits)[1] for upper in uppers) - 1
        return self._named(value, (least, max(least, greatest)), lows=lows, highs=highs)

    def _while_counter(self, value: Value, loop: scf.While) -> Polynomial | None:
        """A value that goes by a constant step towards the fixed end that the loop's condition sets."""
        condition, *forwarded = loop.before.block.terminator.operands
        tested, bits = forwarded[value.index], value.type.bits
        test = condition.defined_by(arith.CmpI)
        if tested not in loop.before.block.args or test is None or test.lhs is not tested:
            return None
        advance = loop.after.block.terminator.operands[tested.index].op
        if not isinstance(advance, arith.AddI | arith.SubI) or advance.lhs is not value:
            return None
        step = (constant_int(advance.rhs) or 0) * (1 if isinstance(advance, arith.AddI) else -1)
        shortfalls = {"slt": 1, "sle": 0} if step > 0 else {"sgt": -1, "sge": 0}
        first, end = self.of(loop.inits[tested.index]), self.of(test.rhs)
        if test.predicate not in shortfalls or any(u.depth > depth_of(loop.block) for u in end.unknowns):
            return None
        last = end - shortfalls[test.predicate]
        never_wraps = (*fits(first, bits), *fits(end, bits), *fits(last + step, bits))
        start, stop = [Limit(first, never_wraps)], [Limit(last, fits(end, bits))]
        if step > 0:
            return self._named(value, lows=start, highs=stop)
        return self._named(value, lows=stop, highs=start)

    def _entry_facts(self, holder: Operation, block: Block) -> list[Fact]:
        is_first = block.parent is holder.regions[0]
        if isinstance(holder, scf.If):
            return self._condition(holder.condition, is_first)
        if isinstance(holder, affine.If):
            forms = self._results(holder.condition.map, holder.operands)
            tests = [("eq" if eq else "sge", form) for form, eq in zip(forms, holder.condition.equalities)]
            if not is_first and len(tests) != 1:
                return []
            return [fact for test in tests for fact in _comparison(*test, ZERO, 64, holds=is_first)]
        if getattr(holder, "unsigned_cmp", False):
            return []
        facts = []
        for axis in range(_rank(holder)):
            if (bits := block.args[axis].type.bits) <= 64:
                lower, uppers, _ = self._range(holder, axis)
                facts += [fact for upper in uppers for fact in _comparison("slt", lower, upper, bits)]
        return [fact for fact in facts if fact.form.interval[0] < 0]

    def _condition(self, condition: Value, holds: bool) -> list[Fact]:
        facts: list[Fact] = []
        pending = [(condition, holds)]
        for value, truth in pending:
            op = value.op
            if len(pending) > _MOST_FACTS:
                break
            if isinstance(op, arith.AndI if truth else arith.OrI):
                pending += ((operand, truth) for operand in op.operands)
            elif isinstance(op, arith.XOrI) and constant_int(op.rhs):
                pending.append((op.lhs, not truth))
            elif isinstance(op, arith.CmpI | index.Cmp) and 1 < op.lhs.type.bits <= 64:
                predicate = op.predicate if isinstance(op, arith.CmpI) else op.pred
                facts += _comparison(
                    predicate, self.of(op.lhs), self.of(op.rhs), op.lhs.type.bits, holds=truth
                )
        return facts


def _rank(op: Operation) -> int:
    """How many induction variables the op has."""
    if isinstance(op, scf.Loop | affine.Parallel):
        return len(op.steps)
    return 1 if isinstance(op, affine.For) else 0


def _is_unwieldy(form: Polynomial) -> bool:
    return (
        len(form.terms) > _MOST_TERMS
        or any(
            len(monomial) > _MOST_FACTORS or abs(weight) > 2**64 for monomial, weight in form.terms.items()
        )
        or any(unknown.height > _LONGEST_CHAIN for unknown in form.unknowns)
    )


def _interval(form: Polynomial, bits: int) -> tuple[int, int]:
    return signed_range(bits) if fits(form, bits) else form.interval


def _division_limits(
    kind: Kind, dividend: Polynomial, divisor: Polynomial, premises: tuple[Polynomial, ...]
) -> tuple[list[Limit], list[Limit]]:
    premises = (*premises, divisor - 1)
    if kind is Kind.MOD:
        return [Limit(ZERO, premises)], [Limit(divisor - 1, premises), Limit(dividend, (*premises, dividend))]
    low = dividend if kind is Kind.CEILDIV else dividend - divisor + 1
    return [Limit(low, premises, divisor)], [Limit(low + divisor - 1, premises, divisor)]


def _comparison(
    predicate: str, lhs: Polynomial, rhs: Polynomial, bits: int, *, holds: bool = True
) -> list[Fact]:
    relation = predicate[-2:] if holds else _NEGATIONS[predicate[-2:]]
    if relation in ("gt", "ge"):
        lhs, rhs = rhs, lhs
    premises, gap = (*fits(lhs, bits), *fits(rhs, bits)), rhs - lhs
    if relation == "eq":
        return [Fact(gap, premises), Fact(-gap, premises)]
    if relation == "ne":
        return [Fact(side - 1, (side, *premises)) for side in (gap, -gap)]
    if relation in ("lt", "gt"):
        gap -= 1
    if predicate.startswith("u"):
        return [Fact(form, (rhs, *premises)) for form in (lhs, gap)]
    return [Fact(gap, premises)]
