"""Arrays in which several elements have one address. NumPy leaves open which of their values stays."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tilery.arrays.dtypes import Array


def repeats_addresses(array: Array) -> bool:
    return steps_overlap(array.shape, array.strides)


def steps_overlap(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """False only if each axis steps over all that the axes with shorter steps reach."""
    reach = 0
    for step, size in sorted((abs(stride), size) for stride, size in zip(strides, shape)):
        if size > 1 and step <= reach:
            return 0 not in shape
        reach += step * (size - 1)
    return False


def assign(target: Array, source: Array) -> None:
    """Reads all of the source, and then writes its elements in row-major order."""
    if repeats_addresses(target):
        target.flat[:] = np.array(source).ravel()
    else:  # NumPy makes no copy of its own for rows that overlap with different strides
        target[...] = source.copy() if np.may_share_memory(source, target) else source
