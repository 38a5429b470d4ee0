"""Runs a graph: its parts as machine code, and the steps between them in PyTorch."""

from __future__ import annotations

import ctypes
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch

from tilery import api, runtime
from tilery.arrays.dtypes import Array
from tilery.frontends.recording import note_call
from tilery.frontends.torch.arrays import as_tensor, borrower, shared_array, with_traced_strides
from tilery.frontends.torch.freezing import Freezer
from tilery.frontends.torch.graph import Graph, Step, TensorInfo, Value, substitute, tensor_info, values_in
from tilery.frontends.torch.parts import Part
from tilery.frontends.torch.planning import Plan, needs_of, plan_graph
from tilery.ir import Error
from tilery.support.progress import showing_progress

Values = dict[Value, Any]
Action = Callable[[Values], None]


def _warn(message: str) -> None:
    warnings.warn(f"tilery: {message}", stacklevel=2)


class Executor:
    """`weights` are the positions of the inputs to freeze."""

    def __init__(self, graph: Graph, weights: Sequence[int], options: Mapping[str, Any]) -> None:
        self.graph, self._weights, self._options = graph, weights, options
        self.plan = plan_graph(graph, share_layers=not weights)
        self._freezer: Freezer[list[Action]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_freezer": None}

    def run(self, inputs: list[Any]) -> list[Any]:
        """Empties the list, so that a tensor which the caller has given up is freed after its last use."""
        if self._freezer is None:
            self._warn_of_fallbacks()
            self._freezer = Freezer(self.graph, self._weights, self._compile)
        actions = self._freezer.code_for(inputs)
        values = dict(zip(self.graph.inputs, inputs, strict=True))
        values.update(self.graph.constants)
        inputs.clear()
        for action in actions:
            action(values)
        return substitute(self.graph.outputs, values)  # type: ignore[no-any-return]

    def _warn_of_fallbacks(self) -> None:
        if self.plan.fallbacks:
            ops = [f"{name} (it {why})" if why else name for name, why in self.plan.fallbacks.items()]
            _warn(f"these ops run in PyTorch, between the compiled parts of their graph: {', '.join(ops)}")

    def _compile(self, frozen: Mapping[Value, Any]) -> list[Action]:
        options = {"threads": torch.get_num_threads(), **self._options}
        functions: dict[object, Callable[..., Any]] = {}
        with showing_progress():
            compiled = [
                partial(_run_step, each)
                if isinstance(each, Step)
                else _compile_part(each, frozen, functions, options)
                for each in self.plan.actions
            ]
        actions: list[Action] = []
        links: list[tuple[_CompiledPart, list[Value]]] = []
        for action, dead in zip(compiled, _last_uses(self.graph, self.plan)):
            if isinstance(action, _CompiledPart):
                links.append((action, dead))
                continue
            if links:
                actions.append(_Chain(links))
                links = []
            actions += [action, partial(_forget, dead)] if dead else [action]
        return [*actions, _Chain(links)] if links else actions


def _last_uses(graph: Graph, plan: Plan) -> list[list[Value]]:
    """For each action, the tensors that nothing needs after it."""
    needed, dead = set(values_in(graph.outputs)), []
    for action in reversed(plan.actions):
        touched = dict.fromkeys([*needs_of(action), *action.outputs])
        dead.append([each for each in touched if each not in needed and isinstance(each.info, TensorInfo)])
        needed.update(touched)
    return dead[::-1]


def _forget(dead: Sequence[Value], values: Values) -> None:
    for value in dead:
        del values[value]


def _run_step(step: Step, values: Values) -> None:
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


def _run_in_pytorch(steps: Sequence[Step], outputs: Sequence[Value], values: Values) -> None:
    own = dict(values)
    for step in steps:
        _run_step(step, own)
    values.update((value, own[value]) for value in outputs)


def _compile_part(
    part: Part, frozen: Mapping[Value, Any], functions: dict[object, Any], options: Mapping[str, Any]
) -> _CompiledPart | Action:
    """`functions` has those of the parts before it, of which it may share one."""
    constants: dict[Value, Array] = {
        value: shared_array(frozen[value], tensor_info(value)) for value in part.inputs if value in frozen
    }
    key = part if constants else part.text
    try:
        if key not in functions:
            module = part.module(constants)
            # As text, it is found in the disk cache.
            functions[key] = api.compile(module if constants else str(module), **options)["main"]
            if torch.backends.openmp.is_available():
                runtime.use_openmp(functions[key], ctypes.CDLL(torch._C.__file__))
    except Error as error:
        names = ", ".join(dict.fromkeys(step.name for step in part.steps))
        _warn(f"these ops run in PyTorch, since compiling them failed ({error.message}): {names}")
        return partial(_run_in_pytorch, part.steps, part.outputs)
    return _CompiledPart(part, constants, functions[key], options)


class _CompiledPart:
    def __init__(
        self,
        part: Part,
        constants: Mapping[Value, Array],
        function: Callable[..., Any],
        options: Mapping[str, Any],
    ) -> None:
        self._part, self._function = part, function
        self._note_call = partial(note_call, function, partial(part.module, constants), options)
        self.arguments = [value for value in part.inputs if value not in constants]
        self.outputs = part.outputs
        self._restrided = [value for value in part.outputs if not tensor_info(value).is_dense]
        self._has_warned = False

    def run(self, arrays: Values, values: Values) -> None:
        """From `arrays` to `arrays`. `values` has the tensors that were there before the chain."""
        arguments = [arrays[value] for value in self.arguments]
        self._note_call(arguments)
        try:
            returned = self._function(*arguments)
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
            _run_in_pytorch([step for step in part.steps if not step.is_update], [], values)
            raise fault
        _run_in_pytorch(part.steps, part.outputs, values)
        if not self._has_warned:
            self._has_warned = True
            names = ", ".join(dict.fromkeys(step.name for step in part.steps))
            _warn(f"these ops ran in PyTorch, since a check failed ({fault.message}): {names}")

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


class _Chain:
    """Compiled parts in a row, each with the values that it is the last to use. They pass on plain arrays.

    A part drives Python out of the processor's caches, so all the converting is done before and after them.
    """

    def __init__(self, links: Sequence[tuple[_CompiledPart, list[Value]]]) -> None:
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
