"""Where the code that an op needs can go."""

from __future__ import annotations

from tilery.dialects import scf, vector
from tilery.ir import Operation


def statement_of(op: Operation) -> Operation:
    """The op before which code for `op` goes: no other op may join it in a mask or a forall's terminator."""
    parent = op.parent_op
    return parent if isinstance(parent, vector.Mask | scf.InParallel) else op
