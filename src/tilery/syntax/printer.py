"""Writes IR as text, in the custom or the generic form."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from tilery import ir
from tilery.ir import Attribute, Block, Op, Operation, Region, Type, Value, types_of
from tilery.ir.attributes import Resource, bare_or_quoted, dictionary_text, quoted
from tilery.ir.interning import Interned, Show
from tilery.ir.types import result_list_text
from tilery.syntax import formats, limits
from tilery.syntax.naming import Naming
from tilery.syntax.resources import resources_text


@limits.deep_nesting
def print_ir(
    op: Operation, *, generic: bool = False, local_scope: bool = False, debug_info: bool = False
) -> str:
    """The op's text. With `local_scope`, maps and sets are written in place and get no aliases."""
    printer = Printer(op, generic=generic, local_scope=local_scope, debug_info=debug_info)
    printer.operation(op)
    return printer.finish()


class _Spellings(dict[Interned, str]):
    def __init__(self, spell: Show) -> None:
        self._spell = spell

    def __missing__(self, item: Interned) -> str:
        text = self[item] = self._spell(item)
        return text


class Printer:
    """Methods that return a string only spell something; `write` and those that return nothing emit."""

    def __init__(self, root: Operation, *, generic: bool, local_scope: bool, debug_info: bool) -> None:
        self._generic, self._local_scope, self._debug_info = generic, local_scope, debug_info
        self._parts: list[str] = []
        self.write = self._parts.append
        self._naming = Naming(root, use_hints=not generic)
        self.show: Show = _Spellings(self._spell).__getitem__  # a type or an attribute
        self.value: Callable[[Value], str] = self._naming.values.__getitem__
        self._aliases: dict[str, list[str]] = {"map": [], "set": []}
        self._resources: dict[Resource, str] = {}
        self._indent = "\n"
        self._default_dialect = "builtin"

    def finish(self) -> str:
        definitions = [line for lines in self._aliases.values() for line in lines]
        resources = resources_text((name, resource) for resource, name in self._resources.items())
        return "".join([*definitions, *self._parts, "\n", resources])

    def _spell(self, item: Interned) -> str:
        if isinstance(item, ir.DenseResource):
            name = bare_or_quoted(self._resource_name(item.resource))
            return f"dense_resource<{name}> : {self.show(item.type)}"
        text = item.text(self.show)
        if self._local_scope or not isinstance(item, ir.AffineMapAttr | ir.IntegerSetAttr):
            return text
        prefix = "map" if isinstance(item, ir.AffineMapAttr) else "set"
        alias = f"#{prefix}{len(self._aliases[prefix]) or ''}"
        self._aliases[prefix].append(f"{alias} = {text}\n")
        return alias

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
        return f"{keyword and ' '}{keyword} {dictionary_text(shown, self.show)}" if shown else ""

    def newline(self) -> None:
        self.write(self._indent)

    def region(self, region: Region, *, arguments: bool = True, terminator: bool = True) -> None:
        """`arguments=False` if the op has named them. `terminator=False` leaves out one that says nothing."""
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
        if op.results:
            name = self.value(op.results[0])
            if len(op.results) > 1:
                name = f"{name[:-2]}:{len(op.results)}" if name.endswith("#0") else self.values(op.results)
            self.write(f"{name} = ")
        assert isinstance(op, Op)
        syntax = formats.syntax_of(type(op))
        if self._generic or not syntax.is_custom:
            self._generic_form(op)
        else:
            dialect, _, short = op.name.partition(".")
            self.write(short if dialect == self._default_dialect and "." not in short else op.name)
            syntax.print(op, self)
        if self._debug_info:
            self.write(f" loc({_location_text(op.loc)})")

    def _generic_form(self, op: Op) -> None:
        self.write(f"{quoted(op.name)}({self.values(op.operands)})")
        if op.successors:
            self.write(f"[{', '.join(map(self.successor, op.successors))}]")
        inherent = op.schema.inherent
        if properties := {name: value for name, value in op.attrs.items() if name in inherent}:
            self.write(f" <{dictionary_text(properties, self.show)}>")
        elif isinstance(op, ir.UnregisteredOp) and op.properties is not None:
            self.write(f" <{self.show(op.properties)}>")
        for i, region in enumerate(op.regions):
            self.write(", " if i else " (")
            if len(region.blocks) == 1 and region.block.first is None and not region.block.args:
                self.write(f"{{{self._indent}^bb0:{self._indent}}}")
            else:
                self.region(region)
        self.write(")" if op.regions else "")
        self.write(f"{self.attr_dict(op.attrs, inherent)} : {self.function_type(op.operands, op.results)}")


def _location_text(location: ir.Location | None) -> str:
    if location is None:
        return "unknown"
    return location.written or f"{quoted(location.source.name)}:{location.line}:{location.column}"
