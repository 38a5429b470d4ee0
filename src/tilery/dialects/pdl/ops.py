"""The ops that describe what a pattern matches, and what it builds in its place."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tilery import ir
from tilery.dialects.checks import check_holds_only
from tilery.dialects.pdl.types import ATTRIBUTE, OPERATION, TYPE, TYPES, VALUE, VALUES, EntityType, RangeType
from tilery.ir import Attr, Body, Op, OptionalAttr, OptionalOperand, Trait, Value, plural
from tilery.ir.constraints import exactly, instance_of
from tilery.syntax import Parser, Printer, directive, kinds

_ANY = instance_of("a PDL type", EntityType, RangeType)
_VALUES = exactly(VALUE) | exactly(VALUES)
_TYPES = exactly(TYPE) | exactly(TYPES)


def _parse_named_attributes(p: Parser) -> tuple[list[Value], list[str]]:
    def entry() -> tuple[str, Value]:
        name = p.string()
        p.expect("=")
        return name, p.operand()

    entries = p.delimited("{}", entry) if p.token == "{" else []
    return [value for _, value in entries], [name for name, _ in entries]


def _print_named_attributes(out: Printer, op: Op, values: Sequence[Value], names: Sequence[str]) -> None:
    entries = [f"{ir.StringAttr(name)} = {out.value(value)}" for name, value in zip(names, values)]
    out.write(f" {{{', '.join(entries)}}}" if entries else "")


def _parse_range_type(p: Parser, arguments: Sequence[ir.Type]) -> tuple[ir.Type]:
    if arguments:
        return (RangeType(arguments[0]) if isinstance(arguments[0], EntityType) else arguments[0],)
    p.expect(":")
    return (p.type(),)


def _parse_results_type(p: Parser, index: int | None) -> tuple[ir.Type]:
    if index is None:
        return (VALUES,)
    p.expect("->")
    return (p.type(),)


directive("PdlAttributes", _parse_named_attributes, _print_named_attributes)
directive(
    "PdlRangeType", _parse_range_type, lambda out, op, given, type: out.write("" if given else f" : {type}")
)
directive(
    "PdlResultsType",
    _parse_results_type,
    lambda out, op, index, type: out.write("" if index is None else f" -> {type}"),
)


def _is_bound(op: ir.Operation) -> bool:
    """Whether matching gives the op's result a meaning: something other than a projection uses it."""
    stack = [op]
    while stack:
        for user in (user for result in stack.pop().results for user in result.users):
            if not isinstance(user, Projection):
                return True
            stack.append(user)
    return False


class Variable(Op):
    """A part of the matched IR."""

    @property
    def in_rewrite(self) -> bool:
        return isinstance(self.parent_op, Rewrite)

    def verify(self) -> None:
        if isinstance(self.parent_op, Pattern) and not _is_bound(self):
            raise self.error("is not used by anything that would bind it to the matched IR")


class Pattern(Op, name="pdl.pattern"):
    """Describes ops to match, and ends with how to rewrite them."""

    benefit = Attr(kinds.I16.where("an i16 that is not negative", lambda benefit: benefit >= 0))
    sym_name = OptionalAttr(kinds.SYMBOL_NAME)
    body = Body(terminator="pdl.rewrite", implicit=False)
    traits = Trait.ISOLATED | Trait.SYMBOL
    default_dialect = "pdl"
    format = "($sym_name^)? `:` `benefit` `(` $benefit `)` attr-dict-with-keyword $body"

    def verify(self) -> None:
        check_holds_only(self, "pdl ops", self.walk(), lambda op: op.dialect == "pdl")
        ops = list(self.body.block)
        if not any(isinstance(op, Operation) for op in ops):
            raise self.error("needs at least one 'pdl.operation'")
        rewritten: list[ir.Operation] = [
            op
            for op in ops
            if isinstance(op, Operand | Operands | Projection | Operation)
            and any(isinstance(user, Rewrite) or user.parent is not op.parent for user in op.result.users)
        ]
        reached, stack = set(rewritten[:1]), rewritten[:1]
        while stack:
            found = [op for op in self._neighbours(stack.pop()) if op not in reached]
            reached.update(found)
            stack += found
        for op in rewritten:
            if op not in reached:
                raise self.error("must match one connected graph").note("this part is cut off", op.loc)

    def _neighbours(self, op: ir.Operation) -> Iterator[ir.Operation]:
        inputs = op.operand_values if isinstance(op, Operation) else ()
        if isinstance(op, Projection):
            inputs = op.operands
        for value in inputs:
            if value.op is not None:
                yield value.op
        for user in (user for result in op.results for user in result.users):
            if user.parent is self.body.block and not isinstance(user, Rewrite):
                yield user


class Rewrite(Op, name="pdl.rewrite"):
    """Says how a match is rewritten: by the ops in its region, or by an external function."""

    root = OptionalOperand(OPERATION)
    function = OptionalAttr(kinds.STRING, key="name")
    external_args = ir.Operands(_ANY)
    body = Body(blocks=(0, 1))
    traits = Trait.TERMINATOR | Trait.NO_TERMINATOR
    parents = ("pdl.pattern",)
    default_dialect = "pdl"
    format = """($root^)? (`with` $function^ (`(` $external_args^ `:` type($external_args) `)`)?)?
        ($body^)? attr-dict-with-keyword"""

    def verify(self) -> None:
        if (self.function is None) != bool(self.body.blocks):
            raise self.error("needs either the name of an external function or a region that is not empty")
        if self.body.blocks and (self.external_args or self.body.block.args):
            raise self.error("can have arguments only for an external function")


class ApplyNativeConstraint(Op, name="pdl.apply_native_constraint"):
    """Asks an external function whether the match holds."""

    function = Attr(kinds.STRING, key="name")
    args = ir.Operands(_ANY)
    is_negated = Attr(kinds.BOOL, False, key="isNegated")
    outputs = ir.Results(_ANY)
    parents = ("pdl.pattern",)
    format = "$function `(` $args `:` type($args) `)` (`:` type($outputs)^)? attr-dict"

    def verify(self) -> None:
        if not self.args:
            raise self.error("needs at least one argument")
        if OPERATION in ir.types_of(self.outputs):
            raise self.error("can't return an operation")


class ApplyNativeRewrite(Op, name="pdl.apply_native_rewrite"):
    """Calls an external function while rewriting."""

    function = Attr(kinds.STRING, key="name")
    args = ir.Operands(_ANY)
    outputs = ir.Results(_ANY)
    parents = ("pdl.rewrite",)
    format = "$function (`(` $args^ `:` type($args) `)`)? (`:` type($outputs)^)? attr-dict"

    def verify(self) -> None:
        if not (self.args or self.outputs):
            raise self.error("needs at least one argument or result")


class Attribute(Variable, name="pdl.attribute"):
    """An attribute, perhaps of a given type or value."""

    value_type = OptionalOperand(TYPE)
    value = OptionalAttr(kinds.ANY)
    result = ir.Result(ATTRIBUTE)
    format = "(`:` $value_type^)? (`=` custom<AnyAttribute>($value)^)? attr-dict-with-keyword"

    def verify(self) -> None:
        if self.value is None:
            if self.in_rewrite:
                raise self.error("needs a value when it is inside 'pdl.rewrite'")
            super().verify()
        elif self.value_type is not None:
            raise self.error("can have a type or a value, but not both")


directive("AnyAttribute", lambda p: (p.attribute(),), lambda out, op, value: out.write(out.show(value)))


class Erase(Op, name="pdl.erase"):
    """Erases an op."""

    op_value = ir.Operand(OPERATION)
    parents = ("pdl.rewrite",)
    format = "$op_value attr-dict"


class Operand(Variable, name="pdl.operand"):
    """A value from anywhere, perhaps of a given type."""

    value_type = OptionalOperand(TYPE)
    result = ir.Result(VALUE)
    parents = ("pdl.pattern",)
    format = "(`:` $value_type^)? attr-dict"


class Operands(Variable, name="pdl.operands"):
    """Any number of values, perhaps of given types."""

    value_type = OptionalOperand(TYPES)
    result = ir.Result(VALUES)
    parents = ("pdl.pattern",)
    format = "(`:` $value_type^)? attr-dict"


class Operation(Variable, name="pdl.operation"):
    """An op, by its name, operands, attributes and result types."""

    op_name = OptionalAttr(kinds.STRING, key="opName")
    operand_values = ir.Operands(_VALUES)
    attribute_values = ir.Operands(ATTRIBUTE)
    attribute_value_names = Attr(kinds.array_of(kinds.STRING), key="attributeValueNames")
    type_values = ir.Operands(_TYPES)
    result = ir.Result(OPERATION)
    format = """($op_name^)? (`(` $operand_values^ `:` type($operand_values) `)`)?
        `` custom<PdlAttributes>($attribute_values, $attribute_value_names)
        (`->` `(` $type_values^ `:` type($type_values) `)`)? attr-dict"""

    def verify(self) -> None:
        names, values = self.attribute_value_names, self.attribute_values
        if len(names) != len(values):
            raise self.error(f"has {plural(len(names), 'attribute name')} for {plural(len(values), 'value')}")
        if self.in_rewrite and self.op_name is None:
            raise self.error("needs an op name when it is inside 'pdl.rewrite'")
        super().verify()


class Range(Op, name="pdl.range"):
    """Joins types or values, and ranges of them, into one range."""

    arguments = ir.Operands(_ANY)
    result = ir.Result(exactly(TYPES) | exactly(VALUES))
    traits = Trait.PURE
    parents = ("pdl.rewrite",)
    format = """($arguments^ `:` type($arguments))?
        `` custom<PdlRangeType>(ref(type($arguments)), type($result)) attr-dict"""

    def verify(self) -> None:
        type = self.result.type
        assert isinstance(type, RangeType)
        for argument in self.arguments:
            if argument.type not in (type, type.item):
                raise self.error(f"can't put a {argument.type} in a {type}")


class Replace(Op, name="pdl.replace"):
    """Replaces an op by another op or by values."""

    op_value = ir.Operand(OPERATION)
    repl_operation = OptionalOperand(OPERATION)
    repl_values = ir.Operands(_VALUES)
    parents = ("pdl.rewrite",)
    format = """$op_value `with` (` ` `(` $repl_values^ `:` type($repl_values) `)`)?
        ($repl_operation^)? attr-dict"""

    def verify(self) -> None:
        if self.repl_operation is not None and self.repl_values:
            raise self.error("can have a replacement op or replacement values, but not both")


class Projection(Op):
    """Some of an op's results."""

    source = ir.Operand(OPERATION)
    traits = Trait.PURE


class Result(Projection, name="pdl.result"):
    """One result of an op."""

    index = Attr(kinds.I32)
    result = ir.Result(VALUE)
    format = "$index `of` $source attr-dict"


class Results(Projection, name="pdl.results"):
    """All results of an op, or one group of them."""

    index = OptionalAttr(kinds.I32)
    result = ir.Result(_VALUES)
    format = "($index^)? `of` $source `` custom<PdlResultsType>(ref($index), type($result)) attr-dict"

    def verify(self) -> None:
        if self.index is None and self.result.type is VALUE:
            raise self.error(f"gives a {VALUES} when it has no index")


class Type(Variable, name="pdl.type"):
    """A type, perhaps a given one."""

    constant_type = OptionalAttr(kinds.TYPE, key="constantType")
    result = ir.Result(TYPE)
    format = "attr-dict (`:` $constant_type^)?"

    def verify(self) -> None:
        if self.constant_type is None:
            super().verify()


class Types(Variable, name="pdl.types"):
    """Any number of types, perhaps given ones."""

    constant_types = OptionalAttr(kinds.array_of(kinds.TYPE), key="constantTypes")
    result = ir.Result(TYPES)
    format = "attr-dict (`:` $constant_types^)?"

    def verify(self) -> None:
        if self.constant_types is None:
            super().verify()
