"""Reaches what NumPy's protocols don't: `np.zeros(n)[i] = x`, `np.asarray(x)` and `table[x]`.

A function that needs those is traced as a copy, which sees another `numpy` among its globals. A copy can also
see traced arrays in place of large global ones. NumPy itself and the user's function stay as they are.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np

from tilery.frontends.jitted import Jitted
from tilery.frontends.numpy.array import FUNCTIONS, Traced, call_row, holds_traced, promoted, traced
from tilery.frontends.numpy.environment import can_be_copied, contents
from tilery.frontends.numpy.tape import active

_BLANKS = (np.zeros, np.ones, np.empty, np.full, np.zeros_like, np.ones_like, np.empty_like, np.full_like)


class Table(np.ndarray[Any, Any]):
    """An ordinary array that traced ones can index."""

    def __getitem__(self, key: Any) -> Any:
        return traced(self)[key] if holds_traced(key) else super().__getitem__(key)


def _as_table(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(_as_table, value))
    return value.view(Table) if type(value) is np.ndarray else value


class _NumPyFunction:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        function = self._function
        if active.get() is None:
            return function(*args, **kwargs)
        if function in _BLANKS or (function in FUNCTIONS and holds_traced([*args, *kwargs.values()])):
            return call_row(function, f"numpy.{function.__name__}", *args, **kwargs)
        return _as_table(function(*args, **kwargs))

    def __eq__(self, other: object) -> bool:
        return other == self._function

    def __hash__(self) -> int:
        return hash(self._function)


class _Joiner:
    """`np.r_` or `np.c_`."""

    def __init__(self, joiner: Any) -> None:
        self._joiner = joiner

    def __getitem__(self, key: Any) -> Any:
        parts = key if isinstance(key, tuple) else (key,)
        if not holds_traced(parts):
            return _as_table(self._joiner[key])
        arrays = promoted(*(np.r_[each] if isinstance(each, slice) else each for each in parts))
        if self._joiner is np.r_:
            return np.concatenate([np.atleast_1d(each) for each in arrays])
        return np.concatenate([x.reshape(-1, 1) if x.ndim < 2 else x for x in arrays], -1)


class _NumPy:
    def __getattr__(self, name: str) -> Any:
        return Copies({}, replaces_numpy=True).of(getattr(np, name))


class Copies:
    """Of functions, and of what their globals and closures hold. `arrays` replace others, by their `id`."""

    def __init__(self, arrays: Mapping[int, Traced], *, replaces_numpy: bool) -> None:
        self._arrays, self._replaces_numpy = arrays, replaces_numpy
        self._made: dict[int, tuple[Any, Any]] = {}  # each original, which keeps its id taken, and its copy

    def of(self, value: Any) -> Any:
        if id(value) not in self._made:
            self._made[id(value)] = value, self._copy(value)
        return self._made[id(value)][1]

    def _copy(self, value: Any) -> Any:
        if id(value) in self._arrays:
            return self._arrays[id(value)]
        if self._replaces_numpy and value is np:
            return _NumPy()
        if self._replaces_numpy and (value is np.r_ or value is np.c_):
            return _Joiner(value)
        if self._replaces_numpy and type(value) is np.ndarray:
            return value.view(Table)
        if isinstance(value, type | np.ufunc) or not callable(value):
            return value
        if vars(np).get(getattr(value, "__name__", ""), np) is value:
            return _NumPyFunction(value) if self._replaces_numpy else value
        if isinstance(value, Jitted):
            return self.of(value.function)
        if type(value) is MethodType:
            return MethodType(self.of(value.__func__), value.__self__)
        if type(value) is partial:
            return partial(self.of(value.func), *value.args, **value.keywords)
        return self._function(value) if type(value) is FunctionType and can_be_copied(value) else value

    def _function(self, function: FunctionType) -> FunctionType:
        code = function.__code__
        cells = tuple(CellType() for _ in code.co_freevars)
        copy = FunctionType(code, _Globals(function, self), None, function.__defaults__, cells)
        copy.__kwdefaults__, copy.__dict__ = function.__kwdefaults__, function.__dict__
        self._made[id(function)] = function, copy
        for new, old in zip(cells, function.__closure__ or ()):
            new.cell_contents = self.of(contents(old))
        return copy


class _Globals(dict[str, Any]):
    def __init__(self, function: FunctionType, copies: Copies) -> None:
        self._real, self._copies = function.__globals__, copies
        super().__init__({name: each for name, each in self._real.items() if name.startswith("__")})

    def __missing__(self, name: str) -> Any:
        return self._copies.of(self._real[name])
