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

from tilery.arrays.dtypes import Array
from tilery.frontends.jitted import Jitted

_LARGEST_NAMED = 1 << 14  # bytes of an array that is compared though it could be traced
_LARGEST_COMPARED = 1 << 20  # beyond that, to trace each call is quicker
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


def can_be_copied(function: FunctionType) -> bool:
    """One that assigns to variables outside itself must keep the real ones."""
    code = function.__code__
    assigned = set(names_used(code, "STORE_DEREF", "DELETE_DEREF")) & set(code.co_freevars)
    return not assigned and not names_used(code, "STORE_GLOBAL", "DELETE_GLOBAL")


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
    """`large` are the arrays, too large to compare, that the function's globals and closures name.

    It vouches for a run only if they were traced, like arguments.
    """

    def __init__(self, function: Any, arguments: Iterable[Any]) -> None:
        self.large: list[Array] = []
        self._names: list[tuple[dict[str, Any], str, Any]] = []
        self._checks: list[Callable[[], bool]] = []
        self._seen: dict[tuple[int, bool], Any] = {}  # which also keeps their identities from being reused
        self._watch(function, is_named=True)
        for each in arguments:
            self._watch(each)
        # To trace the large arrays, the functions that name them are copied, and `is` could tell.
        functions = (each for each in self._seen.values() if type(each) in (FunctionType, partial))
        if self.large and any(
            (id(f), True) in self._seen and (id(f), False) in self._seen for f in functions
        ):
            raise _Unknown

    @staticmethod
    def of(function: Any, arguments: Iterable[Any]) -> Environment | None:
        try:
            return Environment(function, arguments)
        except _Unknown:
            return None

    def is_unchanged(self) -> bool:
        for namespace, name, value in self._names:
            if namespace.get(name, _MISSING) is not value:
                return False
        for check in self._checks:  # noqa: SIM110 (a generator would double the time)
            if not check():
                return False
        return True

    def _watch(self, value: Any, *, is_named: bool = False) -> None:
        """A value is named if a chain of globals and closures leads to it from the function."""
        if (id(value), is_named) in self._seen:
            return
        self._seen[id(value), is_named] = value
        kind = type(value)
        if value is _MISSING or is_immutable(value) or _is_pure(value):
            return
        if kind is FunctionType:
            self._watch_function(value, is_named and can_be_copied(value))
        elif kind is np.ndarray and not value.dtype.hasobject:
            self._watch_array(value, is_named)
        elif kind in (tuple, frozenset, list, set, dict) and len(value) <= _LONGEST_CONTAINER:
            self._watch_items((lambda: [*value, *value.values()]) if kind is dict else partial(list, value))
        elif kind is slice:
            self._watch((value.start, value.stop, value.step))
        elif kind is partial:
            self._watch(value.func, is_named=is_named)
            self._watch((value.args, value.keywords))
        elif isinstance(value, Jitted):
            self._watch(value.function, is_named=is_named)
        else:
            raise _Unknown

    def _watch_array(self, array: Array, is_named: bool) -> None:
        form = array.shape, array.strides, array.dtype
        self._checks.append(lambda: (array.shape, array.strides, array.dtype) == form)
        if is_named and array.nbytes > _LARGEST_NAMED:
            self.large.append(array)
        elif array.nbytes <= _LARGEST_COMPARED:
            data = array.tobytes()
            self._checks.append(lambda: array.tobytes() == data)
        else:
            raise _Unknown

    def _watch_items(self, items: Callable[[], list[Any]], *, is_named: bool = False) -> None:
        old = items()
        self._checks.append(lambda: len(new := items()) == len(old) and all(map(is_, old, new)))
        for each in old:
            self._watch(each, is_named=is_named)

    def _watch_function(self, function: FunctionType, is_named: bool) -> None:
        code, defaults, named_defaults = function.__code__, function.__defaults__, function.__kwdefaults__
        if _reaches_out(code):
            raise _Unknown
        attributes, count = vars(function), len(vars(function))
        self._checks.append(
            lambda: (
                function.__code__ is code  # a notebook's reloading replaces it
                and function.__defaults__ is defaults
                and function.__kwdefaults__ is named_defaults
                and len(attributes) == count
            )
        )
        for each in filter(None, (defaults, named_defaults, attributes)):
            self._watch(each)
        if cells := function.__closure__:
            self._watch_items(lambda: list(map(contents, cells)), is_named=is_named)
        for name in names_used(code, "LOAD_GLOBAL", "LOAD_NAME"):
            value = function.__globals__.get(name, _MISSING)
            self._names.append((function.__globals__, name, value))
            self._watch(getattr(builtins, name, _MISSING) if value is _MISSING else value, is_named=is_named)
