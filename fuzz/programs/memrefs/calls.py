"""Arguments for a function on memrefs: views of one storage, placed apart or on top of each other."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fuzz.programs.memrefs.draft import Buffer, Choice, Draft
from fuzz.programs.text import listed

OVERLAPS = ("identical", "shifted", "touching", "interleaved", "repeated")
_MARGIN = 24  # elements before the first argument and after the last


class View(NamedTuple):
    """In elements of the storage."""

    start: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def places(self) -> Any:
        """Of all its elements."""
        places = np.asarray(self.start)
        for size, stride in zip(self.shape, self.strides):
            places = np.add.outer(places, np.arange(size) * stride)
        return places.ravel()

    @property
    def span(self) -> int:
        return 1 + sum(max(size - 1, 0) * abs(stride) for size, stride in zip(self.shape, self.strides))

    def from_lowest(self, lowest: int) -> View:
        below = sum(
            max(size - 1, 0) * -stride for size, stride in zip(self.shape, self.strides) if stride < 0
        )
        return self._replace(start=lowest + below)

    def of(self, storage: Any) -> Any:
        strides = [stride * storage.itemsize for stride in self.strides]
        return np.lib.stride_tricks.as_strided(storage[self.start :], self.shape, strides)


class Call(NamedTuple):
    placement: str
    storage: Any
    values: list[Any]  # a View stands for that part of the storage

    @property
    def views(self) -> list[View]:
        return [value for value in self.values if isinstance(value, View)]

    @property
    def has_overlap(self) -> bool:
        uses = np.zeros(len(self.storage), int)
        for view in self.views:
            np.add.at(uses, view.places, 1)
        return bool(uses.max() > 1)

    def arguments(self, storage: Any) -> list[Any]:
        return [
            value.of(storage) if isinstance(value, View) else np.copy(value) if np.ndim(value) else value
            for value in self.values
        ]

    def __str__(self) -> str:
        shown = ("an array" if isinstance(value, np.ndarray) else value for value in self.values)
        return f"{self.placement}: f({listed(shown)})"


def _strides(rng: random.Random, buffer: Buffer, shape: Sequence[int], placement: str) -> tuple[int, ...]:
    """Those that the type leaves free are chosen to suit the placement."""
    strides, span = [0] * len(shape), 1
    axes = list(reversed(range(len(shape))))
    is_plain = buffer.layout is None or placement in ("identical", "interleaved") or rng.random() < 0.5
    if not is_plain and buffer.strided.strides[-1:] == (None,):
        rng.shuffle(axes)
    is_spread = placement == "interleaved"
    for axis in axes:
        stride = span if buffer.layout is None else buffer.layout.strides[axis]
        if stride is None and placement == "repeated":
            stride = rng.choice([0, 1, max(span - 1, 0), span])
        elif stride is None and is_spread:
            stride, is_spread = 2 * span, False
        elif stride is None:
            stride = span if is_plain else (span + rng.choice([0, 0, 1, 3])) * rng.choice([1, 1, -1])
        strides[axis], span = stride, max(span, abs(stride) * shape[axis])
    return tuple(strides)


def _placed(rng: random.Random, views: Sequence[View], placement: str) -> list[View]:
    """Most of them share memory with the one before, in the way that the placement names."""
    placed: dict[int, View] = {}
    end, last, last_lowest = _MARGIN, None, 0
    for position in rng.sample(range(len(views)), len(views)):
        view, lowest = views[position], end + rng.choice([0, 0, 1, 8])
        if last is not None and rng.random() < 0.8:
            is_by_element = last.strides[-1:] == view.strides[-1:] == (2,)
            shifts = {
                "identical": 0,
                "shifted": rng.choice([1, 1, 2, 7, rng.randrange(last.span), *map(abs, last.strides)]),
                "touching": last.span - 1,
                "interleaved": 1 if is_by_element or not last.shape else last.shape[-1],
            }
            lowest = last_lowest + shifts[placement] if placement in shifts else lowest
        placed[position] = view.from_lowest(lowest)
        end, last, last_lowest = max(end, lowest + view.span), view, lowest
    return [placed[position] for position in range(len(views))]


def random_call(draft: Draft, placement: str, wild_count: int = 0) -> Call:
    """`wild_count` of its arguments get a wild value or another size."""
    rng = draft.rng
    can_be_wild = [
        position
        for position, each in enumerate(draft.arguments)
        if (each.wild if isinstance(each, Choice) else any(dim.is_dynamic for dim in each.dims))
    ]
    wild = rng.sample(can_be_wild, min(wild_count, len(can_be_wild)))
    values: list[Any] = []
    for position, each in enumerate(draft.arguments):
        if isinstance(each, Choice):
            values.append(rng.choice(each.wild if position in wild else each.usual))
            continue
        shape = list(each.sizes)
        if position in wild:
            axis = rng.choice([axis for axis, dim in enumerate(each.dims) if dim.is_dynamic])
            shape[axis] = rng.choice([0, shape[axis] - 1, shape[axis] - 1, shape[axis] // 2])
        values.append(View(0, tuple(shape), _strides(rng, each, shape, placement)))
    views = _placed(rng, [value for value in values if isinstance(value, View)], placement)
    length = max((view.start + view.span for view in views), default=0) + _MARGIN
    placed = iter(views)
    values = [next(placed) if isinstance(value, View) else value for value in values]
    return Call(placement, draft.data([length]), values)
