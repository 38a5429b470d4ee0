"""Reads a module, and each op in its custom or its generic form."""

from __future__ import annotations

from tilery import ir
from tilery.ir import Block, Op, Operation, Region, Source, plural, registry
from tilery.ir.verifier import UNFORESEEN
from tilery.syntax import formats, limits
from tilery.syntax.op_parser import OpParser
from tilery.syntax.resources import parse_resources

_FEW_RESULTS = 16  # more count towards `limits.EXPANSION`
_BYTES_PER_VALUE = 128


class Parser(OpParser):
    def __init__(self, source: Source, *, allow_unregistered: bool = False) -> None:
        super().__init__(source, allow_unregistered=allow_unregistered)
        self._located: list[ir.Location] = []

    @limits.deep_nesting
    def module(self) -> Op:
        """Reads the whole text. Ops outside a module get one around them."""
        block = Block()
        while self.token:
            if self.token == "{-#":
                parse_resources(self)
            elif self.token[0] in "#!" and len(self.token) > 1:
                self.define_alias()
            else:
                self.operation(block)
        self._resolve_names()
        for location in self._located:
            location.written = self.resolved_location(location.written or "", location.offset)
        if isinstance(block.first, Op) and block.first is block.last and block.first.name == "builtin.module":
            module = block.first
            module.detach()
            return module
        module_class = ir.lookup_op("builtin.module")
        assert module_class is not None
        return module_class.create(regions=[Region(block)], loc=self.location(0))

    def _result_groups(self) -> tuple[list[tuple[str, int, int]], int]:
        """`%a, %b:2 =`: the name, size and offset of each group, and the sum of the sizes."""
        groups, total = [], 0
        while True:
            start, name, count = self.match.start(1), self._value_name(), 1
            if self.token == ":":
                self.advance()
                count = self.natural()
                if not 1 <= count <= limits.RESULTS:
                    raise self.error(f"a name stands for 1 to {limits.RESULTS} results", start)
            groups.append((name, count, start))
            total += count
            if self.token != ",":
                self.expect("=")
                return groups, total
            self.advance()

    def operation(self, block: Block) -> None:
        groups, count = self._result_groups() if self.token[:1] == "%" else ((), 0)
        start = self.op_start = self.match.start(1)
        self.result_count = count
        try:
            op = self.generic_op() if self.token[:1] == '"' else self.custom_op(block)
        except ir.Error as error:
            error.location = error.location or self.location(start)
            raise
        except UNFORESEEN as cause:
            raise self.error(
                f"this op is malformed: its parts don't fit together ({cause})", start
            ) from cause
        op.loc = location = ir.Location(self.source, start)
        block.insert(op)
        if self.token == "loc":
            location.written = self.location_text()
            self._located.append(location)
        if len(op.results) > _FEW_RESULTS:
            self.expand(_BYTES_PER_VALUE * len(op.results), "the results of ops", start)
        if groups and count != len(op.results):
            raise op.error(f"has {plural(len(op.results), 'result')}, but is given {plural(count, 'name')}")
        first = 0
        for name, size, offset in groups:
            self._define(name, op.results[first : first + size], offset)
            first += size

    def custom_op(self, block: Block) -> Operation:
        """Reads an op from its name on. It goes at the end of `block`, after any that this puts there."""
        op_class = registry.OPS.get(self.token) or self._op_class_at_hand()
        self.advance()
        return self.custom_form(op_class)

    def _op_class_at_hand(self) -> type[Op]:
        if not self.at_keyword:
            raise self.expected("an op")
        name = self.token
        op_class = ir.lookup_op(name if "." in name else f"{self.default_dialect}.{name}")
        if op_class is None:
            raise self._unknown_op(name, self.start)
        return op_class

    def custom_form(self, op_class: type[Op]) -> Operation:
        """Reads what follows the name."""
        self.op_class = op_class
        return formats.syntax_of(op_class).parse(self)

    def _unknown_op(self, name: str, start: int) -> ir.Error:
        dialect = name.partition(".")[0]
        if "." in name and dialect not in registry.DIALECTS:
            return self.unregistered(dialect, name, start)
        return self.error(f"unknown op '{name}'{ir.suggestion(name, registry.OPS, cutoff=0.7)}", start)

    def generic_op(self) -> Operation:
        start, name = self.start, self.string()
        op_class = ir.lookup_op(name)
        if op_class is None and not (self.allow_unregistered and name):
            raise self._unknown_op(name, start)
        if op_class is None and "." in name and name.partition(".")[0] in registry.DIALECTS:
            raise self._unknown_op(name, start)
        self.op_class = op_class or ir.UnregisteredOp
        operands = self.delimited("()", self.operand)
        successors = self.delimited("[]", self.successor) if self.token == "[" else []
        properties = None
        if self.accept("<"):
            properties = self.attribute()
            self.expect(">")
        regions = self.delimited("()", self.region) if self.token == "(" else []
        attrs = self.attr_dict()
        self.expect(":")
        signature = self.type()
        if not isinstance(signature, ir.FunctionType):
            raise self.error(f"an op in generic form ends with a function type, not {signature}", start)
        self.check_types(operands, signature.inputs)
        op = self.op_class.create(operands, signature.results, attrs, regions, successors)
        if isinstance(op, ir.UnregisteredOp):
            op.name, op.properties = name, properties
        elif isinstance(properties, ir.DictAttr):
            attrs.update(properties.entries)
        elif properties is not None:
            raise self.error(f"the properties of '{name}' must be a dictionary", start)
        return op
