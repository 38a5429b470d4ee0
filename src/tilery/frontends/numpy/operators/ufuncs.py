"""Calls of ufuncs and of their methods. NumPy itself chooses the dtypes, and refuses what it would refuse."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tilery.frontends import tensors as t
from tilery.frontends.numpy.array import (
    FUNCTIONS,
    Traced,
    call_row,
    cast,
    current_tape,
    destination,
    emit,
    emit_all,
    implements,
    is_traced,
    lacking,
    refuse,
    stretched,
    traced,
)
from tilery.frontends.numpy.errors import BadType, BadValue, here
from tilery.frontends.numpy.operators import formulas
from tilery.frontends.numpy.operators.masks import Selection


def formula_of(ufunc: np.ufunc) -> Callable[..., Any]:
    name = ufunc.__name__
    for module, table in (("numpy", formulas.NUMPY), ("scipy.special", formulas.SCIPY_SPECIAL)):
        if name in table and getattr(sys.modules.get(module), name, None) is ufunc:
            return table[name]
    lacking(f"ufunc {name}")


@implements(np.ufunc)
def dispatch(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    for each in inputs:
        if type(each) is Selection:
            return each.__array_ufunc__(ufunc, method, *inputs, **options)
    if method == "__call__" and ufunc.signature is None:
        return call(ufunc, *inputs, **options)
    if method == "outer":
        a, b = map(traced, inputs)
        return call(ufunc, a[(..., *[None] * b.ndim)], b, **options)
    if "out" in options:
        (options["out"],) = options["out"]
    if method == "__call__":
        return call_row(ufunc, f"numpy.{ufunc.__name__}", *inputs, **options)
    if "out" in options and options.get("dtype") is None:
        options["dtype"] = options["out"].dtype
    return call_row(getattr(np.ufunc, method), f"numpy.{ufunc.__name__}.{method}", ufunc, *inputs, **options)


@lru_cache(maxsize=1024)
def loop_dtypes(ufunc: np.ufunc, given: tuple[Any, ...], dtype: Any, casting: Any) -> tuple[t.DType, ...]:
    """Of the operands and the results. `given` has `int` and `float` for Python's, and None for no `out`."""
    if dtype is None:
        return ufunc.resolve_dtypes(given, casting=casting)
    signature = (None,) * ufunc.nin + (np.dtype(dtype),) * ufunc.nout
    return ufunc.resolve_dtypes(given, signature=signature, casting=casting)


def call(
    ufunc: np.ufunc,
    *inputs: Any,
    out: Sequence[Any] | None = None,
    where: Any = True,
    dtype: Any = None,
    casting: str = "same_kind",
    **others: Any,
) -> Any:
    formula = formula_of(ufunc)
    if "raise" in (state := np.geterr()).values() and state != current_tape().error_state:
        refuse("compiled code raises no FloatingPointError; test the result with np.isfinite instead")
    if others:
        refuse(f"tilery.jit's ufuncs take no {min(others)}")
    given = [x if type(x) in (int, float) or isinstance(x, np.generic) else traced(x) for x in inputs]
    if out is not None and out[0] is inputs[0] and is_traced(out[0]) and out[0].is_scalar:
        out = None  # from s += 1, which gives a new scalar
    outs = [None if each is None else destination(each) for each in out or [None] * ufunc.nout]
    kinds = [None if x is None else getattr(x, "dtype", type(x)) for x in (*given, *outs)]
    dtypes = loop_dtypes(ufunc, tuple(kinds), dtype, casting)
    results = _special_case(ufunc, given, dtypes) or emit_all(
        formulas.applied, list(map(traced, given, dtypes)), formula, dtypes[ufunc.nin :]
    )
    if out is not None or where is not True:
        results = [_stored(result, each, where) for result, each in zip(results, outs)]
    return results[0] if ufunc.nout == 1 else tuple(results)


def _stored(result: Traced, out: Traced | None, where: Any) -> Traced:
    """Without `out`, NumPy leaves the elements that `where` skips undefined."""
    new = result if out is None else cast(result, out.dtype)
    if where is not True:
        if (mask := traced(where)).dtype != t.BOOL:
            raise BadType(f"where must be an array of booleans, but has the dtype {mask.dtype}", here())
        new = emit(t.where, [mask, new, traced(0, new.dtype) if out is None else out])
    if out is None:
        return new
    out.write(stretched(new, out.shape).value)
    return out


def _special_case(ufunc: np.ufunc, given: Sequence[Any], dtypes: Sequence[t.DType]) -> list[Traced] | None:
    if ufunc is np.power:
        return _power(*given, dtype=dtypes[0])
    if ufunc.__name__ in formulas.COMPARISONS and dtypes[0].kind in "iu":
        limits = np.iinfo(dtypes[0])
        if any(type(x) is int and not limits.min <= x <= limits.max for x in given):
            answer = ufunc(*(np.zeros((), dtypes[0]) if is_traced(x) else x for x in given))
            return [FUNCTIONS[np.full_like](next(filter(is_traced, given)), answer, bool)[()]]
    return None


def _power(base: Any, exponent: Any, *, dtype: t.DType) -> list[Traced] | None:
    message = "Integers to negative integer powers are not allowed."
    if is_traced(exponent):
        if dtype.kind == "i" and exponent.dtype.kind == "i" and np.size(base):
            current_tape().require((exponent >= 0).value, BadValue, message)
        return None
    if dtype.kind == "i" and exponent < 0:
        raise BadValue(message, here())
    number = float(dtype.type(exponent))
    # The reciprocal of a power could overflow or lose bits where the power is tiny, so few are taken so.
    if 2 * number % 1 == 0 and -2 <= number <= formulas.LARGEST_MULTIPLIED_POWER:
        return [emit(formulas.constant_power, [traced(base, dtype)], number)]
    return None
