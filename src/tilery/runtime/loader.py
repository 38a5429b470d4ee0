"""Turns a compiled module into Python callables."""

from __future__ import annotations

import ctypes
import numbers
import re
import struct
from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from tilery.arrays.arguments import convert_arguments
from tilery.arrays.signature import Signature
from tilery.codegen.abi import ALIGNMENT, Fault, NativeModule
from tilery.ir.diagnostics import Error
from tilery.runtime import support
from tilery.runtime.host import available_cpus, libc
from tilery.runtime.linker import Library
from tilery.runtime.tables import FunctionTable, Program

_METH_FASTCALL = 0x80
_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_char_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


class CompiledFunction(tuple[object, ...]):
    """A builtin's `self`: its table's bytes, all else that must live as long, its name and its stand-in."""

    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        """Python pickles a builtin as `getattr(its self, its name)`."""
        name, stand_in = self[-2:]
        if stand_in is None:
            raise TypeError("this function was loaded without its source, so it can't be pickled")
        return SimpleNamespace, (), {name: stand_in}


def load(
    module: NativeModule,
    object_code: bytes,
    *,
    threads: int | None = None,
    host: Callable[[int, int], object] | None = None,
    stand_in: Callable[[str], object] | None = None,
) -> dict[str, Callable[..., Any]]:
    """One callable for each entry. They share one copy of the constants, and keep the code alive.

    A callable pickles as `stand_in(name)`.
    """
    thread_count = _thread_count(threads)
    if not module.entries:
        return {}
    library = _link(module, object_code)
    buffers = [_aligned_copy(constant) for constant in module.constants]
    pointers = np.array([buffer.ctypes.data for buffer in buffers], np.uintp)
    raise_fault = partial(_raise_fault, tuple(module.faults))
    storage = library, buffers, pointers
    program = Program(pointers.ctypes.data, thread_count, host or _no_host, raise_fault, storage)
    functions = {}
    for name, entry in module.entries.items():
        table = partial(FunctionTable, program, library.addresses[entry.symbol], entry.signature)
        converter = partial(_convert_and_call, entry.signature, _builtin(entry.signature, table(None)))
        functions[name] = _builtin(entry.signature, table(converter), stand_in and stand_in(name))
    return functions


def _thread_count(threads: object) -> int:
    cpus = min(available_cpus(), support.MAX_THREADS)
    if threads is None:
        return cpus
    if isinstance(threads, bool) or not isinstance(threads, numbers.Integral) or int(threads) < 1:
        raise Error(f"threads must be a positive integer or None, but got {threads!r}")
    return min(int(threads), cpus)


def _link(module: NativeModule, object_code: bytes) -> Library:
    imports = support.imports_for(object_code)
    try:
        return Library(object_code, imports, [entry.symbol for entry in module.entries.values()])
    except Error:
        # LLVM names the functions that it could not finish, not the ones that they lack.
        declared = re.findall(r'^declare [^@\n]*@"?([^"(\n]+)', module.llvm, re.MULTILINE)
        external = [name for name in declared if not name.startswith("llvm.") and name not in imports]
        missing = [f"@{name}" for name in external if not hasattr(libc, name)]
        if missing:
            raise Error(f"cannot link the compiled code: nothing defines {', '.join(missing)}") from None
        raise


def _aligned_copy(constant: Any) -> NDArray[np.uint8]:
    source = constant if isinstance(constant, np.ndarray) else np.frombuffer(constant, np.uint8)
    storage = np.empty(source.nbytes + ALIGNMENT, np.uint8)
    aligned = storage[-storage.ctypes.data % ALIGNMENT :]
    aligned[: source.nbytes].view(source.dtype).reshape(source.shape)[...] = source
    return aligned


def _builtin(signature: Signature, table: FunctionTable, stand_in: object = None) -> Callable[..., Any]:
    arguments, results = (
        ", ".join(p.text for p in side) for side in (signature.parameters, signature.results)
    )
    name = signature.name.encode(errors="replace")
    doc = f"@{signature.name}({arguments}) -> ({results})".encode(errors="replace")
    name_address, doc_address = (_address_of(text) for text in (name, doc))
    trampoline = support.symbols()["tilery_trampoline"]
    method_def = struct.pack("PPiP", name_address, trampoline, _METH_FASTCALL, doc_address)
    owner = CompiledFunction(
        (table.data, table, method_def, name, doc, name.partition(b"\0")[0].decode(), stand_in)
    )
    builtin: Callable[..., Any] = _new_builtin(method_def, owner, None)
    return builtin


def _address_of(text: bytes) -> int | None:
    return ctypes.cast(ctypes.c_char_p(text), ctypes.c_void_p).value


def _convert_and_call(signature: Signature, unchecked: Callable[..., Any], *args: Any) -> Any:
    converted = convert_arguments(signature, args)
    try:
        return unchecked(*converted)
    finally:
        converted.copy_back()


def _raise_fault(faults: Sequence[Fault], site: int, a: int, b: int, c: int) -> NoReturn:
    if not 0 <= site < len(faults):
        raise Error("the compiled code failed without giving a reason")
    raise Error(faults[site].text(a, b, c), faults[site].location)


def _no_host(site: int, address: int) -> NoReturn:
    raise Error("the program calls back into Python, but was loaded without a host function")
