"""Sums of products."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from tilery.frontends import tensors as t
from tilery.frontends.einsum import options
from tilery.frontends.einsum.building import build_einsum
from tilery.frontends.einsum.subscripts import read_equation, split_arguments
from tilery.frontends.numpy.array import (
    Layout,
    Traced,
    View,
    cast,
    emit,
    implements,
    lacking,
    promoted,
    refuse,
    stand_in,
    traced,
)
from tilery.frontends.numpy.errors import BadValue, here


def _alike(*operands: Any) -> list[Traced]:
    """Here Python's numbers count as arrays."""
    return promoted(*map(traced, operands))


@implements(np.matmul, np.linalg.matmul)
def matmul(x1: Any, x2: Any, *, dtype: Any = None) -> Traced:
    return emit(t.matmul, _alike(x1, x2) if dtype is None else [traced(x1, dtype), traced(x2, dtype)])


def _contracted(a: t.Tensor, b: t.Tensor, left: Sequence[int], right: Sequence[int]) -> t.Tensor:
    labels = [left[right.index(axis)] if axis in right else a.rank + axis for axis in range(b.rank)]
    output = [label for label in (*range(a.rank), *labels) if label not in left]
    return t.contract([(a, range(a.rank)), (b, labels)], output)


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Traced:
    x, y = _alike(a, b)
    result = _product(x, y, axes)
    return Traced(result.value, result.layout)


def _product(x: Traced, y: Traced, axes: Any) -> Traced:
    left, right = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    left, right = normalize_axis_tuple(left, x.ndim), normalize_axis_tuple(right, y.ndim)
    if [x.shape[axis] for axis in left] != [y.shape[axis] for axis in right]:
        raise BadValue(f"the shapes {x.shape} and {y.shape} are not aligned on {left} and {right}", here())
    return emit(_contracted, [x, y], left, right)


@implements(np.dot)
def dot(a: Any, b: Any) -> Traced:
    x, y = _alike(a, b)
    return _product(x, y, (-1, max(y.ndim - 2, 0)) if x.ndim and y.ndim else 0)


@implements(np.inner)
def inner(a: Any, b: Any) -> Traced:
    x, y = _alike(a, b)
    return _product(x, y, (-1, -1) if x.ndim and y.ndim else 0)


@implements(np.vdot)
def vdot(a: Any, b: Any) -> Traced:
    return dot(traced(a).ravel(), traced(b).ravel())


@implements(np.outer, np.linalg.outer)
def outer(a: Any, b: Any) -> Any:
    return traced(a).ravel()[:, None] * traced(b).ravel()


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, *, axis: int = -1) -> Any:
    x, y = (np.moveaxis(each, axis, -1) for each in _alike(x1, x2))
    if x.shape[-1] != y.shape[-1]:
        raise BadValue(f"vecdot's vectors have the lengths {x.shape[-1]} and {y.shape[-1]}", here())
    return einsum("...i,...i->...", x, y)


def _einsum(*arguments: Any) -> t.Tensor:
    *operands, subscripts = arguments
    return build_einsum(subscripts, operands)


def _unwritten(*_: t.Tensor) -> t.Tensor:
    refuse(
        "tilery.jit can't assign through the view that numpy.einsum gives; use np.fill_diagonal or an index"
    )


@implements(np.einsum)
def einsum(*operands: Any, dtype: Any = None, casting: Any = "safe", optimize: Any = False) -> Traced:
    subscripts, given = split_arguments(operands)
    arrays = list(map(traced, given))
    options.check_optimize(optimize)
    common = options.chosen_dtype([x.dtype for x in arrays], None, dtype, casting)
    inputs, output, _ = read_equation(subscripts, [x.shape for x in arrays])
    if len(arrays) == 1 and output and set(inputs[0]) == set(output):
        return arrays[0].viewed(View(_einsum, _unwritten, (subscripts,)), Layout.UNKNOWN)
    result = emit(_einsum, [cast(x, common) for x in arrays], subscripts)
    return result if result.ndim < 2 else Traced(result.value, Layout.UNKNOWN)


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    x, y = _alike(a, b)
    rank = max(x.ndim, y.ndim)
    pairs = list(zip(*((1,) * (rank - each.ndim) + each.shape for each in (x, y))))
    left = x.reshape([size for m, _ in pairs for size in (m, 1)])
    right = y.reshape([size for _, n in pairs for size in (1, n)])
    return (left * right).reshape([m * n for m, n in pairs]).copy()


@implements(np.cross, np.linalg.cross)
def cross(a: Any, b: Any, *, axis: int = -1) -> Any:
    x, y = (np.moveaxis(each, axis, 0) for each in _alike(a, b))
    if len(x) != 3 or len(y) != 3:
        lacking("numpy.cross of vectors whose length is not 3")
    return np.stack([x[i] * y[j] - x[j] * y[i] for i, j in ((1, 2), (2, 0), (0, 1))], axis)


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    short, long = sorted(map(np.atleast_1d, _alike(v, a)), key=len)
    return correlate(long, np.flip(short), mode)


def _overhanging(end: Traced, taps: Traced, widths: tuple[int, int]) -> Any:
    """A tap beyond the end counts for nothing, even if it is infinite."""
    windows, is_inside = (
        sliding_window_view(np.pad(each, widths), len(taps)) for each in (end, np.ones_like(end, bool))
    )
    return np.sum(windows * taps, -1, taps.dtype, where=is_inside)


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    x, taps = _alike(a, v)
    np.correlate(*(stand_in(each, [min(n, 1) for n in each.shape]) for each in (x, taps)), mode)
    if len(x) < len(taps):
        return correlate(taps, x, mode)[::-1]
    reach = len(taps) - 1
    low, high = {"valid": (0, 0), "same": (reach - reach // 2, reach // 2), "full": (reach, reach)}[mode]
    before = [_overhanging(x[:reach], taps, (low, 0))] if low else []
    after = [_overhanging(x[len(x) - reach :], taps, (0, high))] if high else []
    return np.concatenate([*before, dot(sliding_window_view(x, len(taps)), taps), *after])


@implements(np.cov)
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None) -> Any:
    given = [traced(each, np.float64) for each in (m, y) if each is not None]
    if any(each.ndim > 2 for each in given):
        raise BadValue("numpy.cov takes arrays of at most 2 dimensions", here())
    rows = np.vstack([x if rowvar or (i and x.shape[:1] == (1,)) else x.T for i, x in enumerate(given)])
    centred = rows - rows.mean(1, keepdims=True)
    freedom = max(rows.shape[1] - ((not bias) if ddof is None else ddof), 0)
    return np.squeeze(centred @ centred.T / freedom)


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    covariance = cov(x, y, rowvar)
    if not covariance.ndim:
        return covariance / covariance
    deviations = np.sqrt(np.diagonal(covariance))
    return np.clip(covariance / deviations[:, None] / deviations, -1, 1)


@implements(np.linalg.matrix_power)
def matrix_power(a: Traced, n: int) -> Any:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        np.linalg.matrix_power(stand_in(a), n)  # which refuses it
    if operator.index(n) < 0:
        lacking("inverse of a matrix")
    if n < 2:
        return a if n else np.zeros_like(a) + np.eye(a.shape[-1], dtype=a.dtype)
    half = matrix_power(a, n // 2)
    return half @ half @ a if n % 2 else half @ half
