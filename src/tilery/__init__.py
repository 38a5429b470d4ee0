"""Tilery compiles tensor programs in MLIR to fast machine code, under schedules that keep the answer."""

from tilery.api import compile, interpret, parse
from tilery.dialects.builtin import Module
from tilery.ir import Error
from tilery.version import __version__

__all__ = ["Error", "Module", "__version__", "compile", "interpret", "parse"]
