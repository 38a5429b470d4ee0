"""Calls whose arguments are views of one array."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

import tilery


def strided(*shape, element="i32"):
    """The type that takes any view of that shape."""
    sizes = "".join(f"{size}x" for size in shape)
    return f"memref<{sizes}{element}, strided<[{', '.join('?' * len(shape))}], offset: ?>>"


def view(storage, start, shape, strides):
    """`start` and `strides` count elements."""
    return as_strided(storage[start:], shape, [stride * storage.itemsize for stride in strides])


def random_view(rng, shape, length):
    """The last three arguments of `view`, for storage of that length."""
    dense = [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    while True:
        strides = [
            rng.choice([stride, stride, 2 * stride, -stride, 1, 0, rng.randint(-9, 9)]) for stride in dense
        ]
        reaches = [(size - 1) * stride for size, stride in zip(shape, strides)]
        first, last = -sum(min(r, 0) for r in reaches), length - 1 - sum(max(r, 0) for r in reaches)
        if first <= last:
            return rng.choice([first, min(first + 1, last), rng.randint(first, last)]), shape, strides


def storage_of(length, dtype=np.int32):
    return np.random.default_rng(length).integers(-3, 4, length).astype(dtype)


class Twins:
    """The function @f, compiled and interpreted."""

    def __init__(self, text, schedule=None, **options):
        self.compiled = tilery.compile(text, schedule, threads=2, **options).f
        self.interpreted = tilery.interpret(text).f

    def assert_agree(self, arguments, storage, tolerance=0.0):
        """`arguments(storage)` makes those of the call. The results and the storage must end up the same."""
        got, expected = storage.copy(), storage.copy()
        results = self.compiled(*arguments(got)), self.interpreted(*arguments(expected))
        np.testing.assert_array_equal(*results)
        np.testing.assert_allclose(got, expected, rtol=tolerance)
