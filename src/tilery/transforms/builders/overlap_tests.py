"""Builds the run-time tests of what an op requires of its memrefs' addresses."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from tilery.affine import AffineMap
from tilery.analysis.aliasing.requirements import Requirement
from tilery.dialects import affine, arith, memref, scf
from tilery.dialects.memref import layouts
from tilery.dialects.tilery.addresses import Apart, OneToOne
from tilery.ir import I1, Operation, Value
from tilery.rewrite import Rewriter


def test_one(rewriter: Rewriter, op: Operation, requirement: Requirement) -> Value:
    """Whether it holds. The rewriter inserts before `op`, in which the memrefs are used."""
    values = []
    for value in requirement.memrefs:
        if not value.is_defined_inside(op):
            values.append(value)
        elif isinstance(value.op, memref.GetGlobal):
            values.append(rewriter.clone(value.op).result)
        else:
            return arith.constant(rewriter, 0, I1)
    if len(values) == 1:
        return rewriter.value(OneToOne(values[0]))
    first, second = values
    if requirement.axes:
        order = AffineMap.projection(len(requirement.axes), requirement.axes)
        type = layouts.transposed_type(second.type, requirement.axes)
        second = rewriter.value(memref.Transpose(second, order, result=type))
    return rewriter.value(Apart(first, second, or_same=requirement.or_same))


def test_all(rewriter: Rewriter, op: Operation, requirements: Collection[Requirement]) -> Value:
    """For tiles in a loop, a test of the whole memrefs before the loop usually settles it."""
    loop = None
    wholes = {each.of_wholes(): None for each in requirements}
    for outer in (each for each in op.ancestors() if isinstance(each, scf.Loop | affine.For)):
        if not any(value.is_defined_inside(outer) for each in wholes for value in each.memrefs):
            loop = outer
    if loop is None or wholes.keys() == set(requirements):
        return _conjunction(rewriter, op, requirements)
    (holds,) = scf.branch(
        rewriter,
        _conjunction(rewriter.before(loop), loop, wholes),
        [I1],
        lambda arm: [arith.constant(arm, 1, I1)],
        lambda arm: [_conjunction(arm, op, requirements)],
    )
    return holds


def _conjunction(rewriter: Rewriter, op: Operation, requirements: Iterable[Requirement]) -> Value:
    condition = arith.all_of(rewriter, [test_one(rewriter, op, each) for each in requirements])
    return condition or arith.constant(rewriter, 1, I1)
