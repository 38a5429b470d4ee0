"""What `tilery.compile` and `tilery.interpret` return."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tilery.ir import Error


class MissingFunction(Error, AttributeError):
    """Also an AttributeError, so that `hasattr` works."""


class Program:
    """Functions by name: `program.matmul(a, b)` or `program["matmul"](a, b)`. Iterating gives the names."""

    def __init__(self, functions: Mapping[str, Callable[..., Any]]) -> None:
        self.__functions = dict(functions)
        vars(self).update((name, f) for name, f in functions.items() if not name.startswith("_"))

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name not in self.__functions:
            known = ", ".join(f"@{other}" for other in self) or "none"
            raise MissingFunction(f"the program has no function @{name}; it has {known}")
        return self.__functions[name]

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith(("__", "_Program__")):  # copy and pickle probe objects that aren't set up yet
            raise AttributeError(name)
        return self[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.__functions)

    def __repr__(self) -> str:
        return f"<tilery.Program with {', '.join(f'@{name}' for name in self) or 'no functions'}>"
