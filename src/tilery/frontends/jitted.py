"""What `tilery.jit` returns, whichever library the function is written for."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial, reduce, update_wrapper
from types import MethodType
from typing import Any

from tilery import api
from tilery.dialects.builtin import Module
from tilery.dialects.weights import data_of_weights
from tilery.frontends.recording import note_call


class Jitted(ABC):
    """A function that is compiled when it is called."""

    def __init__(self, function: Callable[..., Any], options: Mapping[str, Any]) -> None:
        update_wrapper(self, function, updated=())
        self.function, self.options = function, dict(options)

    @abstractmethod
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...

    @abstractmethod
    def trace(self, /, *args: Any, **kwargs: Any) -> Module:
        """The program for arguments like these. Its `main` takes their arrays, and returns the result's."""

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """A decorated function has lost its name to this object, which therefore pickles by that name."""
        if under_own_name(self) is self:
            return str(vars(self)["__qualname__"])
        return type(self), (self.function, self.options)

    def __repr__(self) -> str:
        return f"tilery.jit({self.function!r})"


def under_own_name(function: Any) -> Any:
    """What its module has under its name, if anything."""
    path = getattr(function, "__qualname__", "").split(".")
    return reduce(lambda owner, part: getattr(owner, part, None), path, sys.modules.get(function.__module__))


def compiled(build: Callable[[], Module], options: Mapping[str, Any]) -> Callable[..., tuple[Any, ...]]:
    """The module's `main`, whose calls `tilery.explain` can see. It always returns a tuple."""
    module = build()
    has_weights = any(True for _ in data_of_weights(module))
    main = api.compile(module if has_weights else str(module), **options).main  # the disk cache needs text
    note = partial(note_call, main, build, options)

    def call(*arguments: Any) -> tuple[Any, ...]:
        note(arguments)
        results = main(*arguments)
        return results if type(results) is tuple else () if results is None else (results,)

    return call
