"""PyTorch's dtypes that compiled code has, and the builder's for each."""

from __future__ import annotations

from typing import Any

import torch

from tilery.arrays.dtypes import numpy_dtype
from tilery.frontends.tensors import DType

_NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64".split()

NUMPY_DTYPES: dict[Any, DType] = {getattr(torch, name): numpy_dtype(name) for name in _NAMES}
TORCH_DTYPES: dict[DType, Any] = {ours: theirs for theirs, ours in NUMPY_DTYPES.items()}
