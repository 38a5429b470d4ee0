"""The part of an op's body that can be computed while an input is packed, once for each of its elements."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from tilery.dialects import linalg
from tilery.ir import Operation, Trait, Value, is_pure


def converted_value(op: linalg.StructuredOp, position: int, kept: Collection[Operation] = ()) -> Value:
    """The last value that the body makes of the input before it mixes in anything that varies more.

    That may take in other inputs, such as a scale for each row. The `kept` ops stay in the body.
    """
    block, loops = op.body.block, set(op.indexing_maps[position].used_dims())
    known = {arg for arg, map in zip(block.args, op.input_maps) if set(map.used_dims()) <= loops}
    for nested in block.without_terminator():
        is_plain = (nested.has(Trait.ELEMENTWISE) or nested.has(Trait.CONSTANT)) and is_pure(nested)
        is_ready = all(value in known or not value.is_defined_inside(op) for value in nested.operands)
        if is_plain and is_ready and len(nested.results) == 1 and nested not in kept:
            known.add(nested.result)
    value = block.args[position]
    while len(value.users) == 1:
        (user,) = value.users
        if not user.results or user.results[0] not in known:
            break
        value = user.result
    return value


def needed_for(op: linalg.StructuredOp, values: Iterable[Value], given: Collection[Value] = ()) -> set[Value]:
    """The values, and those of the body that they are computed from, as far back as the `given` ones."""
    needed: set[Value] = set()
    stack = list(values)
    while stack:
        value = stack.pop()
        if value not in needed and value not in given and value.is_defined_inside(op):
            needed.add(value)
            stack += value.op.operands if value.op is not None else ()
    return needed
