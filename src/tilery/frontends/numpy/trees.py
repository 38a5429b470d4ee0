"""Arguments and results: arrays and other values in tuples, lists and dicts."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from tilery.arrays.dtypes import Array
from tilery.arrays.foreign import from_dlpack
from tilery.frontends.numpy.array import Traced

_PLAIN = {int, bool, str, bytes, type(None)}


def _is_named_tuple(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_make")


class Leaves:
    """Those of a call's arguments, by their `id`."""

    def __init__(self) -> None:
        self.numbers: dict[int, int] = {}
        self.arrays: list[Array] = []  # each just once
        self.others: list[Any] = []  # those that `describe` knows only by their identity

    def describe(self, value: Any) -> Hashable:
        """Equal for arguments that a traced function can't tell apart."""
        kind: Any = type(value)
        if kind is np.ndarray:
            return self._array(value, value)
        if kind is tuple or kind is list or (kind not in _PLAIN and _is_named_tuple(value)):
            return (kind, *map(self.describe, value))
        if kind is dict:
            return (kind, *map(self.describe, value), *map(self.describe, value.values()))
        if kind in _PLAIN:
            return kind, value
        if kind is float:
            return value.hex()  # type: ignore[no-any-return]
        if kind is not Traced:
            if isinstance(value, np.number | np.bool_):
                return kind, value.tobytes()
            if isinstance(value, np.ndarray):
                return kind, self._array(value, value)
            if hasattr(kind, "__dlpack__"):
                return self._array(value, from_dlpack(value))
        self.others.append(value)
        return id(value)

    def _array(self, value: Any, array: Array) -> Hashable:
        number = self.numbers.setdefault(id(value), len(self.arrays))
        if number == len(self.arrays):
            self.arrays.append(array)
        return number, array.shape, array.strides, array.dtype


def all_distinct(arguments: Any) -> Any:
    """With a view wherever an array comes again, so that each is an argument of the program."""
    seen: set[int] = set()

    def distinct(leaf: Any) -> Any:
        is_again = id(leaf) in seen and isinstance(leaf, np.ndarray)
        seen.add(id(leaf))
        return leaf.view() if is_again else leaf

    return mapped(distinct, arguments)


def mapped(function: Callable[[Any], Any], value: Any, *, enters_objects: bool = False) -> Any:
    """A copy with `function(leaf)` for each leaf. Objects are dataclasses and other kinds of dict."""
    kind = type(value)

    def inner(each: Any) -> Any:
        return mapped(function, each, enters_objects=enters_objects)

    if kind is tuple or kind is list:
        return kind(map(inner, value))
    if kind is dict:
        return {key: inner(each) for key, each in value.items()}
    if _is_named_tuple(value):
        return value._make(map(inner, value))
    if enters_objects and issubclass(kind, dict):
        result = copy.copy(value)
        for key, each in value.items():
            result[key] = inner(each)
        return result
    if enters_objects and dataclasses.is_dataclass(kind):
        result = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(result, field.name, inner(getattr(value, field.name)))
        return result
    return function(value)
