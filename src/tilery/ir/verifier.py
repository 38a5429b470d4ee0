"""Checks that IR is well formed: each op's fields and structure first, then its own rules."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter

from tilery.ir.attributes import DenseArray, StringAttr
from tilery.ir.declaration import Op
from tilery.ir.diagnostics import Error, plural
from tilery.ir.dominance import Dominance
from tilery.ir.fields import REQUIRED, Segment, ValueField
from tilery.ir.operation import Block, Operation, Trait, types_of
from tilery.ir.symbols import symbol_name
from tilery.ir.types import I32, Type

# What an op's own code raises when it meets a fault that nobody thought to check for.
UNFORESEEN = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    StopIteration,
    TypeError,
    ValueError,
)
_type_of = attrgetter("type")


def malformed(op: Operation, cause: Exception) -> Error:
    return op.error(f"is malformed: its operands, attributes and types don't fit together ({cause})")


def verify(root: Operation) -> None:
    """Raises an Error for the first fault in `root` or anything nested in it."""
    ops = root.walk(Op)
    dominance = Dominance()
    op, sound = root, set()
    try:
        for op in ops:
            if op.regions or op.successors:
                _verify_fields(op)
            elif (signature := _signature(op)) not in sound:
                _verify_fields(op)
                sound.add(signature)
            if op.successors or op.parents or op.traits & (Trait.TERMINATOR | Trait.SYMBOL):
                _verify_placement(op)
        for op in ops:
            _verify_reach(op, dominance)
            op.verify()
    except Error as error:
        error.location = error.location or op.loc
        raise
    except UNFORESEEN as cause:
        raise malformed(op, cause) from cause


def _signature(op: Op) -> tuple[object, ...]:
    """All that the checks of the fields depend on, for an op without regions or successors."""
    return type(op), len(op.results), *map(_type_of, op.operands + op.results), *op.attrs.items()


def verify_inputs(op: Op) -> None:
    """Checks the operands and attributes: all that inferring the result types relies on."""
    schema = op.schema
    if op.traits & Trait.UNKNOWN:
        return
    for attr in schema.attrs:
        value = op.attrs.get(attr.key)
        if value is None:
            if attr.default is REQUIRED:
                raise op.error(f"requires attribute '{attr.key}'")
        elif not attr.kind.accepts(value):
            raise op.error(f"needs '{attr.key}' to be {attr.kind.description}, but it is {_brief(value)}")
    _verify_count(op, schema.operands, len(op.operands), "operand")
    _verify_constraints(op, schema.operands)


def _brief(value: object) -> str:
    text = str(value)
    return text if len(text) <= 200 else text[:200] + "..."


def _verify_count(op: Op, group: Sequence[Segment], count: int, noun: str) -> None:
    if group and group[0].span is None:
        key = group[0].sizes_attribute
        sizes = op.attrs.get(key)
        if not isinstance(sizes, DenseArray) or sizes.element is not I32 or len(sizes.values) != len(group):
            raise op.error(f"requires '{key}' to be an array of {plural(len(group), 'i32 value')}")
        if sum(sizes.values) != count:
            raise op.error(f"has {plural(count, noun)}, but '{key}' adds up to {sum(sizes.values)}")
        for field, size in zip(group, sizes.values):
            if size < 0 or not (field.variadic or size == 1 or (field.optional and size == 0)):
                raise op.error(f"can't have {plural(size, 'value')} for '{field.name}'")
        return
    most = len(group)
    if count == most:
        return
    least = sum(not (field.variadic or field.optional) for field in group)
    if count < least or (count > most and not any(field.variadic for field in group)):
        bound = "at least " if count < least else "at most "
        if least == most:
            bound = ""
        raise op.error(f"expects {bound}{plural(least if count < least else most, noun)}, but has {count}")


def _verify_constraints(op: Op, group: Sequence[ValueField]) -> None:
    for field in group:
        for value in field.items(op):
            if not field.constraint.accepts(value.type) or field.fixed_type not in (None, value.type):
                wanted = field.fixed_type or field.constraint.description
                raise op.error(
                    f"needs {field.sort[:-1]} '{field.name}' to be {wanted}, but it is {value.type}"
                )


def _verify_fields(op: Op) -> None:
    verify_inputs(op)
    schema = op.schema
    if not op.traits & Trait.UNKNOWN:
        _verify_count(op, schema.results, len(op.results), "result")
        _verify_constraints(op, schema.results)
        if op.regions or schema.regions:
            _verify_count(op, schema.regions, len(op.regions), "region")
        if op.successors or schema.successors:
            _verify_count(op, schema.successors, len(op.successors), "successor")
        for group in (schema.operands, schema.results):
            for field in group:
                if field.like or field.rule:
                    _verify_related_types(op, field)
    if op.regions:
        _verify_regions(op)


def _verify_related_types(op: Op, field: ValueField) -> None:
    actual = types_of(field.items(op))
    if field.optional and not actual:
        return
    required = field.required_types(op)
    if required is None:
        return
    expected = (required,) * len(actual) if isinstance(required, Type) else tuple(required)
    if actual != expected:
        reason = f" to match '{field.like}'" if field.like else ""
        wanted, found = (", ".join(map(str, types)) or "empty" for types in (expected, actual))
        raise op.error(f"needs {field.sort[:-1]} '{field.name}' to be {wanted}{reason}, but it is {found}")


def _verify_regions(op: Op) -> None:
    for field in op.schema.regions:
        for region in field.items(op):
            if field.blocks is not None and len(region.blocks) not in field.blocks:
                allowed = " or ".join(map(str, field.blocks))
                found = plural(len(region.blocks), "block")
                raise op.error(f"has {found} in region '{field.name}', which must have {allowed}")
            if not field.terminator:
                continue
            for block in region.blocks:
                if block.last is None or block.last.name != field.terminator:
                    raise op.error(f"needs region '{field.name}' to end with '{field.terminator}'")
    for region in op.regions:
        needs_terminator = len(region.blocks) > 1 or not op.traits & (Trait.NO_TERMINATOR | Trait.UNKNOWN)
        if not needs_terminator:
            continue
        for block in region.blocks:
            if block.last is None:
                raise op.error("has an empty block, which needs at least a terminator")
            if not block.last.traits & (Trait.TERMINATOR | Trait.UNKNOWN):
                raise block.last.error("ends a block, but is not a terminator")
    if op.traits & Trait.SYMBOL_TABLE and op.regions[0].blocks:
        _verify_unique_symbols(op.regions[0].block)


def _verify_unique_symbols(block: Block) -> None:
    seen: dict[str, Operation] = {}
    for op in block:
        name = symbol_name(op)
        if name is not None and seen.setdefault(name, op) is not op:
            error = Error(f"redefinition of symbol @{name}", op.loc)
            raise error.note("the first definition is here", seen[name].loc)


def _verify_placement(op: Op) -> None:
    if op.next is not None and (op.traits & Trait.TERMINATOR or op.successors):
        raise op.error("must be the last op of its block")
    for block in op.successors:
        if block.parent is None or block.parent is not op.block.parent:
            raise op.error("branches to a block of another region")
        if block is block.parent.block:
            raise op.error("branches to the entry block, which can have no predecessors")
    if op.parents and (op.parent_op is None or op.parent_op.name not in op.parents):
        raise op.error(f"must be directly inside {' or '.join(map(repr, op.parents))}")
    if op.traits & Trait.SYMBOL and "sym_name" in op.attrs:
        visibility = op.attrs.get("sym_visibility")
        if visibility not in (None, *map(StringAttr, ("public", "private", "nested"))):
            raise op.error(f"has the visibility {visibility}, but it must be public, private or nested")
        parent = op.parent_op
        if parent is not None and not parent.traits & (Trait.SYMBOL_TABLE | Trait.UNKNOWN):
            raise op.error(f"defines a symbol, but '{parent.name}' is not a symbol table")


def _verify_reach(op: Operation, dominance: Dominance) -> None:
    block = op.parent
    if block is not None and not block.ordered:
        block.renumber()
    for value in op.operands:
        definer = value.op
        if block is not None and (
            value.block is block if definer is None else definer.parent is block and definer.order < op.order
        ):
            continue
        if definer is not None and definer.parent is None:
            i = op.operands.index(value)
            raise op.error(f"has as operand #{i} the result of a '{definer.name}' that is in no block")
        if not dominance.reaches(value, op):
            error = op.error(
                f"uses operand #{op.operands.index(value)} where its definition does not dominate it"
            )
            raise error.note("the definition is here", value.owner.loc if value.owner else None)
        holder = value.block.parent_op
        for ancestor in op.ancestors():
            if ancestor is holder:
                break
            if ancestor.traits & Trait.ISOLATED:
                raise op.error(f"uses a value from outside '{ancestor.name}', which is isolated from above")
