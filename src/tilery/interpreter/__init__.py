"""The reference semantics, on NumPy: the meaning that every transformation and compiled code must keep."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any

import numpy as np

from tilery import ir
from tilery.arrays.arguments import convert_arguments
from tilery.arrays.dtypes import dtype_of, numpy_dtype
from tilery.arrays.functions import defined_functions, signature_of
from tilery.arrays.program import Program
from tilery.arrays.signature import Parameter, Signature
from tilery.dialects.func import Func
from tilery.dialects.stateful import stateful_functions
from tilery.interpreter.func import call
from tilery.interpreter.machine import (
    AssertionFailed,
    Fault,
    Invalid,
    Machine,
    Options,
    OutOfSteps,
    State,
    Unsupported,
)
from tilery.interpreter.memory import borrow, contents
from tilery.interpreter.turns import Turns
from tilery.syntax import limits

__all__ = ["AssertionFailed", "Options", "OutOfSteps", "Unsupported", "load"]


def load(module: ir.Operation, options: Options | None = None) -> Program:
    """The module's functions, ready to call. The module must not change while they are in use."""
    state, functions = State(), defined_functions(module)
    stateful, turns = stateful_functions(module), Turns()
    return Program(
        {
            name: Function(op, state, options or Options(), turns if op in stateful else nullcontext())
            for name, op in functions.items()
        }
    )


class Function:
    def __init__(self, op: Func, state: State, options: Options, turn: AbstractContextManager[None]) -> None:
        self._op, self._state, self._options, self._turn = op, state, options, turn

    @cached_property
    def signature(self) -> Signature:
        return signature_of(self._op)

    @limits.deep_nesting
    def __call__(self, *args: Any) -> Any:
        arguments = convert_arguments(self.signature, args)
        values = list(map(_imported, arguments, self.signature.parameters, self._op.function_type.inputs))
        try:
            with self._turn:  # a result may be a view of a global
                with np.errstate(all="ignore"):
                    returned = call(Machine(self._state, self._options), self._op, values)
                results = tuple(map(_exported, returned, self.signature.results))
        except Fault as fault:
            raise self._op.error(str(fault)) from None
        except MemoryError:
            raise self._op.error("can't allocate the memory for its results") from None
        finally:
            arguments.copy_back()
        if not results:
            return None
        return results[0] if len(results) == 1 else results


def _imported(argument: Any, parameter: Parameter, type: ir.Type) -> Any:
    if argument.dtype.kind == "u":  # the function may hold unsigned integers as signless ones
        argument = argument.view(dtype_of(type.element))
    if not ir.is_memref(type):
        return argument
    if parameter.kind == "tensor":  # bufferization has made a memref of it, and must leave it as it is
        argument = np.array(argument, order="C")
        argument.flags.writeable = False
    return borrow(argument, type, "the caller")


def _exported(value: Any, result: Parameter) -> Any:
    if isinstance(value, Invalid):
        raise value.error
    array = np.asarray(contents(value)).astype(numpy_dtype(result.dtype), order="C")
    return array[()] if result.kind == "scalar" else array
