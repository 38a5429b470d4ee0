"""Decides which ops a PDL pattern matches, by unification with backtracking."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tilery.dialects import pdl
from tilery.ir import Error, Op, Operation, TypedAttr, Value, types_of

Bindings = dict[Value, Any]
"""What each of the pattern's variables stands for. A range is a tuple."""


class _Mismatch(Exception):
    pass


def matches(pattern: pdl.Pattern, candidates: Iterable[Operation]) -> list[Operation]:
    """The candidates that can be the pattern's root."""
    for constraint in pattern.walk(pdl.ApplyNativeConstraint):
        error = Error(f"the pattern needs the native constraint '{constraint.function}', which Tilery lacks")
        raise error.note("it is used here", constraint.loc)
    wanted = [op for op in pattern.body.block if isinstance(op, pdl.Operation)]
    root = _root(pattern, wanted)
    return [op for op in candidates if _is_match(root, op, wanted)]


def _root(pattern: pdl.Pattern, wanted: Sequence[pdl.Operation]) -> Value:
    rewrite = pattern.body.block.terminator
    assert isinstance(rewrite, pdl.Rewrite)
    return rewrite.root or wanted[-1].result


def _is_match(root: Value, op: Operation, wanted: Sequence[pdl.Operation]) -> bool:
    """Follows operands from the root; an op of the pattern that this doesn't reach is sought among users."""
    choices: list[tuple[Bindings, Value, Operation]] = [({}, root, op)]
    while choices:
        bindings, variable, candidate = choices.pop()
        try:
            bindings = _unify(dict(bindings), variable, candidate)
        except _Mismatch:
            continue
        pending = [each for each in wanted if each.result not in bindings]
        if not pending:
            return True
        for each in pending:
            if (users := _users_of_a_bound_operand(each, bindings)) is not None:
                choices += ((bindings, each.result, user) for user in users)
                break
    return False


def _users_of_a_bound_operand(wanted: pdl.Operation, bindings: Bindings) -> list[Operation] | None:
    for variable in wanted.operand_values:
        known = bindings.get(variable)
        if known is None and isinstance(variable.op, pdl.Projection) and variable.op.source in bindings:
            try:
                known = _projected(variable.op, bindings[variable.op.source])
            except _Mismatch:
                return []
        if known:
            return list((known[0] if isinstance(known, tuple) else known).users)
    return None


def _unify(bindings: Bindings, variable: Value, entity: Any) -> Bindings:
    stack = [(variable, entity)]
    while stack:
        variable, entity = stack.pop()
        if variable not in bindings:
            bindings[variable] = entity
            stack += _consequences(variable.op, entity)
        else:
            _require(bindings[variable] == entity)
    return bindings


def _require(holds: object) -> None:
    if not holds:
        raise _Mismatch


def _consequences(definition: Operation | None, entity: Any) -> Iterator[tuple[Value, Any]]:
    """Checks what the variable's definition demands of the entity, and gives the bindings that follow."""
    if isinstance(definition, pdl.Operation):
        _require(definition.op_name in (None, entity.name))
        yield from _aligned(definition.operand_values, _groups(entity, "operands"))
        yield from _aligned(definition.type_values, [types_of(group) for group in _groups(entity, "results")])
        for name, variable in zip(definition.attribute_value_names, definition.attribute_values):
            _require(name in entity.attrs)
            yield variable, entity.attrs[name]
    elif isinstance(definition, pdl.Projection):
        first = next(iter(entity), None) if isinstance(entity, tuple) else entity
        _require(first is not None and first.op is not None and _projected(definition, first.op) == entity)
        yield definition.source, first.op  # type: ignore[union-attr]
    elif isinstance(definition, pdl.Operand | pdl.Operands) and definition.value_type is not None:
        yield definition.value_type, types_of(entity) if isinstance(entity, tuple) else entity.type
    elif isinstance(definition, pdl.Attribute):
        _require(definition.value in (None, entity))
        if definition.value_type is not None:
            _require(isinstance(entity, TypedAttr))
            yield definition.value_type, entity.value_type
    elif isinstance(definition, pdl.Type):
        _require(definition.constant_type in (None, entity))
    elif isinstance(definition, pdl.Types):
        _require(definition.constant_types in (None, entity))


def _groups(op: Operation, sort: str) -> list[tuple[Value, ...]]:
    """The operands or results: in groups if the op records segment sizes, or else one by one."""
    fields = getattr(op.schema, sort) if isinstance(op, Op) else ()
    if fields and fields[0].span is None:
        return [field.items(op) for field in fields]
    return [(value,) for value in getattr(op, sort)]


def _aligned(variables: Sequence[Value], groups: Sequence[tuple[Any, ...]]) -> Iterator[tuple[Value, Any]]:
    """Shares items out: one for each single variable, and the rest, or a group each, for the ranges."""
    ranges = [i for i, variable in enumerate(variables) if isinstance(variable.type, pdl.RangeType)]
    if len(ranges) < 2:
        items = tuple(item for group in groups for item in group)
        groups = [(item,) for item in items]
        if ranges:
            start, end = ranges[0], len(items) - (len(variables) - ranges[0] - 1)
            _require(start <= end)
            groups = [*groups[:start], items[start:end], *groups[end:]]
    _require(len(groups) == len(variables))
    for i, (variable, group) in enumerate(zip(variables, groups)):
        _require(i in ranges or len(group) == 1)
        yield variable, group if i in ranges else group[0]


def _projected(projection: pdl.Projection, op: Operation) -> Value | tuple[Value, ...]:
    assert isinstance(projection, pdl.Result | pdl.Results)
    if projection.index is None:
        return op.results
    groups = _groups(op, "results") if isinstance(projection, pdl.Results) else [(r,) for r in op.results]
    _require(0 <= projection.index < len(groups))
    group = groups[projection.index]
    if projection.result.type is pdl.VALUES:
        return group
    _require(len(group) == 1)
    return group[0]
