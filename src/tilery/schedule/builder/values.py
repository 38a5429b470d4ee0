"""Turns what the user's Python passes into ops' classes, types and attributes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, TypeVar

from tilery import ir
from tilery.ir import Attribute, Error, Op, Source, Type, registry, suggestion
from tilery.ir.fields import AttrField
from tilery.ir.verifier import UNFORESEEN
from tilery.schedule.builder.caller import mistake
from tilery.syntax import AttributeParser, kinds

OpType = TypeVar("OpType", bound=Op)


def declared_op(name: object, base: type[OpType], what: str, prefix: str = "") -> type[OpType]:
    """The subclass of `base` that is called `name`, with or without the prefix."""
    if not isinstance(name, str):
        raise mistake(f"expected the {what}'s name, but got {name!r}")
    found = ir.lookup_op(prefix + name) or ir.lookup_op(name)
    if found is None or not issubclass(found, base):
        known = [key.removeprefix(prefix) for key in op_names() if issubclass(registry.OPS[key], base)]
        qualified = [key for key in known if key.endswith(f".{name}")]
        hint = f"; did you mean '{qualified[0]}'?" if qualified else suggestion(name, known)
        raise mistake(f"there is no {what} '{name}'{hint}")
    return found


def op_names() -> Iterator[str]:
    for dialect in list(registry.DIALECTS):
        registry.load_dialect(dialect)
    yield from registry.OPS


def plain(value: Any) -> Any:
    """Python's own numbers for NumPy's, and tuples for other sequences."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, bool | str):
        return value
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items()}
    return tuple(map(plain, value)) if isinstance(value, Sequence) else value


def as_type(given: object) -> Type:
    if isinstance(given, Type):
        return given
    if not isinstance(given, str):
        raise Error(f"expected a type or its text, but got {given!r}")
    parser = AttributeParser(Source("", given))
    type = parser.type()
    if parser.token:
        raise Error(f"expected one type, but got {given!r}")
    return type


def as_attributes(values: object) -> dict[str, Attribute]:
    if not isinstance(values, Mapping) or not all(isinstance(name, str) for name in values):
        raise Error(f"expected a dict of attributes by name, but got {values!r}")
    return {name: as_attribute(value) for name, value in values.items()}


def as_attribute(value: object) -> Attribute:
    """None stands for an attribute that has no value."""
    match plain(value):
        case Attribute() as attribute:
            return attribute
        case Type() as type:
            return ir.TypeAttr(type)
        case None:
            return ir.UNIT
        case bool(flag):
            return ir.TRUE if flag else ir.FALSE
        case int(integer) if ir.IntegerAttr(integer).value == integer:
            return ir.IntegerAttr(integer)
        case float(real):
            return ir.number(real, ir.F64)
        case str(text):
            return ir.StringAttr(text)
        case tuple(items):
            return ir.ArrayAttr(tuple(map(as_attribute, items)))
        case dict(entries):
            return ir.DictAttr(tuple(sorted(as_attributes(entries).items())))
    raise Error(f"{value!r} can't be the value of an attribute")


def _in_the_terms_of(field: AttrField, value: Any) -> Any:
    """Some kinds take objects of the IR, for which users may write names and numbers."""
    if value is None or isinstance(value, Attribute):
        return value
    if field.kind is kinds.ANY:
        return as_attribute(value)
    if field.kind is kinds.DICT:
        return as_attributes(value)
    if field.kind is kinds.TYPE:
        return as_type(value)
    if field.kind is kinds.SYMBOL_REF and isinstance(value, str):
        return ir.SymbolRef((value.removeprefix("@"),))
    if field.kind.accepts(ir.ArrayAttr((ir.TypeAttr(ir.INDEX),))) and isinstance(value, tuple):
        return tuple(map(as_type, value))
    return value


def encoded(owner: type[Op], field: AttrField, given: object) -> Attribute | None:
    """An attribute must survive printing, and mean what was given: a kind's `encode` checks nothing."""
    value = _in_the_terms_of(field, plain(given))
    try:
        attribute = field.encoded(value)
        if attribute is None and (value is not None or field.default is None):
            return None
        if attribute is not None and field.kind.accepts(attribute):
            as_read = AttributeParser(Source("", str(attribute))).attribute()
            if str(as_read) == str(attribute) and value in (attribute, field.kind.decode(as_read)):
                return attribute
    except (Error, *UNFORESEEN):
        pass
    wanted = re.sub(r"an array<i(\d+): \.\.\.>", r"integers of \1 bits", field.kind.description)
    is_nested = isinstance(value, tuple) and len(value) == 1 and isinstance(value[0], tuple)
    hint = "; pass a list of sizes as *sizes" if is_nested else ""
    raise Error(f"'{owner.name}' needs {field.name} to be {wanted}, but got {value!r}{hint}")
