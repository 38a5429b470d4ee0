"""Binary floating-point formats: conversion between Python floats and bit patterns."""

from __future__ import annotations

import math
import struct
from typing import Literal, NamedTuple


class FloatFormat(NamedTuple):
    exponent_bits: int
    fraction_bits: int
    bias: int
    # Where NaN lives: beside infinity, in the all-ones pattern, in place of -0.0, or nowhere.
    nan: Literal["ieee", "ones", "minus zero", "none"] = "ieee"
    signed: bool = True
    explicit_one: bool = False  # x87 stores the leading bit

    @property
    def width(self) -> int:
        return self.signed + self.exponent_bits + self.explicit_one + self.fraction_bits

    def decode(self, bits: int) -> float:
        stored = self.fraction_bits + self.explicit_one
        fraction, exponent = bits & _ones(self.fraction_bits), bits >> stored & _ones(self.exponent_bits)
        sign = -1.0 if bits >> (stored + self.exponent_bits) else 1.0
        if exponent == _ones(self.exponent_bits):
            if self.nan == "ieee":
                return math.copysign(math.nan if fraction else math.inf, sign)
            if self.nan == "ones" and fraction == _ones(self.fraction_bits):
                return math.nan
        if self.nan == "minus zero" and sign < 0 and not exponent and not fraction:
            return math.nan
        normal = exponent > 0 or not self.signed
        scale = (exponent if normal else 1) - self.bias - self.fraction_bits
        try:
            return sign * math.ldexp(fraction | normal << self.fraction_bits, scale)
        except OverflowError:
            return sign * math.inf

    def encode(self, value: float) -> int:
        """The nearest value's bits, ties to even. An int is rounded once, not through a double."""
        if isinstance(value, float):
            if self.fraction_bits == 52:
                return int.from_bytes(struct.pack("<d", value), "little")
            if self.fraction_bits == 23 and abs(value) < 1e38:
                return int.from_bytes(struct.pack("<f", value), "little")
        negative = value < 0 or (not isinstance(value, int) and math.copysign(1.0, value) < 0)
        infinity = _ones(self.exponent_bits) << self.fraction_bits
        largest = infinity - 1 if self.nan == "ieee" else infinity + _ones(self.fraction_bits)
        largest -= self.nan == "ones"
        finite = value == value and abs(value) != math.inf
        magnitude = self._round(abs(value)) if finite else largest + 1
        if magnitude > largest:
            if self.nan == "minus zero":
                return 1 << (self.width - 1)
            quiet = 1 << (self.fraction_bits - 1) if self.nan == "ieee" and value != value else 0
            magnitude = largest if self.nan == "none" else largest + 1 + quiet
        if self.explicit_one:
            exponent, fraction = divmod(magnitude, 1 << self.fraction_bits)
            magnitude = (exponent << 1 | (exponent > 0)) << self.fraction_bits | fraction
        negative = negative and self.signed and (magnitude > 0 or self.nan != "minus zero")
        return magnitude | negative << (self.width - 1)

    def _round(self, value: float) -> int:
        if not value:
            return 0
        numerator, denominator = value.as_integer_ratio()
        lowest = int(self.signed)
        exponent = max(numerator.bit_length() - denominator.bit_length() + self.bias, lowest)
        shift = self.fraction_bits - exponent + self.bias
        numerator, denominator = numerator << max(shift, 0), denominator << max(-shift, 0)
        significand, remainder = divmod(numerator, denominator)
        significand += 2 * remainder + (significand & 1) > denominator
        return max(((exponent - 1) << self.fraction_bits) + significand, 0)


def _ones(count: int) -> int:
    return (1 << count) - 1


FLOAT_FORMATS = {
    "f16": FloatFormat(5, 10, 15),
    "bf16": FloatFormat(8, 7, 127),
    "tf32": FloatFormat(8, 10, 127),
    "f32": FloatFormat(8, 23, 127),
    "f64": FloatFormat(11, 52, 1023),
    "f80": FloatFormat(15, 63, 16383, explicit_one=True),
    "f128": FloatFormat(15, 112, 16383),
    "f8E5M2": FloatFormat(5, 2, 15),
    "f8E4M3": FloatFormat(4, 3, 7),
    "f8E3M4": FloatFormat(3, 4, 3),
    "f8E4M3FN": FloatFormat(4, 3, 7, "ones"),
    "f8E5M2FNUZ": FloatFormat(5, 2, 16, "minus zero"),
    "f8E4M3FNUZ": FloatFormat(4, 3, 8, "minus zero"),
    "f8E4M3B11FNUZ": FloatFormat(4, 3, 11, "minus zero"),
    "f8E8M0FNU": FloatFormat(8, 0, 127, "ones", signed=False),
    "f6E2M3FN": FloatFormat(2, 3, 1, "none"),
    "f6E3M2FN": FloatFormat(3, 2, 3, "none"),
    "f4E2M1FN": FloatFormat(2, 1, 1, "none"),
}
