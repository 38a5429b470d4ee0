"""The arith and index dialects, on any number of lanes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from tilery.codegen import lanes, wide_integers
from tilery.codegen.lanes import constant, llvm_type, resize
from tilery.codegen.writer import Code
from tilery.ir import BF16, F16, F32, F64, I1, I16, I32, I64, FloatType, IntegerType, Type


@dataclass(slots=True)
class Site:
    """Where one elementwise op is being emitted, and on what."""

    code: Code
    count: int
    element: Type  # of the first operand
    result: Type  # the first result's element
    op: Any = None  # for its attributes

    @property
    def type(self) -> str:
        return llvm_type(self.element, self.count)

    def number(self, value: float) -> str:
        return constant(value, self.element, self.count)

    def binary(self, opcode: str, a: str, b: str) -> str:
        if opcode == "mul" and self.element.bits > wide_integers.WIDEST_PLAIN_PRODUCT:
            return wide_integers.multiply(self.code, self.element, self.count, a, b)
        return self.code.pure(f"{opcode} {self.type} {a}, {b}")

    def select(self, condition: str, a: str, b: str) -> str:
        return lanes.select(self.code, self.element, self.count, condition, a, b)

    def convert(self, opcode: str, value: str, target: Type) -> str:
        return lanes.convert(self.code, opcode, value, self.element, target, self.count)

    def intrinsic(
        self, name: str, *arguments: str, extra: Sequence[tuple[str, str]] = (), flags: str = ""
    ) -> str:
        callee = f"llvm.{name}.{lanes.suffix(self.element, self.count)}"
        typed = [(self.type, argument) for argument in arguments]
        return self.code.pure(self.code.call(self.type, callee, *typed, *extra, flags=flags))

    def frozen(self, value: str) -> str:
        """LLVM's poison would make a later branch or address undefined; an arbitrary value is harmless."""
        return self.code.pure(f"freeze {llvm_type(self.result, self.count)} {value}")

    def on(self, element: Type, result: Type | None = None) -> Site:
        return Site(self.code, self.count, element, result or element, self.op)


Rule = Callable[..., Any]  # (site, *operands) -> a result, or a tuple of them
RULES: dict[str, Rule] = {}
R = TypeVar("R", bound=Rule)


def rule(*names: str) -> Callable[[R], R]:
    def register(function: R) -> R:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def _widen(site: Site, value: str) -> str:
    """An f16 or bf16 as an f32."""
    if site.element is F16:
        return site.convert("fpext", value, F32)
    bits = site.on(I32)
    return bits.convert("bitcast", bits.binary("shl", site.convert("zext", value, I32), bits.number(16)), F32)


def _narrow(site: Site, value: str, target: Type) -> str:
    """Rounds a float to a type of fewer bits, to nearest."""
    if target is not BF16:
        return site.convert("fptrunc", value, target)
    bits = site.on(I32)
    word = site.convert("bitcast", value, I32) if site.element is F32 else _rounded_to_odd(site, value)
    high = bits.binary("lshr", word, bits.number(16))
    bias = bits.binary("add", bits.binary("and", high, bits.number(1)), bits.number(0x7FFF))
    rounded = bits.binary("lshr", bits.binary("add", word, bias), bits.number(16))
    quiet = bits.binary("or", high, bits.number(0x40))
    return bits.convert("trunc", bits.select(site.binary("fcmp uno", value, value), quiet, rounded), I16)


def _rounded_to_odd(site: Site, value: str) -> str:
    """The bits of an f32 that rounds on to bf16 as the f64 itself would."""
    single, bits, flags = site.on(F32), site.on(I32), site.on(I1)
    nearest = site.convert("fptrunc", value, F32)
    back = single.convert("fpext", nearest, F64)
    grew = site.binary("fcmp ogt", site.intrinsic("fabs", back), site.intrinsic("fabs", value))
    toward_zero = bits.binary(
        "sub", single.convert("bitcast", nearest, I32), flags.convert("zext", grew, I32)
    )
    return bits.binary("or", toward_zero, flags.convert("zext", site.binary("fcmp one", back, value), I32))


def float_rule(*names: str, floats: int | None = None) -> Callable[[R], R]:
    """A rule for f32 and f64 that serves the 16-bit floats too: computed in f32, then rounded.

    Only the first `floats` operands are floats, if that is given.
    """

    def register(function: R) -> R:
        def promoted(site: Site, *operands: str) -> Any:
            if site.element not in (F16, BF16):
                return function(site, *operands)
            single = site.on(F32, I1 if site.result is I1 else F32)
            widened = [_widen(site, operand) for operand in operands[:floats]]
            result = function(single, *widened, *operands[len(widened) :])
            if isinstance(result, tuple):
                return tuple(_narrow(single, each, site.element) for each in result)
            return result if site.result is I1 else _narrow(single, result, site.element)

        rule(*names)(promoted)
        return function

    return register


def _instruction(opcode: str) -> Rule:
    return lambda site, a, b: site.binary(opcode, a, b)


def _fusable(opcode: str) -> Rule:
    return lambda site, a, b: site.binary(opcode if site.code.unit.strict else f"{opcode} contract", a, b)


def _shift(opcode: str) -> Rule:
    return lambda site, a, b: site.frozen(site.binary(opcode, a, b))


def _extreme(name: str) -> Rule:
    def emit(site: Site, a: str, b: str) -> str:
        return site.intrinsic(name, a, b, flags="nsz " * ("nsz" in getattr(site.op, "fastmath", ())))

    return emit


def intrinsic(name: str) -> Rule:
    return lambda site, *operands: site.intrinsic(name, *operands)


for _name in ("add", "sub", "mul", "and", "or", "xor"):
    rule(f"arith.{_name}i", f"index.{_name}")(_instruction(_name))
for _name in ("max", "min"):
    for _sign in "su":
        rule(f"arith.{_name}{_sign}i", f"index.{_name}{_sign}")(intrinsic(_sign + _name))
    float_rule(f"arith.{_name}imumf")(_extreme(f"{_name}imum"))
    float_rule(f"arith.{_name}numf")(intrinsic(f"{_name}num"))
for _name, _opcode in (("shl", "shl"), ("shrs", "ashr"), ("shru", "lshr")):
    rule(f"arith.{_name}i", f"index.{_name}")(_shift(_opcode))
for _name in ("add", "sub", "mul"):
    float_rule(f"arith.{_name}f")(_fusable(f"f{_name}"))
float_rule("arith.divf")(_instruction("fdiv"))
float_rule("arith.remf")(_instruction("frem"))
float_rule("arith.negf")(lambda site, x: site.code.pure(f"fneg {site.type} {x}"))
float_rule("arith.cmpf")(lambda site, a, b: site.binary(f"fcmp {site.op.predicate}", a, b))
rule("arith.cmpi")(lambda site, a, b: site.binary(f"icmp {site.op.predicate}", a, b))
rule("index.cmp")(lambda site, a, b: site.binary(f"icmp {site.op.pred}", a, b))
rule("arith.select")(lambda site, condition, a, b: site.on(site.result).select(condition, a, b))


def _every_lane(site: Site, condition: str) -> str:
    if site.count == 1:
        return condition
    callee = f"llvm.vector.reduce.and.v{site.count}i1"
    return site.code.pure(site.code.call("i1", callee, (f"<{site.count} x i1>", condition)))


def divide(site: Site, a: str, b: str, *, signed: bool) -> tuple[str, str]:
    """The quotient, rounded toward zero, and the remainder. Only a zero divisor faults."""
    known = b.removeprefix(f"splat ({llvm_type(site.element)} ").removesuffix(")")
    is_plain = known.isdigit() and int(known) > 0
    if not is_plain:
        site.code.require(_every_lane(site, site.binary("icmp ne", b, site.number(0))), "division by zero")
    if not signed or is_plain:
        sign = "s" if signed else "u"
        return site.binary(f"{sign}div", a, b), site.binary(f"{sign}rem", a, b)
    if site.element.bits == 1:
        return a, site.number(0)
    # The processor traps on MIN / -1, which should wrap around.
    negates = site.binary("icmp eq", b, site.number(-1))
    dividend = site.select(negates, site.binary("sub", site.number(0), a), a)
    divisor = site.select(negates, site.number(1), b)
    return site.binary("sdiv", dividend, divisor), site.binary("srem", dividend, divisor)


def round_quotient(site: Site, a: str, b: str, *, signed: bool, up: bool) -> str:
    quotient, remainder = divide(site, a, b, signed=signed)
    flags, zero = site.on(I1), site.number(0)
    adjusts = site.binary("icmp ne", remainder, zero)
    if signed:
        signs = site.binary("xor", remainder, b)
        adjusts = flags.binary("and", adjusts, site.binary("icmp sge" if up else "icmp slt", signs, zero))
    step = resize(site.code, adjusts, I1, site.element, site.count, signed=False)
    return site.binary("add" if up else "sub", quotient, step)


def _divisions(sign: str) -> None:
    signed = sign == "s"
    rule(f"arith.div{sign}i", f"index.div{sign}")(lambda site, a, b: divide(site, a, b, signed=signed)[0])
    rule(f"arith.rem{sign}i", f"index.rem{sign}")(lambda site, a, b: divide(site, a, b, signed=signed)[1])
    rule(f"arith.ceildiv{sign}i", f"index.ceildiv{sign}")(
        lambda site, a, b: round_quotient(site, a, b, signed=signed, up=True)
    )


_divisions("s")
_divisions("u")
rule("arith.floordivsi", "index.floordivs")(
    lambda site, a, b: round_quotient(site, a, b, signed=True, up=False)
)


@rule("arith.addui_extended")
def _add_with_carry(site: Site, a: str, b: str) -> tuple[str, str]:
    total = site.binary("add", a, b)
    return total, site.binary("icmp ult", total, a)


@rule("arith.mulsi_extended", "arith.mului_extended")
def _full_product(site: Site, a: str, b: str) -> tuple[str, str]:
    wide = site.on(IntegerType(2 * site.element.bits))
    opcode = "sext" if site.op.name == "arith.mulsi_extended" else "zext"
    product = wide.binary("mul", site.convert(opcode, a, wide.element), site.convert(opcode, b, wide.element))
    high = wide.binary("lshr", product, wide.number(site.element.bits))
    return wide.convert("trunc", product, site.element), wide.convert("trunc", high, site.element)


@rule("arith.extsi", "arith.trunci", "arith.index_cast", "index.casts")
def _resize_signed(site: Site, value: str) -> str:
    return resize(site.code, value, site.element, site.result, site.count, signed=True)


@rule("arith.extui", "arith.index_castui", "index.castu")
def _resize_unsigned(site: Site, value: str) -> str:
    return resize(site.code, value, site.element, site.result, site.count, signed=False)


@rule("arith.bitcast")
def _bitcast(site: Site, value: str) -> str:
    return site.convert("bitcast", value, site.result)


@rule("arith.extf")
def _extend_float(site: Site, value: str) -> str:
    if site.element is BF16:
        site, value = site.on(F32, site.result), _widen(site, value)
    return value if site.element is site.result else site.convert("fpext", value, site.result)


@rule("arith.truncf")
def _truncate_float(site: Site, value: str) -> str:
    nearest, mode = _narrow(site, value, site.result), site.op.roundingmode
    if mode in (None, "to_nearest_even"):
        return nearest
    # Another mode gives the nearest value or one of its neighbours, which lie one bit pattern away.
    small, bits, flags = site.on(site.result), site.on(IntegerType(site.result.bits)), site.on(I1)
    word = small.convert("bitcast", nearest, bits.element)

    def magnitude(pattern: str) -> str:
        narrowed = bits.convert("bitcast", pattern, site.result)
        return site.intrinsic("fabs", _extend_float(small.on(site.result, site.element), narrowed))

    def stepped(opcode: str, pattern: str, where: str) -> str:
        return bits.binary(opcode, pattern, flags.convert("zext", where, bits.element))

    exact = site.intrinsic("fabs", value)
    inner = stepped("sub", word, site.binary("fcmp ogt", magnitude(word), exact))
    below = site.binary("fsub", exact, magnitude(inner))
    if mode == "to_nearest_away":
        above = site.binary("fsub", magnitude(bits.binary("add", inner, bits.number(1))), exact)
        chosen = bits.select(
            site.binary("fcmp oeq", below, above), bits.binary("add", inner, bits.number(1)), word
        )
    elif mode == "toward_zero":
        chosen = inner
    else:
        outward = site.binary("fcmp ogt" if mode == "upward" else "fcmp olt", value, site.number(0))
        chosen = stepped(
            "add", inner, flags.binary("and", outward, site.binary("fcmp ogt", below, site.number(0)))
        )
    return bits.convert("bitcast", chosen, site.result)


def _integer_to_float(opcode: str, site: Site, value: str) -> str:
    if site.element.bits > 64:
        leading, scale = wide_integers.split(
            site.code, site.element, site.count, value, signed=opcode == "sitofp"
        )
        rounded = _integer_to_float("uitofp", site.on(I64, site.result), leading)
        scaled = site.on(F64).binary("fmul", converted(site.on(site.result, F64), rounded), scale)
        return converted(site.on(F64, site.result), scaled)
    if site.result is not BF16:
        return site.convert(opcode, value, site.result)
    if site.element.bits > 53:  # rounds to odd first, so that no f64 rounds it to a tie
        size = site.intrinsic("abs", value, extra=[("i1", "false")]) if opcode == "sitofp" else value
        zeros = site.intrinsic("ctlz", site.binary("or", size, site.number(1)), extra=[("i1", "false")])
        low = site.binary("lshr", site.number(2 ** (site.element.bits - 50) - 1), zeros)
        carried = site.binary("add", site.binary("and", value, low), low)
        value = site.binary(
            "and", site.binary("or", value, carried), site.binary("xor", low, site.number(-1))
        )
    exact = F32 if site.element.bits <= 24 else F64
    return _narrow(site.on(exact), site.convert(opcode, value, exact), BF16)


for _opcode in ("sitofp", "uitofp"):
    rule(f"arith.{_opcode}")(partial(_integer_to_float, _opcode))


@rule("arith.fptosi", "arith.fptoui")
def _float_to_integer(site: Site, value: str) -> str:
    if site.result.bits > 64:
        doubles = converted(site.on(site.element, F64), value)
        return wide_integers.truncate(site.code, site.result, site.count, doubles)
    if site.element is BF16:
        site, value = site.on(F32, site.result), _widen(site, value)
    return site.frozen(site.convert(site.op.name.removeprefix("arith."), value, site.result))


def converted(site: Site, value: str) -> str:
    """A value as the wider `result`, the way a contraction promotes its operands."""
    if site.element is site.result:
        return value
    if not isinstance(site.element, FloatType):
        is_float = isinstance(site.result, FloatType)
        return _integer_to_float("sitofp", site, value) if is_float else _resize_signed(site, value)
    if site.element.bits < site.result.bits:
        return _extend_float(site, value)
    if site.element.bits == 16:
        return _narrow(site.on(F32), _widen(site, value), site.result)
    return _narrow(site, value, site.result)


def index_site(code: Code) -> Site:
    return Site(code, 1, I64, I64)
