"""The ops on lists of tensors that optimizers use, spelled as one op for each tensor."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

aten = torch.ops.aten

_SAME_NAMES = """abs acos add asin atan ceil clamp_max clamp_min cos cosh div erf erfc exp expm1 floor frac
lerp lgamma log log10 log1p log2 mul neg pow reciprocal round rsqrt sigmoid sign sin sinh sqrt sub tan tanh
trunc""".split()

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(torch, name) for name in _SAME_NAMES},
    "addcdiv": lambda x, y, z, value=1: torch.addcdiv(x, y, z, value=value),
    "addcmul": lambda x, y, z, value=1: torch.addcmul(x, y, z, value=value),
    "copy": aten.copy,
    "max": torch.max,
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": lambda x, order=2, dtype=None: torch.linalg.vector_norm(x, order, dtype=dtype),
    "zero": torch.zeros_like,
}


def per_tensor_decompositions() -> dict[Any, Any]:
    table = {}
    for name, function in _FUNCTIONS.items():
        packet = getattr(aten, f"_foreach_{name}")
        for overload in packet.overloads():
            has_tensor_of_values = name.startswith("addc") and overload == "Tensor"
            if not overload.endswith("out") and not has_tensor_of_values:
                table[getattr(packet, overload)] = partial(_for_each, function)
    return table


def _for_each(function: Callable[..., Any], *args: Any, **kwargs: Any) -> list[Any]:
    count = len(next(each for each in args if isinstance(each, list | tuple)))
    columns = [each if isinstance(each, list | tuple) else [each] * count for each in args]
    return [function(*row, **kwargs) for row in zip(*columns, strict=True)]
