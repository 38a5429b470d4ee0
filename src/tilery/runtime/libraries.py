"""Shared libraries of the user's, in which external functions are looked up."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence

from tilery.ir.diagnostics import Error

THIS_PROCESS = ""
"""As a library, it stands for what the process has loaded for all to see, such as C's own functions."""


class Libraries:
    """They stay loaded until the process ends."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths
        self._handles = list(map(_opened, paths))

    def address(self, symbol: str) -> int | None:
        """In the first library that has it, or in one that this depends on."""
        if "\0" in symbol or not symbol.isprintable():
            return None
        for handle in self._handles:
            try:
                return ctypes.cast(handle[symbol], ctypes.c_void_p).value
            except AttributeError:
                continue
        return None

    def __str__(self) -> str:
        return ", ".join(path or "the system's libraries" for path in self._paths)


def _opened(path: str) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(path or None)
    except (OSError, ValueError) as error:
        raise Error(f"can't load the library {path}: {str(error).removeprefix(f'{path}: ')}") from None
