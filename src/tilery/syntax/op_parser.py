"""Reads the parts that an op's syntax is made of (operands, arguments, regions), and resolves their names."""

from __future__ import annotations

from collections.abc import Sequence

from tilery import ir
from tilery.ir import Block, Op, Region, Source, Type, Value, plural
from tilery.syntax.attribute_parser import AttributeParser

_UNKNOWN = ir.OpaqueType("<unknown>")  # the type of a value that is used before its definition


class Argument:
    """A block argument that an op's own syntax declares before the region. Set `type` once it is known."""

    def __init__(self, name: str, start: int, type: Type = _UNKNOWN) -> None:
        self.name, self.start, self.type = name, start, type
        self.attrs: dict[str, ir.Attribute] = {}


class _Names:
    """The values that can be named inside one op that is isolated from above."""

    def __init__(self) -> None:
        self.values: dict[str, Sequence[Value]] = {}
        self.pending: dict[str, dict[int, tuple[Value, int]]] = {}  # stand-ins, and where each was used
        self.resolved: dict[Value, Value] = {}  # what stand-ins turned out to be


class OpParser(AttributeParser):
    def __init__(self, source: Source, *, allow_unregistered: bool = False) -> None:
        super().__init__(source, allow_unregistered=allow_unregistered)
        self._names = _Names()
        self._blocks: dict[str, tuple[Block, int]] = {}
        self.default_dialect = "builtin"  # for the op being read
        self.op_class: type[Op] = Op  # of the op being read
        self.op_start = 0
        self.result_count = 0  # how many results the op being read has names for

    @property
    def at_operand(self) -> bool:
        return self.token[:1] == "%"

    def _value_name(self) -> str:
        if len(self.token) < 2 or self.token[0] != "%":
            raise self.expected("a value, such as %name")
        return self.advance()

    def operand(self) -> Value:
        match = self.match
        group = self._names.values.get(self.token)
        name = self._value_name() if group is None else self.advance()
        index = 0
        if self.token[:1] == "#" and self.token[1:].isdigit():
            index = int(self.advance()[1:12])
        if group is None:
            pending = self._names.pending.setdefault(name, {})
            return pending.setdefault(index, (Value(_UNKNOWN, None, index), match.start(1)))[0]
        if index >= len(group):
            message = f"{name} has {plural(len(group), 'result')}, so there is no #{index}"
            raise self.error(message, match.start(1))
        return group[index]

    def operands(self) -> list[Value]:
        """Any number of operands with commas between. A comma before anything else is left unread."""
        if self.token[:1] != "%":
            return []
        values = [self.operand()]
        while self.token == "," and self.peek().startswith("%"):
            self.advance()
            values.append(self.operand())
        return values

    def index(self) -> ir.Index:
        """A value or an integer."""
        if not (self.at_operand or self.at_integer):
            raise self.expected("a value or an integer")
        return self.operand() if self.at_operand else self.integer()

    def check_types(self, values: Sequence[Value], types: Sequence[Type] | Type) -> None:
        """Compares operands with the types written for them: one for each, or one for all."""
        if isinstance(types, Type):
            types = [types] * len(values)
        if len(values) != len(types):
            counts = f"{plural(len(values), 'operand')} but {plural(len(types), 'type')}"
            raise self.error(f"this op lists {counts}", self.op_start)
        for value, type in zip(values, types):
            if value.type is _UNKNOWN:
                value.type = type
            elif value.type is not type:
                name = next((name for name, group in self._names.values.items() if value in group), "a value")
                offset = max(self.text.find(name, self.op_start, self.start), self.op_start)
                raise self.error(f"{name} has the type {value.type}, but is used here as {type}", offset)

    def typed_operands(self) -> list[Value]:
        """`%a, %b : type, type`, or nothing."""
        values = self.operands()
        if values:
            self.expect(":")
            self.check_types(values, self.types())
        return values

    def argument(self, *, typed: bool = False, with_attrs: bool = False) -> Argument:
        argument = Argument(start=self.start, name=self._value_name())
        if typed:
            self.expect(":")
            argument.type = self.type()
        if with_attrs:
            argument.attrs = self.attr_dict()
        if self.token == "loc":
            self.location_text()
        return argument

    def assignments(self) -> tuple[list[Argument], list[Value]]:
        """`(%argument = %initial, ...)`."""

        def assignment() -> tuple[Argument, Value]:
            argument = self.argument()
            self.expect("=")
            return argument, self.operand()

        pairs = self.delimited("()", assignment)
        return [argument for argument, _ in pairs], [value for _, value in pairs]

    def successor(self) -> Block:
        if len(self.token) < 2 or self.token[0] != "^":
            raise self.expected("a block, such as ^name")
        start = self.start
        return self._blocks.setdefault(self.advance(), (Block(), start))[0]

    def _define(self, name: str, values: Sequence[Value], start: int) -> None:
        names = self._names
        if name in names.values:
            raise self.error(f"redefinition of {name}", start)
        names.values[name] = values
        if names.pending:
            for index, (stand_in, offset) in names.pending.pop(name, {}).items():
                if index >= len(values):
                    raise self.error(f"{name} has no result #{index}", offset)
                if stand_in.type not in (_UNKNOWN, values[index].type):
                    message = f"{name} has the type {values[index].type}, but is used here as {stand_in.type}"
                    raise self.error(message, offset)
                names.resolved[stand_in] = values[index]

    def _resolve_names(self) -> None:
        for name, uses in self._names.pending.items():
            raise self.error(f"{name} is not defined here", min(offset for _, offset in uses.values()))
        self._check_blocks_defined()
        resolved = self._names.resolved
        for user in dict.fromkeys(user for stand_in in resolved for user in stand_in.users):
            user.set_operands([resolved.get(value, value) for value in user.operands])

    def _check_blocks_defined(self) -> None:
        for name, (block, offset) in self._blocks.items():
            if block.parent is None:
                raise self.error(f"there is no block {name} in this region", offset)

    def undefined_operand(self, operands: Sequence[Value]) -> ir.Error | None:
        """The error for the first of the operands that has no definition or type so far."""
        used = set(operands)
        for name, uses in self._names.pending.items():
            for stand_in, offset in uses.values():
                if stand_in in used and stand_in.type is _UNKNOWN:
                    return self.error(f"{name} is not defined here", offset)
        return None

    def region(self, arguments: Sequence[Argument] = (), *, terminator: str | None = None) -> Region:
        """`{ ... }`. With `arguments` the entry block has no label. A missing `terminator` is supplied."""
        outer = (
            self._names,
            self._blocks,
            self.default_dialect,
            self.op_class,
            self.op_start,
            self.result_count,
        )
        start = self.start
        self.enter()
        self.expect("{")
        if self.op_class.traits & ir.Trait.ISOLATED:
            self._names = _Names()
        self._blocks, self.default_dialect = {}, self.op_class.default_dialect
        visible = len(self._names.values)
        region = self._blocks_until_brace(arguments)
        if self._names is outer[0]:
            self._check_blocks_defined()
            while len(self._names.values) > visible:
                self._names.values.popitem()
        else:
            self._resolve_names()
        self._names, self._blocks, self.default_dialect, self.op_class, self.op_start, self.result_count = (
            outer
        )
        self.depth -= 1
        if terminator is not None:
            _ensure_terminator(region, terminator, self.location(start))
        return region

    def _blocks_until_brace(self, arguments: Sequence[Argument]) -> Region:
        region = Region()
        if arguments and self.token.startswith("^"):
            raise self.error("this region's arguments are named above, so its first block takes no label")
        if arguments or not (self.token == "}" or self.token.startswith("^")):
            self._add_arguments(region.append(Block()), arguments)
        while self.token != "}":
            if self.token[:1] == "^":
                self._block_label(region)
            else:
                self.operation(region.blocks[-1])
        self.advance()
        return region

    def _block_label(self, region: Region) -> None:
        start, name, block = self.start, self.token, self.successor()
        if block.parent is not None:
            raise self.error(f"redefinition of block {name}", start)
        region.append(block)
        if self.token == "(":
            self._add_arguments(block, self.delimited("()", lambda: self.argument(typed=True)))
        self.expect(":")

    def _add_arguments(self, block: Block, arguments: Sequence[Argument]) -> None:
        block.args = [Value(argument.type, None, i, block) for i, argument in enumerate(arguments)]
        for argument, value in zip(arguments, block.args):
            self._define(argument.name, (value,), argument.start)

    def operation(self, block: Block) -> None:
        """Reads a whole op, in whichever syntax it has, onto the end of the block."""
        raise NotImplementedError


def _ensure_terminator(region: Region, name: str, location: ir.Location) -> None:
    block = region.blocks[-1] if region.blocks else region.append(Block())
    if block.last is None or not block.last.traits & ir.Trait.TERMINATOR:
        terminator = ir.lookup_op(name)
        assert terminator is not None
        block.insert(terminator.create(loc=location))
