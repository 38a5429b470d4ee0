"""Makes transform ops from Python values, checks them, and keeps them in order."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from numbers import Integral, Real
from typing import Any, TypeVar

from tilery import ir
from tilery.dialects import transform
from tilery.dialects.builtin import Module
from tilery.ir import Attribute, Block, Error, Op, Source, Type, Value, registry, suggestion
from tilery.ir.fields import AttrField, ValueField
from tilery.ir.verifier import UNFORESEEN
from tilery.schedule.builder.caller import caller_location
from tilery.schedule.entry import DEFAULT_ENTRY_POINT
from tilery.syntax import AttributeParser

OpType = TypeVar("OpType", bound=Op)


@contextmanager
def blaming_the_caller() -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise Error(error.message, caller_location(), error.notes) from None


def declared_op(name: object, base: type[OpType], what: str, prefix: str = "") -> type[OpType]:
    """The subclass of `base` that is called `name`, with or without the prefix."""
    if not isinstance(name, str):
        raise Error(f"expected the {what}'s name, but got {name!r}", caller_location())
    found = ir.lookup_op(prefix + name) or ir.lookup_op(name)
    if found is None or not issubclass(found, base):
        known = [key.removeprefix(prefix) for key in _op_names() if issubclass(registry.OPS[key], base)]
        qualified = [key for key in known if key.endswith(f".{name}")]
        hint = f"; did you mean '{qualified[0]}'?" if qualified else suggestion(name, known)
        raise Error(f"there is no {what} '{name}'{hint}", caller_location())
    return found


def _op_names() -> Iterator[str]:
    for dialect in list(registry.DIALECTS):
        registry.load_dialect(dialect)
    yield from registry.OPS


def as_attributes(values: Mapping[str, object]) -> dict[str, Attribute]:
    """None stands for an attribute that has no value."""
    if not isinstance(values, Mapping) or not all(isinstance(name, str) for name in values):
        raise Error(f"expected a dict of attributes by name, but got {values!r}", caller_location())
    return {name: _as_attribute(value) for name, value in values.items()}


def _as_attribute(value: object) -> Attribute:
    match plain(value):
        case Attribute() as attribute:
            return attribute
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
            return ir.ArrayAttr(tuple(map(_as_attribute, items)))
    raise Error(f"{value!r} can't be the value of an attribute", caller_location())


def plain(value: Any) -> Any:
    """Python's own numbers for NumPy's, and tuples for other sequences."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, bool | str):
        return value
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    return tuple(map(plain, value)) if isinstance(value, Sequence) else value


def _encoded(owner: type[Op], field: AttrField, value: object) -> Attribute | None:
    """An attribute must survive printing, and mean what was given: a kind's `encode` checks nothing."""
    value = plain(value)
    try:
        attribute = field.encoded(value)
        if attribute is None and (value is not None or field.default is None):
            return None
        if attribute is not None and field.kind.accepts(attribute):
            as_read = AttributeParser(Source("", str(attribute))).attribute()
            if as_read is attribute and value in (attribute, field.kind.decode(attribute)):
                return attribute
    except (Error, *UNFORESEEN):
        pass
    wanted = re.sub(r"an array<i(\d+): \.\.\.>", r"integers of \1 bits", field.kind.description)
    is_nested = isinstance(value, tuple) and len(value) == 1 and isinstance(value[0], tuple)
    hint = "; pass a list of sizes as *sizes" if is_nested else ""
    raise Error(f"'{owner.name}' needs {field.name} to be {wanted}, but got {value!r}{hint}")


def _handle_type(field: ValueField) -> Type:
    general = (transform.ANY_OP, transform.ANY_VALUE, transform.ANY_PARAM, transform.ParamType(ir.I64))
    candidates = chain(general, map(transform.OperationType, _op_names()))
    return field.fixed_type or next(filter(field.constraint.accepts, candidates))


def build(op_class: type[OpType], result_count: int = 1, /, **fields: Any) -> OpType:
    """An op that is in no block. `result_count` is the length of its variadic result, if it has one."""
    schema = op_class.schema
    with blaming_the_caller():
        for name, value in fields.items():
            if name not in schema.fields:
                known = [each for each in schema.positional if each not in fields]
                hint = suggestion(name, known) or f"; it has {', '.join(known) or 'none'}"
                raise Error(f"'{op_class.name}' has no option '{name}'{hint}")
            if isinstance(field := schema.fields[name], AttrField):
                fields[name] = _encoded(op_class, field, value)
        for result in schema.results:
            fields[result.name] = [_handle_type(result)] * (result_count if result.variadic else 1)
        try:
            op = op_class(**fields)
        except TypeError as error:
            raise Error(f"'{op_class.name}' can't be built: {error}") from None
    op.loc = caller_location()
    return op


class Recorder:
    """The body of the main sequence. A step that is faulty is not kept."""

    def __init__(self) -> None:
        self._block = Block([transform.ANY_OP])
        self.root: Value = self._block.args[0]
        self._location = caller_location()
        self._consumers: dict[Value, Op] = {}

    def add(self, step: OpType) -> OpType:
        added: list[Op] = [step]
        handles = step.operands
        try:
            with blaming_the_caller():
                self._check_usable(handles)
                for field in step.schema.operands:
                    for position in range(len(handles))[field.locate(step)]:
                        added[:0] = self._cast_if_needed(step, position, field)
                for op in added:
                    ir.verify(self._block.insert(op))
        except Error:
            for op in reversed(added):
                op.erase()
            raise
        if isinstance(step, transform.Step):
            self._consumers.update((handles[i], step) for i in step.consumed_operands())
        return step

    def _check_usable(self, handles: Sequence[Value]) -> None:
        for handle in handles:
            if handle is not self._block.args[0] and not (handle.op and handle.op.parent is self._block):
                raise Error("this handle belongs to another schedule")
            if consumer := self._consumers.get(handle):
                error = Error("this handle's ops have been rewritten: use the handle that the step returned")
                raise error.note(f"'{consumer.name}' rewrote them here", consumer.loc)

    @staticmethod
    def _cast_if_needed(step: Op, position: int, field: ValueField) -> list[Op]:
        """Some steps take only a handle whose type names its ops."""
        handle = step.operands[position]
        if field.constraint.accepts(handle.type):
            return []
        cast = transform.Cast.create([handle], [_handle_type(field)])
        if not (transform.OPS.accepts(handle.type) and transform.OPS.accepts(cast.result.type)):
            cast.erase()
            return []
        cast.loc = step.loc
        step.set_operands([*step.operands[:position], cast.result, *step.operands[position + 1 :]])
        return [cast]

    def to_module(self) -> Module:
        body = Block([transform.ANY_OP])
        mapping: dict[Any, Any] = {self._block.args[0]: body.args[0]}
        for step in self._block:
            body.insert(step.clone(mapping))
        end = body.insert(transform.Yield())
        use = transform.CONSUMED if transform.consumed_arguments(body) else transform.READONLY
        main = transform.NamedSequence(
            sym_name=DEFAULT_ENTRY_POINT,
            function_type=ir.FunctionType((transform.ANY_OP,), ()),
            arg_attrs=[{use: ir.UNIT}],
            body=body,
        )
        module = Module(body=Block(), attrs={transform.WITH_NAMED_SEQUENCE: ir.UNIT})
        module.body.block.insert(main)
        module.loc = main.loc = end.loc = self._location
        ir.verify(module)
        return module
