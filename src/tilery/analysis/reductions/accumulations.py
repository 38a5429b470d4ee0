"""Recognizes how a structured op's body accumulates, so that a reduction can be computed in parts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from tilery import ir
from tilery.analysis.loop_roles import revisiting_loops
from tilery.dialects import arith, linalg, vector
from tilery.dialects import math as math_dialect
from tilery.ir import Attribute, Operation, Refusal, Type, Value

# By op: the kind of combination, in the vector dialect's words.
_KINDS = vector.KIND_OF | dict.fromkeys((arith.SubI, arith.SubF, math_dialect.Fma), "add")
# Where the accumulator may come among the operands, if not in either of two places.
ACCUMULATOR_POSITION: dict[type[Operation], int] = {arith.SubI: 0, arith.SubF: 0, math_dialect.Fma: 2}


def neutral_element(kind: str, type: Type, fastmath: frozenset[str] = arith.NO_FLAGS) -> Attribute:
    """The value that changes nothing when combined. `fastmath` rules out NaN or the infinities."""
    if isinstance(type, ir.ShapedType):
        lane = ir.scalar_of(neutral_element(kind, type.element, fastmath))
        assert lane is not None
        return ir.DenseElements.of([lane], type)
    if kind in ("add", "or", "xor", "maxui"):
        return ir.number(0, type)
    if kind in ("mul", "and", "minui"):
        return ir.number(1 if kind == "mul" else -1, type)
    is_max = kind.startswith("max")
    if not isinstance(type, ir.FloatType):
        least = -(2 ** (type.bits - 1))
        return ir.number(least if is_max else -least - 1, type)
    sign = 1 << (type.bits - 1) if is_max else 0
    if kind.endswith("numf") and "nnan" not in fastmath:
        return ir.FloatAttr(type.format.encode(math.nan) | sign, type)
    infinity = type.format.encode(math.inf)
    has_infinity = math.isinf(type.format.decode(infinity))
    while not math.isfinite(type.format.decode(infinity)) and ("ninf" in fastmath or not has_infinity):
        infinity -= 1  # down to the greatest finite value
    return ir.FloatAttr(infinity | sign, type)


def fastmath_of(op: Operation) -> frozenset[str]:
    return getattr(op, "fastmath", None) or arith.NO_FLAGS


def combiner_kind(op: Operation | None) -> str | None:
    return _KINDS.get(type(op)) if op is not None else None


class Accumulation(NamedTuple):
    """A result that is its accumulator combined, associatively and commutatively, with other values."""

    kind: str
    ops: list[Operation]  # all that lie between the accumulator and the yield

    @property
    def neutral(self) -> Attribute:
        flags = [fastmath_of(op) for op in self.ops if combiner_kind(op)]
        return neutral_element(self.kind, self.ops[0].result.type, frozenset().union(*flags))


class Combiner(NamedTuple):
    """A result that is `op` of the accumulator and `contribution`; if `negated`, `op` subtracts that."""

    op: Operation
    kind: str
    contribution: Value
    negated: bool
    neutral: Attribute


def dependents(values: Sequence[Value]) -> dict[Operation, None]:
    """The ops of the values' block that use them, however indirectly, in order. Not the terminator."""
    if not values:
        return {}
    block, found = values[0].block, set()
    stack = list(values)
    while stack:
        for user in stack.pop().users:
            op = block.ancestor_of(user)
            if op is not None and op not in found and op is not block.last:
                found.add(op)
                stack += op.results
    return dict.fromkeys(op for op in block if op in found)


def accumulation(op: linalg.StructuredOp, result_index: int) -> Accumulation:
    """Raises a Refusal that says why, if the order of the result's updates matters."""
    accumulator, yielded = op.init_args[result_index], op.yielded[result_index]
    chain = dependents([accumulator])
    running = {accumulator, *(result for link in chain for result in link.results)}
    if yielded not in running or not chain:
        raise op.refusal(f"result #{result_index} is not accumulated: it keeps only the last value written")
    if any(value in running for i, value in enumerate(op.yielded) if i != result_index):
        raise op.refusal(f"the running value of result #{result_index} goes into another result")
    others = dependents(
        [a for i, a in enumerate(op.init_args) if i != result_index and revisiting_loops(op, i)]
    )
    if any(link in others for link in chain):
        raise op.refusal(f"result #{result_index} depends on the running value of another result")
    first: Operation | None = None
    for link in chain:
        positions = [i for i, operand in enumerate(link.operands) if operand in running]
        if isinstance(link, arith.Select) and positions == [1, 2]:
            continue
        if combiner_kind(link) is None:
            raise op.refusal(
                f"the accumulator goes through {link.name}, which is not known to be associative"
            )
        if len(positions) != 1 or positions[0] != ACCUMULATOR_POSITION.get(type(link), positions[0]):
            raise op.refusal(f"the accumulator is not used associatively by {link.name}")
        first = first or link
        if combiner_kind(link) != combiner_kind(first):
            raise op.refusal(f"the accumulator goes through both {first.name} and {link.name}")
    if first is None:
        raise op.refusal(f"result #{result_index} is not accumulated: nothing is combined with it")
    return Accumulation(_KINDS[type(first)], list(chain))


def accumulations_of(op: linalg.StructuredOp) -> list[Accumulation] | None:
    """None unless every result may be accumulated in any order."""
    with suppress(Refusal):
        return [accumulation(op, i) for i in range(len(op.inits))]
    return None


def reduction_combiner(op: linalg.StructuredOp, result_index: int) -> Combiner:
    """The one binary op that updates a result. Raises a Refusal that says why, if there is none."""
    found = accumulation(op, result_index)
    combiner = found.ops[0]
    if len(found.ops) != 1 or len(combiner.operands) != 2:
        raise op.refusal(f"result #{result_index} is not updated by a single op of two operands")
    contribution = next(value for value in combiner.operands if value is not op.init_args[result_index])
    return Combiner(combiner, found.kind, contribution, type(combiner) in ACCUMULATOR_POSITION, found.neutral)
