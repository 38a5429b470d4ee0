"""Python's side of printing from compiled code."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tilery.arrays.dtypes import Array, dtype_of, is_unsigned
from tilery.arrays.signature import MAX_UNRANKED_RANK
from tilery.codegen.lanes import byte_size
from tilery.ir import Type


class Printout(NamedTuple):
    text: Callable[..., str]
    element: Type | None = None  # of the value to print, if there is one
    is_memref: bool = False

    def render(self, cell: int) -> str:
        """`cell` is the address of the value, as `cells.store` lays out an unranked memref."""
        if self.element is None:
            return self.text()
        _, base, offset, rank, *table = (ctypes.c_int64 * (4 + 2 * MAX_UNRANKED_RANK)).from_address(cell)
        size, dtype = byte_size(self.element), dtype_of(self.element)
        shape = table[:rank]
        strides = [stride * size for stride in table[MAX_UNRANKED_RANK:][:rank]]
        first = np.frombuffer(
            memoryview((ctypes.c_char * size).from_address(base + offset * size)), f"V{size}"
        )
        raw: Array = np.lib.stride_tricks.as_strided(first, shape, strides, writeable=False)
        if dtype.hasobject:
            signed = not is_unsigned(self.element)
            words = [int.from_bytes(item.tobytes(), "little", signed=signed) for item in raw.flat]
            array = np.array(words, object).reshape(shape)
        else:
            array = raw.view(dtype)
        return self.text(array, offset) if self.is_memref else self.text(array)
