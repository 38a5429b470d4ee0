"""What `tilery.compile` and `tilery.interpret` return."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tilery.ir import Error


class MissingFunction(Error, AttributeError):
    """Also an AttributeError, so that `hasattr` works."""


def file_name(path: object) -> str:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise Error(f"expected the path of a file, but got {path!r:.80}")
    return os.fsdecode(path)


class Program:
    """Functions by name: `program.matmul(a, b)` or `program["matmul"](a, b)`. Iterating gives the names."""

    __write: Callable[[str], None] | None = None

    def __init__(
        self, functions: Mapping[str, Callable[..., Any]], write: Callable[[str], None] | None = None
    ) -> None:
        self.__functions, self.__write = dict(functions), write
        vars(self).update((name, f) for name, f in functions.items() if not name.startswith("_"))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the machine code, the constants and the program to one file, for `tilery.load`.

        A function named `save` hides this method, which is then `type(program).save(program, path)`.
        """
        if self.__write is None:
            raise Error("only a program from `tilery.compile` or `tilery.load` has machine code to save")
        self.__write(file_name(path))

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
