"""f16 and bf16 are computed in f32. As in ONNX Runtime, arithmetic hands f16 on without rounding it."""

from __future__ import annotations

from tilery.frontends import tensors as t
from tilery.frontends.onnx.memory import table_of


def widened(x: t.Tensor) -> t.Tensor:
    exact: t.Tensor | None = table_of("before rounding").get(x)
    return x.cast(t.accumulation_dtype(x.dtype)) if exact is None else exact


def narrowed(wide: t.Tensor, dtype: t.DType) -> t.Tensor:
    result = wide.cast(dtype)
    if (wide.dtype, dtype) == (t.F32, t.F16):
        table_of("before rounding")[result] = wide
    return result
