"""The attributes through which a schedule names ops, and marks them for Tilery's own passes."""

from __future__ import annotations

from tilery.dialects import linalg
from tilery.ir import IntegerAttr, Operation
from tilery.syntax import kinds

NUMBER = "tilery.op"  # how a schedule names an op
GROUP = "tilery.group"  # on a producer: the number of the op in whose tiles it is computed
GROUP_TILE = "tilery.group_tile"  # on that op: the tile sizes
GUARDED = "tilery.group_guarded"  # on its root: sizes that a guard finds equal give one tile of a producer
VERSIONS = "tilery.versions"
ASSUMED = "tilery.assumed_sizes"  # for each loop, the size to plan for if it is dynamic
SIZES = kinds.array_of(kinds.I64)


def schedulable_ops(root: Operation) -> list[linalg.StructuredOp | linalg.Relayout]:
    return [op for op in root.walk() if isinstance(op, linalg.StructuredOp | linalg.Relayout)]


def number_ops(root: Operation) -> None:
    for number, op in enumerate(schedulable_ops(root)):
        op.attrs[NUMBER] = IntegerAttr(number)
