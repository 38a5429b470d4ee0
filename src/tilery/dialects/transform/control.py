"""Steps that hold or call other steps."""

from __future__ import annotations

from collections.abc import Sequence as Items

from tilery.dialects import pdl
from tilery.dialects.checks import check_holds_only, check_type_list, check_types
from tilery.dialects.functions import FunctionLike
from tilery.dialects.transform.base import (
    FAILURE_MODE,
    FUNCTIONAL,
    Consumed,
    Matcher,
    Step,
    consumed_arguments,
    consumes,
    flag,
)
from tilery.dialects.transform.types import HANDLES, OPS, PARAMS, same_sort
from tilery.ir import (
    Attr,
    Bodies,
    Body,
    Op,
    Operand,
    Operands,
    OptionalAttr,
    OptionalOperand,
    Result,
    Results,
    SymbolRef,
    Trait,
    Type,
    Value,
    lookup_symbol,
    types_of,
)
from tilery.syntax import kinds

WITH_NAMED_SEQUENCE = "transform.with_named_sequence"
CONSUMED, READONLY = "transform.consumed", "transform.readonly"
OPTIONS_OF_REGIONS = "tilery.options"  # on a `tune.alternatives` that stands for a knob


class Yield(Op, name="transform.yield"):
    """Ends a list of steps, and passes handles out of it."""

    values = Operands(HANDLES)
    traits = Trait.TERMINATOR
    format = "$values attr-dict (`:` type($values)^)?"


def _check_sorts(op: Op, what: str, given: Items[Type], wanted: Items[Type], source: str) -> None:
    check_type_list(op, what, given, wanted, source, same_sort)


class NamedSequence(FunctionLike, name="transform.named_sequence"):
    """Defines a list of steps that can be called by name."""

    body = Body(blocks=(0, 1), terminator="transform.yield", implicit=False)

    def is_marked(self, position: int, mark: str) -> bool:
        return position < len(self.arg_attrs or ()) and mark in (self.arg_attrs or ())[position]

    @property
    def consumed(self) -> list[int]:
        """The arguments that a call gives up."""
        return [i for i in range(len(self.function_type.inputs)) if self.is_marked(i, CONSUMED)]

    def verify(self) -> None:
        super().verify()
        table = self.parent_op
        if table is not None and WITH_NAMED_SEQUENCE not in table.attrs:
            raise self.error(f"must be in a module that has the attribute '{WITH_NAMED_SEQUENCE}'")
        if self.enclosing(Step):
            raise self.error("can't be defined inside another transform op")
        for i in range(len(self.function_type.inputs)):
            if self.is_marked(i, CONSUMED) and self.is_marked(i, READONLY):
                raise self.error(f"marks argument #{i} both as consumed and as read-only")
        if self.is_external:
            self.check_marked()
            return
        yielded = self.body.block.terminator
        check_types(yielded, "operand", yielded.operands, self.function_type.results, f"@{self.sym_name}")
        for i in consumed_arguments(self.body.block):
            if self.is_marked(i, READONLY):
                raise self.error(f"consumes argument #{i}, which is marked '{READONLY}'")

    def check_marked(self) -> None:
        for i in range(len(self.function_type.inputs)):
            if not (self.is_marked(i, CONSUMED) or self.is_marked(i, READONLY)):
                marks = f"'{CONSUMED}' or '{READONLY}'"
                raise self.error(f"is external or called, so argument #{i} must be marked {marks}")


def called_sequence(caller: Op, name: SymbolRef) -> NamedSequence:
    callee = lookup_symbol(caller, name)
    if not isinstance(callee, NamedSequence):
        raise caller.error(f"refers to {name}, but there is no named sequence of that name")
    return callee


class PossibleEntry(Step):
    """Without operands and outside other steps, it starts from the root of the payload."""

    def consumed_operands(self) -> list[int]:
        return [i for i in consumed_arguments(self.regions[0].block) if i < len(self.operands)]

    def verify(self) -> None:
        if not self.regions:
            raise self.error("needs at least one region")
        arguments = self.regions[0].block.args
        if not arguments or not OPS.accepts(arguments[0].type):
            raise self.error("needs an op handle as its first block argument")
        if not all(HANDLES.accepts(argument.type) for argument in arguments):
            raise self.error("can have only handles and parameters as block arguments")
        if self.operands or self.enclosing(PossibleEntry):
            check_types(self, "operand", self.operands, types_of(arguments), "its block")


class Sequence(PossibleEntry, name="transform.sequence"):
    """Applies steps in order, and stops at a refusal or goes on past it."""

    failure_propagation_mode = Attr(FAILURE_MODE)
    root = OptionalOperand(OPS)
    extra_bindings = Operands(HANDLES)
    outputs = Results(OPS)
    body = Body(terminator="transform.yield")
    is_matcher = True
    default_dialect = "transform"
    format = """`` custom<SequenceOperands>($root, $extra_bindings) (`->` type($outputs)^)?
        `failures` `(` $failure_propagation_mode `)` attr-dict-with-keyword $body"""

    def verify(self) -> None:
        super().verify()
        block = self.body.block
        check_holds_only(self, "transform ops", block.without_terminator(), lambda op: isinstance(op, Step))
        check_types(self, "result", self.outputs, types_of(block.terminator.operands), "its yield")
        for handle in (*block.args, *(result for op in block for result in op.results)):
            consumers = [user for user in handle.users if consumes(user, handle)]
            if len(consumers) > 1:
                error = consumers[1].error("consumes a handle that another step consumes too")
                raise error.note("the other step is here", consumers[0].loc)


class Alternatives(PossibleEntry, name="transform.alternatives"):
    """Tries lists of steps in turn, undoing each that is refused."""

    scope = OptionalOperand(OPS)
    outputs = Results(OPS)
    alternatives = Bodies(terminator="transform.yield")
    traits = Trait.ISOLATED
    format = "($scope^ `:` type($scope))? (`->` type($outputs)^)? attr-dict-with-keyword $alternatives"

    def consumed_operands(self) -> list[int]:
        return [0] if self.operands else []

    def verify(self) -> None:
        super().verify()
        for region in self.alternatives:
            if len(region.block.args) != 1 or not OPS.accepts(region.block.args[0].type):
                raise self.error("needs one op handle as the argument of each region")
            yielded = region.block.terminator
            check_types(yielded, "operand", yielded.operands, types_of(self.outputs), "its parent's results")


class TuneAlternatives(Step, name="transform.tune.alternatives"):
    """Applies the one list of steps that a tuner has selected."""

    choice_name = Attr(kinds.STRING, key="name")
    selected = OptionalAttr(kinds.I64, key="selected_region_attr")
    selected_param = OptionalOperand(PARAMS)
    outputs = Results(HANDLES)
    alternatives = Bodies(terminator="transform.yield")
    format = """`<` $choice_name `>` (`selected_region` `=` custom<Selection>($selected_param, $selected)^)?
        attr-dict-with-keyword (`:` type($selected_param)^)? (`->` type($outputs)^)? $alternatives"""

    def verify(self) -> None:
        if self.selected is not None and not 0 <= self.selected < len(self.alternatives):
            raise self.error(f"selects region {self.selected}, but has {len(self.alternatives)}")
        for region in self.alternatives:
            if region.block.args:
                raise self.error("takes no block arguments")
            yielded = region.block.terminator
            check_types(yielded, "operand", yielded.operands, types_of(self.outputs), "its parent's results")


class WithPDLPatterns(PossibleEntry, name="transform.with_pdl_patterns"):
    """Makes PDL patterns available to the one step that it holds."""

    root = OptionalOperand(OPS)
    body = Body()
    traits = Trait.NO_TERMINATOR | Trait.SYMBOL_TABLE
    default_dialect = "transform"
    format = "($root^ `:` type($root))? attr-dict-with-keyword $body"

    def verify(self) -> None:
        super().verify()
        others = [op for op in self.body.block if not isinstance(op, pdl.Pattern)]
        if len(others) != 1 or not isinstance(others[0], PossibleEntry):
            raise self.error("must hold PDL patterns and exactly one sequence or other top-level step")
        if self.enclosing(WithPDLPatterns):
            raise self.error("can't be nested in another one")


class PDLMatch(Step, name="transform.pdl_match"):
    """Finds the ops that a PDL pattern matches."""

    root = Operand(OPS)
    pattern_name = Attr(kinds.SYMBOL_REF)
    result = Result(OPS)
    format = "$pattern_name `in` $root" + FUNCTIONAL


class Foreach(Step, name="transform.foreach"):
    """Applies steps to each item of one or more handles."""

    targets = Operands(HANDLES)
    with_zip_shortest = flag()
    outputs = Results(HANDLES)
    body = Body(terminator="transform.yield")
    format = """$targets (`with_zip_shortest` $with_zip_shortest^)? `:` type($targets)
        (`->` type($outputs)^)? $body attr-dict"""

    def consumed_operands(self) -> list[int]:
        return [i for i in consumed_arguments(self.body.block) if i < len(self.operands)]

    def verify(self) -> None:
        block = self.body.block
        check_types(self, "operand", self.targets, types_of(block.args), "its block")
        check_types(self, "result", self.outputs, types_of(block.terminator.operands), "its yield")


class Include(Matcher, name="transform.include"):
    """Calls a named sequence."""

    target = Attr(kinds.SYMBOL_REF)
    failure_propagation_mode = Attr(FAILURE_MODE)
    values = Operands(HANDLES)
    arg_attrs = OptionalAttr(kinds.array_of(kinds.DICT))
    res_attrs = OptionalAttr(kinds.array_of(kinds.DICT))
    outputs = Results(HANDLES)
    format = "$target `failures` `(` $failure_propagation_mode `)` ` ` `(` $values `)`" + FUNCTIONAL

    def consumed_operands(self) -> list[int]:
        return [i for i in called_sequence(self, self.target).consumed if i < len(self.values)]

    def verify(self) -> None:
        callee = called_sequence(self, self.target)
        check_types(self, "operand", self.values, callee.function_type.inputs, str(self.target))
        _check_sorts(self, "result", types_of(self.outputs), callee.function_type.results, str(self.target))
        callee.check_marked()


def _checked_matcher(caller: Op, name: SymbolRef, operands: Items[Value]) -> NamedSequence:
    matcher = called_sequence(caller, name)
    _check_sorts(caller, "operand", types_of(operands), matcher.function_type.inputs, f"the matcher {name}")
    matcher.check_marked()
    if matcher.consumed:
        raise caller.error(f"uses {name} as a matcher, but that consumes an argument")
    return matcher


class CollectMatching(Step, name="transform.collect_matching"):
    """Gathers what a matcher yields for each op that it accepts."""

    root = Operand(OPS)
    matcher = Attr(kinds.SYMBOL_REF)
    outputs = Results(HANDLES)
    format = "$matcher `in` $root" + FUNCTIONAL

    def verify(self) -> None:
        yielded = _checked_matcher(self, self.matcher, self.operands).function_type.results
        _check_sorts(self, "result", types_of(self.outputs), yielded, f"the matcher {self.matcher}")


class ForeachMatch(Step, name="transform.foreach_match"):
    """Applies to each nested op the action of the first matcher that accepts it."""

    root = Consumed(OPS)
    forwarded_inputs = Operands(HANDLES)
    restrict_root = flag()
    flatten_results = flag()
    matchers = Attr(kinds.array_of(kinds.SYMBOL_REF))
    actions = Attr(kinds.array_of(kinds.SYMBOL_REF))
    updated = Result(OPS)
    forwarded_outputs = Results(HANDLES)
    allows_aliases = True
    format = (
        """oilist(`restrict_root` $restrict_root | `flatten_results` $flatten_results)
        `in` $root (`,` $forwarded_inputs^)? custom<MatcherPairs>($matchers, $actions)"""
        + FUNCTIONAL
    )

    def result_name(self, result: Value) -> str | None:
        return None if self.forwarded_outputs else "updated_root"

    def verify(self) -> None:
        if not self.matchers or len(self.matchers) != len(self.actions):
            raise self.error("needs at least one matcher, and an action for each")
        for matcher, name in zip(self.matchers, self.actions):
            yielded = _checked_matcher(self, matcher, self.operands).function_type.results
            action, source = called_sequence(self, name), f"the action {name}"
            action.check_marked()
            _check_sorts(self, "matcher result", yielded, action.function_type.inputs, source)
            forwarded = types_of(self.forwarded_outputs)
            _check_sorts(self, "forwarded result", forwarded, action.function_type.results, source)
