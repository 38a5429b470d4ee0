"""Steps that make handles from other handles, and leave the payload alone."""

from __future__ import annotations

from itertools import pairwise

from tilery.dialects.transform.base import FUNCTIONAL, POSITIVE, STRINGS, Matcher, Step, flag
from tilery.dialects.transform.types import ANY_PARAM, HANDLES, OPS, PARAMS, VALUES, ParamType, same_sort
from tilery.ir import I32, I64, Attr, Operand, Operands, OptionalAttr, Result, Results, plural
from tilery.syntax import kinds


class Match(Step, name="transform.structured.match"):
    """Finds the nested ops that have a given name, interface, attributes or types."""

    target = Operand(OPS)
    ops = OptionalAttr(STRINGS)
    interface = OptionalAttr(kinds.int_enum("LinalgOp TilingInterface LoopLikeInterface", I32))
    op_attrs = OptionalAttr(kinds.DICT)
    filter_result_type = OptionalAttr(kinds.TYPE)
    filter_operand_types = OptionalAttr(kinds.array_of(kinds.TYPE))
    result = Result(OPS)
    format = (
        """(`ops` `{` $ops^ `}`)? (`interface` `{` $interface^ `}`)? (`attributes` $op_attrs^)?
        (`filter_result_type` `=` $filter_result_type^)?
        (`filter_operand_types` `=` $filter_operand_types^)? `in` $target"""
        + FUNCTIONAL
    )


class Cast(Step, name="transform.cast"):
    """Gives a handle another type, which its ops must fit."""

    source = Operand(OPS)
    result = Result(OPS)
    format = "$source attr-dict `:` type($source) `to` type($result)"


class Select(Step, name="transform.select"):
    """Keeps the ops of one name."""

    target = Operand(OPS)
    op_name = Attr(kinds.STRING)
    result = Result(OPS)
    format = "$op_name `in` $target" + FUNCTIONAL


class GetParent(Matcher, name="transform.get_parent_op"):
    """Finds the closest enclosing op that meets the conditions."""

    target = Operand(OPS)
    isolated_from_above = flag()
    allow_empty_results = flag()
    op_name = OptionalAttr(kinds.STRING)
    deduplicate = flag()
    nth_parent = Attr(POSITIVE, 1)
    result = Result(OPS)
    format = "$target" + FUNCTIONAL


class GetConsumersOfResult(Step, name="transform.get_consumers_of_result"):
    """Finds the users of one result of an op."""

    target = Operand(OPS)
    result_number = Attr(kinds.I64)
    result = Result(OPS)
    format = "$target `[` $result_number `]`" + FUNCTIONAL


class GetProducerOfOperand(Matcher, name="transform.get_producer_of_operand"):
    """Finds the op that defines one operand of each op."""

    target = Operand(OPS)
    operand_number = Attr(kinds.I64)
    result = Result(OPS)
    format = "$target `[` $operand_number `]`" + FUNCTIONAL


class GetDefining(Matcher, name="transform.get_defining_op"):
    """Finds the op that defines each value."""

    target = Operand(VALUES)
    result = Result(OPS)
    format = "$target" + FUNCTIONAL


class Positional(Step):
    """Picks `all` positions, the listed ones (negative ones count from the end), or all `except` those."""

    raw_position_list = Attr(kinds.I64_ARRAY)
    is_inverted = flag()
    is_all = flag()

    def positions(self, count: int) -> list[int]:
        """The chosen ones among `count`."""
        listed = [position + count if position < 0 else position for position in self.raw_position_list]
        for position, raw in zip(listed, self.raw_position_list):
            if not 0 <= position < count:
                raise self.refusal(f"position {raw} is out of range: there are {count}")
        if len(set(listed)) < len(listed):
            raise self.refusal(f"{list(self.raw_position_list)} names a position twice: there are {count}")
        return [i for i in range(count) if i not in listed] if self.is_all or self.is_inverted else listed

    def verify(self) -> None:
        listed = self.raw_position_list
        if self.is_all == bool(listed) or (self.is_all and self.is_inverted):
            raise self.error("needs either 'all' or a list of positions")
        if any(first == second for first, second in pairwise(listed)):
            raise self.error("lists a position twice")


POSITIONS = "`[` custom<Positions>($raw_position_list, $is_inverted, $is_all) `]`"


class GetOperand(Positional, Matcher, name="transform.get_operand"):
    """Makes a handle to some operands of each op."""

    target = Operand(OPS)
    result = Result(VALUES)
    format = "$target" + POSITIONS + FUNCTIONAL


class GetResult(Positional, name="transform.get_result"):
    """Makes a handle to some results of each op."""

    target = Operand(OPS)
    result = Result(VALUES)
    format = "$target" + POSITIONS + FUNCTIONAL


class GetType(Matcher, name="transform.get_type"):
    """Gives the type, or the element type, of each value."""

    value = Operand(VALUES)
    elemental = flag()
    result = Result(PARAMS)
    format = "(`elemental` $elemental^)? $value" + FUNCTIONAL


class MergeHandles(Matcher, name="transform.merge_handles"):
    """Joins handles into one."""

    handles = Operands(HANDLES, like="result")
    deduplicate = flag()
    result = Result(HANDLES)
    format = "(`deduplicate` $deduplicate^)? $handles attr-dict `:` type($result)"

    def verify(self) -> None:
        if not self.handles:
            raise self.error("needs at least one handle")


class SplitHandle(Step, name="transform.split_handle"):
    """Makes a handle for each item of a handle."""

    handle = Operand(HANDLES)
    pass_through_empty_handle = Attr(kinds.BOOL, True)
    fail_on_payload_too_small = Attr(kinds.BOOL, True)
    overflow_result = OptionalAttr(kinds.I64)
    outputs = Results(HANDLES)
    format = "$handle" + FUNCTIONAL

    def verify(self) -> None:
        if self.overflow_result is not None and not 0 <= self.overflow_result < len(self.outputs):
            count = plural(len(self.outputs), "result")
            raise self.error(f"has {count}, so 'overflow_result' can't be {self.overflow_result}")
        for result in self.outputs:
            if not same_sort(self.handle.type, result.type):
                raise self.error(f"can't split a {self.handle.type} into a {result.type}")


class Replicate(Step, name="transform.replicate"):
    """Repeats the items of handles, once for each op of another handle."""

    pattern = Operand(OPS)
    handles = Operands(HANDLES)
    replicated = Results(HANDLES, like="handles")
    format = "`num` `(` $pattern `)` $handles attr-dict `:` type($pattern) `,` type($handles)"


class ParamConstant(Matcher, name="transform.param.constant"):
    """Makes a parameter from an attribute."""

    value = Attr(kinds.ANY)
    result = Result(PARAMS)
    format = "$value attr-dict `->` type($result)"


class NumAssociations(Matcher, name="transform.num_associations"):
    """Counts the items of a handle."""

    handle = Operand(HANDLES)
    result = Result(PARAMS)
    format = "$handle" + FUNCTIONAL

    def verify(self) -> None:
        if self.result.type not in (ANY_PARAM, ParamType(I64)):
            raise self.error(f"gives an i64, which a {self.result.type} can't hold")


class Knob(Step, name="transform.tune.knob"):
    """A parameter that a tuner chooses among options."""

    knob_name = Attr(kinds.STRING, key="name")
    options = Attr(kinds.ANY)
    selected = OptionalAttr(kinds.ANY)
    result = Result(PARAMS)
    format = """`<` $knob_name `>` (`=` $selected^ `from`)? `options` `=` $options attr-dict
        `->` type($result)"""

    def verify(self) -> None:
        listed = getattr(self.options, "items", None)
        if self.selected is not None and self.selected not in (listed or (self.selected,)):
            raise self.error(f"selects {self.selected}, which is not among its options")
