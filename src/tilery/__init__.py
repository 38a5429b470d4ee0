"""Tilery compiles tensor programs in MLIR to fast machine code, under schedules that keep the answer."""

from typing import TYPE_CHECKING

from tilery.api import compile, interpret, parse
from tilery.dialects.builtin import Module
from tilery.ir import Error
from tilery.version import __version__

if TYPE_CHECKING:
    from tilery.checking import check
else:

    def __getattr__(name):
        if name != "check":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from tilery.checking import check  # on first use, since it imports NumPy

        return check


__all__ = ["Error", "Module", "__version__", "check", "compile", "interpret", "parse"]
