"""Shared libraries of the user's, in which external functions are looked up."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Sequence

from tilery.ir.diagnostics import Error, Location

THIS_PROCESS = ""
"""As a library, it stands for what the process has loaded for all to see, such as C's own functions."""


class Libraries:
    """They stay loaded until the process ends."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths
        self._handles = list(map(_opened, paths))

    def address(self, symbol: str) -> int | None:
        """In the first library that has it, or in one that this depends on."""
        if not symbol.isprintable():
            return None
        for handle in self._handles:
            try:
                return ctypes.cast(handle[symbol], ctypes.c_void_p).value
            except AttributeError:
                continue
        return None

    def addresses(self, symbols: Iterable[str]) -> dict[str, int]:
        found = {}
        for symbol in symbols:
            if (address := self.address(symbol)) is None:
                raise self.missing(symbol)
            found[symbol] = address
        return found

    def missing(self, symbol: str, location: Location | None = None) -> Error:
        searched = ", ".join(path or "the system's libraries" for path in self._paths) or "any library"
        return Error(f"the external function's symbol '{symbol}' is not in {searched}", location)


def _opened(path: str) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(path or None)
    except (OSError, ValueError) as error:
        raise Error(f"can't load the library {path}: {str(error).removeprefix(f'{path}: ')}") from None
