"""Turns a compiled module into Python callables."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import accumulate
from types import MappingProxyType, SimpleNamespace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from tilery.arrays.arguments import convert_arguments
from tilery.arrays.signature import Signature
from tilery.codegen.abi import ALIGNMENT, RUNTIME_FAULTS, UNEXPLAINED, Fault, NativeModule
from tilery.ir.diagnostics import Error
from tilery.runtime import support
from tilery.runtime.host import available_cpus, trim_heap
from tilery.runtime.linker import Library
from tilery.runtime.tables import FunctionTable, Shared

_METH_FASTCALL = 0x80
_TRIM_STEP = 8 << 20  # bytes of constants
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
    *objects: bytes,
    threads: int,
    host: Callable[[int, int], object],
    stand_in: Callable[[str], object] | None = None,
    addresses: Mapping[str, int] = MappingProxyType({}),
) -> dict[str, Callable[..., Any]]:
    """One callable for each entry. They share one copy of the constants, and keep the code alive.

    A callable pickles as `stand_in(name)`. `addresses` are those of the module's imports.
    """
    if not module.entries:
        return {}
    symbols = [entry.symbol for entry in module.entries.values()]
    library = Library(objects, support.imports_for(objects), symbols)
    buffers = [
        constant if module.is_placed and index not in module.variables else _aligned_copy(constant)
        for index, constant in enumerate(module.constants)
    ]
    pointers = np.array([buffer.ctypes.data for buffer in buffers], np.uintp)
    for symbol, index in module.imports.items():
        pointers[index] = addresses[symbol]
    raise_fault = partial(_raise_fault, (*module.faults, *RUNTIME_FAULTS))
    storage = library, buffers, pointers
    threads = min(threads, available_cpus(), support.MAX_THREADS)
    shared = Shared(pointers.ctypes.data, threads, host, raise_fault, storage)
    functions = {}
    for name, entry in module.entries.items():
        table = partial(FunctionTable, shared, library.addresses[entry.symbol], entry.signature)
        converter = partial(_convert_and_call, entry.signature, _builtin(entry.signature, table(None)))
        functions[name] = _builtin(entry.signature, table(converter), stand_in and stand_in(name))
    return functions


def use_openmp(function: Any, library: ctypes.CDLL) -> None:
    """Runs the parallel loops of the function's program on the threads of that library's OpenMP runtime."""
    entries = library.GOMP_parallel, library.omp_get_thread_num
    function.__self__[1].shared.openmp[:] = [ctypes.cast(each, ctypes.c_void_p).value for each in entries]


def place_constants(module: NativeModule) -> None:
    """Moves those that never change into one allocation, for which NumPy asks for huge pages.

    One at a time, so that the memory of each original can go before the next is copied.
    """
    fixed = [index for index in range(len(module.constants)) if index not in module.variables]
    rooms = [-(-_as_array(module.constants[index]).nbytes // ALIGNMENT) * ALIGNMENT for index in fixed]
    storage = _aligned_bytes(sum(rooms))
    trimmed_at = -_TRIM_STEP
    for index, start in zip(fixed, accumulate(rooms, initial=0)):
        if len(storage) > _TRIM_STEP and start >= trimmed_at + _TRIM_STEP:
            trim_heap()
            trimmed_at = start
        module.constants[index] = _copied(_as_array(module.constants[index]), storage[start:])
    if len(storage) > _TRIM_STEP:
        trim_heap()
    module.is_placed = True


def _as_array(constant: Any) -> NDArray[Any]:
    return constant if isinstance(constant, np.ndarray) else np.frombuffer(constant, np.uint8)


def _aligned_bytes(size: int) -> NDArray[np.uint8]:
    storage = np.empty(size + ALIGNMENT, np.uint8)
    return storage[-storage.ctypes.data % ALIGNMENT :]


def _copied(source: NDArray[Any], room: NDArray[np.uint8]) -> NDArray[np.uint8]:
    copy = room[: source.nbytes]
    copy.view(source.dtype).reshape(source.shape)[...] = source
    return copy


def _aligned_copy(constant: Any) -> NDArray[np.uint8]:
    source = _as_array(constant)
    return _copied(source, _aligned_bytes(source.nbytes))


def _builtin(signature: Signature, table: FunctionTable, stand_in: object = None) -> Callable[..., Any]:
    name, doc = (text.encode(errors="replace") for text in (signature.name, str(signature)))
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
    fault = faults[site] if -len(RUNTIME_FAULTS) <= site < len(faults) else UNEXPLAINED
    raise Error(fault.text(a, b, c), fault.location)
