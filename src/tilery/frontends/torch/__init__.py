"""`torch.compile(model, backend="tilery")`, for inference. PyTorch finds `backend` by its entry point."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from tilery.ir import Error

_OPTIONS = ("auto", "strict", "threads")


def backend(
    graph: Any,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Any:
    """`options` go to `tilery.compile`. `mode` tunes PyTorch's own compiler, and means nothing here."""
    if find_spec("torch_mlir") is None:
        raise Error("the tilery backend needs torch-mlir; install Tilery with its `torch` extra")
    if unknown := [name for name in options or () if name not in _OPTIONS]:
        raise Error(f"the tilery backend has no option {unknown[0]!r}; it has {', '.join(_OPTIONS)}")

    from functorch.compile import nop
    from torch._dynamo.backends.common import aot_autograd

    from tilery.frontends.torch.decompositions import decompositions
    from tilery.frontends.torch.dispatch import Dispatcher, leave_to_autograd

    # PyTorch makes the graph pure, with the weights and buffers as arguments, and applies its mutations.
    return aot_autograd(
        inference_compiler=lambda pure, _: Dispatcher(pure, dict(options or {})),
        fw_compiler=leave_to_autograd,
        bw_compiler=nop,
        decompositions=decompositions(),
    )(graph, example_inputs)
