"""The math dialect, on any number of lanes: Tilery's own vector code, an LLVM intrinsic, or the C library."""

from __future__ import annotations

from tilery.codegen import lanes, vector_math
from tilery.codegen.arithmetic import RULES, Rule, Site, float_rule, intrinsic, rule
from tilery.codegen.lanes import llvm_type
from tilery.codegen.offsets import ZERO, Offset, counted_loop
from tilery.ir import F32, I1, Type

_INTRINSICS = "sqrt floor ceil trunc round roundeven copysign fma"
_OWN = "exp log tanh erf rsqrt sin cos"
_LIBRARY = "acos acosh asin asinh atan atan2 atanh cbrt cosh erfc exp2 expm1 log10 log1p log2 sinh tan"


def _own(name: str) -> Rule:
    def emit(site: Site, *operands: str) -> str:
        found = vector_math.definition(name, llvm_type(site.element), site.count, site.code.target)
        if found is None:
            return str(_library(name)(site, *operands))
        for text in (*found.declarations, found.text):
            site.code.unit.define(text)
        arguments = ", ".join(f"{site.type} {operand}" for operand in operands)
        return site.code.pure(f"call {site.type} @{found.symbol}({arguments})")

    return emit


def _library(name: str) -> Rule:
    def emit(site: Site, *operands: str) -> str:
        code, scalar, callee = site.code, llvm_type(site.element), name + "f" * (site.element is F32)
        results = []
        for lane in range(site.count):
            arguments = [(scalar, lanes.part(code, site.element, x, site.count, lane, 1)) for x in operands]
            results.append(code.pure(code.call(scalar, callee, *arguments)))
        return lanes.pack(code, site.element, results)

    return emit


for _names, _maker in ((_INTRINSICS, intrinsic), (_OWN, _own), (_LIBRARY, _library)):
    for _name in _names.split():
        float_rule(f"math.{_name}")(_maker(_name))
rule("vector.fma")(RULES["math.fma"])
float_rule("math.powf")(_own("pow"))
float_rule("math.absf")(intrinsic("fabs"))
float_rule("math.sincos")(lambda site, x: (_own("sin")(site, x), _own("cos")(site, x)))
float_rule("math.isnan")(lambda site, x: site.binary("fcmp uno", x, x))
rule("math.ctpop")(intrinsic("ctpop"))
rule("math.absi")(lambda site, x: site.intrinsic("abs", x, extra=[("i1", "false")]))
rule("math.ctlz")(lambda site, x: site.intrinsic("ctlz", x, extra=[("i1", "false")]))
rule("math.cttz")(lambda site, x: site.intrinsic("cttz", x, extra=[("i1", "false")]))


def _magnitude_test(site: Site, x: str, predicate: str, bound: float = float("inf")) -> str:
    return site.binary(f"fcmp {predicate}", site.intrinsic("fabs", x), site.number(bound))


float_rule("math.isinf")(lambda site, x: _magnitude_test(site, x, "oeq"))
float_rule("math.isfinite")(lambda site, x: _magnitude_test(site, x, "olt"))


@float_rule("math.isnormal")
def _is_normal(site: Site, x: str) -> str:
    smallest = 2.0 ** (1 - site.op.operands[0].type.element.format.bias)
    return site.on(I1).binary(
        "and", _magnitude_test(site, x, "olt"), _magnitude_test(site, x, "oge", smallest)
    )


@float_rule("math.clampf")
def _clamp(site: Site, x: str, low: str, high: str) -> str:
    return site.intrinsic("maximum", site.intrinsic("minimum", x, high), low)


def _by_squaring(site: Site, multiply: str, base: str, exponent: str, exponent_type: Type) -> str:
    """base to the magnitude of exponent."""
    code, power = site.code, site.on(exponent_type)
    magnitude = power.intrinsic("abs", exponent, extra=[("i1", "false")])
    states = [(site, site.number(1)), (site, base), (power, magnitude)]
    slots = [code.scratch(site.count * lanes.byte_size(owner.element)) for owner, _ in states]

    def save(*values: str) -> None:
        for (owner, _), slot, value in zip(states, slots, values):
            lanes.store(code, owner.element, site.count, value, slot)

    def restore() -> list[str]:
        return [lanes.load(code, owner.element, site.count, slot) for (owner, _), slot in zip(states, slots)]

    save(*(value for _, value in states))
    known = magnitude if exponent[0] == "%" else exponent.rpartition(" ")[2].rstrip(")")
    steps = abs(int(known)).bit_length() if known.lstrip("-").isdigit() else exponent_type.bits
    with counted_loop(code, ZERO, Offset(steps)):
        total, square, remaining = restore()
        odd = power.binary("icmp ne", power.binary("and", remaining, power.number(1)), power.number(0))
        total = site.select(odd, site.binary(multiply, total, square), total)
        halved = power.binary("lshr", remaining, power.number(min(1, exponent_type.bits - 1)))
        save(total, site.binary(multiply, square, square), halved)
    return restore()[0]


@float_rule("math.fpowi", floats=1)
def _float_power(site: Site, base: str, exponent: str) -> str:
    power = site.on(site.op.operands[1].type.element)
    total = _by_squaring(site, "fmul", base, exponent, power.element)
    inverse = site.binary("fdiv", site.number(1), total)
    return site.select(power.binary("icmp slt", exponent, power.number(0)), inverse, total)


@rule("math.ipowi")
def _integer_power(site: Site, base: str, exponent: str) -> str:
    total = _by_squaring(site, "mul", base, exponent, site.element)
    negative = site.binary("icmp slt", exponent, site.number(0))
    reciprocal = RULES["arith.divsi"](site, site.number(1), site.select(negative, base, site.number(1)))
    return site.select(site.binary("icmp eq", reciprocal, site.number(0)), site.number(0), total)
