"""Runs a graph: its parts as machine code, and the steps between them in PyTorch."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch

from tilery import api, runtime
from tilery.arrays.dtypes import Array
from tilery.frontends.torch.actions import (
    Action,
    Chain,
    CompiledPart,
    SoleCall,
    Values,
    run_in_pytorch,
    run_step,
    warn,
)
from tilery.frontends.torch.arrays import shared_array
from tilery.frontends.torch.freezing import Freezer
from tilery.frontends.torch.graph import Graph, Step, TensorInfo, Value, substitute, tensor_info, values_in
from tilery.frontends.torch.parts import Part
from tilery.frontends.torch.planning import Plan, needs_of, plan_graph
from tilery.ir import Error
from tilery.support.progress import showing_progress


class Executor:
    """`weights` are the positions of the inputs to freeze."""

    def __init__(self, graph: Graph, weights: Sequence[int], options: Mapping[str, Any]) -> None:
        self.graph, self._weights, self._options = graph, weights, options
        self.plan = plan_graph(graph, share_layers=not weights)
        self._freezer: Freezer[Callable[[list[Any]], list[Any]]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_freezer": None}

    def run(self, inputs: list[Any]) -> list[Any]:
        if self._freezer is None:
            self._warn_of_fallbacks()
            self._freezer = Freezer(self.graph, self._weights, self._compile)
        return self._freezer.code_for(inputs)(inputs)

    def _perform(self, actions: Sequence[Action], inputs: list[Any]) -> list[Any]:
        """Empties the list, so that a tensor which the caller has given up is freed after its last use."""
        values = dict(zip(self.graph.inputs, inputs, strict=True))
        values.update(self.graph.constants)
        inputs.clear()
        for action in actions:
            action(values)
        return substitute(self.graph.outputs, values)  # type: ignore[no-any-return]

    def _warn_of_fallbacks(self) -> None:
        if self.plan.fallbacks:
            ops = [f"{name} (it {why})" if why else name for name, why in self.plan.fallbacks.items()]
            warn(f"these ops run in PyTorch, between the compiled parts of their graph: {', '.join(ops)}")

    def _compile(self, frozen: Mapping[Value, Any]) -> Callable[[list[Any]], list[Any]]:
        options = {"threads": torch.get_num_threads(), **self._options}
        functions: dict[object, Callable[..., Any]] = {}
        with showing_progress():
            compiled = [
                partial(run_step, each)
                if isinstance(each, Step)
                else _compile_part(each, frozen, functions, options)
                for each in self.plan.actions
            ]
        actions: list[Action] = []
        links: list[tuple[CompiledPart, list[Value]]] = []
        for action, dead in zip(compiled, _last_uses(self.graph, self.plan)):
            if isinstance(action, CompiledPart):
                links.append((action, dead))
                continue
            if links:
                actions.append(Chain(links))
                links = []
            actions += [action, partial(_forget, dead)] if dead else [action]
        in_general = partial(self._perform, [*actions, Chain(links)] if links else actions)
        if not actions and len(links) == 1 and SoleCall.can_run(self.graph, links[0][0]):
            return SoleCall(self.graph, links[0][0], in_general)
        return in_general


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


def _compile_part(
    part: Part, frozen: Mapping[Value, Any], functions: dict[object, Any], options: Mapping[str, Any]
) -> CompiledPart | Action:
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
        warn(f"these ops run in PyTorch, since compiling them failed ({error.message}): {names}")
        return partial(run_in_pytorch, part.steps, part.outputs)
    return CompiledPart(part, constants, functions[key], options)
