"""A pure FX graph as machine code that reads and makes PyTorch's tensors in place."""

from __future__ import annotations

from operator import attrgetter
from typing import Any

import numpy as np
import torch

from tilery import api
from tilery.arrays.dtypes import numpy_dtype
from tilery.frontends.torch.export import to_linalg

# How a dtype that DLPack or torch-mlir lacks travels: as this dtype of PyTorch's, then this one of NumPy's.
_CARRIERS = {torch.bfloat16: (torch.int16, "bfloat16"), torch.uint8: (torch.int8, "int8")}


class CompiledGraph:
    def __init__(self, module: Any, options: dict[str, Any]) -> None:
        nodes = list(module.graph.nodes)
        placeholders = [node for node in nodes if node.op == "placeholder"]
        constants = [node for node in nodes if node.op == "get_attr"]
        self._used = [position for position, node in enumerate(placeholders) if node.users]
        self._outputs = list(nodes[-1].args[0])
        self._computed = list(dict.fromkeys(x for x in self._outputs if isinstance(x, torch.fx.Node)))
        text = to_linalg(module, [*(placeholders[i] for i in self._used), *constants], self._computed)
        self._constants = [_to_numpy(attrgetter(node.target)(module)) for node in constants]
        self._function = api.compile(text, **options).main

    def __call__(self, args: list[Any]) -> list[Any]:
        returned = self._function(*(_to_numpy(args[i]) for i in self._used), *self._constants)
        arrays = returned if isinstance(returned, tuple) else (returned,)
        results = {node: _to_torch(array, node.meta["val"]) for node, array in zip(self._computed, arrays)}
        return [results[output] if isinstance(output, torch.fx.Node) else output for output in self._outputs]


def _to_numpy(value: Any) -> Any:
    if not torch.is_tensor(value):
        return value
    tensor = value.detach().resolve_neg()
    if tensor.dtype not in _CARRIERS:
        return np.from_dlpack(tensor)  # Tensor.numpy() would forbid resizing the tensor from then on
    carrier, name = _CARRIERS[tensor.dtype]
    return np.from_dlpack(tensor.view(carrier)).view(numpy_dtype(name))


def _to_torch(array: Any, example: Any) -> Any:
    if not torch.is_tensor(example):
        return array.item()
    if example.dtype in _CARRIERS:
        array = array.view(f"i{array.itemsize}")
    tensor = torch.from_numpy(array).view(example.dtype)
    order = _memory_order(example)
    if order == sorted(order):
        return tensor
    # Later code may take views that need the layout that PyTorch would have given it.
    return torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype).copy_(tensor)


def _memory_order(example: Any) -> list[int]:
    """The dimensions from the outermost in."""
    strides = [(each.node.hint or 0) if isinstance(each, torch.SymInt) else each for each in example.stride()]
    order = list(range(example.dim()))
    return order if 0 in strides else sorted(order, key=lambda dim: -strides[dim])
