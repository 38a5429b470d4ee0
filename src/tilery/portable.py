"""Programs pickle as their source and options, and are built again for the processor that they arrive on."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from tilery.support import forking

if TYPE_CHECKING:
    from tilery.arrays.program import Program
    from tilery.dialects.builtin import Module
    from tilery.ir import Source

_KEPT_PROGRAMS = 8

_building = forking.LockPerProcess()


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

    def __eq__(self, other: object) -> bool:
        """The copies that pickling makes of a recipe are equal."""
        return isinstance(other, Recipe) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)

    def program(self) -> Program:
        with _building.held():
            return _program_of(self)


@lru_cache(_KEPT_PROGRAMS)
def _program_of(recipe: Recipe) -> Program:
    """A scheduler such as Dask's sends the function with every task, and a worker should build it once."""
    return recipe.build(recipe)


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
