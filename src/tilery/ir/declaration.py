"""`Op`: a class that declares its fields gets its constructor, accessors and basic checks from them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, Self

from tilery.ir import registry
from tilery.ir.attributes import DenseArray
from tilery.ir.fields import REQUIRED, AttrField, Field, RegionField, Segment, ValueField
from tilery.ir.interning import Attribute
from tilery.ir.operation import Block, Effect, Operation, Region, Trait, Value, types_of
from tilery.ir.types import I32, Type


class Schema:
    """The fields of one op class, by sort and in order."""

    def __init__(self, fields: dict[str, Field]) -> None:
        self.fields = fields
        self.attrs = [field for field in fields.values() if isinstance(field, AttrField)]
        sorts: dict[str, list[Any]] = {"operands": [], "results": [], "regions": [], "successors": []}
        for field in fields.values():
            if isinstance(field, Segment):
                sorts[field.sort].append(field)
        for group in filter(None, sorts.values()):
            self._place(group)
        self.operands: list[ValueField] = sorts["operands"]
        self.results: list[ValueField] = sorts["results"]
        self.regions: list[RegionField] = sorts["regions"]
        self.successors: list[Segment] = sorts["successors"]
        self.sized = [group for group in (self.operands, self.results) if group and group[0].span is None]
        self.inherent = {field.key for field in self.attrs} | {g[0].sizes_attribute for g in self.sized}
        self.positional = [name for name, field in fields.items() if field not in self.results]
        self.with_effects = [field for field in (*self.operands, *self.results) if field.effects]

    @staticmethod
    def _place(group: Sequence[Segment]) -> None:
        flexible = [i for i, field in enumerate(group) if field.variadic or field.optional]
        for i, field in enumerate(group):
            field.position, after = i, len(group) - i - 1
            if len(flexible) > 1:
                field.span = None
            elif not flexible or i < flexible[0]:
                field.span = slice(i, i + 1)
            else:
                field.span = slice(i if i == flexible[0] else -after - 1, -after or None)


class Op(Operation):
    """The base of declared ops: `class AddI(Op, name="arith.addi")`. Without a name it is abstract.

    The constructor takes the fields by name, or (results apart) in their order. Results are given as
    types, attributes as Python values, regions as regions or blocks, and `attrs` adds other attributes.
    """

    schema: ClassVar[Schema] = Schema({})
    format: ClassVar[str | None] = None  # see `tilery.syntax.formats`; or define `parse` and `print`
    parents: ClassVar[tuple[str, ...]] = ()  # the names of the ops that may hold this one; any, if empty
    default_dialect: ClassVar[str] = ""  # the prefix that ops directly inside may leave out

    def __init_subclass__(cls, name: str | None = None) -> None:
        inherited: dict[str, Field] = {}
        for base in (base for base in reversed(cls.__mro__) if base not in Op.__mro__):
            for key, value in vars(base).items():
                if isinstance(value, Field):
                    assert key not in Operation.__slots__, f"{cls.__name__}.{key} hides a part of every op"
                    inherited[key] = value
                elif key in inherited:
                    del inherited[key]
        fields = {key: field.copy() for key, field in inherited.items()}
        for key, field in fields.items():
            field.name = key
            if isinstance(field, AttrField):
                field.key = field.key or key
            setattr(cls, key, field)
        cls.schema = Schema(fields)
        if name is not None:
            cls.name = name
            registry.OPS[name] = cls
            if name.partition(".")[0] not in registry.DIALECTS:
                registry.register_dialect(name.partition(".")[0])

    def __init__(self, *args: Any, attrs: dict[str, Attribute] | None = None, **named: Any) -> None:
        schema = self.schema
        if len(args) > len(schema.positional) or not named.keys() <= schema.fields.keys():
            raise TypeError(f"{self.name} has the fields {', '.join(schema.fields)}")
        named.update(zip(schema.positional, args))
        for field in schema.attrs:
            if field.default is REQUIRED and named.get(field.name) is None and field.key not in (attrs or ()):
                raise TypeError(f"{self.name} needs {field.name}")
        self.fill_in(named, dict(attrs) if attrs else {})

    def fill_in(self, named: dict[str, Any], attrs: dict[str, Attribute]) -> None:
        """Makes a blank op from its fields. If a result's type can't be inferred, the rest is in place."""
        schema = self.schema
        for field in schema.attrs:
            if field.name in named and (attribute := field.encoded(named[field.name])) is not None:
                attrs[field.key] = attribute
        operands = _flatten(schema.operands, named, attrs)
        regions: list[Region] = []
        for body in schema.regions:
            given = named.get(body.name)
            for region in (given or ()) if body.variadic else (given or Region(),):
                regions.append(Region(region) if isinstance(region, Block) else region)
        successors = _flatten(schema.successors, named, attrs) if schema.successors else ()
        self._initialize(operands, attrs, regions, successors, None)
        if schema.results:
            for result in schema.results:
                if result.name not in named:
                    named = {**named, result.name: self._infer(result)}
            self._set_result_types(_flatten(schema.results, named, attrs))

    def _infer(self, field: ValueField) -> Type | Sequence[Type] | None:
        if field.default_rule:
            return field.default_rule(self)
        return None if field.fixed_type and (field.variadic or field.optional) else field.required_types(self)

    def copy_with(self, **changes: Any) -> Self:
        """A new op like this one but for some fields. Result types stay unless given; regions are cloned."""
        named: dict[str, Any] = {}
        for name, field in self.schema.fields.items():
            if isinstance(field, Segment) and name not in changes:
                items = field.items(self)
                if field.sort == "results":
                    items = types_of(items)
                elif field.sort == "regions":
                    items = tuple(region.clone() for region in items)
                named[name] = items if field.variadic else next(iter(items), None)
        changed = {field.key for field in self.schema.attrs if field.name in changes}
        new = self.__new__(type(self))
        new.fill_in(named | changes, {key: value for key, value in self.attrs.items() if key not in changed})
        new.loc = self.loc
        return new

    @property
    def extra_attrs(self) -> dict[str, Attribute]:
        """The attributes that the op doesn't declare."""
        return {key: value for key, value in self.attrs.items() if key not in self.schema.inherent}

    def effects(self) -> Sequence[tuple[Effect, Value | None]] | None:
        fields = self.schema.with_effects
        if not fields:
            return super().effects()
        return [
            (effect, value) for field in fields for value in field.items(self) for effect in field.effects
        ]

    def verify(self) -> None:
        """Checks what the fields can't say, and raises `self.error(...)`. Nested ops' fields are sound."""

    repeats_result_name: ClassVar[bool] = True  # with a suffix; otherwise later results are numbered

    def result_name(self, result: Value) -> str | None:
        """The name to print for a result, in place of a number."""
        return None

    def argument_name(self, argument: Value) -> str | None:
        """The name to print for an argument of one of the op's blocks."""
        return None


class UnregisteredOp(Op):
    """An op of a dialect that Tilery doesn't know. It may do anything."""

    traits = Trait.UNKNOWN
    properties: Attribute | None = None


_SINGLE = (Value, Type, Block)


def _flatten(group: Sequence[Segment], named: dict[str, Any], attrs: dict[str, Attribute]) -> list[Any]:
    flat: list[Any] = []
    sizes = []
    for field in group:
        value = named.get(field.name)
        if value is None:
            if not (field.variadic or field.optional):
                raise TypeError(f"the field {field.name} is missing")
            sizes.append(0)
        elif isinstance(value, _SINGLE):
            flat.append(value)
            sizes.append(1)
        elif not hasattr(value, "__iter__"):
            wanted = {"operands": "values", "results": "types", "successors": "blocks"}[field.sort]
            raise TypeError(f"the field {field.name} takes {wanted}, but got {value!r}")
        else:
            before = len(flat)
            flat += value
            sizes.append(len(flat) - before)
    if group and group[0].span is None:
        attrs[group[0].sizes_attribute] = DenseArray(I32, tuple(sizes))
    return flat


def lookup_op(name: str) -> type[Op] | None:
    if name not in registry.OPS:
        registry.load_dialect(name.partition(".")[0])
    return registry.OPS.get(name)
