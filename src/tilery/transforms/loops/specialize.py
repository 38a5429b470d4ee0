"""Gives a loop whose bound is a minimum a version for when the constant in it decides."""

from __future__ import annotations

from tilery.dialects import affine, arith, scf
from tilery.ir import Index, Value, constant_int, types_of
from tilery.rewrite import Rewriter


def _usual_bound(bound: Index) -> int | None:
    minimum = bound.defined_by(affine.Min) if isinstance(bound, Value) else None
    constants = [result.value for result in minimum.map.results if result.is_constant] if minimum else []
    return min(constants, default=None)


def specialize(rewriter: Rewriter, loop: scf.For | scf.Parallel) -> None:
    usual = [_usual_bound(bound) for bound in loop.upper_bounds]
    if not any(usual) or any(u is None and constant_int(b) is None for u, b in zip(usual, loop.upper_bounds)):
        raise loop.refusal("not all of its upper bounds are constants or minimums with a constant")
    here, condition = rewriter.before(loop), None
    constants: dict[Value, Value] = {}
    for bound, number in zip(loop.upper_bounds, usual):
        if isinstance(bound, Value) and number is not None:
            constants[bound] = arith.constant(here, number)
            condition = arith.all_of(here, [condition, arith.compare(here, "eq", bound, constants[bound])])
    assert condition is not None
    choice = scf.If.build(here, condition, types_of(loop.results), with_else=True)
    for region, mapping in zip(choice.regions, (constants, {})):
        end = region.block.terminator
        end.set_operands(rewriter.before(end).clone(loop, mapping).results)
    rewriter.replace(loop, choice)
