"""The runner utilities' random numbers: those that GCC's C++ library draws from a Mersenne Twister."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count

import numpy as np

from tilery.ir import Error, wrap_signed

_WORD = 2**32
_BATCH = 624

_generators: dict[int, Iterator[int]] = {}
_handles = count(1)


def create(seed: int) -> int:
    """A handle, which the program holds as a pointer."""
    handle = next(_handles)
    _generators[handle] = _words(int(seed) % _WORD)
    return handle


def destroy(handle: int) -> None:
    _generator(handle)
    del _generators[int(handle)]


def draw(handle: int, greatest: int) -> int:
    """From 0 to `greatest`, which counts as unsigned."""
    return wrap_signed(_up_to(_generator(handle), int(greatest) % _WORD**2), 64)


def permutation(handle: int, size: int) -> list[int]:
    words, order = _generator(handle), list(range(size))
    picks = [0] if size else []
    draws_pairs = size * size < _WORD
    while (position := len(picks)) < size:
        if draws_pairs and (size - position) % 2 == 0:
            picks += divmod(_up_to(words, (position + 1) * (position + 2) - 1), position + 2)
        else:
            picks.append(_up_to(words, position))
    for position, pick in enumerate(picks):
        order[position], order[pick] = order[pick], order[position]
    return order


def _generator(handle: int) -> Iterator[int]:
    if int(handle) not in _generators:
        raise Error("this random generator doesn't come from @rtsrand, or @rtdrand has ended it")
    return _generators[int(handle)]


def _words(seed: int) -> Iterator[int]:
    twister = np.random.RandomState(seed)
    while True:
        yield from twister.randint(_WORD, size=_BATCH, dtype=np.uint32).tolist()


def _up_to(words: Iterator[int], greatest: int) -> int:
    """Without bias: a draw that would favour some numbers is rejected."""
    choices = greatest + 1
    while True:
        if choices > _WORD:
            number = _up_to(words, greatest // _WORD) * _WORD + next(words)
            if number <= greatest:
                return number
        else:
            number, remainder = divmod(next(words) * choices, _WORD)
            if remainder >= _WORD % choices:
                return number
