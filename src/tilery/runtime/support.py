"""Builds the native support code in native/, once for each process."""

from __future__ import annotations

import ctypes
import functools
import importlib
import os
import re
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from string import Template

from tilery.arrays.memory import PHYSICAL_MEMORY
from tilery.arrays.signature import MAX_UNRANKED_RANK
from tilery.codegen.target import MIB, Target
from tilery.ir.diagnostics import Error
from tilery.runtime import host, tables
from tilery.runtime.compiler import compile_object
from tilery.runtime.linker import Library

MAX_THREADS = 512
_WORKER_STACK = 64 * MIB
_SPIN_NANOSECONDS = 200_000
_FILES = ("prelude", "memory", "threads", "faults", "host", "values", "trampoline")
_HALF_HELPER = re.compile(rb"__(?:trunc[sd]fhf2|extendhf[sd]f2)")
# Positions in NumPy's table of C functions, which its ABI fixes.
_NUMPY_API = {
    "numpy_array_type": 2,
    "numpy_scalar": 60,
    "numpy_new_from_descr": 94,
    "numpy_set_base_object": 282,
}
_building = threading.RLock()


def symbols() -> dict[str, int]:
    """The address of each function and global that the support code exports."""
    with _building:
        return _build()


def imports_for(object_code: bytes) -> dict[str, int]:
    with _building:
        return _build() | (_half_helpers() if _HALF_HELPER.search(object_code) else {})


def variable(name: str) -> ctypes.c_int64:
    return ctypes.c_int64.from_address(symbols()[name])


def live_blocks() -> int:
    """How many blocks are in use, by running calls or by arrays that calls have returned."""
    return variable("tilery_live_blocks").value


@functools.cache
def _build() -> dict[str, int]:
    text = native_text(_FILES, host.host_target())
    addresses = _link_for_good(text, _python_symbols(text))

    key = ctypes.c_uint64(0)
    if host.libc.pthread_key_create(ctypes.byref(key), None):
        raise Error("cannot start the runtime: the process has no thread-local keys left")
    for name, value in (
        ("tilery_stack_key", key.value),
        ("tilery_find_stack_limit", id(_marked_stack_limit)),
        ("tilery_pool_limit", min(1024 * MIB, PHYSICAL_MEMORY // 8)),
    ):
        ctypes.c_int64.from_address(addresses[name]).value = value
    for name in ("tilery_reset_memory_after_fork", "tilery_reset_threads_after_fork"):
        os.register_at_fork(after_in_child=ctypes.PYFUNCTYPE(None)(addresses[name]))
    return addresses


@functools.cache
def _half_helpers() -> dict[str, int]:
    return _link_for_good(native_text(["halves"], host.host_target()), {})


def native_text(names: Sequence[str], target: Target) -> str:
    """Those files of native/, joined and filled in."""
    texts = [(Path(__file__).parent / "native" / f"{name}.ll").read_text() for name in names]
    return Template("\n".join(texts)).substitute(_values(target))


def _link_for_good(text: str, imports: dict[str, int]) -> dict[str, int]:
    exports = re.findall(r"^(?:define \w+ )?@(\w+)(?:\(| = global)", text, re.MULTILINE)
    library = Library(compile_object(text, host.host_target(), optimize=False), imports, exports)
    # Workers and result arrays use this code until the process ends.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((library, _marked_stack_limit)))
    return library.addresses


def _marked_stack_limit() -> int:
    return host.stack_limit() | 1  # never null, which stands for "not asked yet"


def _values(target: Target) -> dict[str, object]:
    if target.triple.startswith("x86"):
        pause = "declare void @llvm.x86.sse2.pause()", "call void @llvm.x86.sse2.pause()"
    else:
        pause = "declare void @llvm.aarch64.isb(i32)", "call void @llvm.aarch64.isb(i32 15)"
    return {
        "PAUSE_DECLARATION": pause[0],
        "PAUSE": pause[1],
        "HAS_HUGE_PAGES": int(sys.platform == "linux"),
        "CLOCK_MONOTONIC": time.CLOCK_MONOTONIC,
        "MAX_THREADS": MAX_THREADS,
        "WORKER_STACK": _WORKER_STACK,
        "WORKER_USABLE_STACK": _WORKER_STACK - 4 * MIB,  # thread-local storage comes out of the stack too
        "SPIN_NANOSECONDS": _SPIN_NANOSECONDS,
        "WORDS_BEFORE_TYPE": object.__basicsize__ // 8 - 1,
        "MAX_UNRANKED_RANK": MAX_UNRANKED_RANK,
        "ANY": tables.ANY,
        "WRITEABLE": tables.WRITEABLE,
    }


def _python_symbols(text: str) -> dict[str, int]:
    get_pointer = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_size_t), ctypes.py_object, ctypes.c_char_p)
    capsule = importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API
    numpy_api = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    found = {name: numpy_api[position] for name, position in _NUMPY_API.items()}
    for name in re.findall(r"@(Py\w+)", text):
        found[name] = ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, name))
    return found | {"python_none": id(None)}


os.register_at_fork(
    before=_building.acquire, after_in_parent=_building.release, after_in_child=_building.release
)
