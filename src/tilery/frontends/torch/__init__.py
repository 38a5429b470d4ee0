"""`torch.compile(model, backend="tilery")`. PyTorch finds `backend` by its entry point."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tilery.ir import Error

_OPTIONS = ("auto", "freezing", "strict", "threads")


def backend(
    graph: Any,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Any:
    """`options` but `freezing` go to `tilery.compile`. `mode` tunes Inductor, and means nothing here."""
    if unknown := [name for name in options or () if name not in _OPTIONS]:
        raise Error(f"the tilery backend has no option {unknown[0]!r}; it has {', '.join(_OPTIONS)}")

    from tilery.frontends.torch.autograd import compile_with_autograd

    return compile_with_autograd(graph, example_inputs, dict(options or {}))
