"""The text that mlir-runner prints, for `vector.print` and for the helpers of its run-time library."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tilery import ir
from tilery.arrays.dtypes import is_float

_PUNCTUATION = {"no_punctuation": "", "newline": "\n", "comma": ", ", "open": "( ", "close": " )"}


def _number(value: Any) -> str:
    if not (isinstance(value, np.generic) and is_float(value.dtype)):
        return str(int(value))
    number = float(value)
    return "-nan" if math.isnan(number) and math.copysign(1, number) < 0 else f"{number:g}"


def _unsigned(value: Any) -> str:
    return str(int(value) % 2**64)


def _vector(array: Any, element: Callable[[Any], str]) -> str:
    if not isinstance(array, np.ndarray):
        return element(array)
    return f"( {', '.join(_vector(row, element) for row in np.atleast_1d(array))} )"


def vector_print_style(op: Any) -> tuple[str, bool, bool]:
    """What `value_text` needs to know of a `vector.print`."""
    ending = _PUNCTUATION[op.punctuation] if op.string_literal is None else str(op.string_literal)
    type = op.operands[0].type if op.operands else ir.I1
    return ending, isinstance(type, ir.VectorType), type.element is ir.INDEX


def value_text(value: Any, ending: str, is_vector: bool, is_index: bool) -> str:
    if value is None:
        return ending
    array = np.asarray(value)
    return _vector(array if is_vector else array[()], _unsigned if is_index else _number) + ending


def vector_print_text(op: Any, value: Any) -> str:
    """What the `vector.print` prints when its operand, if it has one, is `value`."""
    return value_text(value, *vector_print_style(op))


def element_text(value: Any) -> str:
    """As C++ streams show it, to which an i8 is a character."""
    return chr(int(value) % 256) if getattr(value, "dtype", None) == np.int8 else _number(value)


def _rows(array: Any, depth: int) -> str:
    if not isinstance(array, np.ndarray):
        return element_text(array)
    separator = (", \n" if array.ndim > 1 else ", ") + " " * depth
    return f"[{separator.join(_rows(row, depth + 1) for row in array)}]"


def memref_layout(array: Any, offset: int = 0) -> str:
    array = np.asarray(array)
    strides = [stride // array.itemsize for stride in array.strides]
    base = array.ctypes.data - offset * array.itemsize
    layout = f"offset = {offset} sizes = {list(array.shape)} strides = {strides}"
    return f"base@ = {base:#x} rank = {array.ndim} {layout}"


def _memref_header(array: Any, offset: int = 0) -> str:
    return f"Unranked Memref {memref_layout(array, offset)}"


def _memref_shape(array: Any, offset: int = 0) -> str:
    return _memref_header(array, offset) + "\n"


def _memref(array: Any, offset: int = 0) -> str:
    return f"{_memref_header(array, offset)} data = \n{_rows(np.atleast_1d(array), 1)}\n"


def _ranked_memref(array: Any, offset: int = 0) -> str:
    return _memref(array, offset).removeprefix("Unranked ")


def _unsigned_memref(show: Callable[..., str], array: Any, offset: int = 0) -> str:
    return show(array.view(np.uint64) if array.dtype == np.int64 else array, offset)


def _scalar(value: Any) -> str:
    return _number(np.asarray(value)[()])


_ELEMENTS = "I8 I16 I32 I64 F16 BF16 F32 F64".split()
_RANKED = "0dF32 1dF32 2dF32 3dF32 4dF32 1dF64 1dI8 1dI32 1dI64".split()

HELPERS: dict[str, Callable[..., str]] = {
    **dict.fromkeys(("printF16", "printBF16", "printF32", "printF64", "printI64"), _scalar),
    "printU64": _unsigned,
    "printOpen": lambda: "( ",
    "printClose": lambda: " )",
    "printComma": lambda: ", ",
    "printNewline": lambda: "\n",
    **{f"printMemref{element}": _memref for element in _ELEMENTS},
    **{f"printMemref{kind}": _ranked_memref for kind in _RANKED},
    **{f"printMemrefShape{element}": _memref_shape for element in (*_ELEMENTS, "Ind")},
    "printMemrefInd": partial(_unsigned_memref, _memref),
    "printMemref1dInd": partial(_unsigned_memref, _ranked_memref),
}
"""The text of each external function that prints. After a memref may come its offset, which is shown."""


def is_helper(name: str, type: ir.FunctionType) -> bool:
    """Whether an external function is one of `HELPERS`, declared with arguments that suit it."""
    if name not in HELPERS or type.results:
        return False
    are_shaped = [isinstance(argument, ir.ShapedType) for argument in type.inputs]
    if name.startswith("printMemref"):
        return are_shaped == [True]
    if HELPERS[name] in (_scalar, _unsigned):
        return are_shaped == [False]
    return not type.inputs
