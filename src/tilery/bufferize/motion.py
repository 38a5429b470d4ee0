"""Moves the computation of a few values up to where they are needed."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from tilery.ir import INDEX, Operation, Value, is_pure
from tilery.rewrite import Rewriter

_MOST_OPS_MOVED = 64


def is_index_arithmetic(op: Operation) -> bool:
    return not op.regions and all(result.type is INDEX for result in op.results) and is_pure(op)


def is_available(value: Value, point: Operation) -> bool:
    holder = value.block.ancestor_of(point)
    return holder is not None and (value.op is None or value.op.is_before(holder))


def make_available(
    rewriter: Rewriter,
    values: Iterable[Value],
    point: Operation,
    is_movable: Callable[[Operation], bool] = is_index_arithmetic,
) -> bool:
    """Moves the ops that compute the values to just before `point`. If any can't move, none does."""
    order: dict[Operation, None] = {}  # each op comes after those that it needs
    pending = [(value, False) for value in values]
    most = len(pending) + _MOST_OPS_MOVED
    while pending:
        value, is_ready = pending.pop()
        op = value.op
        if is_ready and op is not None:
            order[op] = None
        elif op not in order and not is_available(value, point):
            if op is None or op is point or not is_movable(op) or len(order) + len(pending) > most:
                return False
            pending += [(value, True), *((operand, False) for operand in op.operands)]
    for op in order:
        rewriter.before(point).insert(op)
    return True
