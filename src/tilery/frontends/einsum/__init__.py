"""`numpy.einsum`, compiled."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.arrays.dtypes import Array
from tilery.arrays.foreign import from_dlpack
from tilery.frontends.einsum.kernels import Kernel
from tilery.frontends.einsum.plan import plan
from tilery.frontends.einsum.subscripts import BadEinsum

_MOST_PLANS = 4096
_plans: dict[tuple[object, ...], Kernel] = {}


def einsum(subscripts: str, /, *arrays: Any) -> Any:
    """Computes what `numpy.einsum` does, with compiled code. Returns a new array, or a NumPy scalar."""
    if not isinstance(subscripts, str):
        given = type(subscripts).__name__
        raise BadEinsum(f"einsum needs subscripts such as 'ij,jk->ik' first, but got a value of type {given}")
    key: tuple[object, ...] = (subscripts,)
    for array in arrays:
        if type(array) is not np.ndarray:
            return einsum(subscripts, *(_as_array(each, number) for number, each in enumerate(arrays, 1)))
        key += (array.shape, array.strides, array.dtype)
    function = _plans.get(key)
    if function is None:
        if len(_plans) >= _MOST_PLANS:
            _plans.clear()
        function = _plans[key] = plan(subscripts, arrays)
    return function(*arrays)


def _as_array(value: Any, number: int) -> Array:
    if isinstance(value, np.ma.MaskedArray):
        raise BadEinsum(f"einsum's operand {number} is a masked array; pass its .filled() values")
    try:
        if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
            return from_dlpack(value)
        try:
            return np.asarray(value)
        except (TypeError, RuntimeError):  # PyTorch's bfloat16, or a tensor that it negates lazily
            if not hasattr(value, "__dlpack__"):
                raise
            return from_dlpack(value)
    except Exception as error:  # each library has exceptions of its own
        raise BadEinsum(f"einsum's operand {number} can't be read as an array: {error}") from None
