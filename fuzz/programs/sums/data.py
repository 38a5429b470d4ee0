"""Terms on which a careless sum drifts, stalls or overflows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

KINDS = {"tenths": 3, "ones": 1.5, "uniform": 4, "normal": 1, "halves that cancel": 1, "one large term": 0.7}
SPLATS = {"tenths": 0.1, "ones": 1.0}


def terms(numbers: np.random.Generator, kind: str, shape: Sequence[int], long_axis: int) -> Any:
    """In float64, and no larger than 1 on average."""
    if kind in SPLATS:
        return np.full(shape, SPLATS[kind])
    if kind == "normal":
        return numbers.standard_normal(shape)
    values = numbers.random(shape)
    along = np.moveaxis(values, long_axis, 0)
    if kind == "halves that cancel":
        half = len(along) // 2
        along[half : 2 * half] = -along[:half]
    elif kind == "one large term":
        along[0] = len(along) / 4
    return values


def factors(numbers: np.random.Generator, shape: Sequence[int]) -> Any:
    """So near to 1 that a product of thousands is within every type's range."""
    return np.exp(0.02 * numbers.standard_normal(shape))
