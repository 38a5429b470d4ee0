"""The NumPy dtype that holds each MLIR element type."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilery.ir import I1, INDEX, Error, FloatType, IntegerType, OpaqueType, Type

Array = NDArray[Any]

POINTER = OpaqueType("!llvm.ptr")  # a program can only pass one on, between external functions

_FLOATS = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}


@cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    if name in np.sctypeDict:
        return np.dtype(name)
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


@cache
def dtype_of(element: Type) -> np.dtype[Any]:
    """The smallest container that fits. Integers of more than 64 bits are Python's, in object arrays."""
    if element is I1:
        return np.dtype(bool)
    if element is INDEX or element is POINTER:
        return np.dtype(np.int64)
    if isinstance(element, IntegerType) and element.width:
        size = next((size for size in (1, 2, 4, 8) if element.width <= 8 * size), None)
        return np.dtype(object if size is None else f"{'u' if is_unsigned(element) else 'i'}{size}")
    if isinstance(element, FloatType) and element.name in _FLOATS:
        return numpy_dtype(_FLOATS[element.name])
    raise Error(f"values of type {element} are not supported at run time")


def is_unsigned(element: Type) -> bool:
    return isinstance(element, IntegerType) and element.signedness == "u"


def is_float(dtype: np.dtype[Any]) -> bool:
    """Unlike `dtype.kind`, this knows of bfloat16."""
    return dtype.name in _FLOATS.values()


def float_info(dtype: np.dtype[Any]) -> Any:
    if dtype.kind == "f":
        return np.finfo(dtype)
    import ml_dtypes

    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call, unused-ignore]
