"""Lets a formula be written with Python's operators, and come out as LLVM IR."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Format:
    integer: str  # the integer type of the same width
    width: int
    fraction_bits: int
    bias: int
    code: str  # for `struct`

    def round(self, number: float) -> float:
        return float(struct.unpack(self.code, struct.pack(self.code, number))[0])

    def bits(self, number: float) -> int:
        return int.from_bytes(struct.pack("<" + self.code, number), "little", signed=True)

    @property
    def rounder(self) -> float:
        """Adding this rounds a smaller number to an integer, which is then in the sum's low bits."""
        return 1.5 * 2.0**self.fraction_bits


FORMATS = {"float": Format("i32", 32, 23, 127, "f"), "double": Format("i64", 64, 52, 1023, "d")}
_TABLE_LANES = 16
TABLE_SIZE = 2 * _TABLE_LANES  # AVX-512 picks from two registers in one instruction


def _float_text(number: float) -> str:
    return "0x" + struct.pack(">d", number).hex()


class Body:
    """The instructions of one function."""

    def __init__(self, lanes: int, *, is_avx512: bool) -> None:
        self.lanes, self.is_avx512 = lanes, is_avx512
        self.lines = ["entry:"]
        self.declarations: dict[str, None] = {}

    def argument(self, name: str, element: str) -> Value:
        return Value(self, f"%{name}", element)

    def emit(self, element: str, instruction: str) -> Value:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"  {name} = {instruction}")
        return Value(self, name, element)

    def define(self, symbol: str, arguments: Sequence[Value], result: Value) -> str:
        head = f"define internal {result.type} @{symbol}({', '.join(map(str, arguments))})"
        return "\n".join([f"{head} alwaysinline nounwind {{", *self.lines, f"  ret {result}", "}\n"])


@dataclass(frozen=True)
class Value:
    body: Body
    name: str
    element: str

    @property
    def type(self) -> str:
        return self.element if self.body.lanes == 1 else f"<{self.body.lanes} x {self.element}>"

    @property
    def suffix(self) -> str:
        """The type as it appears in an intrinsic's name."""
        return ("" if self.body.lanes == 1 else f"v{self.body.lanes}") + f"f{self.format.width}"

    @property
    def format(self) -> Format:
        return FORMATS[self.element]

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def like(self, operand: Value | float) -> Value:
        """A number as a constant of this value's type."""
        if isinstance(operand, Value):
            return operand
        is_float = self.element in FORMATS
        text = _float_text(self.format.round(operand)) if is_float else str(operand)
        name = text if self.body.lanes == 1 else f"splat ({self.element} {text})"
        return Value(self.body, name, self.element)

    def _binary(self, opcode: str, other: Value | float) -> Value:
        prefix = "f" if self.element in FORMATS else ""
        return self.body.emit(self.element, f"{prefix}{opcode} {self}, {self.like(other).name}")

    def __add__(self, other: Value | float) -> Value:
        return self._binary("add", other)

    def __sub__(self, other: Value | float) -> Value:
        return self._binary("sub", other)

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __mul__(self, other: Value | float) -> Value:
        return self._binary("mul", other)

    def __truediv__(self, other: Value | float) -> Value:
        return self._binary("div", other)

    def __and__(self, other: Value | int) -> Value:
        return self._binary("and", other)

    def __or__(self, other: Value) -> Value:
        return self._binary("or", other)

    def __xor__(self, other: Value) -> Value:
        return self._binary("xor", other)

    def __lshift__(self, count: int) -> Value:
        return self._binary("shl", count)

    def __rshift__(self, count: int) -> Value:
        return self._binary("lshr", count)

    def __neg__(self) -> Value:
        return self.body.emit(self.element, f"fneg {self}")

    def __abs__(self) -> Value:
        return intrinsic("fabs", self)

    def compare(self, predicate: str, other: Value | float) -> Value:
        return self.body.emit("i1", f"fcmp {predicate} {self}, {self.like(other).name}")

    def cast(self, opcode: str, element: str) -> Value:
        if element == self.element:
            return self
        return self.body.emit(element, f"{opcode} {self} to {Value(self.body, '', element).type}")

    def bits(self) -> Value:
        return self.cast("bitcast", self.format.integer)

    def as_float(self) -> Value:
        return self.cast("bitcast", "float" if self.element == "i32" else "double")


def intrinsic(name: str, first: Value, *rest: Value | float) -> Value:
    operands = [first, *map(first.like, rest)]
    callee = f"{first.type} @llvm.{name}.{first.suffix}"
    first.body.declarations[f"declare {callee}({', '.join(x.type for x in operands)})"] = None
    return first.body.emit(first.element, f"call {callee}({', '.join(map(str, operands))})")


def fma(a: Value, b: Value | float, c: Value | float) -> Value:
    return intrinsic("fma", a, b, c)


def has_scale(x: Value) -> bool:
    """Whether one instruction multiplies such a vector by powers of two."""
    return x.body.is_avx512 and x.body.lanes * x.format.width == 512


def scale_where(condition: Value, x: Value, exponent: Value) -> Value:
    """x 2^exponent in the lanes where the condition holds, and 0 in the others."""
    body, bits = x.body, f"i{x.body.lanes}"
    callee = f"{x.type} @llvm.x86.avx512.mask.scalef.p{'s' if x.element == 'float' else 'd'}.512"
    body.declarations[f"declare {callee}({x.type}, {x.type}, {x.type}, {bits}, i32)"] = None
    mask, usual_rounding = body.emit(bits, f"bitcast {condition} to {bits}").name, 4
    return body.emit(
        x.element, f"call {callee}({x}, {exponent}, {x.like(0.0)}, {bits} {mask}, i32 {usual_rounding})"
    )


def has_tables(x: Value) -> bool:
    return x.body.is_avx512 and x.element == "float" and x.body.lanes <= _TABLE_LANES


def look_up(table: Sequence[float], index: Value) -> Value:
    """The floats that the low bits pick. Fewer lanes use the same instruction, to get the same results."""
    body, floats, integers = index.body, f"<{_TABLE_LANES} x float>", f"<{_TABLE_LANES} x i32>"
    entries = [f"float {_float_text(FORMATS['float'].round(entry))}" for entry in table]
    low, high = (f"{floats} <{', '.join(entries[at : at + _TABLE_LANES])}>" for at in (0, _TABLE_LANES))
    callee = f"{floats} @llvm.x86.avx512.vpermi2var.ps.512"
    body.declarations[f"declare {callee}({floats}, {integers}, {floats})"] = None

    def lanes(count: int) -> str:
        return f"<{count} x i32> <{', '.join(f'i32 {lane % body.lanes}' for lane in range(count))}>"

    if body.lanes == 1:
        wide = body.emit("i32", f"insertelement {integers} zeroinitializer, {index}, i32 0").name
    else:
        wide = body.emit("i32", f"shufflevector {index}, {index}, {lanes(_TABLE_LANES)}").name
    found = f"{floats} {body.emit('float', f'call {callee}({low}, {integers} {wide}, {high})').name}"
    if body.lanes == 1:
        return body.emit("float", f"extractelement {found}, i32 0")
    return body.emit("float", f"shufflevector {found}, {found}, {lanes(body.lanes)}")


def select(condition: Value, chosen: Value | float, otherwise: Value) -> Value:
    return otherwise.body.emit(
        otherwise.element, f"select {condition}, {otherwise.like(chosen)}, {otherwise}"
    )


def at_most(x: Value, limit: float) -> Value:
    """Keeps a NaN, and is one instruction on x86 and Arm."""
    return select(x.compare("ogt", limit), limit, x)


def at_least(x: Value, limit: float) -> Value:
    return select(x.compare("olt", limit), limit, x)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule; the constant term comes first."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def rarely(condition: Value, slow: Callable[[], Value], usual: Value) -> Value:
    """select(condition, slow(), usual), but `slow` runs only if some lane needs it. Once in a function."""
    body = usual.body
    mask = condition.name
    if body.lanes > 1:
        mask = body.emit(f"i{body.lanes}", f"bitcast {condition} to i{body.lanes}").name
    needed = body.emit("i1", f"icmp ne i{body.lanes} {mask}, 0").name
    body.declarations["declare i1 @llvm.expect.i1(i1, i1)"] = None
    unlikely = body.emit("i1", f"call i1 @llvm.expect.i1(i1 {needed}, i1 false)").name
    body.lines += [f"  br i1 {unlikely}, label %slow, label %done", "slow:"]
    mixed = select(condition, slow(), usual)
    body.lines += ["  br label %done", "done:"]
    return body.emit(usual.element, f"phi {usual.type} [{usual.name}, %entry], [{mixed.name}, %slow]")
