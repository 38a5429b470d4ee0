"""The func dialect."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.arrays.utilities import View, utility_for
from tilery.dialects import func
from tilery.interpreter.machine import Fault, Machine, Unsupported, evaluates
from tilery.interpreter.memory import MemRef, run_in_scope
from tilery.ir import Type, is_tensor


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
    name, type = function.sym_name, function.function_type
    utility = utility_for(name, type)
    if utility is None:
        raise Unsupported(f"the external function @{name} has no definition").note(
            "declared here", function.loc
        )
    result = utility.run(*map(_for_utility, args, type.inputs))
    return [] if result is None else [np.float64(result) if isinstance(result, float) else np.int64(result)]


def _for_utility(value: Any, type: Type) -> Any:
    if isinstance(value, MemRef):
        return View(value.array, value.offset)
    return View(np.array(value, order="C")) if is_tensor(type) else value


@evaluates(func.Call)
def _call(op: func.Call, m: Machine) -> list[Any]:
    return call(m, op.function, [m.move(op, value) for value in op.arguments])


@evaluates(func.CallIndirect)
def _call_indirect(op: func.CallIndirect, m: Machine) -> list[Any]:
    return call(m, m[op.callee], m.all(op.arguments))


@evaluates(func.Constant)
def _constant(op: func.Constant, m: Machine) -> func.Func:
    return op.function
