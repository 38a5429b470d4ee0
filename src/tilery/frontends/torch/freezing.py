"""Keeps the code that has weights compiled in, and notices when they are no longer the caller's."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeVar

import torch

from tilery.frontends.torch.graph import Graph, TensorInfo, Value
from tilery.support import forking

Code = TypeVar("Code")

_LARGE_TABLE = 1 << 20  # elements
_MOST_MODELS = 64  # sets of weights; a graph that meets more is called with weights that don't last


_Stamps = tuple[list[int], list[int]]  # where each weight lies, and how often it has been written to
_version_of = attrgetter("_version")


class _Frozen(NamedTuple):
    positions: list[int]
    stamps: _Stamps
    code: Any


def _stamps(inputs: Sequence[Any], positions: Sequence[int]) -> _Stamps:
    """This runs for hundreds of weights at each call, so its loops are `map`'s."""
    tensors = list(map(inputs.__getitem__, positions))
    addresses = list(map(torch.Tensor.data_ptr, tensors))
    try:
        return addresses, list(map(_version_of, tensors))
    except RuntimeError:  # tensors made in inference mode count no writes
        return addresses, [0 if each.is_inference() else each._version for each in tensors]


class Freezer(Generic[Code]):
    """Dynamo calls one graph for all the models of a class, so there is code for each set of weights.

    A weight that has changed becomes an argument, so that nothing is compiled for each of its values.
    """

    def __init__(
        self, graph: Graph, weights: Sequence[int], compile: Callable[[Mapping[Value, Any]], Code]
    ) -> None:
        mutated = {value for step in graph.steps if step.mutates for value in step.operands[:1]}
        left = mutated | _large_tables(graph)
        self._positions = [i for i in weights if graph.inputs[i] not in left and _can_freeze(graph.inputs[i])]
        self._graph, self._compile = graph, compile
        self._models: dict[int | None, _Frozen] = {}  # by the identity of the first weight
        self._models_met = 0
        self._compiling = forking.LockPerProcess()

    def code_for(self, inputs: Sequence[Any]) -> Code:
        key = id(inputs[self._positions[0]]) if self._positions else None
        if key not in self._models and self._models_met >= _MOST_MODELS:
            key = None
        model = self._models.get(key)
        if model is None or model.stamps != _stamps(inputs, model.positions):
            with self._compiling.held():
                model = self._models[key] = self._refrozen(key, inputs)
        code: Code = model.code
        return code

    def _refrozen(self, key: int | None, inputs: Sequence[Any]) -> _Frozen:
        positions, model = [], self._models.get(key)
        if model is not None:
            now = _stamps(inputs, model.positions)
            if now == model.stamps:  # another thread has compiled it meanwhile
                return model
            positions = [
                i for i, old, new in zip(model.positions, zip(*model.stamps), zip(*now)) if old == new
            ]
        elif key is not None:
            positions = self._positions
            self._models_met += 1
            weakref.finalize(inputs[positions[0]], _forget, weakref.ref(self), key)
        frozen = {self._graph.inputs[position]: inputs[position] for position in positions}
        if frozen:
            frozen |= {value: each for value, each in self._graph.constants.items() if _can_freeze(value)}
        return _Frozen(positions, _stamps(inputs, positions), self._compile(frozen))


def _forget(freezer: weakref.ref[Freezer[Any]], key: int) -> None:
    if alive := freezer():
        alive._models.pop(key, None)


def _large_tables(graph: Graph) -> set[Value]:
    """Those that are only looked up. A frozen copy would be no faster, and a call reads little of it."""
    lookups = [step for step in graph.steps if step.target is torch.ops.aten.embedding.default]
    others = {value for step in graph.steps if step not in lookups for value in step.operands}
    tables = (step.args[0] for step in lookups if step.args[0] not in others and _can_freeze(step.args[0]))
    return {table for table in tables if math.prod(table.info.shape) >= _LARGE_TABLE}


def _can_freeze(value: Value) -> bool:
    info = value.info
    return isinstance(info, TensorInfo) and not info.obstacle and all(isinstance(n, int) for n in info.shape)
