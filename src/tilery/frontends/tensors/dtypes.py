"""The builder's types are NumPy's, which unlike MLIR's say whether an integer has a sign."""

from __future__ import annotations

from functools import cache
from typing import Any, TypeAlias

import numpy as np

from tilery import ir
from tilery.arrays.dtypes import numpy_dtype

DType: TypeAlias = np.dtype[Any]
Number: TypeAlias = bool | int | float

BOOL = numpy_dtype("bool")
I8, I16, I32, I64 = (numpy_dtype(f"int{bits}") for bits in (8, 16, 32, 64))
U8, U16, U32, U64 = (numpy_dtype(f"uint{bits}") for bits in (8, 16, 32, 64))
F16, BF16, F32, F64 = map(numpy_dtype, ("float16", "bfloat16", "float32", "float64"))

_FLOATS = {F16: ir.F16, BF16: ir.BF16, F32: ir.F32, F64: ir.F64}


@cache
def element_type(dtype: DType) -> ir.Type:
    if dtype in _FLOATS:
        return _FLOATS[dtype]
    if dtype.kind not in "biu":
        raise ir.Error(f"values of type {dtype} are not supported")
    return ir.I1 if dtype == BOOL else ir.IntegerType(8 * dtype.itemsize)


def is_float(dtype: DType) -> bool:
    return dtype in _FLOATS


def is_unsigned(dtype: DType) -> bool:
    """True for bool too."""
    return dtype.kind in "bu"


def accumulation_dtype(dtype: DType) -> DType:
    """That in which sums, and formulas of several steps, are computed before they are rounded once."""
    return F32 if dtype in (F16, BF16) else dtype


def lowest(dtype: DType) -> Number:
    if is_float(dtype):
        return -np.inf
    return False if dtype == BOOL else int(np.iinfo(dtype).min)


def highest(dtype: DType) -> Number:
    if is_float(dtype):
        return np.inf
    return True if dtype == BOOL else int(np.iinfo(dtype).max)
