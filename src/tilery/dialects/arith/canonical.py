"""Folds and canonical forms of the arith dialect."""

from tilery.dialects.arith import Constant
from tilery.ir import Attribute, Operation, Type, TypedAttr
from tilery.rewrite import materializes


@materializes("arith")
def build_constant(attribute: Attribute, type: Type) -> Operation | None:
    return Constant(attribute) if isinstance(attribute, TypedAttr) else None
