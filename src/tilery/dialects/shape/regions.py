"""The ops of the shape dialect that have regions, and their terminators."""

from __future__ import annotations

from typing import Self

from tilery.dialects.checks import check_types
from tilery.dialects.functions import FunctionLike
from tilery.dialects.regions import check_no_arguments, check_yields, print_body
from tilery.dialects.shape.ops import SHAPE_LIKE, Computation
from tilery.dialects.shape.types import SHAPE, SIZE, WITNESS
from tilery.ir import (
    INDEX,
    Attr,
    Body,
    Op,
    Operand,
    Operands,
    OptionalAttr,
    Results,
    Trait,
    types_of,
)
from tilery.syntax import Parser, Printer, kinds


class Terminator(Op):
    values = Operands()
    traits = Trait.PURE | Trait.TERMINATOR
    format = "attr-dict ($values^ `:` type($values))?"


class Yield(Terminator, name="shape.yield"):
    """Gives the accumulators for the next extent."""

    parents = ("shape.reduce", "shape.function_library")


class AssumingYield(Terminator, name="shape.assuming_yield"):
    """Gives the results of `shape.assuming`."""

    parents = ("shape.assuming",)


class Return(Terminator, name="shape.return"):
    """Leaves a shape function with these results."""

    parents = ("shape.func",)


class Reduce(Computation, name="shape.reduce"):
    """Runs its body on each position and extent of a shape, carrying accumulators."""

    shape = Operand(SHAPE_LIKE)
    init_vals = Operands()
    outputs = Results()
    body = Body(terminator="shape.yield", implicit=False)
    traits = Trait.RECURSIVE_EFFECTS

    def verify(self) -> None:
        extent = SIZE if self.shape.type is SHAPE else INDEX
        expected, source = (INDEX, extent, *types_of(self.init_vals)), f"a reduction of {self.shape.type}"
        check_types(self, "block argument", self.body.block.args, expected, source)
        check_yields(self, Yield.name)

    @classmethod
    def parse(cls, p: Parser) -> Self:
        p.expect("(")
        shape = p.operand()
        inits = p.separated(p.operand) if p.accept(",") else []
        p.expect(")", ":")
        type, results = p.type(), p.arrow_types()
        p.check_types([shape, *inits], [type, *results])
        return cls(shape, inits, p.region(), outputs=results, attrs=p.attr_dict())

    def print(self, out: Printer) -> None:
        arrow = f" -> {out.result_types(types_of(self.results))}" if self.results else ""
        out.write(f"({out.values(self.operands)}) : {out.show(self.shape.type)}{arrow} ")
        out.region(self.body)
        out.write(out.attr_dict(self.attrs))


class Assuming(Op, name="shape.assuming"):
    """Runs its body, which relies on the constraints behind a witness."""

    witness = Operand(WITNESS)
    outputs = Results()
    body = Body(terminator="shape.assuming_yield")
    traits = Trait.RECURSIVE_EFFECTS
    failure = "the witness does not hold"

    def verify(self) -> None:
        check_no_arguments(self)
        check_yields(self, AssumingYield.name)

    @classmethod
    def parse(cls, p: Parser) -> Self:
        witness, results = p.operand(), p.arrow_types()
        p.check_types([witness], WITNESS)
        return cls(witness, p.region(terminator=AssumingYield.name), outputs=results, attrs=p.attr_dict())

    def print(self, out: Printer) -> None:
        out.write(
            f" {out.value(self.witness)}" + (f" -> ({out.types(self.results)})" if self.results else "")
        )
        print_body(self, out)


class Func(FunctionLike, name="shape.func"):
    """A function of a shape library."""

    traits = FunctionLike.traits | Trait.AFFINE_SCOPE
    default_dialect = "shape"


class FunctionLibrary(Op, name="shape.function_library"):
    """Shape functions, and the ops whose result shapes they describe."""

    sym_name = Attr(kinds.SYMBOL_NAME)
    sym_visibility = OptionalAttr(kinds.STRING)
    mapping = Attr(kinds.DICT)
    body = Body()
    traits = Trait.ISOLATED | Trait.SYMBOL | Trait.SYMBOL_TABLE | Trait.NO_TERMINATOR | Trait.AFFINE_SCOPE
    default_dialect = "shape"
    format = "$sym_name attr-dict-with-keyword $body `mapping` $mapping"

    def verify(self) -> None:
        check_no_arguments(self)
