"""The ops that run one of their regions, or one after another."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Self

from tilery.dialects.checks import check_types
from tilery.dialects.regions import Conditional, check_no_arguments, check_yields
from tilery.ir import (
    I1,
    INDEX,
    Attr,
    Block,
    Bodies,
    Body,
    Op,
    Operand,
    Operands,
    Region,
    Results,
    Trait,
    Type,
    Value,
    plural,
    types_of,
)
from tilery.rewrite import Rewriter
from tilery.syntax import Parser, Printer, kinds


class Yield(Op, name="scf.yield"):
    """Ends a region, and gives these values to the op that holds it."""

    values = Operands()
    traits = Trait.PURE | Trait.TERMINATOR
    parents = ("scf.execute_region", "scf.for", "scf.if", "scf.index_switch", "scf.while")
    format = "attr-dict ($values^ `:` type($values))?"


class If(Conditional, name="scf.if"):
    """Runs one of two regions."""

    condition = Operand(I1)
    outputs = Results()
    then_region = Body(terminator="scf.yield")
    else_region = Body(blocks=(0, 1), terminator="scf.yield")

    @classmethod
    def build(
        cls, rewriter: Rewriter, condition: Value, result_types: Sequence[Type] = (), with_else: bool = False
    ) -> Self:
        """Each block ends in an empty yield, whose `values` the caller sets if there are results."""
        blocks = [Block() for _ in range(2 if with_else or result_types else 1)]
        for block in blocks:
            block.insert(Yield())
        return rewriter.insert(cls(condition, *blocks, outputs=result_types))

    @classmethod
    def parse(cls, p: Parser) -> Self:
        condition = p.operand()
        p.check_types([condition], I1)
        types, regions = p.arrow_types(), cls.parse_regions(p, "scf.yield")
        return cls(condition, *regions, outputs=types, attrs=p.attr_dict())

    def print(self, out: Printer) -> None:
        out.write(f" {out.value(self.condition)}")
        self.print_regions(out)


class IndexSwitch(Op, name="scf.index_switch"):
    """Runs the region of the case that equals an index, or else the default one."""

    arg = Operand(INDEX)
    cases = Attr(kinds.I64_ARRAY)
    outputs = Results()
    default_region = Body(terminator="scf.yield")
    case_regions = Bodies(terminator="scf.yield")
    traits = Trait.RECURSIVE_EFFECTS | Trait.SPECULATABLE

    def region_for(self, index: int) -> Region:
        return self.case_regions[self.cases.index(index)] if index in self.cases else self.default_region

    @classmethod
    def parse(cls, p: Parser) -> Self:
        arg, attrs = p.operand(), p.attr_dict()
        p.check_types([arg], INDEX)
        types = p.types() if p.accept("->") else []
        cases, regions = [], []
        while p.accept("case"):
            cases.append(p.integer())
            regions.append(p.region())
        p.expect("default")
        return cls(arg, cases, p.region(terminator="scf.yield"), regions, outputs=types, attrs=attrs)

    def print(self, out: Printer) -> None:
        out.write(f" {out.value(self.arg)}{out.attr_dict(self.extra_attrs)}")
        out.write(f" -> {out.types(self.results)}" if self.results else "")
        for case, region in zip(self.cases, self.case_regions):
            out.newline()
            out.write(f"case {case} ")
            out.region(region)
        out.newline()
        out.write("default ")
        out.region(self.default_region, terminator=False)

    def verify(self) -> None:
        if len(self.cases) != len(self.case_regions):
            regions = plural(len(self.case_regions), "case region")
            raise self.error(f"has {regions}, but {plural(len(self.cases), 'case value')}")
        if len(set(self.cases)) != len(self.cases):
            ordered = sorted(self.cases)
            raise self.error(f"has the case {next(a for a, b in pairwise(ordered) if a == b)} twice")
        check_no_arguments(self)
        check_yields(self, "scf.yield")


class ExecuteRegion(Op, name="scf.execute_region"):
    """Runs its region once. The region may have several blocks."""

    no_inline = Attr(kinds.UNIT, False)
    outputs = Results()
    body = Body(blocks=None)
    traits = Trait.RECURSIVE_EFFECTS

    @classmethod
    def parse(cls, p: Parser) -> Self:
        types = p.arrow_types()
        return cls(p.accept("no_inline"), p.region(), outputs=types, attrs=p.attr_dict())

    def print(self, out: Printer) -> None:
        out.write(f" -> {out.result_types(types_of(self.results))}" if self.results else "")
        out.write(" no_inline " if self.no_inline else " ")
        out.region(self.body)
        out.write(out.attr_dict(self.extra_attrs))

    def verify(self) -> None:
        if not self.body.blocks:
            raise self.error("needs at least one block")
        check_no_arguments(self)
        check_yields(self, "scf.yield")


class Condition(Op, name="scf.condition"):
    """Ends the first region of a while loop: passes values on to the second, or out of the loop."""

    condition = Operand(I1)
    args = Operands()
    traits = Trait.PURE | Trait.TERMINATOR
    parents = ("scf.while",)
    format = "`(` $condition `)` attr-dict ($args^ `:` type($args))?"


class While(Op, name="scf.while"):
    """Runs two regions in turn until the first one's condition is false."""

    inits = Operands()
    outputs = Results()
    before = Body(terminator="scf.condition", implicit=False)
    after = Body(terminator="scf.yield", implicit=False)
    traits = Trait.RECURSIVE_EFFECTS

    @property
    def condition_op(self) -> Condition:
        terminator = self.before.block.terminator
        assert isinstance(terminator, Condition)
        return terminator

    @classmethod
    def parse(cls, p: Parser) -> Self:
        arguments, inits = p.assignments() if p.token == "(" else ([], [])
        p.expect(":")
        signature = p.function_type()
        p.check_types(inits, signature.inputs)
        for argument, type in zip(arguments, signature.inputs):
            argument.type = type
        before = p.region(arguments)
        p.expect("do")
        return cls(inits, before, p.region(), outputs=signature.results, attrs=p.attr_dict("attributes"))

    def print(self, out: Printer) -> None:
        out.write(f" {out.assignments(self.before.block.args, self.inits)}" if self.inits else "")
        out.write(f" : {out.function_type(self.inits, self.results)} ")
        out.region(self.before, arguments=False)
        out.write(" do ")
        out.region(self.after)
        out.write(out.attr_dict(self.attrs, keyword="attributes"))

    def verify(self) -> None:
        inputs, outputs, after = types_of(self.inits), types_of(self.results), self.after.block
        check_types(self, "'before' argument", self.before.block.args, inputs, "its operand list")
        check_types(self, "'after' argument", after.args, outputs, "its result list")
        check_types(self, "forwarded value", self.condition_op.args, outputs, "its result list")
        check_types(self, "yielded value", after.terminator.operands, inputs, "its operand list")
