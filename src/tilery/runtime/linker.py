"""Places object code in executable memory, and resolves the symbols that it uses."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from llvmlite import binding

from tilery.ir.diagnostics import Error
from tilery.runtime.compiler import initialize_llvm


class Library:
    """Linked code, which is unmapped when this object dies."""

    def __init__(self, objects: Iterable[bytes], imports: Mapping[str, int], exports: Iterable[str]) -> None:
        _load_system_libraries()
        builder = binding.JITLibraryBuilder().add_current_process()
        for object_code in objects:
            builder.add_object_img(object_code)
        for name, address in imports.items():
            builder.import_symbol(name, address)
        names = list(exports)
        for name in names:
            builder.export_symbol(name)
        # A JIT for each library, since a JIT never forgets one. Unlike MCJIT, it survives a missing symbol.
        jit = binding.create_lljit_compiler(use_jit_link=True, suppress_errors=True)
        try:
            tracker = builder.link(jit, "tilery")
        except RuntimeError as error:
            jit.close()
            raise Error(f"cannot link the compiled code: {str(error).strip()}") from None
        self.addresses: dict[str, int] = {name: tracker[name] for name in names}
        # At exit, daemon threads may still be running this code.
        weakref.finalize(self, _unload, tracker, jit).atexit = False  # type: ignore[misc, unused-ignore]


def _unload(tracker: Any, jit: Any) -> None:
    tracker.close()
    jit.close()


@functools.cache
def _load_system_libraries() -> None:
    """Makes libm and the compiler's helpers (__divti3, __powisf2) visible. macOS has both in libSystem."""
    initialize_llvm()
    if sys.platform == "linux":
        for name in ("libm.so.6", "libgcc_s.so.1"):
            with suppress(RuntimeError):
                binding.load_library_permanently(name)
