"""Tilery compiles tensor programs in MLIR to fast machine code, under schedules that keep the answer."""

from importlib import import_module
from typing import TYPE_CHECKING

from tilery.api import IMPORTERS as _IMPORTERS
from tilery.api import compile, interpret, load, parse, run_passes
from tilery.dialects.builtin import Module
from tilery.ir import Error
from tilery.version import __version__

# These import NumPy or the transform dialect, so they wait until they are used.
_HOMES = {
    "Schedule": "schedule.builder",
    "check": "tools.checking",
    "einsum": "frontends.einsum",
    "jit": "frontends.jit",
    "explain": "tools.report.programs",
}

_IMPORTERS[".onnx"] = _IMPORTERS["onnx.ModelProto"] = "tilery.frontends.onnx"
_IMPORTERS["torch.export.ExportedProgram"] = "tilery.frontends.torch.exported"

if TYPE_CHECKING:
    from tilery.frontends.einsum import einsum
    from tilery.frontends.jit import jit
    from tilery.schedule.builder import Schedule
    from tilery.tools.checking import check
    from tilery.tools.report.programs import explain
else:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *_HOMES})


__all__ = [
    "Error",
    "Module",
    "Schedule",
    "__version__",
    "check",
    "compile",
    "einsum",
    "explain",
    "interpret",
    "jit",
    "load",
    "parse",
    "run_passes",
]
