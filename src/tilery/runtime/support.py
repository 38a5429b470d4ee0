"""Builds the native support code in native/, once for each process."""

from __future__ import annotations

import ctypes
import functools
import importlib
import re
import signal
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from string import Template

from tilery.arrays.memory import PHYSICAL_MEMORY
from tilery.arrays.signature import MAX_UNRANKED_RANK
from tilery.codegen import abi
from tilery.ir.diagnostics import Error
from tilery.runtime import host, tables
from tilery.runtime.compiler import compile_object, object_key
from tilery.runtime.linker import Library
from tilery.support import forking
from tilery.target.processor import MIB, Target

MAX_THREADS = 512
_WORKER_STACK = 64 * MIB
_SPIN_NANOSECONDS = 200_000
_SIGNAL_CHECK_NANOSECONDS = 200_000_000  # each check may wait 5 ms for the GIL
_LEAST_STACK = 3 * MIB  # with less than this left, a call moves to a spare stack
_SPARE_STACK = 8 * MIB
_IDLE_LIMIT = 16 * MIB
_SWEEP_SECONDS = 2
_CORE_FILES = (
    "prelude",
    "memory",
    "idle",
    "threads",
    "guests",
    "faults",
    "polls",
    "turns",
    "stacks",
    "forks",
    "quota",
)
_PYTHON_FILES = ("host", "values", "results", "trampoline")
_LINUX = {"SIGILL": 4, "SIGBUS": 7, "SIGFPE": 8, "SIGSEGV": 11, "SIG_SETMASK": 2, "CLOCK_MONOTONIC": 1}
_HALF_HELPER = re.compile(rb"__(?:trunc[sd]fhf2|extendhf[sd]f2)")
# Positions in NumPy's table of C functions, which its ABI fixes.
_NUMPY_API = {
    "numpy_array_type": 2,
    "numpy_scalar": 60,
    "numpy_new_from_descr": 94,
}
_building = forking.LockPerProcess()

OBJECTS: dict[str, bytes] = {}
"""The support code, by `object_key`. A saved program brings its own, so that loading compiles nothing."""


def symbols() -> dict[str, int]:
    """The address of each function and global that the support code exports."""
    with _building.held():
        return _build()


def imports_for(objects: Sequence[bytes]) -> dict[str, int]:
    with _building.held():
        return _build() | (_half_helpers() if any(map(_HALF_HELPER.search, objects)) else {})


def fingerprint() -> str:
    """Changes with the release, the processor and the runtime: with all that machine code relies on."""
    return _key(_main_text())


def objects_for(objects: Sequence[bytes]) -> dict[str, bytes]:
    """The entries of OBJECTS that they need."""
    texts = [_main_text(), _halves_text()] if any(map(_HALF_HELPER.search, objects)) else [_main_text()]
    return {_key(text): _object_code(text) for text in texts}


@functools.cache
def _main_text() -> str:
    return core_text(host.host_target()) + native_text(_PYTHON_FILES, host.host_target())


def _halves_text() -> str:
    return native_text(["halves"], host.host_target())


def _key(text: str) -> str:
    return object_key(text, host.host_target(), False)


def _object_code(text: str) -> bytes:
    if (key := _key(text)) not in OBJECTS:
        OBJECTS[key] = compile_object(text, host.host_target(), optimize=False)
    return OBJECTS[key]


def variable(name: str) -> ctypes.c_int64:
    return ctypes.c_int64.from_address(symbols()[name])


def live_blocks() -> int:
    """How many blocks are in use, by running calls or by arrays that calls have returned."""
    return variable("tilery_live_blocks").value


@functools.cache
def _build() -> dict[str, int]:
    text = _main_text()
    addresses = _link_for_good(text, _python_symbols(text))

    key = ctypes.c_uint64(0)
    if host.libc.pthread_key_create(ctypes.byref(key), None):
        raise Error("cannot start the runtime: the process has no thread-local keys left")
    for name, value in (
        ("tilery_stack_key", key.value),
        ("tilery_find_stack_limit", id(_marked_stack_limit)),
        ("tilery_pool_limit", min(1024 * MIB, PHYSICAL_MEMORY // 8)),
        ("tilery_idle_limit", _IDLE_LIMIT),
        ("tilery_main_thread", threading.main_thread().ident or 0),
    ):
        ctypes.c_int64.from_address(addresses[name]).value = value
    forking.hold_while_forking(_TurnsPaused(addresses))
    forking.in_each_child(functools.partial(_after_fork, addresses))
    return addresses


class _TurnsPaused:
    def __init__(self, addresses: dict[str, int]) -> None:
        # These release the GIL, which a running call may need.
        self._pause = ctypes.CFUNCTYPE(None)(addresses["tilery_pause_turns"])
        self._resume = ctypes.CFUNCTYPE(None)(addresses["tilery_resume_turns"])

    def __enter__(self) -> None:
        self._pause()

    def __exit__(self, *exception: object) -> None:
        self._resume()


def _after_fork(addresses: dict[str, int]) -> None:
    ctypes.PYFUNCTYPE(None)(addresses["tilery_after_fork"])()
    ctypes.c_uint64.from_address(addresses["tilery_main_thread"]).value = threading.get_ident()


@functools.cache
def _half_helpers() -> dict[str, int]:
    return _link_for_good(_halves_text(), {})


def core_text(target: Target) -> str:
    """The part of the runtime that needs no Python."""
    return native_text(("x86" if target.triple.startswith("x86") else "aarch64", *_CORE_FILES), target)


def native_text(names: Sequence[str], target: Target) -> str:
    """Those files of native/, joined and filled in."""
    texts = [(Path(__file__).parent / "native" / f"{name}.ll").read_text() for name in names]
    return Template("\n".join(texts)).substitute(template_values(target))


def _link_for_good(text: str, imports: dict[str, int]) -> dict[str, int]:
    exports = re.findall(r"^(?:define \w+ )?@(\w+)(?:\(| = global)", text, re.MULTILINE)
    library = Library([_object_code(text)], imports, exports)
    # Workers and result arrays use this code until the process ends.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((library, _marked_stack_limit)))
    return library.addresses


def _marked_stack_limit() -> int:
    return host.stack_limit() | 1  # never null, which stands for "not asked yet"


def template_values(target: Target) -> dict[str, object]:
    """For this system, or for Linux, which is the only other one that libraries are built for."""
    is_linux = "linux" in target.triple
    system = {name: int(getattr(signal, name)) for name in _LINUX if name.startswith("SIG")}
    return (_LINUX if is_linux else system | {"CLOCK_MONOTONIC": time.CLOCK_MONOTONIC}) | {
        **{outcome.name: outcome.value for outcome in abi.TurnOutcome},
        "HAS_HUGE_PAGES": int(is_linux),
        "FUEL": abi.FUEL,
        "FROM_MALLOC": abi.FROM_MALLOC,
        "SIGNAL_CHECK_NANOSECONDS": _SIGNAL_CHECK_NANOSECONDS,
        "FORK_PATIENCE_NANOSECONDS": int(forking.PATIENCE_FOR_CALLS_SECONDS * 1e9),
        "NO_SPARE_STACK": abi.runtime_site(abi.NO_SPARE_STACK),
        "UNEXPLAINED": abi.runtime_site(abi.UNEXPLAINED),
        "LEAST_STACK": _LEAST_STACK,
        "MOST_STACK": host.MOST_STACK,
        "SPARE_STACK": _SPARE_STACK,
        "STACK_MARGIN": host.STACK_MARGIN,
        "IDLE_LIMIT": _IDLE_LIMIT,
        "SWEEP_SECONDS": _SWEEP_SECONDS,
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
