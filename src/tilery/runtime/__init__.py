"""Compiles LLVM IR, loads it and calls it. The only importer of llvmlite."""

from tilery.runtime import platforms

platforms.require_supported()  # elsewhere, the imports below may fail in any way

# ruff: noqa: E402
from tilery.runtime.compiler import assembly, compile_object, compile_objects
from tilery.runtime.host import available_cpus, host_target
from tilery.runtime.loader import load, place_constants, use_openmp
from tilery.runtime.support import live_blocks

__all__ = [
    "assembly",
    "available_cpus",
    "compile_object",
    "compile_objects",
    "host_target",
    "live_blocks",
    "load",
    "place_constants",
    "use_openmp",
]
