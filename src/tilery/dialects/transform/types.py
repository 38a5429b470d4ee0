"""The types of handles: to ops, to values, and to parameters (attributes)."""

from __future__ import annotations

from tilery.dialects import pdl
from tilery.ir import Attribute, IntegerType, StringAttr, Type
from tilery.ir.constraints import Constraint, exactly
from tilery.ir.interning import Show
from tilery.syntax import AttributeParser, register_syntax


class PlainType(Type):
    mnemonic: str

    def text(self, show: Show) -> str:
        return f"!transform.{self.mnemonic}"


class OperationType(Type):
    """A handle to ops of one name."""

    op_name: str

    def text(self, show: Show) -> str:
        return f"!transform.op<{StringAttr(self.op_name)}>"


class ParamType(Type):
    """A handle to integers of one type."""

    integer: Type

    def text(self, show: Show) -> str:
        return f"!transform.param<{show(self.integer)}>"


class ParamOperandAttr(Attribute):
    """Stands, in a pass's options, for one of the step's parameter operands."""

    index: int

    def text(self, show: Show) -> str:
        return f"#transform.param_operand<index = {self.index} : i64>"


def _plain(mnemonic: str) -> PlainType:
    register_syntax(f"!transform.{mnemonic}", lambda p: PlainType(mnemonic))
    return PlainType(mnemonic)


ANY_OP, ANY_VALUE, ANY_PARAM = _plain("any_op"), _plain("any_value"), _plain("any_param")
MAP_PARAM, TYPE_PARAM = _plain("affine_map"), _plain("type")

OPS = Constraint("an op handle", lambda t: t in (ANY_OP, pdl.OPERATION) or isinstance(t, OperationType))
VALUES = Constraint("a value handle", lambda t: t is ANY_VALUE)
PARAMS = Constraint(
    "a parameter", lambda t: t in (ANY_PARAM, MAP_PARAM, TYPE_PARAM) or isinstance(t, ParamType)
)
SIZES = OPS | PARAMS
HANDLES = OPS | VALUES | PARAMS


def ops_named(name: str) -> Constraint:
    return exactly(OperationType(name))


def same_sort(first: Type, second: Type) -> bool:
    """Whether both are handles to ops, or both to values, or both to parameters."""
    return any(sort.accepts(first) and sort.accepts(second) for sort in (OPS, VALUES, PARAMS))


def _parse_operation_type(p: AttributeParser) -> Type:
    p.expect("<")
    type = OperationType(p.string())
    p.expect(">")
    return type


def _parse_param_type(p: AttributeParser) -> Type:
    p.expect("<")
    start, integer = p.start, p.type()
    if not isinstance(integer, IntegerType) or integer.width > 64:
        raise p.error(f"a parameter holds integers of at most 64 bits, not {integer}", start)
    p.expect(">")
    return ParamType(integer)


def _parse_param_operand(p: AttributeParser) -> Attribute:
    p.expect("<", "index", "=")
    attribute = ParamOperandAttr(p.integer())
    if p.accept(":"):
        p.type()
    p.expect(">")
    return attribute


register_syntax("!transform.op", _parse_operation_type)
register_syntax("!transform.param", _parse_param_type)
register_syntax("#transform.param_operand", _parse_param_operand)
