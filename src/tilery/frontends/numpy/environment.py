"""Finds all that a function can read besides its arguments, to tell when it need not be traced again.

It knows only plain values and functions. With anything else in reach, every call is traced.
"""

from __future__ import annotations

import builtins
import dis
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from operator import is_
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from tilery.frontends.jitted import Jitted

_LARGEST_ARRAY = 1 << 16  # bytes; beyond that, tracing is quicker than comparing
_LONGEST_CONTAINER = 256

_IMMUTABLE = (int, float, complex, str, bytes, range, type(None), type(...), np.number, np.bool_, np.dtype)
_PURE_MODULES = (
    "numpy numpy.linalg numpy.lib.stride_tricks math operator itertools functools scipy.special".split()
)
_PURE_BUILTINS = """abs all any bool dict divmod enumerate filter float frozenset int isinstance iter len list
    map max min next pow range reversed round set slice sorted str sum tuple zip Ellipsis""".split()
# What NumPy offers that reads or changes the world.
_IMPURE_NAMES = frozenset(
    """random load loadtxt genfromtxt fromfile fromregex memmap save savetxt savez savez_compressed tofile
    dump datetime64 geterr seterr testing ctypeslib format npyio matlib base""".split()
)
_MISSING = object()


class _Unknown(Exception):
    """Something is in reach whose state can't be watched."""


def is_immutable(value: Any) -> bool:
    return isinstance(value, _IMMUTABLE) and not hasattr(value, "__dict__")


def _all_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _all_code(each)


@lru_cache(maxsize=1024)
def names_used(code: CodeType, *opcodes: str) -> tuple[str, ...]:
    """By the instructions of these kinds, in it or in the functions that it defines."""
    instructions = (each for part in _all_code(code) for each in dis.get_instructions(part))
    return tuple(dict.fromkeys(each.argval for each in instructions if each.opname in opcodes))


@lru_cache(maxsize=1024)
def _reaches_out(code: CodeType) -> bool:
    names = {name for part in _all_code(code) for name in part.co_names}
    is_reflective = any(name.startswith("__") for name in names)
    writes = names_used(code, "IMPORT_NAME", "STORE_ATTR", "DELETE_ATTR", "STORE_GLOBAL", "DELETE_GLOBAL")
    return is_reflective or bool(writes) or not names.isdisjoint(_IMPURE_NAMES)


def _is_pure(value: Any) -> bool:
    """Whether it is one of the libraries' modules or functions that keep no state."""
    name = getattr(value, "__name__", None)
    if not isinstance(name, str) or name in _IMPURE_NAMES:
        return False
    if isinstance(value, ModuleType):
        return name in _PURE_MODULES
    if getattr(builtins, name, None) is value:
        return name in _PURE_BUILTINS or (isinstance(value, type) and issubclass(value, Exception))
    return any(vars(sys.modules[each]).get(name) is value for each in _PURE_MODULES if each in sys.modules)


def contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


class Environment:
    def __init__(self, roots: Iterable[Any]) -> None:
        self._names: list[tuple[dict[str, Any], str, Any]] = []
        self._checks: list[Callable[[], bool]] = []
        self._seen: dict[int, Any] = {}  # which also keeps their identities from being reused
        for each in roots:
            self._watch(each)

    @staticmethod
    def of(roots: Iterable[Any]) -> Environment | None:
        try:
            return Environment(roots)
        except _Unknown:
            return None

    def is_unchanged(self) -> bool:
        for namespace, name, value in self._names:
            if namespace.get(name, _MISSING) is not value:
                return False
        return all(check() for check in self._checks)

    def _watch(self, value: Any) -> None:
        if id(value) in self._seen:
            return
        self._seen[id(value)] = value
        kind = type(value)
        if value is _MISSING or is_immutable(value) or _is_pure(value):
            return
        if kind is FunctionType:
            self._watch_function(value)
        elif kind is np.ndarray and value.nbytes <= _LARGEST_ARRAY and not value.dtype.hasobject:
            state = value.shape, value.dtype, value.tobytes()
            self._checks.append(lambda: (value.shape, value.dtype, value.tobytes()) == state)
        elif kind in (tuple, frozenset, list, set, dict) and len(value) <= _LONGEST_CONTAINER:
            self._watch_items((lambda: [*value, *value.values()]) if kind is dict else partial(list, value))
        elif kind is slice:
            self._watch((value.start, value.stop, value.step))
        elif kind is partial:
            self._watch((value.func, value.args, value.keywords))
        elif isinstance(value, Jitted):
            self._watch(value.function)
        else:
            raise _Unknown

    def _watch_items(self, items: Callable[[], list[Any]]) -> None:
        old = items()
        self._checks.append(lambda: len(new := items()) == len(old) and all(map(is_, old, new)))
        for each in old:
            self._watch(each)

    def _watch_function(self, function: FunctionType) -> None:
        if _reaches_out(function.__code__):
            raise _Unknown
        cells, attributes = function.__closure__ or (), vars(function)
        self._watch_items(
            lambda: [
                function.__defaults__,
                function.__kwdefaults__,
                *map(contents, cells),
                *attributes.values(),
            ]
        )
        code = function.__code__
        self._checks.append(lambda: function.__code__ is code)  # a notebook's reloading replaces it
        for name in names_used(code, "LOAD_GLOBAL", "LOAD_NAME"):
            value = function.__globals__.get(name, _MISSING)
            self._names.append((function.__globals__, name, value))
            self._watch(getattr(builtins, name, _MISSING) if value is _MISSING else value)
