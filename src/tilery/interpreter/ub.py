"""The ub dialect."""

from __future__ import annotations

from typing import Any

from tilery import ir
from tilery.dialects import ub
from tilery.interpreter.machine import Fault, Machine, Unsupported, evaluates


@evaluates(ub.Poison)
def _poison(op: ub.Poison, m: Machine) -> Any:
    type = op.result.type
    if ir.is_memref(type) or not type.is_static:
        raise Unsupported(f"'{op.name}' of type {type} is not supported at run time")
    scalar = m.undefined(type.element)
    return m.repeated(scalar, type.element, type.shape) if isinstance(type, ir.ShapedType) else scalar


@evaluates(ub.Unreachable)
def _unreachable(op: ub.Unreachable, m: Machine) -> None:
    raise Fault("was reached")
