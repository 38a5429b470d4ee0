"""The builtin dialect."""

from __future__ import annotations

from typing import Any

from tilery.dialects.builtin import UnrealizedConversionCast
from tilery.interpreter.machine import Machine, Unsupported, evaluates
from tilery.ir import types_of


@evaluates(UnrealizedConversionCast)
def _conversion_cast(op: UnrealizedConversionCast, m: Machine) -> list[Any]:
    if types_of(op.operands) != types_of(op.results):
        raise Unsupported(f"'{op.name}' between different types has no meaning at run time")
    return m.all(op.operands)
