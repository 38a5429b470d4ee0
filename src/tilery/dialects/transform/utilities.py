"""Steps that clean up, report, or work on functions."""

from __future__ import annotations

from tilery.dialects.transform.base import (
    FUNCTIONAL,
    TYPED_TARGET,
    Consumed,
    Matcher,
    Replacing,
    Step,
    Updating,
    flag,
)
from tilery.dialects.transform.directives import operand_references
from tilery.dialects.transform.types import OPS, PARAMS, VALUES
from tilery.ir import Attr, Body, Operand, Operands, OptionalAttr, OptionalOperand, Result, Trait
from tilery.syntax import kinds


class ApplyCommonSubexpressionElimination(Updating, name="transform.apply_cse"):
    """Merges equal ops inside the target."""

    format = "`to` $target" + TYPED_TARGET


class ApplyDeadCodeElimination(Updating, name="transform.apply_dce"):
    """Erases unused ops inside the target."""

    format = "`to` $target" + TYPED_TARGET


class ApplyLoopInvariantCodeMotion(Updating, name="transform.apply_licm"):
    """Moves out of a loop what every iteration computes alike."""

    format = "`to` $target" + TYPED_TARGET


class ApplyRegisteredPass(Replacing, name="transform.apply_registered_pass"):
    """Runs a pass on the target."""

    pass_name = Attr(kinds.STRING)
    options = Attr(kinds.DICT, {})
    dynamic_options = Operands(PARAMS)
    format = (
        "$pass_name (`with` `options` `=` custom<PassOptions>($options, $dynamic_options)^)? `to` $target"
        + FUNCTIONAL
    )

    def verify(self) -> None:
        used = [reference.index for value in self.options.values() for reference in operand_references(value)]
        if sorted(used) != list(range(len(self.dynamic_options))):
            raise self.error("must use each of its parameter operands in exactly one option")


class Verify(Updating, name="transform.verify"):
    """Checks that the target is valid IR."""


class Annotate(Updating, name="transform.annotate"):
    """Sets an attribute on each op."""

    attribute_name = Attr(kinds.STRING, key="name")
    param = OptionalOperand(PARAMS)
    format = "$target $attribute_name attr-dict (`=` $param^)? `:` type($target) (`,` type($param)^)?"


class Print(Matcher, name="transform.print"):
    """Prints ops, or the whole payload, to standard output."""

    target = OptionalOperand(OPS)
    label = OptionalAttr(kinds.STRING, key="name")
    assume_verified = flag()
    use_local_scope = flag()
    skip_regions = flag()
    format = "$target attr-dict (`:` type($target)^)?"


class EmitRemarkAt(Matcher, name="transform.debug.emit_remark_at"):
    """Reports a message at each op or value."""

    at = Operand(OPS | VALUES)
    message = Attr(kinds.STRING)
    format = "$at `,` $message attr-dict `:` type($at)"


class EmitParamAsRemark(Matcher, name="transform.debug.emit_param_as_remark"):
    """Reports the items of a parameter."""

    param = Operand(PARAMS)
    anchor = OptionalOperand(OPS)
    message = OptionalAttr(kinds.STRING)
    format = "$param (`,` $message^)? (`at` $anchor^)? attr-dict `:` type($param) (`,` type($anchor)^)?"


class CastAndCall(Step, name="transform.func.cast_and_call"):
    """Inserts a call, with casts of its arguments and results."""

    insertion_point = Operand(OPS)
    insert_after = flag()
    inputs = OptionalOperand(VALUES)
    outputs = OptionalOperand(VALUES)
    function_name = OptionalAttr(kinds.SYMBOL_REF)
    function = OptionalOperand(OPS)
    result = Result(OPS)
    body = Body(blocks=(0, 1))
    traits = Trait.NO_TERMINATOR | Trait.GRAPH_REGIONS
    format = (
        """($function_name^)? ($function^)? (`(` $inputs^ `)`)? (`->` $outputs^)?
        (`after` $insert_after^):(`before`)? $insertion_point ($body^)?"""
        + FUNCTIONAL
    )

    def verify(self) -> None:
        if (self.function is None) == (self.function_name is None):
            raise self.error("needs either a function's name or a handle to one")


class FunctionRewrite(Step):
    module = Consumed(OPS)
    function_name = Attr(kinds.SYMBOL_REF)
    transformed_module = Result(OPS)
    transformed_function = Result(OPS)


class DeduplicateFuncArgs(FunctionRewrite, name="transform.func.deduplicate_func_args"):
    """Merges the arguments of a function for which its call passes the same value."""

    format = "$function_name `at` $module" + FUNCTIONAL


class ReplaceFuncSignature(FunctionRewrite, name="transform.func.replace_func_signature"):
    """Reorders the arguments and results of a function."""

    args_interchange = Attr(kinds.I32_ARRAY)
    results_interchange = Attr(kinds.I32_ARRAY)
    adjust_func_calls = flag()
    format = (
        """$function_name `args_interchange` `=` $args_interchange
        `results_interchange` `=` $results_interchange `at` $module"""
        + FUNCTIONAL
    )
