"""The cf dialect."""

from __future__ import annotations

import numpy as np

from tilery.dialects import cf
from tilery.interpreter.machine import AssertionFailed, Jump, Machine, evaluates


@evaluates(cf.Assert)
def _assert(op: cf.Assert, m: Machine) -> None:
    if not np.all(m[op.arg]):
        raise AssertionFailed(f"assertion failed: {op.msg}")


@evaluates(cf.Branch, cf.CondBranch, cf.Switch)
def _branch(op: cf.BranchLike, m: Machine) -> Jump:
    edge = op.edges[0]
    if isinstance(op, cf.CondBranch) and not m[op.condition]:
        edge = op.edges[1]
    elif isinstance(op, cf.Switch):
        edge = next((case for value, case in op.cases if value == int(m[op.flag])), edge)
    return Jump(edge.block, [m.move(op, value) for value in edge.values])
