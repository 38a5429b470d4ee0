"""What the ops that define a function share, whatever their dialect."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from tilery.dialects.checks import check_types
from tilery.ir import (
    Attr,
    Attribute,
    Body,
    FunctionType,
    Op,
    OptionalAttr,
    Region,
    Trait,
    Type,
    plural,
)
from tilery.syntax import Argument, Parser, Printer, assemble, kinds


class FunctionLike(Op):
    """`private @name(%argument: type {attributes}) -> results attributes {...} { body }`."""

    sym_name = Attr(kinds.SYMBOL_NAME)
    function_type = Attr(kinds.FUNCTION_TYPE)
    sym_visibility = OptionalAttr(kinds.STRING)
    arg_attrs = OptionalAttr(kinds.array_of(kinds.DICT))
    res_attrs = OptionalAttr(kinds.array_of(kinds.DICT))
    body = Body(blocks=None)
    traits = Trait.ISOLATED | Trait.SYMBOL

    @property
    def is_external(self) -> bool:
        return not self.body.blocks

    @property
    def is_public(self) -> bool:
        return self.sym_visibility in (None, "public")

    @classmethod
    def parse(cls, p: Parser) -> Self:
        def argument() -> Argument:
            if p.at_operand:
                return p.argument(typed=True, with_attrs=True)
            unnamed = Argument("", p.start, p.type())
            unnamed.attrs = p.attr_dict()
            return unnamed

        visibility = p.advance() if p.token in ("public", "private", "nested") else None
        name, start = p.symbol(), p.start
        arguments = p.delimited("()", argument)
        if len({bool(argument.name) for argument in arguments}) > 1:
            raise p.error("either all of these arguments have names, or none has", start)
        results: list[tuple[Type, dict[str, Attribute]]] = []
        if p.accept("->"):
            results = (
                p.delimited("()", lambda: (p.type(), p.attr_dict())) if p.token == "(" else [(p.type(), {})]
            )
        start, attrs = p.start, p.attr_dict("attributes")
        for key in ("sym_name", "function_type"):
            if key in attrs:
                raise p.error(f"'{key}' comes from the signature, and can't be among the attributes", start)
        body, start = Region(), p.start
        if p.token == "{":
            body = p.region([argument for argument in arguments if argument.name])
            if not body.blocks:
                raise p.error("a function's body can't be empty", start)
        arg_attrs, res_attrs = [argument.attrs for argument in arguments], [each for _, each in results]
        fields = {
            "sym_name": name,
            "function_type": FunctionType(
                tuple(a.type for a in arguments), tuple(type for type, _ in results)
            ),
            "sym_visibility": visibility,
            "arg_attrs": arg_attrs if any(arg_attrs) else None,
            "res_attrs": res_attrs if any(res_attrs) else None,
            "body": body,
        }
        function: Self = assemble(p, cls, fields, attrs)
        return function

    def print(self, out: Printer) -> None:
        def annotated(items: list[str], attrs: Sequence[dict[str, Attribute]] | None) -> str:
            return ", ".join(item + out.attr_dict(attrs[i] if attrs else {}) for i, item in enumerate(items))

        inputs, results = self.function_type.inputs, self.function_type.results
        arguments = map(out.show, inputs) if self.is_external else map(out.argument, self.body.block.args)
        visibility = f" {self.sym_visibility}" if self.sym_visibility else ""
        out.write(f"{visibility} {out.symbol(self.sym_name)}({annotated(list(arguments), self.arg_attrs)})")
        if any(self.res_attrs or ()):
            out.write(f" -> ({annotated(list(map(out.show, results)), self.res_attrs)})")
        elif results:
            out.write(f" -> {out.result_types(results)}")
        out.write(out.attr_dict(self.attrs, FunctionLike.schema.inherent, "attributes"))
        if not self.is_external:
            out.write(" ")
            out.region(self.body, arguments=False)

    def verify(self) -> None:
        inputs, results = self.function_type.inputs, self.function_type.results
        for noun, attrs, types in (("argument", self.arg_attrs, inputs), ("result", self.res_attrs, results)):
            if attrs is not None and len(attrs) != len(types):
                raise self.error(f"has {plural(len(types), noun)}, but attributes for {len(attrs)}")
            for name in (name for entries in attrs or () for name in entries if "." not in name):
                raise self.error(f"has the {noun} attribute '{name}', which needs a dialect's prefix")
        if not self.is_external:
            check_types(self, "block argument", self.body.block.args, inputs, "its signature")
