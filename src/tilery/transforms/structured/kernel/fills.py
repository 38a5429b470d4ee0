"""Finds the fills that a kernel can take over."""

from __future__ import annotations

from tilery.analysis.aliasing.views import memory_of
from tilery.dialects import linalg
from tilery.ir import Effect, all_effects, is_memref

_FURTHEST_FILL = 64  # ops to look back over


def leading_fills(op: linalg.StructuredOp) -> dict[int, linalg.Fill]:
    """By output, the fills that come just before the op and set all of it. The kernel starts from them."""
    fills: dict[int, linalg.Fill] = {}
    other = op.prev
    if not all(map.is_projected_permutation() for map in op.init_maps):
        return fills
    touched = [memory_of(v) for nested in op.walk() for v in nested.operands if is_memref(v.type)]
    for _ in range(_FURTHEST_FILL):
        if other is None:
            break
        current, other = other, other.prev
        if isinstance(current, linalg.Fill) and op.inits.count(current.inits[0]) == 1:
            i, value = op.inits.index(current.inits[0]), current.inputs[0]
            if (
                i in fills
                or value.type is not op.init_args[i].type
                or touched.count(memory_of(op.inits[i])) > 1
            ):
                break
            fills[i] = current
        elif (effects := all_effects(current)) is None or any(e is not Effect.ALLOCATE for e, _ in effects):
            break
    return fills
