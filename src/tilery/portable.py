"""Programs pickle as their source and options, and are built again for the processor that they arrive on."""

from __future__ import annotations

import os
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tilery.support import forking

if TYPE_CHECKING:
    from tilery.arrays.program import Program
    from tilery.dialects.builtin import Module
    from tilery.ir import Source

_KEPT_PROGRAMS = 8

# A scheduler such as Dask's sends the function with every task, and a worker should build it just once.
_built: OrderedDict[bytes, Program] = OrderedDict()
_lock = threading.RLock()


def _forget_other_threads() -> None:
    global _lock
    _lock = threading.RLock()


forking.in_each_child(_forget_other_threads)


class Recipe:
    """`build(recipe)` makes the program. Nothing may change the modules among `sources`."""

    def __init__(
        self, build: Callable[[Recipe], Program], sources: list[Source | Module], **options: Any
    ) -> None:
        self.build, self.sources, self.options = build, sources, options
        self.identity = os.urandom(16)

    def __getstate__(self) -> dict[str, Any]:
        from tilery.ir import Source

        self.sources = [
            each if isinstance(each, Source) else Source("<module>", str(each)) for each in self.sources
        ]
        return vars(self)

    def program(self) -> Program:
        """The copies of one recipe that arrive in a process share a program."""
        with _lock:
            if self.identity not in _built:
                _built[self.identity] = self.build(self)
            _built.move_to_end(self.identity)
            if len(_built) > _KEPT_PROGRAMS:
                _built.popitem(last=False)
            return _built[self.identity]


class PortableFunction:
    """A function of a recipe's program. After unpickling, its first call builds the program."""

    def __init__(self, recipe: Recipe, name: str, function: Callable[..., Any] | None = None) -> None:
        self._recipe, self.__name__, self._function = recipe, name, function

    def __call__(self, *args: Any) -> Any:
        if self._function is None:
            self._function = self._recipe.program()[self.__name__]
        return self._function(*args)

    def __reduce__(self) -> tuple[Any, ...]:
        return PortableFunction, (self._recipe, self.__name__)

    def __deepcopy__(self, memo: object = None) -> PortableFunction:
        """As with any function, a copy is the same object."""
        return self

    __copy__ = __deepcopy__

    def __repr__(self) -> str:
        return f"<tilery function @{self.__name__}>"
