"""Random keys and bits. JAX's own code derives them from the Threefry hash, so they are exactly JAX's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.random import threefry_prng_impl as _THREEFRY

from tilery.frontends import tensors as t
from tilery.frontends.jax.table import KEY, dtype_of, lowers, through_jax
from tilery.frontends.tensors import Tensor

# Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3".
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA
_INJECTIONS = 5  # of the key, each after four rounds


@lowers("threefry2x32")
def threefry2x32(first: Tensor, second: Tensor, x: Tensor, y: Tensor, **_: Any) -> list[Tensor]:
    words = [first, second, first ^ second ^ _PARITY]
    x, y = x + first, y + second
    for count in range(1, _INJECTIONS + 1):
        for rotation in _ROTATIONS[(count - 1) % 2]:
            x = x + y
            y = x ^ (t.shift_left(y, rotation) | t.shift_right(y, 32 - rotation))
        x, y = x + words[count % 3], y + (words[(count + 1) % 3] + count)
    return [x, y]


@lowers("iota_2x32_shape")
def iota_2x32_shape(*, out: Any, **_: Any) -> list[Tensor]:
    position = t.as_tensor(0, t.I64)
    for axis, size in enumerate(out.shape):
        position = position * size + t.iota(out.shape, axis)
    return [t.shift_right(position, 32), position]


@lowers("random_wrap")
def random_wrap(words: Tensor, *, out: Any, **_: Any) -> Tensor:
    dtype_of(out.dtype)
    return t.shift_left(t.select(words, -1, 0).cast(KEY), 32) | t.select(words, -1, 1).cast(KEY)


@lowers("random_unwrap")
def random_unwrap(keys: Tensor, **_: Any) -> Tensor:
    return t.shift_right(t.expand_dims(keys, -1), (32 - 32 * t.arange(2)).cast(KEY)).cast(t.U32)


def _for_each(function: Callable[..., Any], rank: int, *operands: Tensor) -> Tensor:
    for _ in range(rank):
        function = jax.vmap(function)
    return through_jax(function, *operands)[0]


@lowers("random_seed")
def random_seed(seeds: Tensor, *, out: Any, **_: Any) -> Tensor:
    return random_wrap(_for_each(_THREEFRY.seed, seeds.rank, seeds), out=out)


@lowers("random_split")
def random_split(keys: Tensor, *, shape: Sequence[int], out: Any, **_: Any) -> Tensor:
    words = _for_each(lambda key: _THREEFRY.split(key, shape), keys.rank, random_unwrap(keys))
    return random_wrap(words, out=out)


@lowers("random_fold_in")
def random_fold_in(keys: Tensor, data: Tensor, *, out: Any, **_: Any) -> Tensor:
    keys, data = t.broadcast_together(keys, data)
    return random_wrap(_for_each(_THREEFRY.fold_in, keys.rank, random_unwrap(keys), data), out=out)


@lowers("random_bits")
def random_bits(keys: Tensor, *, bit_width: int, shape: Sequence[int], **_: Any) -> Tensor:
    return _for_each(lambda key: _THREEFRY.random_bits(key, bit_width, shape), keys.rank, random_unwrap(keys))
