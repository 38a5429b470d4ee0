"""Functions that work element by element, but are no ufuncs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tilery.frontends import tensors as t
from tilery.frontends.numpy.array import (
    FUNCTIONS,
    Traced,
    cast,
    emit,
    holds_traced,
    implements,
    promoted,
    refuse,
    traced,
)
from tilery.frontends.numpy.errors import BadType, BadValue, here

FUNCTIONS.update({np.real: lambda val: val, np.imag: lambda val: np.zeros_like(val)[()]})
FUNCTIONS.update(dict.fromkeys((np.ndarray.conj, np.ndarray.conjugate), lambda a: a))
FUNCTIONS.update({np.isposinf: lambda x: x == np.inf, np.isneginf: lambda x: x == -np.inf})


@implements(np.where)
def where(condition: Any, *choices: Any) -> Traced:
    if not choices:
        refuse(
            "the length of numpy.where(condition) depends on the values; give it two arrays to choose from"
        )
    if len(choices) != 2:
        raise BadValue("either both or neither of x and y should be given", here())
    given = [each if type(each) in (int, float) else traced(each) for each in choices]
    dtype = np.result_type(*given)
    wrapped = [
        np.asarray(each).astype(dtype) if type(each) is int else each for each in given
    ]  # as NumPy does
    result = emit(t.where, [traced(condition), *(traced(each, dtype) for each in wrapped)])
    return Traced(result.value, result.layout)


@implements(np.select)
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    if len(condlist) != len(choicelist):
        raise BadValue("list of cases must be same length as list of conditions", here())
    result, *choices = promoted(default, *choicelist)
    for condition, choice in reversed(list(zip(map(traced, condlist), choices))):
        if condition.dtype != t.BOOL:
            raise BadType("each entry of condlist should be a boolean array", here())
        result = where(condition, choice, result)
    return result


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    x, low, high = traced(a), min if a_min is None else a_min, max if a_max is None else a_max
    if x.dtype.kind in "iu":  # a Python int beyond the dtype's range is no limit
        low = None if type(low) is int and low <= t.lowest(x.dtype) else low
        high = None if type(high) is int and high >= t.highest(x.dtype) else high
    result, *limits = promoted(x, *(each for each in (low, high) if each is not None))
    result = result.copy() if low is None else np.maximum(result, limits[0])
    return result if high is None else np.minimum(result, limits[-1])


@implements(np.round, np.around)
def round(a: Traced, decimals: int = 0) -> Any:
    if a.dtype.kind in "iu" and decimals >= 0:
        return a.copy()
    if decimals == 0:
        return np.rint(a)
    scale = 10.0 ** abs(decimals)
    return cast(np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale, a.dtype)


@implements(np.nan_to_num)
def nan_to_num(x: Traced, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    result = x.copy() if copy else x
    if t.is_float(x.dtype):
        limits = np.finfo(x.dtype)
        high = traced(limits.max if posinf is None else posinf, x.dtype)
        low = traced(limits.min if neginf is None else neginf, x.dtype)
        new = where(np.isnan(x), traced(nan, x.dtype), where(x == np.inf, high, where(x == -np.inf, low, x)))
        if x.is_scalar:
            return new[()]
        result[...] = new
    return result


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Any:
    x, y = (each if type(each) in (int, float) else traced(each) for each in (a, b))
    y = y * 1.0
    is_close = (abs(x - y) <= atol + rtol * abs(y)) & np.isfinite(y) | (x == y)
    return is_close | (np.isnan(x) & np.isnan(y)) if equal_nan else is_close


@implements(np.allclose)
def allclose(a: Any, b: Any, *args: Any, **options: Any) -> Any:
    return np.all(isclose(a, b, *args, **options))


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any) -> Any:
    return np.shape(a1) == np.shape(a2) and np.all(traced(a1) == a2)


@implements(np.sinc)
def sinc(x: Traced) -> Any:
    angle = np.pi * x
    return np.where(angle == 0, 1, np.sin(angle) / angle)[()]


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    points = traced(x)
    total = np.zeros_like(points)
    for coefficient in traced(p) if holds_traced(p) else np.asarray(p):
        total = total * points + coefficient
    return total
