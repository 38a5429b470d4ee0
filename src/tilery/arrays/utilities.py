"""MLIR's runner utilities: the external functions that a program may call without any library."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tilery import ir
from tilery.arrays import generators, printing
from tilery.arrays.dtypes import POINTER, Array, is_float

_MOST_MISMATCHES_SHOWN = 10


class View(NamedTuple):
    """What a utility gets for a memref or a tensor."""

    array: Array
    offset: int = 0


class Utility(NamedTuple):
    run: Callable[..., Any]
    inputs: tuple[ir.Type | None, ...] = ()  # None stands for any memref or tensor
    result: ir.Type | None = None
    writes: bool = False  # to its memref


def utility_for(name: str, type: ir.FunctionType) -> Utility | None:
    """The utility of that name, if an external function of this type suits it."""
    if name in printing.HELPERS:
        return UTILITIES[name] if printing.is_helper(name, type) else None
    utility = UTILITIES.get(name)
    if utility is None or list(map(_word, type.results)) != (
        [] if utility.result is None else [utility.result]
    ):
        return None
    inputs = tuple(None if ir.is_memref(each) or ir.is_tensor(each) else _word(each) for each in type.inputs)
    return utility if inputs == utility.inputs else None


def _word(type: ir.Type) -> ir.Type:
    return ir.I64 if type is ir.INDEX else type


def _print(text: Callable[..., str], *arguments: Any) -> None:
    shown = arguments[0] if arguments and isinstance(arguments[0], View) else arguments
    sys.stdout.write(text(*shown))


def _print_flops(flops: float) -> None:
    sys.stderr.write(f"{flops / 1e9:f} GFLOPS\n")


def _verify(actual: View, expected: View) -> int:
    """How many elements differ, or -1 if the layouts do. It describes the differences on standard error."""
    layouts = [(view.array.shape, _strides(view.array), view.offset) for view in (actual, expected)]
    if layouts[0] != layouts[1]:
        sys.stderr.writelines(printing.memref_layout(*view) for view in (actual, expected))
        return -1
    got, wanted = np.atleast_1d(actual.array, expected.array)
    wrong = np.argwhere(~_are_close(got, wanted))
    for index in map(tuple, wrong[:_MOST_MISMATCHES_SHOWN]):
        position = actual.offset + sum(i * stride for i, stride in zip(index, _strides(got)))
        values = " != ".join(printing.element_text(array[index]) for array in (got, wanted))
        sys.stderr.write(f"{values} offset = {position}\n")
    return len(wrong)


def _strides(array: Array) -> list[int]:
    return [stride // array.itemsize for stride in array.strides]


def _are_close(a: Array, b: Array) -> Array:
    """As in MLIR, an infinity or a NaN is close to nothing, and 16-bit floats must have the same bits."""
    if a.dtype not in (np.float32, np.float64):
        same: Array = (
            a.view(np.uint16) == b.view(np.uint16) if is_float(a.dtype) and a.dtype == b.dtype else a == b
        )
        return same
    tolerance = 1e-6 if a.dtype == np.float32 else 1e-12
    with np.errstate(all="ignore"):
        close: Array = (
            np.isfinite(a) & np.isfinite(b) & (abs(a - b) <= tolerance * np.maximum(abs(a), abs(b)))
        )
    return close


def _writable_list(name: str, view: View) -> Array:
    if view.array.ndim != 1:
        raise ir.Error(f"@{name} needs a memref of rank 1, but got one of rank {view.array.ndim}")
    if not view.array.flags.writeable:
        raise ir.Error(f"@{name} writes to constant memory")
    return view.array


def _sort(name: str, count: int, view: View) -> None:
    array = _writable_list(name, view)
    if not 0 <= count <= len(array):
        raise ir.Error(f"@{name} can't sort {count} elements of a memref of size {len(array)}")
    array[:count].sort()


def _shuffle(view: View, generator: int) -> None:
    array = _writable_list("shuffle", view)
    array[:] = generators.permutation(generator, len(array))


def _families() -> Iterator[tuple[str, Utility]]:
    for name, text in printing.HELPERS.items():
        yield name, Utility(partial(_print, text))
    for element in "I8 I16 I32 I64 Ind F16 BF16 F32 F64".split():
        yield f"verifyMemRef{element}", Utility(_verify, (None, None), ir.I64)
    for name in ("stdSortI64", "stdSortF32", "stdSortF64"):
        yield name, Utility(partial(_sort, name), (ir.I64, None), writes=True)


UTILITIES = {
    "rtclock": Utility(time.time, (), ir.F64),
    "nanoTime": Utility(time.time_ns, (), ir.I64),
    "printFlops": Utility(_print_flops, (ir.F64,)),
    "rtsrand": Utility(generators.create, (ir.I64,), POINTER),
    "rtrand": Utility(generators.draw, (POINTER, ir.I64), ir.I64),
    "rtdrand": Utility(generators.destroy, (POINTER,)),
    "shuffle": Utility(_shuffle, (None, POINTER), writes=True),
    **dict(_families()),
}
