"""Chooses what runs each call of a graph: code for all sizes, code for these sizes, or PyTorch."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from functorch.compile import nop
from torch.fx.experimental.proxy_tensor import make_fx

from tilery.frontends.torch.compiled import CompiledGraph
from tilery.ir import Error

_MOST_VERSIONS = 32


def _warn(reason: str) -> None:
    warnings.warn(f"tilery: this graph runs in PyTorch: {reason}", stacklevel=2)


def leave_to_autograd(graph: Any, example_inputs: Sequence[Any]) -> Any:
    _warn("it needs gradients. For inference, call the model under torch.no_grad()")
    return nop(graph, example_inputs)


class Dispatcher:
    """Compiles on the first call, when PyTorch is no longer tracing."""

    _boxed_call = True  # PyTorch passes the arguments as one list

    def __init__(self, graph: Any, options: dict[str, Any]) -> None:
        self._graph, self._options = graph, {"threads": torch.get_num_threads()} | options
        self._general: CompiledGraph | None = None
        self._versions: dict[object, CompiledGraph] = {}
        self._tries_general = True
        self._tries_versions = _has_symbols(graph)
        self._has_warned = False

    def __call__(self, args: list[Any]) -> Any:
        reason = ""
        for attempt in (self._run_general, self._run_version):
            try:
                if (results := attempt(args)) is not None:
                    return results
            except Error as error:
                reason = error.message
        results = self._graph(*args)  # where the arguments are at fault, this raises PyTorch's own error
        if reason and not self._has_warned:
            self._has_warned = True
            _warn(reason)
        return results

    def _run_general(self, args: list[Any]) -> list[Any] | None:
        if self._tries_general:
            self._tries_general = False
            self._general = CompiledGraph(self._graph, self._options)
        return None if self._general is None else self._general(args)

    def _run_version(self, args: list[Any]) -> list[Any] | None:
        """torch-mlir refuses some graphs of symbolic sizes, and for others makes checks that fail."""
        if not self._tries_versions:
            return None
        key = tuple((arg.shape, arg.stride()) if torch.is_tensor(arg) else arg for arg in args)
        if key not in self._versions:
            if len(self._versions) == _MOST_VERSIONS:
                raise Error(
                    f"it compiles only for fixed sizes, and has met more than {_MOST_VERSIONS} sets of them"
                )
            self._tries_versions = False  # for good, if this fails
            self._versions[key] = CompiledGraph(_with_fixed_sizes(self._graph, args), self._options)
            self._tries_versions = True
        return self._versions[key](args)


def _has_symbols(graph: Any) -> bool:
    values = (node.meta.get("val") for node in graph.graph.find_nodes(op="placeholder"))
    sizes = (size for value in values for size in (value.shape if torch.is_tensor(value) else [value]))
    return any(isinstance(size, torch.SymInt) for size in sizes)


def _with_fixed_sizes(graph: Any, args: list[Any]) -> Any:
    try:
        return make_fx(graph, tracing_mode="fake", _allow_non_fake_inputs=True)(*args)
    except Exception as error:  # PyTorch's tracer has many kinds
        raise Error(f"PyTorch can't trace it with fixed sizes: {error}") from None
