"""Writes the parts that an op's syntax is made of: values, types, attributes and regions."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from tilery import ir
from tilery.ir import Attribute, Block, Op, Operation, Region, Type, Value, types_of
from tilery.ir.attributes import MOST_ELEMENTS_AS_TEXT, Resource, bare_or_quoted, dictionary_text
from tilery.ir.interning import Interned, Show, Spellings
from tilery.ir.types import result_list_text
from tilery.syntax.naming import Naming
from tilery.syntax.resources import resources_text


class Brevity(NamedTuple):
    """What to shorten or leave out. Text that leaves something out can't be run."""

    most_elements: int | None = None  # of a constant that isn't a splat
    most_resource_characters: int | None = None
    hex_above: int = MOST_ELEMENTS_AS_TEXT
    skip_regions: bool = False


class OpPrinter:
    """Methods that return a string only spell something; `write` and those that return nothing emit."""

    def __init__(self, root: Operation, *, use_name_hints: bool, local_scope: bool, brevity: Brevity) -> None:
        self._local_scope, self._brevity = local_scope, brevity
        self._parts: list[str] = []
        self.write = self._parts.append
        self._naming = Naming(root, use_hints=use_name_hints)
        self.show: Show = Spellings(self._spell).__getitem__  # a type or an attribute
        self.value: Callable[[Value], str] = self._naming.values.__getitem__
        self._aliases: dict[str, list[str]] = {"map": [], "set": []}
        self._resources: dict[Resource, str] = {}
        self._indent = "\n"
        self._default_dialect = "builtin"

    def finish(self) -> str:
        definitions = [line for lines in self._aliases.values() for line in lines]
        named = ((name, resource) for resource, name in self._resources.items())
        resources = resources_text(named, self._brevity.most_resource_characters)
        return "".join([*definitions, *self._parts, "\n", resources])

    def _spell(self, item: Interned, show: Show) -> str:
        if isinstance(item, ir.DenseElements | ir.DenseResource | ir.OpaqueElements) and self._elides(item):
            return f"dense_resource<__elided__> : {show(item.type)}"
        if isinstance(item, ir.DenseElements):
            return item.text(show, self._brevity.hex_above)
        if isinstance(item, ir.DenseResource):
            name = bare_or_quoted(self._resource_name(item.resource))
            return f"dense_resource<{name}> : {show(item.type)}"
        text = item.text(show)
        if self._local_scope or not isinstance(item, ir.AffineMapAttr | ir.IntegerSetAttr):
            return text
        prefix = "map" if isinstance(item, ir.AffineMapAttr) else "set"
        alias = f"#{prefix}{len(self._aliases[prefix]) or ''}"
        self._aliases[prefix].append(f"{alias} = {text}\n")
        return alias

    def _elides(self, constant: ir.TypedAttr) -> bool:
        most, is_splat = (
            self._brevity.most_elements,
            isinstance(constant, ir.DenseElements) and constant.is_splat,
        )
        return most is not None and not is_splat and constant.value_type.num_elements > most

    def _resource_name(self, resource: Resource) -> str:
        if resource not in self._resources:
            name = resource.name
            while name in self._resources.values():  # modules that were joined may each have one
                name += "_"
            self._resources[resource] = name
        return self._resources[resource]

    def values(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.value, values))

    def successor(self, block: Block) -> str:
        return self._naming.blocks.get(block, "^<outside>")

    def types(self, items: Iterable[Type | Value]) -> str:
        """Types, or the types of values, with commas between."""
        return ", ".join([self.show(item.type if isinstance(item, Value) else item) for item in items])

    def typed_values(self, values: Sequence[Value]) -> str:
        return f"{self.values(values)} : {self.types(values)}"

    def result_types(self, types: Sequence[Type]) -> str:
        """What follows an arrow."""
        return result_list_text(types, self.show)

    def function_type(self, inputs: Iterable[Value], results: Iterable[Value]) -> str:
        return f"({self.types(inputs)}) -> {self.result_types(types_of(results))}"

    def argument(self, value: Value) -> str:
        return f"{self.value(value)}: {self.show(value.type)}"

    def assignments(self, arguments: Iterable[Value], values: Iterable[Value]) -> str:
        return f"({', '.join(f'{self.value(a)} = {self.value(v)}' for a, v in zip(arguments, values))})"

    def symbol(self, name: str) -> str:
        return f"@{bare_or_quoted(name)}"

    def attr_dict(self, attrs: Mapping[str, Attribute], omit: Collection[str] = (), keyword: str = "") -> str:
        """` {name = value}` with its leading space, or nothing."""
        shown = attrs and {name: value for name, value in attrs.items() if name not in omit}
        if not shown:
            return ""
        text = dictionary_text(shown, self.show)
        return f" {keyword} {text}" if keyword else f" {text}"

    def newline(self) -> None:
        self.write(self._indent)

    def region(self, region: Region, *, arguments: bool = True, terminator: bool = True) -> None:
        """`arguments=False` if the op has named them. `terminator=False` leaves out one that says nothing."""
        if self._brevity.skip_regions:
            self.write("{...}")
            return
        outer = (self._indent, self._default_dialect)
        self._default_dialect = region.parent.default_dialect if isinstance(region.parent, Op) else ""
        self.write("{")
        for i, block in enumerate(region.blocks):
            if i or (arguments and block.args):
                label = f"({', '.join(map(self.argument, block.args))})" if block.args else ""
                self.write(f"{outer[0]}{self.successor(block)}{label}:")
            self._indent = outer[0] + "  "
            for op in block:
                if terminator or op.next or op.operands or op.attrs or not op.traits & ir.Trait.TERMINATOR:
                    self.write(self._indent)
                    self.operation(op)
        self._indent, self._default_dialect = outer
        self.write(f"{self._indent}}}")

    def operation(self, op: Operation) -> None:
        """Writes a whole op, in whichever syntax it has."""
        raise NotImplementedError
