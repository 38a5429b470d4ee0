"""The exact value of a sum, a product or a scan, and how far from it a result may be."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tilery.arrays.dtypes import float_info

_TIMES_NUMPY = 10
_FLOOR_ULPS = 8  # of the sum of the terms' magnitudes, for data on which NumPy happens to be exact


class Bound(NamedTuple):
    exact: Any
    room: Any


def exact_type(dtype: np.dtype[Any]) -> Any:
    return np.longdouble if dtype == np.float64 else np.float64


def _accumulator(dtype: np.dtype[Any]) -> Any:
    return np.float64 if dtype == np.float64 else np.float32


def rounded_once(bound: Bound, dtype: np.dtype[Any]) -> Bound:
    """With room for half a unit in the last place."""
    info = float_info(dtype)
    largest = np.maximum(abs(bound.exact) + bound.room, float(info.smallest_normal))
    return Bound(bound.exact, bound.room + np.ldexp(float(info.eps), np.frexp(largest)[1] - 2))


def _like_numpy(exact: Any, numpys: Any, magnitude: Any, dtype: np.dtype[Any]) -> Bound:
    magnitude = np.maximum(magnitude, float(float_info(dtype).smallest_normal))
    error = np.max(abs(numpys - exact) / magnitude)
    floor = _FLOOR_ULPS * np.finfo(_accumulator(dtype)).eps
    return rounded_once(Bound(exact, max(_TIMES_NUMPY * error, floor) * magnitude), dtype)


def of_sum(terms: Any, dtype: np.dtype[Any]) -> Bound:
    """Along the last axis, which NumPy adds pairwise if it is contiguous."""
    pairwise = np.ascontiguousarray(terms, _accumulator(dtype)).sum(-1)
    return _like_numpy(np.ascontiguousarray(terms).sum(-1), pairwise, abs(terms).sum(-1), dtype)


def of_scan(terms: Any, axis: int, dtype: np.dtype[Any]) -> Bound:
    in_order = terms.astype(_accumulator(dtype)).cumsum(axis)
    return _like_numpy(terms.cumsum(axis), in_order, abs(terms).cumsum(axis), dtype)


def of_product(exact: Any, count: int, dtype: np.dtype[Any]) -> Bound:
    """Each multiplication rounds, in whichever order they are done."""
    return rounded_once(Bound(exact, abs(exact) * count * np.finfo(_accumulator(dtype)).eps / 2), dtype)
