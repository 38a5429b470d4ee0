"""Numbers in LLVM: `count` lanes of an element type, where one lane is a scalar. A bf16 is held as an i16."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Sequence

from tilery.arrays.dtypes import is_unsigned
from tilery.codegen.writer import Code
from tilery.ir import (
    BF16,
    F16,
    F32,
    F64,
    I1,
    I8,
    Error,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    Type,
    number,
)

_FLOATS: dict[Type, str] = {F16: "half", BF16: "i16", F32: "float", F64: "double"}
_WIDEST_DECIMAL = 4096  # bits; Python refuses to write very long integers in decimal


class Unsupported(Error):
    """Something that Tilery can't compile. Whoever knows the op at hand adds the place."""


def llvm_type(element: Type, count: int = 1) -> str:
    if element in _FLOATS:
        scalar = _FLOATS[element]
    elif isinstance(element, IndexType | IntegerType) and element.bits:
        scalar = f"i{element.bits}"
    else:
        raise Unsupported(f"values of type {element} can't be compiled")
    return scalar if count == 1 else f"<{count} x {scalar}>"


def suffix(element: Type, count: int = 1) -> str:
    """How the name of an intrinsic spells the type."""
    scalar = f"f{element.bits}" if element in _FLOATS and element is not BF16 else f"i{element.bits}"
    return scalar if count == 1 else f"v{count}{scalar}"


def container(element: Type) -> Type:
    """The type that holds the element in memory."""
    llvm_type(element)
    return element if element in _FLOATS else IntegerType(max(8, 1 << (element.bits - 1).bit_length()))


def byte_size(element: Type) -> int:
    return container(element).bits // 8


def native_count(code: Code, element: Type) -> int:
    """The lanes to work on at a time. Narrow types go with f32, which they mostly become."""
    return max(code.target.vector_bytes // max(byte_size(element), 4), 1)


def literal(attribute: IntegerAttr | FloatAttr) -> str:
    type = attribute.type
    llvm_type(type)
    if isinstance(attribute, IntegerAttr):
        if type.bits > _WIDEST_DECIMAL:
            return f"u{attribute.unsigned:#x}"
        if type.bits == 1:
            return "true" if attribute.value else "false"
        return str(attribute.signed)
    if type is BF16:
        return str(attribute.bits)
    if type is F16:
        return f"0xH{attribute.bits:04X}"
    bits = attribute.bits
    if type is F32 and math.isnan(attribute.value):  # keeps the payload
        bits = bits >> 31 << 63 | 0x7FF << 52 | (bits & 0x7FFFFF) << 29
    elif type is F32:
        bits = int.from_bytes(struct.pack("<d", attribute.value), "little")
    return f"0x{bits:016X}"


def constant(value: float, element: Type, count: int = 1) -> str:
    attribute = number(value, element)
    assert isinstance(attribute, IntegerAttr | FloatAttr)
    scalar = literal(attribute)
    return scalar if count == 1 else f"splat ({llvm_type(element)} {scalar})"


def splat(code: Code, element: Type, scalar: str, count: int) -> str:
    if count == 1:
        return scalar
    if scalar[0] != "%":
        return f"splat ({llvm_type(element)} {scalar})"
    type = llvm_type(element, count)
    first = code.pure(f"insertelement {type} poison, {llvm_type(element)} {scalar}, i32 0")
    return code.pure(f"shufflevector {type} {first}, {type} poison, <{count} x i32> zeroinitializer")


def pack(code: Code, element: Type, scalars: Sequence[str]) -> str:
    if len(set(scalars)) == 1:
        return splat(code, element, scalars[0], len(scalars))
    type = llvm_type(element)
    vector = f"<{', '.join(f'{type} {s}' if s[0] != '%' else f'{type} poison' for s in scalars)}>"
    for i, scalar in enumerate(scalars):
        if scalar[0] == "%":
            vector = code.pure(f"insertelement <{len(scalars)} x {type}> {vector}, {type} {scalar}, i32 {i}")
    return vector


def shuffle(code: Code, type: str, a: str, b: str, picks: Iterable[int | None]) -> str:
    mask = [f"i32 {'poison' if pick is None else pick}" for pick in picks]
    return code.pure(f"shufflevector {type} {a}, {type} {b}, <{len(mask)} x i32> <{', '.join(mask)}>")


def part(code: Code, element: Type, vector: str, size: int, start: int, count: int) -> str:
    """Lanes `start` to `start + count` of a vector of `size` lanes."""
    if count == size:
        return vector
    type = llvm_type(element, size)
    if count == 1:
        return code.pure(f"extractelement {type} {vector}, i32 {start}")
    return shuffle(code, type, vector, "poison", range(start, start + count))


def join(code: Code, element: Type, first: str, first_count: int, second: str, second_count: int) -> str:
    size = max(first_count, second_count, 2)
    type = llvm_type(element, size)

    def widened(vector: str, count: int) -> str:
        if count == 1:
            return code.pure(f"insertelement {type} poison, {llvm_type(element)} {vector}, i32 0")
        picks = [i if i < count else None for i in range(size)]
        return vector if count == size else shuffle(code, llvm_type(element, count), vector, "poison", picks)

    picks = [*range(first_count), *range(size, size + second_count)]
    return shuffle(code, type, widened(first, first_count), widened(second, second_count), picks)


def select(code: Code, element: Type, count: int, condition: str, a: str, b: str) -> str:
    """Lane by lane."""
    type = llvm_type(element, count)
    if count == 1:
        return code.select(condition, type, a, b)
    return code.pure(f"select <{count} x i1> {condition}, {type} {a}, {type} {b}")


def convert(code: Code, opcode: str, value: str, source: Type, target: Type, count: int) -> str:
    # On AArch64, LLVM aborts on turning a vector of i48 into f16, even by way of other types.
    if count > 1 and opcode != "trunc" and source.bits > 16 and source.bits.bit_count() > 1:
        scalars = (part(code, source, value, count, lane, 1) for lane in range(count))
        return pack(code, target, [convert(code, opcode, scalar, source, target, 1) for scalar in scalars])
    return code.pure(f"{opcode} {llvm_type(source, count)} {value} to {llvm_type(target, count)}")


def resize(code: Code, value: str, source: Type, target: Type, count: int, *, signed: bool) -> str:
    """An integer at another width."""
    if source.bits == target.bits:
        return value
    if target.bits < source.bits:
        return convert(code, "trunc", value, source, target, count)
    return convert(code, "sext" if signed else "zext", value, source, target, count)


def to_memory(code: Code, element: Type, count: int, value: str) -> str:
    signed = element is not I1 and not is_unsigned(element)
    return resize(code, value, element, container(element), count, signed=signed)


def from_memory(code: Code, element: Type, count: int, value: str) -> str:
    if element is I1:  # to NumPy, any byte but 0 is true
        return code.pure(f"icmp ne {llvm_type(I8, count)} {value}, zeroinitializer")
    return resize(code, value, container(element), element, count, signed=False)


def load(code: Code, element: Type, count: int, address: str) -> str:
    stored = container(element)
    value = code.emit(f"load {llvm_type(stored, count)}, ptr {address}, align {_alignment(element)}")
    return from_memory(code, element, count, value)


def store(code: Code, element: Type, count: int, value: str, address: str) -> None:
    stored = container(element)
    value = to_memory(code, element, count, value)
    if stored is I8 and count == 3:  # LLVM's shortcut for three bytes on AArch64 aborts if they were i64s
        third = code.pure(f"getelementptr i8, ptr {address}, i64 2")
        store(code, I8, 2, part(code, I8, value, 3, 0, 2), address)
        store(code, I8, 1, part(code, I8, value, 3, 2, 1), third)
        return
    code.do(f"store {llvm_type(stored, count)} {value}, ptr {address}, align {_alignment(element)}")


def _alignment(element: Type) -> int:
    return min(byte_size(element), 8)


def transpose(code: Code, element: Type, rows: list[str]) -> list[str]:
    """A square of lanes, a power of two on a side, with shuffles that stay within 128 bits where they can."""
    size = len(rows)
    type = llvm_type(element, size)
    group = min(size, max(16 // byte_size(element), 1))
    for _ in range(group.bit_length() - 1):
        interleaved = []
        for first in range(0, size, group):
            for i in range(first, first + group // 2):
                for half in (0, group // 2):
                    picks = (j - j % group + half + j % group // 2 + j % 2 * size for j in range(size))
                    interleaved.append(shuffle(code, type, rows[i], rows[i + group // 2], picks))
        rows = interleaved
    span = group
    while span < size:
        for i in (i for i in range(size) if not i & span):
            a, b = rows[i], rows[i + span]
            rows[i] = shuffle(code, type, a, b, (size + j - span if j & span else j for j in range(size)))
            rows[i + span] = shuffle(
                code, type, a, b, (size + j if j & span else j + span for j in range(size))
            )
        span *= 2
    return rows
