"""A parser that falls back on former names and forms where today's don't fit."""

from __future__ import annotations

from collections.abc import Collection

from tilery import ir
from tilery.dialects import func, memref, scf, transform
from tilery.dialects.older_spellings.names import ATOMIC_KINDS, COMBINING_KINDS, RENAMED, TRANSPOSED_MATMULS
from tilery.dialects.older_spellings.payload_forms import FORMS, RETIRED_FORMS, Form, parse_lone_reduction
from tilery.dialects.older_spellings.step_forms import parse_holder, step_forms
from tilery.ir import Block, Error, Op, Operation
from tilery.ir.verifier import UNFORESEEN
from tilery.rewrite import Rewriter
from tilery.syntax import Parser

_HOLDERS = (transform.Alternatives, transform.Foreach, transform.Sequence, transform.WithPDLPatterns)
_OpClass = type[Op]


class OlderParser(Parser):
    _in_alternatives = False  # where Tilery once printed steps without `transform.`

    def type(self) -> ir.Type:
        type = super().type()
        if isinstance(type, transform.OperationType):
            return transform.OperationType(RENAMED.get(type.op_name, type.op_name))
        return type

    def attribute(self) -> ir.Attribute:
        """Also a memref's `offset: ?, strides: [?, 1]`."""
        if not self.accept("offset"):
            return super().attribute()
        self.expect(":")
        offset = self.size()
        self.expect(",", "strides", ":")
        return ir.StridedLayout(tuple(self.delimited("[]", self.size)), offset)

    def keyword(self, choices: Collection[str] | None = None) -> str:
        if choices is not None and self.token not in choices and COMBINING_KINDS.get(self.token) in choices:
            self.token = COMBINING_KINDS[self.token]
        return super().keyword(choices)

    def generic_op(self) -> Operation:
        written = self.token[1:-1]
        if "." in written and written in RENAMED:
            self.token = f'"{RENAMED[written]}"'
        return _with_former_meaning(written, super().generic_op())

    def custom_op(self, block: Block) -> Operation:
        written = self._written_name()
        op_class = ir.lookup_op(RENAMED.get(written, written))
        if op_class is None:
            return super().custom_op(block)
        self.advance()
        self.op_class = op_class
        if op_class in _HOLDERS:
            outer = self._in_alternatives
            self._in_alternatives = outer or op_class is transform.Alternatives
            holder = parse_holder(self, op_class) or self.custom_form(op_class)
            self._in_alternatives = outer
            return holder
        if op_class is memref.AtomicRMW:
            self.token = ATOMIC_KINDS.get(self.token, self.token)
        if op_class is scf.Reduce and (reduction := parse_lone_reduction(self)):
            return reduction
        forms = self._forms(written, op_class)
        if not forms:
            return _with_former_meaning(written, self.custom_form(op_class))
        rewriter = Rewriter(block=block, loc=self.location(self.op_start))
        return _with_former_meaning(written, self._first_that_fits(forms, rewriter))

    def _written_name(self) -> str:
        """The op's name, with the prefix that the enclosing op lets it leave out."""
        name = self.token
        if name == "constant" and not self.peek().startswith("@"):
            return name
        dialect = self.default_dialect or ("transform" if self._in_alternatives else "")
        full = f"{dialect}.{name}"
        if dialect and (ir.lookup_op(full) or (full in RENAMED and "." not in name)):
            return full
        return full if dialect == "transform" and full in RENAMED else name

    def _forms(self, written: str, op_class: _OpClass) -> list[Form]:
        """Today's form and the former ones, in the order to try them; none if there is only today's."""

        def today(p: Parser, rw: Rewriter) -> Operation:
            return p.custom_form(op_class)

        if retired := RETIRED_FORMS.get(written.removeprefix("std.")):
            return [retired]
        if op_class.name in FORMS:
            return [today, FORMS[op_class.name]]
        if not issubclass(op_class, transform.Step) or op_class.schema.regions:
            return []
        forms, instead = step_forms(written, op_class)
        if op_class is transform.Split and self.result_count == 2:
            return list(forms)
        return list(forms) if instead else [today, *forms]

    def _first_that_fits(self, forms: list[Form], rewriter: Rewriter) -> Operation:
        """These forms read no regions, so going back costs little. The error is that of the first."""
        start, depth, errors = self.start, self.depth, []
        for form in forms:
            try:
                return form(self, rewriter)
            except (Error, *UNFORESEEN) as error:
                errors.append(error)
                self.depth = depth
                self.seek(start)
        raise errors[0]


def _with_former_meaning(written: str, op: Operation) -> Operation:
    if written in TRANSPOSED_MATMULS:
        op.attrs["indexing_maps"] = TRANSPOSED_MATMULS[written]
    elif written in RENAMED and isinstance(op, func.Func) and not op.body.blocks:
        op.attrs.setdefault("sym_visibility", ir.StringAttr("private"))
    return op
