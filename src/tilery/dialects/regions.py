"""What the loops and branches of the affine and scf dialects share."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.dialects.checks import check_types
from tilery.ir import Op, Region, Trait, Type, Value, plural, types_of
from tilery.rewrite import Rewriter
from tilery.syntax import Argument, Parser, Printer


def check_no_arguments(op: Op) -> None:
    if any(region.blocks and region.block.args for region in op.regions):
        raise op.error("has a region with arguments, but can pass it none")


def check_yields(op: Op, name: str) -> None:
    """Each terminator of that name in the op's blocks must give one value for each result."""
    for block in (block for region in op.regions for block in region.blocks):
        if block.terminator.name == name:
            check_types(
                op, "yielded value", block.terminator.operands, types_of(op.results), "its result list"
            )


def check_loop_arguments(op: Op, induction_types: Sequence[Type], inits: Sequence[Value]) -> None:
    """The body takes the induction variables, and then a value for each init and result."""
    check_types(op, "result", op.results, types_of(inits), "its list of initial values")
    expected = (*induction_types, *types_of(inits))
    source = f"a loop of {plural(len(induction_types), 'dimension')} and {plural(len(inits), 'result')}"
    check_types(op, "block argument", op.regions[0].block.args, expected, source)


def parse_carried(p: Parser, keyword: str) -> tuple[list[Argument], list[Value], list[Type]]:
    """`keyword(%argument = %initial) -> (type)`, or nothing."""
    if not p.accept(keyword):
        return [], [], []
    (arguments, inits), types = p.assignments(), p.arrow_types()
    p.check_types(inits, types)
    for argument, type in zip(arguments, types):
        argument.type = type
    return arguments, inits, types


def carried_text(out: Printer, keyword: str, arguments: Sequence[Value], inits: Sequence[Value]) -> str:
    return f" {keyword}{out.assignments(arguments, inits)} -> ({out.types(inits)})" if inits else ""


def parse_induction_var(p: Parser, type: Type) -> Argument:
    argument = p.argument()
    argument.type = type
    return argument


def print_body(op: Op, out: Printer, *, terminator: bool = False) -> None:
    """The end of a loop's custom form: its region and its other attributes."""
    out.write(" ")
    out.region(op.regions[0], arguments=False, terminator=terminator)
    out.write(out.attr_dict(op.extra_attrs))


class Conditional(Op):
    """An op with a `then_region`, and an `else_region` that may be empty if there are no results."""

    traits = Trait.RECURSIVE_EFFECTS | Trait.SPECULATABLE

    @staticmethod
    def parse_regions(p: Parser, terminator: str) -> tuple[Region, Region]:
        then = p.region(terminator=terminator)
        return then, p.region(terminator=terminator) if p.accept("else") else Region()

    def print_regions(self, out: Printer) -> None:
        then, otherwise = self.regions
        out.write(f" -> ({out.types(self.results)}) " if self.results else " ")
        out.region(then, terminator=False)
        if otherwise.blocks:
            out.write(" else ")
            out.region(otherwise, terminator=False)
        out.write(out.attr_dict(self.extra_attrs))

    def verify(self) -> None:
        if self.results and not self.regions[1].blocks:
            raise self.error("has results, so it needs an else region")
        check_no_arguments(self)
        check_yields(self, f"{self.dialect}.yield")


def take_branch(rewriter: Rewriter, op: Op, region: Region) -> None:
    """Replaces an op by the body of one of its regions, which has at most one block."""
    rewriter.replace(op, rewriter.before(op).inline_body(region.block, ()) if region.blocks else ())
