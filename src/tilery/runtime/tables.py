"""Describes a function to the trampoline: %Function in native/trampoline.ll, %Value in native/values.ll."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NoReturn

from tilery.arrays.arguments import integer_range, is_narrow
from tilery.arrays.dtypes import numpy_dtype
from tilery.arrays.signature import MAX_UNRANKED_RANK, Parameter, Signature
from tilery.codegen.abi import frame_of

ANY = -(1 << 63)  # a size or stride that is not prescribed
C_CONTIGUOUS, ALIGNED, WRITEABLE = 0x1, 0x100, 0x400  # NumPy's array flags
_KINDS = {"scalar": 0, "tensor": 1, "memref": 2}
_ARGUMENT_ONLY = [0] * 8  # the words of a %Value that a result has no use for
_NO_OVERLAP_CHECK, _TENSORS_AGAINST_MEMREFS, _MEMREFS_TOO = 0, 1, 2
_PYTHON_TYPES = {"float32": float, "float64": float, "bool": bool}


@dataclass(frozen=True)
class Shared:
    """What the functions of one loaded module share."""

    constants: int
    threads: int
    host: Callable[[int, int], object]
    raise_fault: Callable[[int, int, int, int], NoReturn]
    storage: object  # the code and the constants, kept alive
    openmp: ctypes.Array[ctypes.c_void_p] = field(default_factory=ctypes.c_void_p * 2)  # native/guests.ll


class FunctionTable:
    """The table's bytes, and the objects that they point to.

    `converter` gets the calls whose arguments do not fit. Without one, all arguments are taken to fit.
    """

    def __init__(
        self, shared: Shared, address: int, signature: Signature, converter: Callable[..., Any] | None
    ) -> None:
        self.shared = shared
        self._referents: list[object] = []
        self._checked = converter is None
        arguments, results = signature.parameters, signature.results
        frame = frame_of(signature)
        self._frame_slots = frame.size + 1  # `make_result` reads one slot past a result of rank 0
        values = [
            *map(self._argument, arguments, frame.arguments),
            *map(self._result, results, frame.results),
        ]
        words = [address, shared.constants, shared.threads]
        words += map(self._object, (shared.host, shared.raise_fault, converter))
        words += [self._frame_slots, len(arguments), len(results), _overlap_check(arguments)]
        words += [ctypes.addressof(shared.openmp), *chain(*values)]
        self.data = struct.pack(f"{len(words)}q", *words)

    def _argument(self, parameter: Parameter, slot: int) -> list[int]:
        dtype = numpy_dtype(parameter.dtype)
        shape = parameter.shape
        rank = _rank(parameter)
        is_memref = parameter.kind == "memref"
        if shape is None:
            shape = (None,) * MAX_UNRANKED_RANK
            sizes_slot = self._scratch(len(shape))
            strides_slot = self._scratch(len(shape))
        else:
            sizes_slot = slot + 1
            strides_slot = slot + 1 + rank if is_memref else self._scratch(rank)
        is_written = is_memref and not parameter.is_read_only
        flags = ALIGNED
        if is_written:
            flags |= WRITEABLE
        if parameter.strides is None:
            flags |= C_CONTIGUOUS
        bounds = integer_range(parameter)
        least, greatest = bounds or (0, 0)
        needs_python = is_narrow(parameter) and not self._checked
        return [
            _KINDS[parameter.kind],
            slot,
            self._object(None if needs_python else dtype),
            dtype.itemsize,
            rank,
            sizes_slot,
            strides_slot,
            self._requirements(shape),
            0 if parameter.strides is None else self._requirements(parameter.strides),
            flags,
            self._object(None if needs_python else dtype.type),
            self._object(_PYTHON_TYPES.get(parameter.dtype, int if bounds else None)),
            least,
            min(greatest, (1 << 63) - 1),
        ]

    def _result(self, result: Parameter, slot: int) -> list[int]:
        dtype, rank = numpy_dtype(result.dtype), _rank(result)
        sizes_slot = slot + (2 if rank < 0 else 1)
        words = [_KINDS[result.kind], slot, self._object(dtype), dtype.itemsize, rank, sizes_slot]
        return words + _ARGUMENT_ONLY

    def _scratch(self, slots: int) -> int:
        self._frame_slots += slots
        return self._frame_slots - slots

    def _object(self, value: object) -> int:
        self._referents.append(value)
        return 0 if value is None else id(value)

    def _requirements(self, entries: Iterable[int | None]) -> int:
        words = [ANY if entry is None else entry for entry in entries]
        array = (ctypes.c_int64 * len(words))(*words)
        self._referents.append(array)
        return ctypes.addressof(array)


def _overlap_check(arguments: Sequence[Parameter]) -> int:
    if any(parameter.is_exclusive for parameter in arguments):
        return _MEMREFS_TOO
    if {"tensor", "memref"} <= {parameter.kind for parameter in arguments}:
        return _TENSORS_AGAINST_MEMREFS
    return _NO_OVERLAP_CHECK


def _rank(parameter: Parameter) -> int:
    return -1 if parameter.shape is None else len(parameter.shape)
