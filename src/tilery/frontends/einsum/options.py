"""Checks einsum's keywords, and finds the dtype that they ask for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tilery.arrays.dtypes import Array, is_float
from tilery.frontends.einsum.subscripts import BadEinsum, read_equation
from tilery.frontends.tensors import DType

_CASTINGS = ("no", "equiv", "safe", "same_kind", "unsafe")


class BadCast(BadEinsum, TypeError):
    """Also a TypeError, which is what NumPy raises."""


def _is_supported(dtype: DType) -> bool:
    own = dtype.newbyteorder("=")
    return own.kind in "biu" or is_float(own) or own in (np.complex64, np.complex128)


def _check_operands(dtypes: Sequence[DType]) -> None:
    for number, dtype in enumerate(dtypes, 1):
        if not _is_supported(dtype):
            raise BadEinsum(f"einsum can't compute with operand {number}, whose dtype is {dtype}")


def result_dtype(dtypes: Sequence[DType]) -> DType:
    _check_operands(dtypes)
    try:
        return np.result_type(*dtypes)
    except TypeError:
        raise BadCast(f"einsum's operands have no common dtype: {', '.join(map(str, dtypes))}") from None


def chosen_dtype(operands: Sequence[DType], out: DType | None, wanted: Any, casting: Any) -> DType:
    """That in which the products are summed. As in NumPy, `out` takes part in the promotion."""
    if casting not in _CASTINGS:
        raise BadEinsum(f"einsum needs casting to be one of {', '.join(_CASTINGS)}, but got {casting!r}")
    _check_operands(operands)
    try:
        dtype = (
            np.result_type(*operands, *([] if out is None else [out])) if wanted is None else np.dtype(wanted)
        )
    except TypeError as error:
        raise BadCast(f"einsum can't choose a dtype: {error}") from None
    if not _is_supported(dtype):
        raise BadCast(f"einsum can't compute in {dtype}")
    dtype = dtype.newbyteorder("=")
    casts = [(f"operand {number}", each, dtype) for number, each in enumerate(operands, 1)]
    for what, old, new in casts if out is None else [*casts, ("the result", dtype, out)]:
        if not np.can_cast(old, new, casting):
            raise BadCast(f"einsum can't cast {what} from {old} to {new} with casting={casting!r}")
    return dtype


def check_output(out: object, subscripts: str, arrays: Sequence[Array]) -> None:
    if not isinstance(out, np.ndarray):
        raise BadCast(f"einsum needs out to be a NumPy array, but got a value of type {type(out).__name__}")
    if not out.flags.writeable:
        raise BadEinsum("einsum's out is read-only")
    _, output, sizes = read_equation(subscripts, [array.shape for array in arrays])
    shape = tuple(sizes[index] for index in output)
    if len(shape) != out.ndim or any(size not in (1, room) for size, room in zip(shape, out.shape)):
        raise BadEinsum(f"einsum({subscripts!r}): the result has the shape {shape}, but out has {out.shape}")


def wants_fortran_order(order: object, arrays: Sequence[Array]) -> bool:
    letter = "K" if order is None else str(order).upper()
    if letter not in ("C", "F", "A", "K"):
        raise BadEinsum(f"einsum needs order to be 'C', 'F', 'A' or 'K', but got {order!r}")
    return letter == "F" or (letter == "A" and all(array.flags.f_contiguous for array in arrays))


def check_optimize(optimize: object) -> None:
    """It takes a flag, a method's name, that with a limit on memory, or a path from `numpy.einsum_path`."""
    first = optimize[0] if isinstance(optimize, list | tuple) and optimize else optimize
    if first not in (None, False, True, "greedy", "optimal", "einsum_path"):
        raise BadCast(
            f"einsum needs optimize to be a bool, 'greedy', 'optimal' or a path, but got {optimize!r}"
        )
