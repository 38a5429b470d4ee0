"""The exact value of a sum, a product or a scan, and how far from it a result may be."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tilery.arrays.dtypes import float_info

_TIMES_NUMPY = 10
_FLOOR_ULPS = 8  # of the sum of the terms' magnitudes, for data on which NumPy happens to be exact
_SOFTMAX_ULPS = 4  # for the rounding of the differences and of their powers


class Bound(NamedTuple):
    exact: Any
    room: Any
    drift: Any = 0  # more room, if the terms are added in order


def exact_type(dtype: np.dtype[Any]) -> Any:
    return np.longdouble if dtype == np.float64 else np.float64


def _accumulator(dtype: np.dtype[Any]) -> Any:
    return np.float64 if dtype == np.float64 else np.float32


def rounded_once(bound: Bound, dtype: np.dtype[Any]) -> Bound:
    """With room for half a unit in the last place."""
    info = float_info(dtype)
    largest = np.maximum(abs(bound.exact) + bound.room, float(info.smallest_normal))
    return bound._replace(room=bound.room + np.ldexp(float(info.eps), np.frexp(largest)[1] - 2))


def _like_numpy(exact: Any, numpys: Any, magnitude: Any, dtype: np.dtype[Any]) -> Bound:
    magnitude = np.maximum(magnitude, float(float_info(dtype).smallest_normal))
    error = np.max(abs(numpys - exact) / magnitude)
    floor = _FLOOR_ULPS * np.finfo(_accumulator(dtype)).eps
    return rounded_once(Bound(exact, max(_TIMES_NUMPY * error, floor) * magnitude), dtype)


def of_sum(terms: Any, dtype: np.dtype[Any]) -> Bound:
    """Along the last axis, which NumPy adds pairwise if it is contiguous."""
    pairwise = np.ascontiguousarray(terms, _accumulator(dtype)).sum(-1)
    magnitude = abs(terms).sum(-1)
    bound = _like_numpy(np.ascontiguousarray(terms).sum(-1), pairwise, magnitude, dtype)
    return bound._replace(drift=terms.shape[-1] * np.finfo(_accumulator(dtype)).eps / 2 * magnitude)


def of_scan(terms: Any, axis: int, dtype: np.dtype[Any]) -> Bound:
    in_order = terms.astype(_accumulator(dtype)).cumsum(axis)
    return _like_numpy(terms.cumsum(axis), in_order, abs(terms).cumsum(axis), dtype)


def of_softmax(x: Any, axis: int, dtype: np.dtype[Any]) -> Bound:
    """For inputs that differ by at most 1."""
    powers = np.moveaxis(np.exp(x), axis, -1)
    total = of_sum(powers, dtype)
    share = np.max(total.room / total.exact) + _SOFTMAX_ULPS * float(float_info(dtype).eps)
    exact = np.moveaxis(powers / np.expand_dims(total.exact, -1), -1, axis)
    return rounded_once(Bound(exact, share * exact), dtype)


def of_product(exact: Any, count: int, dtype: np.dtype[Any]) -> Bound:
    """Each multiplication rounds, in whichever order they are done."""
    return rounded_once(Bound(exact, abs(exact) * count * np.finfo(_accumulator(dtype)).eps / 2), dtype)
