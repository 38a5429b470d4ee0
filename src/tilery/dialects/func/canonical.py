"""Canonical forms of the func dialect."""

from tilery.dialects.func import Call, CallIndirect, Constant
from tilery.ir import types_of
from tilery.rewrite import Rewriter, canonicalizes


@canonicalizes(CallIndirect)
def call_a_known_function_directly(op: CallIndirect, rewriter: Rewriter) -> None:
    if constant := op.callee.defined_by(Constant):
        rewriter.replace(op, Call(constant.value, op.arguments, outputs=types_of(op.results)))
