"""What part a structured op plays in a graph."""

from __future__ import annotations

from tilery.dialects import linalg, scf
from tilery.ir import Operation


def is_free(op: linalg.StructuredOp) -> bool:
    """Whether the op is on tensors, and no schedule has planned it or made it a tile."""
    is_planned = any(name.startswith("tilery.") for name in op.attrs)
    is_tile = any(isinstance(outer, scf.For | scf.Forall) for outer in op.ancestors())
    return op.on_tensors and not is_planned and not is_tile


def free_ops(root: Operation) -> list[linalg.StructuredOp]:
    return [op for op in root.walk(linalg.StructuredOp) if is_free(op) and op is not root]


def only_moves_data(op: linalg.StructuredOp) -> bool:
    """A copy, transpose, broadcast or fill."""
    return op.body.block.first is op.body.block.last
