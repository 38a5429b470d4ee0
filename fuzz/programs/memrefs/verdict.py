"""Whether compiled code did with a call what the interpreter does."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fuzz.programs.cases import Failure
from fuzz.programs.fences import fenced
from fuzz.programs.memrefs.calls import Call
from tilery import interpreter
from tilery.interpreter.comparison import Outcome, Reference
from tilery.ir import Error, Operation


def _outcome(function: Callable[..., Any], call: Call, storage: Any) -> Outcome:
    returned = function(*call.arguments(storage))
    results = returned if isinstance(returned, tuple) else () if returned is None else (returned,)
    return {"the storage": storage, **{f"result {i}": np.asarray(each) for i, each in enumerate(results, 1)}}


class CallReference(Reference):
    """Keeps the arguments' overlap, and takes the order in which a parallel loop is written as binding."""

    def __init__(self, module: Operation, call: Call) -> None:
        self._call = call
        super().__init__(module, "f", ())

    def interpret(self, module: Operation, **changes: Any) -> Outcome:
        if "undefined" in changes:
            return self.outcome
        function = interpreter.load(module, interpreter.Options(**changes))["f"]
        return _outcome(function, self._call, self._call.storage.copy())


def run_compiled(function: Callable[..., Any], call: Call, *, at_end: bool) -> Outcome | Error:
    """Raises a Failure if anything but the arguments' own elements was written."""
    storage = fenced(call.storage, at_end=at_end, writable=True)
    outcome: Outcome | Error
    try:
        outcome = _outcome(function, call, storage)
    except Error as error:
        outcome = error.with_traceback(None)
    is_changed = storage != call.storage
    for view in call.views:
        is_changed[view.places] = False
    if is_changed.any():
        raise Failure(f"stray write: to element {np.argmax(is_changed)} of the storage")
    return outcome
