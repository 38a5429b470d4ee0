"""What LLVM can't do with integers of more than 64 bits, as functions that each width has once.

On conversions to and from floats it aborts for some processors, and for others calls helpers that a system
may lack. It writes a product out in full, which takes minutes for thousands of bits.
"""

from __future__ import annotations

from string import Template

from tilery.codegen import lanes
from tilery.codegen.writer import Code
from tilery.ir import F64, I64, Type

WIDEST_PLAIN_PRODUCT = 512  # bits

# The last of the leading bits is set if any after it is, so that they round as the whole would.
_SPLIT = Template("""
define internal {i64, double} @split_$T($T %value, i1 %signed) noinline {
  %has_sign = icmp slt $T %value, 0
  %is_negative = and i1 %has_sign, %signed
  %negated = sub $T 0, %value
  %size = select i1 %is_negative, $T %negated, $T %value
  %wide_zeros = call $T @llvm.ctlz.$T($T %size, i1 false)
  %zeros = trunc $T %wide_zeros to i64
  %shift = call i64 @llvm.usub.sat.i64(i64 $SPARE_BITS, i64 %zeros)
  %wide_shift = zext i64 %shift to $T
  %wide_leading = lshr $T %size, %wide_shift
  %leading = trunc $T %wide_leading to i64
  %wide_trailing = call $T @llvm.cttz.$T($T %size, i1 false)
  %trailing = trunc $T %wide_trailing to i64
  %is_inexact = icmp ult i64 %trailing, %shift
  %last = zext i1 %is_inexact to i64
  %odd = or i64 %leading, %last
  %capped = call i64 @llvm.umin.i64(i64 %shift, i64 1023)
  %exponent = add i64 %capped, 1023
  %scale_bits = shl i64 %exponent, 52
  %scale = bitcast i64 %scale_bits to double
  %negative_scale = fneg double %scale
  %signed_scale = select i1 %is_negative, double %negative_scale, double %scale
  %first = insertvalue {i64, double} poison, i64 %odd, 0
  %both = insertvalue {i64, double} %first, double %signed_scale, 1
  ret {i64, double} %both
}""")

# At the exponent 1075, the last bit of the significand counts 1.
_TRUNCATE = Template("""
define internal $T @truncate_to_$T(double %value) noinline {
  %bits = bitcast double %value to i64
  %top = lshr i64 %bits, 52
  %exponent = and i64 %top, 2047
  %fraction = and i64 %bits, u0xFFFFFFFFFFFFF
  %significand = or i64 %fraction, u0x10000000000000
  %below = call i64 @llvm.usub.sat.i64(i64 1075, i64 %exponent)
  %down = call i64 @llvm.umin.i64(i64 %below, i64 63)
  %whole = lshr i64 %significand, %down
  %wide_whole = zext i64 %whole to $T
  %up = call i64 @llvm.usub.sat.i64(i64 %exponent, i64 1075)
  %wide_up = zext i64 %up to $T
  %shifted = shl $T %wide_whole, %wide_up
  %size = freeze $T %shifted
  %negated = sub $T 0, %size
  %is_negative = icmp slt i64 %bits, 0
  %result = select i1 %is_negative, $T %negated, $T %size
  ret $T %result
}""")

_MULTIPLY = Template("""
define internal $T @multiply_$T($T %a, $T %b) noinline {
entry:
  br label %step
step:
  %sum = phi $T [0, %entry], [%grown, %step]
  %term = phi $T [%a, %entry], [%doubled, %step]
  %rest = phi $T [%b, %entry], [%halved, %step]
  %is_odd = trunc $T %rest to i1
  %addend = select i1 %is_odd, $T %term, $T 0
  %grown = add $T %sum, %addend
  %doubled = shl $T %term, 1
  %halved = lshr $T %rest, 1
  %is_done = icmp eq $T %halved, 0
  br i1 %is_done, label %done, label %step
done:
  ret $T %grown
}""")


def split(code: Code, element: Type, count: int, value: str, *, signed: bool) -> tuple[str, str]:
    """Each lane as an unsigned i64 times an f64, which is a power of two with the lane's sign."""
    type, pair = lanes.llvm_type(element), "{i64, double}"
    code.unit.define(_SPLIT.substitute(T=type, SPARE_BITS=element.bits - 64))
    pairs = [
        code.pure(f"call {pair} @split_{type}({type} {lane}, i1 {int(signed)})")
        for lane in _each_lane(code, element, count, value)
    ]
    leading, scales = ([code.pure(f"extractvalue {pair} {each}, {i}") for each in pairs] for i in (0, 1))
    return lanes.pack(code, I64, leading), lanes.pack(code, F64, scales)


def truncate(code: Code, element: Type, count: int, doubles: str) -> str:
    """Each f64 rounded toward zero. One that doesn't fit gives an arbitrary value."""
    type = lanes.llvm_type(element)
    code.unit.define(_TRUNCATE.substitute(T=type))
    calls = (f"call {type} @truncate_to_{type}(double {x})" for x in _each_lane(code, F64, count, doubles))
    return lanes.pack(code, element, list(map(code.pure, calls)))


def multiply(code: Code, element: Type, count: int, a: str, b: str) -> str:
    type = lanes.llvm_type(element)
    code.unit.define(_MULTIPLY.substitute(T=type))
    pairs = zip(_each_lane(code, element, count, a), _each_lane(code, element, count, b))
    calls = (f"call {type} @multiply_{type}({type} {x}, {type} {y})" for x, y in pairs)
    return lanes.pack(code, element, list(map(code.pure, calls)))


def _each_lane(code: Code, element: Type, count: int, value: str) -> list[str]:
    return [lanes.part(code, element, value, count, lane, 1) for lane in range(count)]
