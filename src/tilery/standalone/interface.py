"""The C functions of a library: their names and parameters, and the header that declares them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from tilery.arrays.signature import Parameter, Signature
from tilery.codegen.abi import argument_slots, result_slots

BANNER = "/* Written by tilery build. */"

_FLOATS = {"float32": ("float", "float"), "float64": ("double", "double")}
_OTHERS = {"bool": ("bool", "i8"), "float16": ("uint16_t", "i16"), "bfloat16": ("uint16_t", "i16")}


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
        return self._slots("arg", self.signature.parameters, 0)

    @property
    def results(self) -> list[list[Slot]]:
        return self._slots(
            "result", self.signature.results, sum(map(argument_slots, self.signature.parameters))
        )

    @property
    def frame_size(self) -> int:
        signature = self.signature
        return sum(map(argument_slots, signature.parameters)) + sum(map(result_slots, signature.results))

    @staticmethod
    def _slots(stem: str, parameters: Sequence[Parameter], start: int) -> list[list[Slot]]:
        groups = []
        for position, parameter in enumerate(parameters):
            groups.append(list(_slots_of(parameter, f"{stem}{position}", start, stem == "arg")))
            start += (argument_slots if stem == "arg" else result_slots)(parameter)
        return groups


def _slots_of(parameter: Parameter, name: str, start: int, is_argument: bool) -> Iterator[Slot]:
    dtype = parameter.dtype
    c_type, llvm_type = (_FLOATS | _OTHERS).get(dtype) or (f"{dtype}_t", "i" + dtype.partition("int")[2])
    if parameter.kind == "scalar":
        yield Slot(start, "scalar", name, f"{c_type} ", llvm_type)
        return
    yield Slot(
        start, "data", name, "const " * (is_argument and parameter.kind == "tensor") + f"{c_type} *", "ptr"
    )
    shape = parameter.shape or ()
    for axis, size in enumerate(shape):
        yield Slot(start + 1 + axis, "size", f"{name}_size{axis}", "int64_t ", "i64", size)
    for axis, stride in enumerate(parameter.strides or () if is_argument else ()):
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
    signature = export.signature
    inputs, outputs = (", ".join(p.text for p in side) for side in (signature.parameters, signature.results))
    lines = [
        ", ".join(f"{slot.c_type}{star}{slot.name}" for slot in passed([group]))
        for groups, star in ((export.arguments, ""), (export.results, "*"))
        for group in groups
    ]
    parameters = ",".join(f"\n    {line}" for line in lines) or "void"
    return (
        f"/* {_commented(f'@{signature.name}({inputs}) -> ({outputs})')} */\nint {export.name}({parameters});"
    )


def _commented(text: str) -> str:
    """Without anything that could end a comment, start one, or join two lines."""
    return re.sub(r"[^ -~]|[*\\]|(?<=\?)\?", lambda match: f"<U+{ord(match[0]):04X}>", text)
