"""What an executor does at run time: calls of compiled parts, and steps in PyTorch."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch

from tilery.arrays.dtypes import Array
from tilery.frontends.recording import note_call
from tilery.frontends.torch.arrays import as_tensor, borrower, tensor_maker, with_traced_strides
from tilery.frontends.torch.graph import Graph, Step, TensorInfo, Value, substitute, tensor_info, values_in
from tilery.frontends.torch.parts import Part
from tilery.ir import Error

Values = dict[Value, Any]
Action = Callable[[Values], None]


def warn(message: str) -> None:
    warnings.warn(f"tilery: {message}", stacklevel=2)


def run_step(step: Step, values: Values) -> None:
    returned = step.target(*substitute(step.args, values), **substitute(step.kwargs, values))
    _bind(step, step.results, returned, values)


def _bind(step: Step, results: Any, returned: Any, values: Values) -> None:
    if isinstance(results, list):
        for each in zip(results, returned):
            _bind(step, *each, values)
    elif results is not None:
        info = results.info
        is_fresh = (
            isinstance(info, TensorInfo) and returned is not None and not (step.is_view or step.mutates)
        )
        if is_fresh and all(size in values for size in values_in(info.strides)):
            returned = with_traced_strides(returned, info, values)
        values[results] = returned


def run_in_pytorch(steps: Sequence[Step], outputs: Sequence[Value], values: Values) -> None:
    own = dict(values)
    with torch.autocast("cpu", enabled=False):  # the graph has its casts already
        for step in steps:
            run_step(step, own)
    values.update((value, own[value]) for value in outputs)


class CompiledPart:
    def __init__(
        self,
        part: Part,
        constants: Mapping[Value, Array],
        function: Callable[..., Any],
        options: Mapping[str, Any],
    ) -> None:
        self._part, self.function, self.has_updates = part, function, bool(part.updated)
        self.note_call = partial(note_call, function, partial(part.module, constants), options)
        self.arguments = [value for value in part.inputs if value not in constants]
        self.outputs = part.outputs
        self._restrided = [value for value in part.outputs if not tensor_info(value).is_dense]
        self._has_warned = False

    def run(self, arrays: Values, values: Values) -> None:
        """From `arrays` to `arrays`. `values` has the tensors that were there before the chain."""
        arguments = [arrays[value] for value in self.arguments]
        self.note_call(arguments)
        try:
            returned = self.function(*arguments)
        except Error as error:
            fault = error
        else:
            arrays.update(zip(self.outputs, (returned,) if len(self.outputs) == 1 else returned or ()))
            if self._restrided:
                _make_tensors(self._restrided, arrays, values)
                _make_arrays(self._restrided, arrays, values)
            return
        _make_tensors(self.arguments, arrays, values)
        self._leave_to_pytorch(fault, values)
        _make_arrays(self.outputs, arrays, values)

    def _leave_to_pytorch(self, fault: Error, values: Values) -> None:
        """Where the arguments are at fault, PyTorch raises its own exception."""
        part = self._part
        if part.updated and not self._shares_updated_memory(values):
            # An input may be half updated, so the part can't run again.
            run_in_pytorch([step for step in part.steps if not step.is_update], [], values)
            raise fault
        run_in_pytorch(part.steps, part.outputs, values)
        if not self._has_warned:
            self._has_warned = True
            names = ", ".join(dict.fromkeys(step.name for step in part.steps))
            warn(f"these ops ran in PyTorch, since a check failed ({fault.message}): {names}")

    def _shares_updated_memory(self, values: Values) -> bool:
        """Compiled code refuses that before it starts."""
        tensors = [value for value in self.arguments if isinstance(value.info, TensorInfo)]
        addresses = [values[value].untyped_storage().data_ptr() for value in tensors]
        return any(addresses.count(addresses[tensors.index(value)]) > 1 for value in self._part.updated)


def _make_tensors(wanted: Sequence[Value], arrays: Values, values: Values) -> None:
    for value in wanted:
        if value not in values:
            values[value] = as_tensor(arrays[value], tensor_info(value), values)


def _make_arrays(wanted: Sequence[Value], arrays: Values, values: Values) -> None:
    arrays.update((value, borrower(value.info)(values[value])) for value in wanted)


class Chain:
    """Compiled parts in a row, each with the values that it is the last to use. They pass on plain arrays.

    A part drives Python out of the processor's caches, so all the converting is done before and after them.
    """

    def __init__(self, links: Sequence[tuple[CompiledPart, list[Value]]]) -> None:
        made = dict.fromkeys(value for part, _ in links for value in part.outputs)
        read = dict.fromkeys(value for part, _ in links for value in part.arguments)
        all_dead = {value for _, dead in links for value in dead}
        self._links = links
        self._entering = [(value, borrower(value.info)) for value in read if value not in made]
        self._leaving = [value for value in made if value not in all_dead]

    def __call__(self, values: Values) -> None:
        arrays = {value: borrow(values[value]) for value, borrow in self._entering}
        for part, dead in self._links:
            part.run(arrays, values)
            for value in dead:
                arrays.pop(value, None)
                values.pop(value, None)
        _make_tensors(self._leaving, arrays, values)


class SoleCall:
    """A graph that is one part, with the least Python around it: a large kernel leaves the caches cold."""

    def __init__(
        self, graph: Graph, part: CompiledPart, in_general: Callable[[list[Any]], list[Any]]
    ) -> None:
        self._function, self._note_call, self._in_general = part.function, part.note_call, in_general
        self._arguments = [(graph.inputs.index(value), borrower(value.info)) for value in part.arguments]
        self._results = [(part.outputs.index(value), tensor_maker(value.info)) for value in graph.outputs]

    @staticmethod
    def can_run(graph: Graph, part: CompiledPart) -> bool:
        are_fixed = (
            not any(values_in([info.shape, info.strides])) for info in map(tensor_info, part.outputs)
        )
        is_whole = len(graph.outputs) == len(part.outputs) and set(graph.outputs) == set(part.outputs)
        return (
            is_whole and not part.has_updates and set(part.arguments) <= set(graph.inputs) and all(are_fixed)
        )

    def __call__(self, inputs: list[Any]) -> list[Any]:
        arguments = [borrow(inputs[position]) for position, borrow in self._arguments]
        self._note_call(arguments)
        try:
            returned = self._function(*arguments)
        except Error:
            pass
        else:
            if len(self._results) == 1:
                return [self._results[0][1](returned)]
            return [make(returned[position]) for position, make in self._results]
        return self._in_general(inputs)
