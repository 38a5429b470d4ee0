"""The scalar functions of which named ops' bodies are made. Each picks its op by the operands' type."""

from __future__ import annotations

from collections.abc import Callable

from tilery import ir
from tilery.dialects import arith, math
from tilery.dialects.linalg.structured import Index
from tilery.ir import F64, I32, I64, Block, Error, Op, Type, Value
from tilery.rewrite import Rewriter

_FLOAT_FUNCTIONS: dict[str, type[Op]] = {
    "exp": math.Exp,
    "log": math.Log,
    "abs": math.AbsF,
    "ceil": math.Ceil,
    "floor": math.Floor,
    "negf": arith.NegF,
    "round": math.Round,
    "sqrt": math.Sqrt,
    "rsqrt": math.Rsqrt,
    "tanh": math.Tanh,
    "erf": math.Erf,
}
UNARY_FUNCTIONS = (*_FLOAT_FUNCTIONS, "reciprocal", "square")

# The op for floats, for integers and for i1.
BINARY_FUNCTIONS: dict[str, tuple[type[Op] | None, ...]] = {
    "add": (arith.AddF, arith.AddI, arith.OrI),
    "sub": (arith.SubF, arith.SubI, None),
    "mul": (arith.MulF, arith.MulI, arith.AndI),
    "div": (arith.DivF, arith.DivSI, None),
    "div_unsigned": (None, arith.DivUI, None),
    "max_signed": (arith.MaximumF, arith.MaxSI, arith.MaxSI),
    "min_signed": (arith.MinimumF, arith.MinSI, arith.MinSI),
    "max_unsigned": (None, arith.MaxUI, None),
    "min_unsigned": (None, arith.MinUI, None),
    "powf": (math.PowF, None, None),
}
ARITIES = dict.fromkeys(UNARY_FUNCTIONS, 1) | dict.fromkeys(BINARY_FUNCTIONS, 2) | {"select": 3}


def convert_scalar(rewriter: Rewriter, value: Value, type: Type, *, unsigned: bool = False) -> Value:
    """Converts between numeric types. Where there is no conversion, the value is returned as it is."""
    conversion = _conversion(value.type, type, unsigned)
    return value if conversion is None else rewriter.value(conversion(value, result=type))


def _conversion(source: Type, target: Type, unsigned: bool) -> type[Op] | None:
    match source, target:
        case ir.IntegerType(), ir.FloatType():
            return arith.UIToFP if unsigned else arith.SIToFP
        case ir.FloatType(), ir.IntegerType():
            return arith.FPToUI if unsigned else arith.FPToSI
        case ir.IndexType(), ir.IntegerType():
            return arith.IndexCast
        case ir.IntegerType(), ir.IntegerType() if source.bits > target.bits:
            return arith.TruncI
        case ir.IntegerType(), ir.IntegerType() if source.bits < target.bits:
            return arith.ExtUI if unsigned else arith.ExtSI
        case ir.FloatType(), ir.FloatType() if source.bits != target.bits:
            return arith.TruncF if source.bits > target.bits else arith.ExtF
    return None


class Scalars:
    """Appends scalar ops to a body. Raises an Error, with no location, for types that have no such op."""

    def __init__(self, block: Block, *, unsigned: bool = False) -> None:
        self.rewriter, self.unsigned = Rewriter().at_end(block), unsigned

    def cast(self, value: Value, type: Type) -> Value:
        if not isinstance(type, ir.ComplexType) or value.type is type:
            return convert_scalar(self.rewriter, value, type, unsigned=self.unsigned)
        if isinstance(value.type, ir.ComplexType):
            parts = [self.rewriter.value(_complex(name, [value], value.type.part)) for name in ("re", "im")]
        else:
            parts = [self.cast(value, type.part), arith.constant(self.rewriter, 0, type.part)]
        return self.rewriter.value(_complex("create", [self.cast(part, type.part) for part in parts], type))

    def constant(self, value: float, written_as: Type, type: Type) -> Value:
        return self.cast(arith.constant(self.rewriter, value, written_as), type)

    def apply(self, function: str, *operands: Value) -> Value:
        type = operands[-1].type
        op: Op | None = None
        if function == "select":
            op = arith.Select(*operands)
        elif function in BINARY_FUNCTIONS:
            op = _binary(function, *operands)
        elif isinstance(type, ir.FloatType):
            if function == "square":
                return self.apply("mul", *operands, *operands)
            if function == "reciprocal":
                return self.apply("div", self.constant(1, type, type), *operands)
            op = _FLOAT_FUNCTIONS[function](*operands)
        if op is None:
            raise Error(f"can't apply {function} to {' and '.join(str(value.type) for value in operands)}")
        return self.rewriter.value(op)


def _complex(name: str, operands: list[Value], type: Type) -> Op:
    """An op of MLIR's complex dialect, which Tilery can print but not run."""
    op = ir.UnregisteredOp.create(operands, (type,))
    op.name = f"complex.{name}"
    return op


def _binary(function: str, lhs: Value, rhs: Value) -> Op | None:
    type = lhs.type
    if type is not rhs.type:
        return None
    if isinstance(type, ir.ComplexType) and function in ("add", "sub", "mul", "div"):
        return _complex(function, [lhs, rhs], type)
    if not isinstance(type, ir.FloatType | ir.IntegerType):
        return None
    for_floats, for_integers, for_booleans = BINARY_FUNCTIONS[function]
    if isinstance(type, ir.FloatType):
        op_class = for_floats
    else:
        op_class = for_booleans if type.bits == 1 else for_integers
    return None if op_class is None else op_class(lhs, rhs)


Formula = Callable[..., Value]
"""Takes a `Scalars` and the body's arguments, and returns the value to yield."""


def multiply_accumulate(s: Scalars, lhs: Value, rhs: Value, total: Value) -> Value:
    return s.apply("add", total, s.apply("mul", s.cast(lhs, total.type), s.cast(rhs, total.type)))


def quantized_multiply_accumulate(
    s: Scalars, lhs: Value, rhs: Value, lhs_zero: Value, rhs_zero: Value, total: Value
) -> Value:
    def centred(value: Value, zero: Value) -> Value:
        return s.apply("sub", s.cast(value, total.type), s.cast(zero, total.type))

    return multiply_accumulate(s, centred(lhs, lhs_zero), centred(rhs, rhs_zero), total)


def pooling(function: str) -> Formula:
    def formula(s: Scalars, value: Value, window: Value, total: Value) -> Value:
        s.unsigned = function.endswith("unsigned")
        return s.apply(function, total, s.cast(value, total.type))

    return formula


def pointwise(function: str) -> Formula:
    return lambda s, *arguments: s.apply(function, *arguments[:-1])


def random_number(s: Scalars, low: Value, high: Value, seed: Value, out: Value) -> Value:
    """Two steps of a linear congruential generator, one for each index, scaled into [low, high)."""

    def step(state: Value) -> Value:
        product = s.apply("mul", state, s.constant(1103515245, I64, I32))
        return s.apply("add", product, s.constant(12345, I64, I32))

    middle = s.constant(2**31 - 1, I64, F64)
    column, row = (s.cast(s.rewriter.value(Index(loop)), I32) for loop in (1, 0))
    state = step(s.apply("add", column, step(s.apply("add", row, seed))))
    shifted = s.apply("add", middle, s.cast(state, F64))
    scale = s.apply("mul", s.apply("sub", high, low), s.constant(2.3283064e-10, F64, F64))
    return s.cast(s.apply("add", s.apply("mul", shifted, scale), low), out.type)
