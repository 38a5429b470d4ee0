"""The func dialect."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from tilery.arrays.printing import HELPERS, is_helper
from tilery.dialects import func
from tilery.interpreter.machine import Fault, Machine, Unsupported, evaluates
from tilery.interpreter.memory import MemRef, run_in_scope


def call(m: Machine, function: func.Func, args: list[Any]) -> list[Any]:
    if function.is_external:
        return _call_external(m, function, args)
    caller = m.values, m.points
    m.values, m.points = {}, {}
    try:
        return run_in_scope(m, function.body, args)
    except RecursionError:
        raise Fault(f"overflows the stack: the calls of @{function.sym_name} nest too deeply") from None
    finally:
        m.values, m.points = caller


def _call_external(m: Machine, function: func.Func, args: list[Any]) -> list[Any]:
    name = function.sym_name
    if not is_helper(name, function.function_type):
        raise Unsupported(f"the external function @{name} has no definition").note(
            "declared here", function.loc
        )
    if args and isinstance(args[0], MemRef):
        sys.stdout.write(HELPERS[name](args[0].array, args[0].offset))
    else:
        sys.stdout.write(HELPERS[name](*(np.array(arg, order="C") for arg in args)))
    return []


@evaluates(func.Call)
def _call(op: func.Call, m: Machine) -> list[Any]:
    return call(m, op.function, [m.move(op, value) for value in op.arguments])


@evaluates(func.CallIndirect)
def _call_indirect(op: func.CallIndirect, m: Machine) -> list[Any]:
    return call(m, m[op.callee], m.all(op.arguments))


@evaluates(func.Constant)
def _constant(op: func.Constant, m: Machine) -> func.Func:
    return op.function
