"""The C functions of a library: their names and parameters, and the header that declares them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from tilery.arrays.signature import Parameter, Signature
from tilery.codegen.abi import frame_of

BANNER = "/* Written by tilery build. */"

# In C and in LLVM, for the dtypes that aren't integers.
_TYPES = {
    "bool": ("bool", "i8"),
    "bfloat16": ("uint16_t", "i16"),
    "float16": ("uint16_t", "i16"),
    "float32": ("float", "float"),
    "float64": ("double", "double"),
}


class Slot(NamedTuple):
    """A word of the entry point's frame (see `codegen.abi`), and the C parameter that goes with it."""

    word: int
    role: Literal["scalar", "data", "size", "stride"]
    name: str
    c_type: str  # ends where the name can follow
    llvm_type: str
    fixed: int | None = None  # a size or stride that the type gives, so that there is no parameter


class Export(NamedTuple):
    name: str  # in C
    symbol: str  # of the entry point
    signature: Signature

    @property
    def arguments(self) -> list[list[Slot]]:
        pairs = enumerate(zip(self.signature.parameters, frame_of(self.signature).arguments))
        return [
            list(_slots_of(parameter, f"arg{i}", start, is_argument=True)) for i, (parameter, start) in pairs
        ]

    @property
    def results(self) -> list[list[Slot]]:
        pairs = enumerate(zip(self.signature.results, frame_of(self.signature).results))
        return [
            list(_slots_of(result, f"result{i}", start, is_argument=False)) for i, (result, start) in pairs
        ]


def _slots_of(parameter: Parameter, name: str, start: int, *, is_argument: bool) -> Iterator[Slot]:
    dtype = parameter.dtype
    c_type, llvm_type = _TYPES.get(dtype) or (f"{dtype}_t", "i" + dtype.partition("int")[2])
    if parameter.kind == "scalar":
        yield Slot(start, "scalar", name, f"{c_type} ", llvm_type)
        return
    is_const = is_argument and parameter.kind == "tensor"
    yield Slot(start, "data", name, f"const {c_type} *" if is_const else f"{c_type} *", "ptr")
    shape = parameter.shape or ()
    for axis, size in enumerate(shape):
        yield Slot(start + 1 + axis, "size", f"{name}_size{axis}", "int64_t ", "i64", size)
    if not is_argument:
        return
    for axis, stride in enumerate(parameter.strides or ()):
        yield Slot(start + 1 + len(shape) + axis, "stride", f"{name}_stride{axis}", "int64_t ", "i64", stride)


def passed(groups: Sequence[Sequence[Slot]]) -> list[Slot]:
    return [slot for group in groups for slot in group if slot.fixed is None]


def c_name(text: str) -> str:
    return re.sub(r"\W", "_", text, flags=re.ASCII)


def header(prefix: str, exports: Sequence[Export]) -> str:
    declarations = "\n\n".join(map(_declaration, exports))
    return f"""{BANNER}
#ifndef TILERY_{prefix}_H
#define TILERY_{prefix}_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

/* Each function returns 0 and sets its results, or returns 1 and leaves them alone.
 *
 * Arrays are dense and row-major, unless their type has strides, which count elements. An array that the
 * function writes to must overlap no other. An f16 or a bf16 is passed as its bits. */

{declarations}

/* Releases an array that a function has returned. Null is ignored. */
void {prefix}_free(void *result);

/* Why the calling thread's last failed call failed. */
const char *{prefix}_error(void);

#ifdef __cplusplus
}}
#endif

#endif
"""


def _declaration(export: Export) -> str:
    lines = [
        ", ".join(f"{slot.c_type}{star}{slot.name}" for slot in passed([group]))
        for groups, star in ((export.arguments, ""), (export.results, "*"))
        for group in groups
    ]
    parameters = ",".join(f"\n    {line}" for line in lines) or "void"
    return f"/* {_commented(str(export.signature))} */\nint {export.name}({parameters});"


def _commented(text: str) -> str:
    """Without anything that could end a comment, start one, or join two lines."""
    return re.sub(r"[^ -~]|[*\\]|(?<=\?)\?", lambda match: f"<U+{ord(match[0]):04X}>", text)
