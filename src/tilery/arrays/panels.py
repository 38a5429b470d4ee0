"""Rearranges an array into panels, in one pass and with no copy but the result."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from itertools import product

import numpy as np

from tilery.arrays.dtypes import Array

_ALIGNMENT = 64  # bytes, so that compiled code can read the panels where they lie


def cut_into_panels(array: Array, cuts: Mapping[int, int]) -> Array:
    """Each axis in `cuts` counts pieces of that size, padded with zeros. Their own axes come last."""
    counts = [-(-size // cuts.get(axis, 1)) for axis, size in enumerate(array.shape)]
    shape = (*counts, *cuts.values())
    storage = np.zeros(math.prod(shape) * array.itemsize + _ALIGNMENT, np.uint8)
    start = -storage.ctypes.data % _ALIGNMENT
    # As plain integers, NumPy copies the types of other libraries at full speed too.
    bits = array.view(f"u{array.itemsize}")
    panels = storage[start : start - _ALIGNMENT].view(bits.dtype).reshape(shape)
    for parts in product(*(_parts(array.shape[axis], size) for axis, size in cuts.items())):
        source, target = bits, panels
        for (axis, size), (first, count, length) in zip(cuts.items(), parts):
            before, own = (slice(None),) * axis, source.ndim
            source = source[(*before, slice(first * size, first * size + count * length))]
            source = source.reshape(*source.shape[:axis], count, length, *source.shape[axis + 1 :])
            source = np.moveaxis(source, axis + 1, -1)
            target = target[(*before, slice(first, first + count))][(*(slice(None),) * own, slice(length))]
        target[...] = source
    return panels.view(array.dtype)


def _parts(size: int, piece: int) -> Iterator[tuple[int, int, int]]:
    """The first, the number and the length of the whole pieces, and of the partial one."""
    whole, rest = divmod(size, piece)
    if whole:
        yield 0, whole, piece
    if rest:
        yield whole, 1, rest
