"""Python's side of the calls that compiled code makes to it: for `vector.print`, and the runner utilities."""

from __future__ import annotations

import ctypes
import sys
from typing import Any, NamedTuple

import numpy as np

from tilery.arrays.dtypes import Array, numpy_dtype
from tilery.arrays.printing import value_text
from tilery.arrays.signature import MAX_UNRANKED_RANK
from tilery.arrays.utilities import UTILITIES, View

VECTOR_PRINT = "vector.print"

_Cell = ctypes.c_int64 * (4 + 2 * MAX_UNRANKED_RANK)  # an unranked memref, as `cells.store` lays it out


class Passed(NamedTuple):
    """How to read one value."""

    dtype: str
    item_bytes: int
    is_unsigned: bool
    is_memref: bool

    def read(self, cell: int) -> View:
        _, base, offset, rank, *table = _Cell.from_address(cell)
        size, dtype = self.item_bytes, numpy_dtype(self.dtype)
        strides = [stride * size for stride in table[MAX_UNRANKED_RANK:][:rank]]
        first = np.frombuffer(
            memoryview((ctypes.c_char * size).from_address(base + offset * size)), f"V{size}"
        )
        raw: Array = np.lib.stride_tricks.as_strided(first, table[:rank], strides)
        if not dtype.hasobject:
            return View(raw.view(dtype), offset)
        words = [int.from_bytes(item.tobytes(), "little", signed=not self.is_unsigned) for item in raw.flat]
        return View(np.array(words, object).reshape(raw.shape), offset)


class HostCall(NamedTuple):
    """Plain data, so that it can be stored with the code."""

    function: str  # a utility's name, or VECTOR_PRINT
    arguments: tuple[Passed, ...]
    style: tuple[Any, ...] = ()  # of a `vector.print`

    def run(self, record: int) -> None:
        """At `record` lie a word for the result, and then each argument as an unranked memref."""
        views = [each.read(record + 8 + i * ctypes.sizeof(_Cell)) for i, each in enumerate(self.arguments)]
        if self.function == VECTOR_PRINT:
            sys.stdout.write(value_text(views[0].array if views else None, *self.style))
            return
        values = (view if each.is_memref else view.array[()] for each, view in zip(self.arguments, views))
        result = UTILITIES[self.function].run(*values)
        if result is not None:
            (ctypes.c_double if isinstance(result, float) else ctypes.c_int64).from_address(
                record
            ).value = result

    @staticmethod
    def from_json(data: list[Any]) -> HostCall:
        function, arguments, style = data
        return HostCall(function, tuple(Passed(*each) for each in arguments), tuple(style))
