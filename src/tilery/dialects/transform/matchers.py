"""Steps that succeed if the payload has some property, and are refused otherwise."""

from __future__ import annotations

from tilery.dialects.checks import check_holds_only, check_types
from tilery.dialects.transform.base import FAILURE_MODE, FUNCTIONAL, STRINGS, Matcher, Step, flag
from tilery.dialects.transform.handles import POSITIONS, Positional
from tilery.dialects.transform.types import HANDLES, MAP_PARAM, OPS, PARAMS, VALUES
from tilery.ir import (
    I32,
    Attr,
    Body,
    Op,
    Operand,
    Operands,
    OptionalAttr,
    OptionalResult,
    Result,
    Results,
    Trait,
    types_of,
)
from tilery.ir.constraints import exactly
from tilery.syntax import kinds

_SIGNATURE = " attr-dict `:` custom<HandleSignature>(type($operand_handle), type(results))"


class OpMatcher(Matcher):
    operand_handle = Operand(OPS)
    format = "$operand_handle attr-dict `:` type($operand_handle)"


class MatchOperationEmpty(OpMatcher, name="transform.match.operation_empty"):
    """Matches a handle that has no ops."""


class MatchOperationName(OpMatcher, name="transform.match.operation_name"):
    """Matches an op that has one of the names."""

    op_names = Attr(STRINGS)
    format = "$operand_handle $op_names attr-dict `:` type($operand_handle)"


class MatchParamCmpI(Matcher, name="transform.match.param.cmpi"):
    """Matches integer parameters that compare as asked with others."""

    param = Operand(PARAMS)
    reference = Operand(PARAMS, like="param")
    predicate = Attr(kinds.int_enum("eq ne lt le gt ge", I32))
    format = "$predicate $param `,` $reference attr-dict `:` type($param)"


class MatchStructured(Matcher, name="transform.match.structured"):
    """Matches a structured op that meets all the conditions in the region."""

    current = Operand(OPS)
    failure_propagation_mode = OptionalAttr(FAILURE_MODE)
    outputs = Results(HANDLES)
    body = Body(terminator="transform.match.structured.yield")
    format = """(`failures` `(` $failure_propagation_mode^ `)`)? $current `:`
        custom<HandleSignature>(type($current), type($outputs)) attr-dict-with-keyword $body"""

    def verify(self) -> None:
        block = self.body.block
        if len(block.args) != 1 or not OPS.accepts(block.args[0].type):
            raise self.error("needs one op handle as its block argument")
        steps = block.without_terminator()
        check_holds_only(self, "matchers", steps, lambda op: isinstance(op, Step) and op.is_matcher)
        if len(self.outputs) != len(block.terminator.operands):
            check_types(self, "result", self.outputs, types_of(block.terminator.operands), "its yield")


class MatchStructuredYield(Op, name="transform.match.structured.yield"):
    """Ends the conditions on a structured op, and passes handles out."""

    handles = Operands(HANDLES)
    traits = Trait.TERMINATOR
    format = "$handles attr-dict (`:` type($handles)^)?"


class StructuredPredicate(OpMatcher):
    parents = ("transform.match.structured",)
    format = "$operand_handle" + FUNCTIONAL

    def verify(self) -> None:
        super().verify()
        if self.operand_handle not in self.block.args:
            raise self.error("must be applied to the argument of the enclosing 'transform.match.structured'")

    def check_exclusive(self, *names: str) -> None:
        given = [name for name in names if name in self.attrs]
        if len(given) > 1:
            raise self.error(f"can't have both '{given[0]}' and '{given[1]}'")


class MatchStructuredBody(StructuredPredicate, name="transform.match.structured.body"):
    """Matches a body that copies, is elementwise, reduces or contracts."""

    reduction_position = OptionalAttr(kinds.I64)
    passthrough = flag()
    elementwise = flag()
    contraction = OptionalAttr(STRINGS.where("a list of two op names", lambda names: len(names) == 2))
    format = OpMatcher.format

    def verify(self) -> None:
        super().verify()
        self.check_exclusive("reduction_position", "passthrough", "elementwise", "contraction")


class MatchStructuredClassifyContractionDims(
    StructuredPredicate, name="transform.match.structured.classify_contraction_dims"
):
    """Sorts the loops of a contraction by their roles."""

    batch = Result(PARAMS)
    m = Result(PARAMS)
    n = Result(PARAMS)
    k = Result(PARAMS)


class MatchStructuredClassifyConvolutionDims(
    StructuredPredicate, name="transform.match.structured.classify_convolution_dims"
):
    """Sorts the loops of a convolution by their roles, and gives its strides and dilations."""

    batch = Result(PARAMS)
    output_image = Result(PARAMS)
    output_channel = Result(PARAMS)
    filter_loop = Result(PARAMS)
    input_channel = Result(PARAMS)
    depth = Result(PARAMS)
    strides = Result(PARAMS)
    dilations = Result(PARAMS)


class MatchStructuredDim(StructuredPredicate, Positional, name="transform.match.structured.dim"):
    """Matches loops that are parallel or reductions, and gives their sizes."""

    raw_position_list = Attr(kinds.I64_ARRAY, key="raw_dim_list")
    parallel = flag()
    reduction = flag()
    sizes = OptionalResult(PARAMS)
    format = "$operand_handle" + POSITIONS + _SIGNATURE

    def verify(self) -> None:
        super().verify()
        self.check_exclusive("parallel", "reduction")


class MatchStructuredElementalBitwidth(Matcher, name="transform.match.structured.elemental_bitwidth"):
    """Gives the width of a value's elements."""

    operand_handle = Operand(VALUES)
    result = Result(PARAMS)
    format = "$operand_handle" + FUNCTIONAL


class OperandPredicate(StructuredPredicate, Positional):
    permutation = flag()
    projected_permutation = flag()
    captured = OptionalResult(OPS | VALUES | exactly(MAP_PARAM))
    format = "$operand_handle" + POSITIONS + _SIGNATURE

    def verify(self) -> None:
        super().verify()
        self.check_exclusive("permutation", "projected_permutation")
        if self.captured is not None and len(self.raw_position_list) > 1:
            raise self.error("can't give a result for more than one position")


class MatchStructuredInput(OperandPredicate, name="transform.match.structured.input"):
    """Matches inputs by their maps, and gives their values, producers or maps."""


class MatchStructuredInit(OperandPredicate, name="transform.match.structured.init"):
    """Matches inits by their maps, and gives their values, producers or maps."""


class MatchStructuredNumInputs(StructuredPredicate, name="transform.match.structured.num_inputs"):
    """Gives the number of inputs."""

    result = Result(PARAMS)


class MatchStructuredNumInits(StructuredPredicate, name="transform.match.structured.num_inits"):
    """Gives the number of inits."""

    result = Result(PARAMS)


class MatchStructuredRank(StructuredPredicate, name="transform.match.structured.rank"):
    """Gives the number of loops."""

    result = Result(PARAMS)


class MatchStructuredResult(StructuredPredicate, name="transform.match.structured.result"):
    """Gives one result, or an op that uses it."""

    position = Attr(kinds.I64)
    any = flag()
    single = flag()
    result = Result(OPS | VALUES)
    format = "$operand_handle `[` $position `]` (`any` $any^)? (`single` $single^)?" + FUNCTIONAL

    def verify(self) -> None:
        super().verify()
        self.check_exclusive("any", "single")
        if (self.any or self.single) != OPS.accepts(self.result.type):
            raise self.error("gives an op handle with 'any' or 'single', and a value handle without")
