"""`numpy.einsum`, compiled."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tilery.arrays.dtypes import Array
from tilery.arrays.foreign import from_dlpack
from tilery.frontends.einsum import options
from tilery.frontends.einsum.kernels import Kernel
from tilery.frontends.einsum.plan import plan
from tilery.frontends.einsum.subscripts import BadEinsum, split_arguments

_MOST_PLANS = 4096
_plans: dict[tuple[object, ...], Kernel] = {}


def einsum(
    subscripts: Any,
    /,
    *arrays: Any,
    out: Array | None = None,
    dtype: DTypeLike | None = None,
    order: str | None = "K",
    casting: str = "safe",
    optimize: object = False,
) -> Any:
    """Computes what `numpy.einsum` does, with compiled code. Returns `out`, a new array, or a NumPy scalar.

    It always chooses a good order for the products, whatever `optimize` says.
    """
    if not isinstance(subscripts, str):
        subscripts, operands = split_arguments((subscripts, *arrays))
        arrays = tuple(operands)
    if optimize is not False:
        options.check_optimize(optimize)
    if out is None and dtype is None and order == "K" and casting == "safe":
        return _computed(subscripts, arrays, None)
    given = [_as_array(each, number) for number, each in enumerate(arrays, 1)]
    is_fortran = options.wants_fortran_order(order, given)
    if out is not None:
        options.check_output(out, subscripts, given)
    common = options.chosen_dtype(
        [x.dtype for x in given], None if out is None else out.dtype, dtype, casting
    )
    result = _computed(subscripts, given, common)
    if out is None:
        return np.asfortranarray(result) if is_fortran and result.ndim else result
    np.copyto(out, result, "unsafe")
    return out


def _computed(subscripts: str, arrays: Sequence[Any], dtype: np.dtype[Any] | None) -> Any:
    key: tuple[object, ...] = (subscripts, dtype and dtype.name)
    for array in arrays:
        if type(array) is not np.ndarray:
            return _computed(subscripts, [_as_array(x, number) for number, x in enumerate(arrays, 1)], dtype)
        key += (array.shape, array.strides, array.dtype)
    function = _plans.get(key)
    if function is None:
        if len(_plans) >= _MOST_PLANS:
            _plans.clear()
        function = _plans[key] = plan(subscripts, arrays, dtype)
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
