"""The ml_program dialect."""

from __future__ import annotations

from typing import Any

from tilery import ir
from tilery.arrays.constants import to_array
from tilery.dialects import ml_program
from tilery.interpreter.machine import Machine, evaluates


@evaluates(ml_program.GlobalLoad, ml_program.GlobalLoadConst)
def _load(op: ml_program.Load, m: Machine) -> Any:
    def initialize(variable: ml_program.Global) -> Any:
        value, type = variable.initial_value(), variable.type
        array = (
            m.repeated(m.undefined(type.element), type.element, type.shape)
            if value is None
            else to_array(value)
        )
        return array if isinstance(type, ir.ShapedType) else array[()]

    return m.once(op.definition, initialize)


@evaluates(ml_program.GlobalStore)
def _store(op: ml_program.GlobalStore, m: Machine) -> None:
    op.definition.initial_value()  # refuses a global that can't be used
    m.state.memo[op.definition] = m[op.value].copy()
