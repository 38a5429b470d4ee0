"""The math dialect, on any number of lanes: Tilery's own vector code, an LLVM intrinsic, or the C library."""

from __future__ import annotations

from tilery.codegen import lanes, vector_math
from tilery.codegen.arithmetic import RULES, LaneBuilder, Rule, float_rule, intrinsic, rule
from tilery.codegen.lanes import llvm_type
from tilery.codegen.offsets import ZERO, Offset, counted_loop
from tilery.ir import F32, I1, Type

_INTRINSICS = "sqrt floor ceil trunc round roundeven copysign fma"
_OWN = "exp log tanh erf rsqrt sin cos"
_LIBRARY = "acos acosh asin asinh atan atan2 atanh cbrt cosh erfc exp2 expm1 log10 log1p log2 sinh tan"


def _own(name: str) -> Rule:
    def emit(builder: LaneBuilder, *operands: str) -> str:
        found = vector_math.definition(name, llvm_type(builder.element), builder.count, builder.code.target)
        if found is None:
            return str(_library(name)(builder, *operands))
        for text in (*found.declarations, found.text):
            builder.code.unit.define(text)
        arguments = ", ".join(f"{builder.type} {operand}" for operand in operands)
        return builder.code.pure(f"call {builder.type} @{found.symbol}({arguments})")

    return emit


def _library(name: str) -> Rule:
    def emit(builder: LaneBuilder, *operands: str) -> str:
        code, scalar = builder.code, llvm_type(builder.element)
        callee = f"{name}f" if builder.element is F32 else name
        results = []
        for lane in range(builder.count):
            arguments = [
                (scalar, lanes.part(code, builder.element, x, builder.count, lane, 1)) for x in operands
            ]
            results.append(code.pure(code.call(scalar, callee, *arguments)))
        return lanes.pack(code, builder.element, results)

    return emit


for _names, _maker in ((_INTRINSICS, intrinsic), (_OWN, _own), (_LIBRARY, _library)):
    for _name in _names.split():
        float_rule(f"math.{_name}")(_maker(_name))
rule("vector.fma")(RULES["math.fma"])
float_rule("math.powf")(_own("pow"))
float_rule("math.absf")(intrinsic("fabs"))
float_rule("math.sincos")(lambda builder, x: (_own("sin")(builder, x), _own("cos")(builder, x)))
float_rule("math.isnan")(lambda builder, x: builder.binary("fcmp uno", x, x))
rule("math.ctpop")(intrinsic("ctpop"))
rule("math.absi")(lambda builder, x: builder.intrinsic("abs", x, extra=[("i1", "false")]))
rule("math.ctlz")(lambda builder, x: builder.intrinsic("ctlz", x, extra=[("i1", "false")]))
rule("math.cttz")(lambda builder, x: builder.intrinsic("cttz", x, extra=[("i1", "false")]))


def _magnitude_test(builder: LaneBuilder, x: str, predicate: str, bound: float = float("inf")) -> str:
    return builder.binary(f"fcmp {predicate}", builder.intrinsic("fabs", x), builder.number(bound))


float_rule("math.isinf")(lambda builder, x: _magnitude_test(builder, x, "oeq"))
float_rule("math.isfinite")(lambda builder, x: _magnitude_test(builder, x, "olt"))


@float_rule("math.isnormal")
def _is_normal(builder: LaneBuilder, x: str) -> str:
    smallest = 2.0 ** (1 - builder.op.operands[0].type.element.format.bias)
    return builder.on(I1).binary(
        "and", _magnitude_test(builder, x, "olt"), _magnitude_test(builder, x, "oge", smallest)
    )


@float_rule("math.clampf")
def _clamp(builder: LaneBuilder, x: str, low: str, high: str) -> str:
    return builder.intrinsic("maximum", builder.intrinsic("minimum", x, high), low)


def _by_squaring(builder: LaneBuilder, multiply: str, base: str, exponent: str, exponent_type: Type) -> str:
    """base to the magnitude of exponent."""
    code, power = builder.code, builder.on(exponent_type)
    magnitude = power.intrinsic("abs", exponent, extra=[("i1", "false")])
    states = [(builder, builder.number(1)), (builder, base), (power, magnitude)]
    slots = [code.scratch(builder.count * lanes.byte_size(owner.element)) for owner, _ in states]

    def save(*values: str) -> None:
        for (owner, _), slot, value in zip(states, slots, values):
            lanes.store(code, owner.element, builder.count, value, slot)

    def restore() -> list[str]:
        return [
            lanes.load(code, owner.element, builder.count, slot) for (owner, _), slot in zip(states, slots)
        ]

    save(*(value for _, value in states))
    known = magnitude if exponent[0] == "%" else exponent.rpartition(" ")[2].rstrip(")")
    steps = abs(int(known)).bit_length() if known.lstrip("-").isdigit() else exponent_type.bits
    with counted_loop(code, ZERO, Offset(steps)):
        total, square, remaining = restore()
        odd = power.binary("icmp ne", power.binary("and", remaining, power.number(1)), power.number(0))
        total = builder.select(odd, builder.binary(multiply, total, square), total)
        halved = power.binary("lshr", remaining, power.number(min(1, exponent_type.bits - 1)))
        save(total, builder.binary(multiply, square, square), halved)
    return restore()[0]


@float_rule("math.fpowi", floats=1)
def _float_power(builder: LaneBuilder, base: str, exponent: str) -> str:
    power = builder.on(builder.op.operands[1].type.element)
    total = _by_squaring(builder, "fmul", base, exponent, power.element)
    inverse = builder.binary("fdiv", builder.number(1), total)
    return builder.select(power.binary("icmp slt", exponent, power.number(0)), inverse, total)


@rule("math.ipowi")
def _integer_power(builder: LaneBuilder, base: str, exponent: str) -> str:
    total = _by_squaring(builder, "mul", base, exponent, builder.element)
    negative = builder.binary("icmp slt", exponent, builder.number(0))
    reciprocal = RULES["arith.divsi"](
        builder, builder.number(1), builder.select(negative, base, builder.number(1))
    )
    return builder.select(builder.binary("icmp eq", reciprocal, builder.number(0)), builder.number(0), total)
