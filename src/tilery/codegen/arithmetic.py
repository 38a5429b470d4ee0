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
class LaneBuilder:
    """Emits instructions on `count` lanes of one element type."""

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

    def on(self, element: Type, result: Type | None = None) -> LaneBuilder:
        return LaneBuilder(self.code, self.count, element, result or element, self.op)


Rule = Callable[..., Any]  # (builder, *operands) -> a result, or a tuple of them
RULES: dict[str, Rule] = {}
R = TypeVar("R", bound=Rule)


def rule(*names: str) -> Callable[[R], R]:
    def register(function: R) -> R:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def _widen(builder: LaneBuilder, value: str) -> str:
    """An f16 or bf16 as an f32."""
    if builder.element is F16:
        return builder.convert("fpext", value, F32)
    bits = builder.on(I32)
    return bits.convert(
        "bitcast", bits.binary("shl", builder.convert("zext", value, I32), bits.number(16)), F32
    )


def _narrow(builder: LaneBuilder, value: str, target: Type) -> str:
    """Rounds a float to a type of fewer bits, to nearest."""
    if target is not BF16:
        return builder.convert("fptrunc", value, target)
    bits = builder.on(I32)
    word = (
        builder.convert("bitcast", value, I32) if builder.element is F32 else _rounded_to_odd(builder, value)
    )
    high = bits.binary("lshr", word, bits.number(16))
    bias = bits.binary("add", bits.binary("and", high, bits.number(1)), bits.number(0x7FFF))
    rounded = bits.binary("lshr", bits.binary("add", word, bias), bits.number(16))
    quiet = bits.binary("or", high, bits.number(0x40))
    return bits.convert("trunc", bits.select(builder.binary("fcmp uno", value, value), quiet, rounded), I16)


def _rounded_to_odd(builder: LaneBuilder, value: str) -> str:
    """The bits of an f32 that rounds on to bf16 as the f64 itself would."""
    single = builder.on(F32)
    bits = builder.on(I32)
    flags = builder.on(I1)
    nearest = builder.convert("fptrunc", value, F32)
    back = single.convert("fpext", nearest, F64)
    grew = builder.binary("fcmp ogt", builder.intrinsic("fabs", back), builder.intrinsic("fabs", value))
    toward_zero = bits.binary(
        "sub", single.convert("bitcast", nearest, I32), flags.convert("zext", grew, I32)
    )
    return bits.binary("or", toward_zero, flags.convert("zext", builder.binary("fcmp one", back, value), I32))


def float_rule(*names: str, floats: int | None = None) -> Callable[[R], R]:
    """A rule for f32 and f64 that serves the 16-bit floats too: computed in f32, then rounded.

    Only the first `floats` operands are floats, if that is given.
    """

    def register(function: R) -> R:
        def promoted(builder: LaneBuilder, *operands: str) -> Any:
            if builder.element not in (F16, BF16):
                return function(builder, *operands)
            single = builder.on(F32, I1 if builder.result is I1 else F32)
            widened = [_widen(builder, operand) for operand in operands[:floats]]
            result = function(single, *widened, *operands[len(widened) :])
            if isinstance(result, tuple):
                return tuple(_narrow(single, each, builder.element) for each in result)
            return result if builder.result is I1 else _narrow(single, result, builder.element)

        rule(*names)(promoted)
        return function

    return register


def _instruction(opcode: str) -> Rule:
    return lambda builder, a, b: builder.binary(opcode, a, b)


def _fusable(opcode: str) -> Rule:
    return lambda builder, a, b: builder.binary(
        opcode if builder.code.unit.strict else f"{opcode} contract", a, b
    )


def _shift(opcode: str) -> Rule:
    return lambda builder, a, b: builder.frozen(builder.binary(opcode, a, b))


def _extreme(name: str) -> Rule:
    def emit(builder: LaneBuilder, a: str, b: str) -> str:
        ignores_zero_signs = "nsz" in getattr(builder.op, "fastmath", ())
        return builder.intrinsic(name, a, b, flags="nsz " if ignores_zero_signs else "")

    return emit


def intrinsic(name: str) -> Rule:
    return lambda builder, *operands: builder.intrinsic(name, *operands)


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
float_rule("arith.negf")(lambda builder, x: builder.code.pure(f"fneg {builder.type} {x}"))
float_rule("arith.cmpf")(lambda builder, a, b: builder.binary(f"fcmp {builder.op.predicate}", a, b))
rule("arith.cmpi")(lambda builder, a, b: builder.binary(f"icmp {builder.op.predicate}", a, b))
rule("index.cmp")(lambda builder, a, b: builder.binary(f"icmp {builder.op.pred}", a, b))
rule("arith.select")(lambda builder, condition, a, b: builder.on(builder.result).select(condition, a, b))


def _every_lane(builder: LaneBuilder, condition: str) -> str:
    if builder.count == 1:
        return condition
    callee = f"llvm.vector.reduce.and.v{builder.count}i1"
    return builder.code.pure(builder.code.call("i1", callee, (f"<{builder.count} x i1>", condition)))


def divide(builder: LaneBuilder, a: str, b: str, *, signed: bool) -> tuple[str, str]:
    """The quotient, rounded toward zero, and the remainder. Only a zero divisor faults."""
    known = b.removeprefix(f"splat ({llvm_type(builder.element)} ").removesuffix(")")
    is_plain = known.isdigit() and int(known) > 0
    if not is_plain:
        builder.code.require(
            _every_lane(builder, builder.binary("icmp ne", b, builder.number(0))), "division by zero"
        )
    if not signed or is_plain:
        sign = "s" if signed else "u"
        return builder.binary(f"{sign}div", a, b), builder.binary(f"{sign}rem", a, b)
    if builder.element.bits == 1:
        return a, builder.number(0)
    # The processor traps on MIN / -1, which should wrap around.
    negates = builder.binary("icmp eq", b, builder.number(-1))
    dividend = builder.select(negates, builder.binary("sub", builder.number(0), a), a)
    divisor = builder.select(negates, builder.number(1), b)
    return builder.binary("sdiv", dividend, divisor), builder.binary("srem", dividend, divisor)


def round_quotient(builder: LaneBuilder, a: str, b: str, *, signed: bool, up: bool) -> str:
    quotient, remainder = divide(builder, a, b, signed=signed)
    flags, zero = builder.on(I1), builder.number(0)
    adjusts = builder.binary("icmp ne", remainder, zero)
    if signed:
        signs = builder.binary("xor", remainder, b)
        adjusts = flags.binary("and", adjusts, builder.binary("icmp sge" if up else "icmp slt", signs, zero))
    step = resize(builder.code, adjusts, I1, builder.element, builder.count, signed=False)
    return builder.binary("add" if up else "sub", quotient, step)


def _divisions(sign: str) -> None:
    signed = sign == "s"
    rule(f"arith.div{sign}i", f"index.div{sign}")(
        lambda builder, a, b: divide(builder, a, b, signed=signed)[0]
    )
    rule(f"arith.rem{sign}i", f"index.rem{sign}")(
        lambda builder, a, b: divide(builder, a, b, signed=signed)[1]
    )
    rule(f"arith.ceildiv{sign}i", f"index.ceildiv{sign}")(
        lambda builder, a, b: round_quotient(builder, a, b, signed=signed, up=True)
    )


_divisions("s")
_divisions("u")
rule("arith.floordivsi", "index.floordivs")(
    lambda builder, a, b: round_quotient(builder, a, b, signed=True, up=False)
)


@rule("arith.addui_extended")
def _add_with_carry(builder: LaneBuilder, a: str, b: str) -> tuple[str, str]:
    total = builder.binary("add", a, b)
    return total, builder.binary("icmp ult", total, a)


@rule("arith.mulsi_extended", "arith.mului_extended")
def _full_product(builder: LaneBuilder, a: str, b: str) -> tuple[str, str]:
    wide = builder.on(IntegerType(2 * builder.element.bits))
    opcode = "sext" if builder.op.name == "arith.mulsi_extended" else "zext"
    product = wide.binary(
        "mul", builder.convert(opcode, a, wide.element), builder.convert(opcode, b, wide.element)
    )
    high = wide.binary("lshr", product, wide.number(builder.element.bits))
    return wide.convert("trunc", product, builder.element), wide.convert("trunc", high, builder.element)


@rule("arith.extsi", "arith.trunci", "arith.index_cast", "index.casts")
def _resize_signed(builder: LaneBuilder, value: str) -> str:
    return resize(builder.code, value, builder.element, builder.result, builder.count, signed=True)


@rule("arith.extui", "arith.index_castui", "index.castu")
def _resize_unsigned(builder: LaneBuilder, value: str) -> str:
    return resize(builder.code, value, builder.element, builder.result, builder.count, signed=False)


@rule("arith.bitcast")
def _bitcast(builder: LaneBuilder, value: str) -> str:
    return builder.convert("bitcast", value, builder.result)


@rule("arith.extf")
def _extend_float(builder: LaneBuilder, value: str) -> str:
    if builder.element is BF16:
        builder, value = builder.on(F32, builder.result), _widen(builder, value)
    return value if builder.element is builder.result else builder.convert("fpext", value, builder.result)


@rule("arith.truncf")
def _truncate_float(builder: LaneBuilder, value: str) -> str:
    nearest, mode = _narrow(builder, value, builder.result), builder.op.roundingmode
    if mode in (None, "to_nearest_even"):
        return nearest
    # Another mode gives the nearest value or one of its neighbours, which lie one bit pattern away.
    small = builder.on(builder.result)
    bits = builder.on(IntegerType(builder.result.bits))
    flags = builder.on(I1)
    word = small.convert("bitcast", nearest, bits.element)

    def magnitude(pattern: str) -> str:
        narrowed = bits.convert("bitcast", pattern, builder.result)
        return builder.intrinsic("fabs", _extend_float(small.on(builder.result, builder.element), narrowed))

    def stepped(opcode: str, pattern: str, where: str) -> str:
        return bits.binary(opcode, pattern, flags.convert("zext", where, bits.element))

    exact = builder.intrinsic("fabs", value)
    inner = stepped("sub", word, builder.binary("fcmp ogt", magnitude(word), exact))
    below = builder.binary("fsub", exact, magnitude(inner))
    if mode == "to_nearest_away":
        above = builder.binary("fsub", magnitude(bits.binary("add", inner, bits.number(1))), exact)
        chosen = bits.select(
            builder.binary("fcmp oeq", below, above), bits.binary("add", inner, bits.number(1)), word
        )
    elif mode == "toward_zero":
        chosen = inner
    else:
        outward = builder.binary("fcmp ogt" if mode == "upward" else "fcmp olt", value, builder.number(0))
        chosen = stepped(
            "add", inner, flags.binary("and", outward, builder.binary("fcmp ogt", below, builder.number(0)))
        )
    return bits.convert("bitcast", chosen, builder.result)


def _integer_to_float(opcode: str, builder: LaneBuilder, value: str) -> str:
    if builder.element.bits > 64:
        leading, scale = wide_integers.split(
            builder.code, builder.element, builder.count, value, signed=opcode == "sitofp"
        )
        rounded = _integer_to_float("uitofp", builder.on(I64, builder.result), leading)
        scaled = builder.on(F64).binary("fmul", converted(builder.on(builder.result, F64), rounded), scale)
        return converted(builder.on(F64, builder.result), scaled)
    if builder.result is not BF16:
        return builder.convert(opcode, value, builder.result)
    if builder.element.bits > 53:  # rounds to odd first, so that no f64 rounds it to a tie
        size = builder.intrinsic("abs", value, extra=[("i1", "false")]) if opcode == "sitofp" else value
        zeros = builder.intrinsic(
            "ctlz", builder.binary("or", size, builder.number(1)), extra=[("i1", "false")]
        )
        low = builder.binary("lshr", builder.number(2 ** (builder.element.bits - 50) - 1), zeros)
        carried = builder.binary("add", builder.binary("and", value, low), low)
        value = builder.binary(
            "and", builder.binary("or", value, carried), builder.binary("xor", low, builder.number(-1))
        )
    exact = F32 if builder.element.bits <= 24 else F64
    return _narrow(builder.on(exact), builder.convert(opcode, value, exact), BF16)


for _opcode in ("sitofp", "uitofp"):
    rule(f"arith.{_opcode}")(partial(_integer_to_float, _opcode))


@rule("arith.fptosi", "arith.fptoui")
def _float_to_integer(builder: LaneBuilder, value: str) -> str:
    if builder.result.bits > 64:
        doubles = converted(builder.on(builder.element, F64), value)
        return wide_integers.truncate(builder.code, builder.result, builder.count, doubles)
    if builder.element is BF16:
        builder, value = builder.on(F32, builder.result), _widen(builder, value)
    return builder.frozen(builder.convert(builder.op.name.removeprefix("arith."), value, builder.result))


def converted(builder: LaneBuilder, value: str) -> str:
    """A value as the wider `result`, the way a contraction promotes its operands."""
    if builder.element is builder.result:
        return value
    if not isinstance(builder.element, FloatType):
        is_float = isinstance(builder.result, FloatType)
        return _integer_to_float("sitofp", builder, value) if is_float else _resize_signed(builder, value)
    if builder.element.bits < builder.result.bits:
        return _extend_float(builder, value)
    if builder.element.bits == 16:
        return _narrow(builder.on(F32), _widen(builder, value), builder.result)
    return _narrow(builder, value, builder.result)


def index_builder(code: Code) -> LaneBuilder:
    return LaneBuilder(code, 1, I64, I64)
