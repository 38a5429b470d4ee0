"""Sums of terms that are proportional to exp(x - max x): a softmax's total, and attention's weighted values.

Such sums can be computed in parts, each with a maximum of its own, since a factor of exp(own maximum - other
maximum) converts one part to another's scale.

The loops of the op that takes the maximum are the *axes*. The one that it reduces is the *key*, and the
others are the *rows*.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from tilery import ir
from tilery.affine import AffineMap
from tilery.analysis.linear_forms.indices import IndexForms
from tilery.analysis.loop_roles import revisiting_loops, writes_each_element_once
from tilery.analysis.reductions.accumulations import Combiner, dependents, reduction_combiner
from tilery.dialects import arith, linalg, tensor
from tilery.dialects import math as math_dialect
from tilery.ir import Operation, Refusal, Value, program_order

Loops = dict[int, int]
"""For some of the axes, the loop of an op that runs along it."""

_Axes = tuple[int | None, ...]  # for each dimension of a tensor


class Scalar(NamedTuple):
    """A value in the body of an op."""

    op: linalg.StructuredOp
    value: Value


class Division(NamedTuple):
    """`scalar`, in the body of `holder`, divides or multiplies each of a sum's weights by one `divisor`."""

    sum: linalg.StructuredOp
    holder: linalg.StructuredOp
    scalar: Operation
    divisor: Value


@dataclass
class Rescaling:
    """The lists of ops are in program order."""

    maximum: linalg.StructuredOp
    combiner: Combiner
    key: int
    loops: dict[Operation, Loops]
    dependents: dict[Operation, None]  # all that follows from the maximum in its block
    tops: list[Value] = field(default_factory=list)  # the maximum, and copies with another value for -inf
    feeders: list[linalg.StructuredOp] = field(default_factory=list)  # that only the members need
    weights: list[linalg.StructuredOp] = field(default_factory=list)  # between the maximum and the sums
    sums: list[linalg.StructuredOp] = field(default_factory=list)
    factors: list[Scalar] = field(default_factory=list)  # by which the terms multiply the exponentials
    divisions: list[Division] = field(default_factory=list)  # of further sums, which they keep from joining
    is_guarded: bool = False  # whether a row of -inf gives sums of 0, and not of NaN
    keeps_weights: bool = False  # whether other ops need the exponentials too, and would compute them again

    @property
    def rows(self) -> tuple[int, ...]:
        return self.maximum.init_maps[0].positions

    @property
    def weighted(self) -> linalg.StructuredOp | None:
        """A sum that is a product with values, which makes it attention."""
        sums = (*self.sums, *(each.sum for each in self.divisions))
        return next((op for op in sums if op.num_loops > self.maximum.num_loops), None)

    @property
    def members(self) -> list[linalg.StructuredOp]:
        return sorted([*self.feeders, self.maximum, *self.weights, *self.sums], key=program_order)


def find_rescalings(root: Operation) -> Iterator[Rescaling]:
    for op in root.walk(linalg.StructuredOp):
        if op.parent is not None and any(isinstance(value.op, _MAXIMA) for value in op.yielded):
            with suppress(Refusal):
                yield find_rescaling(op)


def find_rescaling(maximum: linalg.StructuredOp) -> Rescaling:
    """Raises a Refusal that says why, if the op isn't the maximum of such sums."""
    if not maximum.on_tensors or len(maximum.inits) != 1 or not ir.is_effect_free(maximum):
        raise maximum.refusal("the op must be on tensors, with one result and no effects")
    reduced = revisiting_loops(maximum, 0)
    if len(reduced) != 1 or not maximum.init_maps[0].is_projected_permutation():
        raise maximum.refusal("the op must reduce exactly one loop")
    combiner = reduction_combiner(maximum, 0)
    if not isinstance(combiner.op, _MAXIMA):
        raise maximum.refusal("the op doesn't take a maximum of floats")
    if maximum.static_loop_sizes[reduced[0]] == 0:
        raise maximum.refusal("the maximum is of no elements")
    identity = {axis: axis for axis in range(maximum.num_loops)}
    found = Rescaling(maximum, combiner, reduced[0], {maximum: identity}, dependents(maximum.results))
    exponentials = _Search(found).run()
    if not found.sums:
        raise maximum.refusal("no op sums the exponentials of the differences from this maximum")
    replaced = _replaced_ops(found)
    found.keeps_weights = any(op not in replaced for op in exponentials)
    _add_feeders(found, replaced)
    return found


def behind_casts(value: Value) -> Value:
    while isinstance(value.op, tensor.Cast):
        value = value.op.source
    return value


def users_of(value: Value) -> Iterator[Operation]:
    """Those that read its elements, through casts too."""
    for user in value.users:
        if isinstance(user, tensor.Cast):
            yield from users_of(user.result)
        elif not isinstance(user, tensor.Dim):
            yield user


def number_in(op: linalg.StructuredOp, value: Value) -> float | None:
    """What a value in the op's body is at every point, if that is known."""
    if value.op is None and value.block is op.body.block and value.index < len(op.inputs):
        value = op.inputs[value.index]
    known = linalg.uniform_constant(value)
    return None if known is None else known.value


def axes_through(map: AffineMap, loops: Mapping[int, int]) -> _Axes:
    """Of the operand that an op with these loops accesses through the map."""
    axis_of = {loop: axis for axis, loop in loops.items()}
    return tuple(axis_of.get(expr.value) if expr.is_dim else None for expr in map.results)


def loops_through(map: AffineMap, axes: _Axes) -> Loops | None:
    """Of the op that accesses an operand with these axes. None unless each axis has a loop to itself."""
    if not map.is_projected_permutation():
        return None
    return {axis: loop for axis, loop in zip(axes, map.positions) if axis is not None}


_MAXIMA = (arith.MaximumF, arith.MaxNumF)


class _Role(Enum):
    FREE = auto()  # doesn't depend on the maximum
    TOP = auto()  # the maximum
    SHIFTED = auto()  # x - maximum
    WEIGHT = auto()  # proportional to the exponential of that
    ROW = auto()  # depends on the maximum in another way, but is the same for each key
    DIVIDED = auto()  # a weight, divided by such a value
    OTHER = auto()


class _Fact(NamedTuple):
    role: _Role
    is_guarded: bool = False
    division: tuple[linalg.StructuredOp, Operation, Value] | None = None


_FREE, _OTHER = _Fact(_Role.FREE), _Fact(_Role.OTHER)


class _Search:
    """Gives each value that follows from the maximum its role, op by op."""

    def __init__(self, found: Rescaling) -> None:
        self.found, maximum = found, found.maximum
        self.tensors: dict[Value, tuple[_Fact, _Axes]] = {maximum.result: (_Fact(_Role.TOP), found.rows)}
        self.factors: dict[Operation, list[Scalar]] = {}
        self.indices, self.numbers = IndexForms(), dict[Hashable, int]()
        self.term = self._forms(maximum, found.loops[maximum]).get(found.combiner.contribution)

    def run(self) -> list[Operation | None]:
        """Returns the ops whose results are proportional to the exponentials."""
        found = self.found
        for op in found.dependents:
            is_reached = any(behind_casts(value) in self.tensors for value in op.operands)
            if is_reached and isinstance(op, linalg.StructuredOp) and len(op.results) == 1:
                self._visit(op)
        found.tops = [value for value, (fact, _) in self.tensors.items() if fact.role is _Role.TOP]
        needed = list(found.sums)
        for op in needed:
            found.factors += self.factors[op]
            sources = (behind_casts(value) for value in op.inputs)
            earlier = [v.op for v in sources if v in self.tensors and v not in found.tops]
            needed += [
                each for each in earlier if isinstance(each, linalg.StructuredOp) and each not in needed
            ]
        found.weights = sorted(needed[len(found.sums) :], key=program_order)
        return [value.op for value, (fact, _) in self.tensors.items() if fact.role in _PROPORTIONAL]

    def _visit(self, op: linalg.StructuredOp) -> None:
        loops = self._known_loops(op)
        if loops is None or not ir.is_effect_free(op) or any(scalar.regions for scalar in op.body.block):
            return
        if self.found.key in loops or op.num_loops == len(loops):
            self._classify(op, loops)
            return
        for loop in range(op.num_loops):  # only the minuend tells which loop runs along the key
            if loop not in loops.values() and self._classify(op, {**loops, self.found.key: loop}):
                return

    def _known_loops(self, op: linalg.StructuredOp) -> Loops | None:
        loops: Loops = {}
        for value, map in zip(op.inputs, op.input_maps):
            if (source := behind_casts(value)) in self.tensors:
                own = loops_through(map, self.tensors[source][1])
                if own is None or any(loops.setdefault(axis, loop) != loop for axis, loop in own.items()):
                    return None
        is_complete = set(self.found.rows) <= loops.keys() and len(set(loops.values())) == len(loops)
        return loops if is_complete else None

    def _classify(self, op: linalg.StructuredOp, loops: Loops) -> bool:
        """Says whether the op has a role."""
        found, facts = self.found, self._facts(op, loops)
        axes = axes_through(op.init_maps[0], loops)
        if writes_each_element_once(op) and op.num_loops == len(loops):
            fact = facts.get(op.yielded[0], _OTHER)
            is_like_maximum = (
                axes == found.rows and op.result.type.element is found.maximum.result.type.element
            )
            if found.key in loops:
                has_role = fact.role in (_Role.SHIFTED, _Role.WEIGHT, _Role.DIVIDED)
            else:
                has_role = fact.role is _Role.TOP and is_like_maximum
            if has_role:
                self.tensors[op.result], found.loops[op] = (fact, axes), loops
            return has_role
        term = self._summed_term(op, loops, axes)
        fact = _OTHER if term is None else facts.get(term, _OTHER)
        if fact.role is _Role.WEIGHT and (not found.sums or fact.is_guarded == found.is_guarded):
            found.sums.append(op)
            found.is_guarded = fact.is_guarded
        elif fact.division is not None and fact.division[0] in (op, *(behind_casts(v).op for v in op.inputs)):
            found.divisions.append(Division(op, *fact.division))
        else:
            return False
        found.loops[op] = loops
        return True

    def _summed_term(self, op: linalg.StructuredOp, loops: Loops, axes: _Axes) -> Value | None:
        found = self.found
        keeps_rows = op.init_maps[0].is_projected_permutation() and set(found.rows) == set(axes) - {None}
        if found.key in loops and keeps_rows and op.inits[0].op not in found.dependents:
            with suppress(Refusal):
                combiner = reduction_combiner(op, 0)
                return combiner.contribution if isinstance(combiner.op, arith.AddF) else None
        return None

    def _facts(self, op: linalg.StructuredOp, loops: Loops) -> dict[Value, _Fact]:
        facts, forms = {op.init_args[0]: _OTHER}, self._forms(op, loops)
        self.factors[op] = []
        for value, map, argument in zip(op.inputs, op.input_maps, op.body.block.args):
            if (source := behind_casts(value)) in self.tensors:
                facts[argument] = self.tensors[source][0]
            elif value.op not in self.found.dependents:
                facts[argument] = _FREE
            else:
                is_per_row = set(map.used_dims()) <= {loops[axis] for axis in self.found.rows}
                facts[argument] = _Fact(_Role.ROW) if is_per_row else _OTHER
        for scalar in op.body.block.without_terminator():
            for value in scalar.operands:
                if value not in facts:
                    facts[value] = _OTHER if value.op in self.found.dependents else _FREE
            facts |= dict.fromkeys(scalar.results, self._fact(op, scalar, facts, forms))
        return facts

    def _fact(
        self,
        op: linalg.StructuredOp,
        scalar: Operation,
        facts: Mapping[Value, _Fact],
        forms: Mapping[Value, int],
    ) -> _Fact:
        given = [facts[value] for value in scalar.operands]
        roles = [fact.role for fact in given]
        if all(role is _Role.FREE for role in roles):
            return _FREE
        if isinstance(scalar, arith.ExtF) or (isinstance(scalar, arith.TruncF) and roles[0] in _PROPORTIONAL):
            return given[0]
        if isinstance(scalar, arith.SubF) and roles == [_Role.FREE, _Role.TOP]:
            return given[1]._replace(role=_Role.SHIFTED) if forms.get(scalar.lhs, -1) == self.term else _OTHER
        if isinstance(scalar, math_dialect.Exp) and roles == [_Role.SHIFTED]:
            return given[0]._replace(role=_Role.WEIGHT)
        if isinstance(scalar, arith.MulF | arith.DivF):
            for position in (0, 1) if isinstance(scalar, arith.MulF) else (0,):
                if roles[position] in _PROPORTIONAL:
                    other = scalar.operands[1 - position]
                    return self._scaled(op, scalar, given[position], Scalar(op, other), facts[other])
        if _Role.TOP in roles and (top := _guarded(op, scalar, facts)):
            return top
        is_per_row = all(
            role in (_Role.ROW, _Role.TOP) or number_in(op, value) is not None
            for role, value in zip(roles, scalar.operands)
        )
        return _Fact(_Role.ROW) if is_per_row else _OTHER

    def _scaled(
        self, op: linalg.StructuredOp, scalar: Operation, weight: _Fact, other: Scalar, its: _Fact
    ) -> _Fact:
        if its.role is _Role.ROW and weight.role is _Role.WEIGHT:
            return weight._replace(role=_Role.DIVIDED, division=(op, scalar, other.value))
        if its.role is not _Role.FREE:
            return _OTHER
        if isinstance(scalar, arith.MulF):
            self.factors[op].append(other)
            return weight
        divisor = number_in(*other)
        return weight if divisor and math.isfinite(divisor) else _OTHER

    def _forms(self, op: linalg.StructuredOp, loops: Loops) -> dict[Value, int]:
        """Values of two bodies that get the same number are equal at each point of the axes."""
        forms: dict[Value, int] = {}
        axis_of = {loop: axis for axis, loop in loops.items()}

        def number(form: Hashable) -> int:
            return self.numbers.setdefault(form, len(self.numbers))

        for value, map, argument in zip(op.inputs, op.input_maps, op.body.block.args):
            place = tuple(
                axis_of.get(e.value, op) if e.is_dim else op if e.has_dims else e for e in map.results
            )
            forms[argument] = number((self._identity(value), place))
        for scalar in op.body.block.without_terminator():
            operands = [forms[v] if v in forms else number(v.constant or v) for v in scalar.operands]
            for result in scalar.results:
                if isinstance(scalar, linalg.Index):
                    forms[result] = number(("axis", axis_of.get(scalar.dim, op)))
                elif isinstance(scalar, arith.ExtF):
                    forms[result] = operands[0]
                else:
                    forms[result] = number(
                        (scalar.name, result.index, result.type, *scalar.attrs.items(), *operands)
                    )
        return forms

    def _identity(self, value: Value) -> Hashable:
        """Tiling takes a slice for each use."""
        value = behind_casts(value)
        if not isinstance(part := value.op, tensor.ExtractSlice):
            return value
        lists = [tuple(map(self.indices.of, each)) for each in part.mixed_lists]
        return self._identity(part.whole), value.type.rank, *lists


_PROPORTIONAL = (_Role.WEIGHT, _Role.DIVIDED)


def _guarded(op: linalg.StructuredOp, scalar: Operation, facts: Mapping[Value, _Fact]) -> _Fact | None:
    """For an op that gives the maximum, but perhaps a finite number where that is -inf."""
    if isinstance(scalar, arith.MaximumF):
        for top, other in (scalar.operands, scalar.operands[::-1]):
            if facts[top].role is _Role.TOP and number_in(op, other) == -math.inf:
                return facts[top]
    if isinstance(scalar, arith.Select) and (test := scalar.condition.defined_by(arith.CmpF)):
        top, stand_in = scalar.false_value, number_in(op, scalar.true_value)
        is_test = test.predicate == "oeq" and test.lhs is top and number_in(op, test.rhs) == -math.inf
        if is_test and facts[top].role is _Role.TOP and stand_in is not None and math.isfinite(stand_in):
            return _Fact(_Role.TOP, is_guarded=True)
    return None


def _is_used_only_by(op: Operation, users: set[Operation]) -> bool:
    return all(user in users for result in op.results for user in users_of(result))


def _replaced_ops(found: Rescaling) -> set[Operation]:
    """Those that nothing needs once the sums are computed in parts."""
    replaced: set[Operation] = {found.maximum, *found.sums, *(each.sum for each in found.divisions)}
    for op in sorted(found.loops, key=program_order, reverse=True):
        if _is_used_only_by(op, replaced):
            replaced.add(op)
    return replaced


def _add_feeders(found: Rescaling, replaced: set[Operation]) -> None:
    """The producers that run along the key, and that only such ops need."""
    waiting = [op for op in found.loops if op in replaced and found.key in found.loops[op]]
    seen = set(waiting)
    while waiting:
        op = max(waiting, key=program_order)
        waiting.remove(op)
        if op not in found.loops:
            loops = _feeding_loops(op, found, replaced)
            if loops is None:
                continue
            assert isinstance(op, linalg.StructuredOp)
            found.loops[op] = loops
            found.feeders.insert(0, op)
            replaced.add(op)
        assert isinstance(op, linalg.StructuredOp)
        for producer in (behind_casts(value).op for value in op.inputs):
            if producer is not None and producer not in seen and producer not in found.loops:
                seen.add(producer)
                waiting.append(producer)


def _feeding_loops(op: Operation, found: Rescaling, replaced: set[Operation]) -> Loops | None:
    if not isinstance(op, linalg.StructuredOp) or op.parent is not found.maximum.parent:
        return None
    if len(op.results) != 1 or op in found.dependents or not _is_used_only_by(op, replaced):
        return None
    readings = {
        axes_through(map, found.loops[user]) if map.is_projected_permutation() else ()
        for user in users_of(op.result)
        if isinstance(user, linalg.StructuredOp)
        for value, map in zip(user.operands, user.indexing_maps)
        if behind_casts(value) is op.result
    }
    is_an_init = any(
        behind_casts(init) is op.result for user in users_of(op.result) for init in getattr(user, "inits", ())
    )
    loops = loops_through(op.init_maps[0], readings.pop()) if len(readings) == 1 else None
    if loops is None or is_an_init or found.key not in loops or not ir.is_effect_free(op):
        return None
    # A product that is the same for many rows, such as the keys' projection, is better off by itself.
    return loops if not op.reduction_dims or len(loops) == found.maximum.num_loops else None
