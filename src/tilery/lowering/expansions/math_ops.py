"""Expands math ops into more basic ones, by formulas that neither overflow early nor cancel."""

from __future__ import annotations

from collections.abc import Callable, Collection
from math import log, nan

from tilery.dialects import arith, math
from tilery.dialects.arith import AddF, DivF, MulF, NegF, SubF
from tilery.dialects.math import AbsF, CopySign, Exp, ExpM1, Floor, Log, Log1p, Sqrt
from tilery.ir import BF16, F16, F32, F64, Operation, Type, Value, scalar_of
from tilery.lowering.expansions.formulas import Formula
from tilery.rewrite import Patterns, Rewriter

# From here on 1 is lost beside the square of a number, which doesn't yet overflow.
_LARGE: dict[Type, float] = {F16: 2.0**6, BF16: 2.0**14, F32: 2.0**14, F64: 2.0**28}
_GREATEST_EXPONENT = 8  # each multiplication adds an error


def _sinh(f: Formula, x: Value) -> Value:
    up, down = f(MulF, x, 0.5), f(MulF, x, -0.5)
    half_cosh = f(MulF, f(AddF, f(Exp, up), f(Exp, down)), 0.5)
    return f(MulF, f(SubF, f(ExpM1, up), f(ExpM1, down)), half_cosh)


def _cosh(f: Formula, x: Value) -> Value:
    root = f(Exp, f(MulF, f(AbsF, x), 0.5))
    return f(AddF, f(MulF, f(MulF, root, 0.5), root), f(DivF, f(DivF, 0.5, root), root))


def _tanh(f: Formula, x: Value) -> Value:
    t = f(ExpM1, f(MulF, f(AbsF, x), -2))
    return f(CopySign, f(DivF, t, f(AddF, t, 2)), x)


def _unless_large(f: Formula, x: Value, usual: Value) -> Value:
    return f.select(f.test(x, "ogt", _LARGE[x.type.element]), f(AddF, f(Log, x), log(2)), usual)


def _asinh(f: Formula, x: Value) -> Value:
    a = f(AbsF, x)
    square = f(MulF, a, a)
    excess = f(DivF, square, f(AddF, f(Sqrt, f(AddF, square, 1)), 1))
    return f(CopySign, _unless_large(f, a, f(Log1p, f(AddF, a, excess))), x)


def _acosh(f: Formula, x: Value) -> Value:
    t = f(SubF, x, 1)
    usual = f(Log1p, f(AddF, t, f(Sqrt, f(MulF, t, f(AddF, t, 2)))))
    return f.select(f.test(x, "olt", 1), nan, _unless_large(f, x, usual))


def _round(f: Formula, x: Value, *, to_even: bool) -> Value:
    a = f(AbsF, x)
    whole = f(Floor, a)
    rest = f(SubF, a, whole)
    goes_up = f.test(rest, "oge", 0.5)
    if to_even:
        half = f(MulF, whole, 0.5)
        goes_up = f(
            arith.AndI, goes_up, f(arith.OrI, f.test(rest, "ogt", 0.5), f.test(half, "one", f(Floor, half)))
        )
    return f(CopySign, f.select(goes_up, f(AddF, whole, 1), whole), x)


def _fma(f: Formula, *operands: Value) -> Value:
    """A double holds the product of narrower numbers exactly."""
    a, b, c = (f.cast(arith.ExtF, value, F64) for value in operands)
    return f.cast(arith.TruncF, f(AddF, f(MulF, a, b), c), operands[0].type.element)


def _exponent(value: Value) -> float | None:
    constant = scalar_of(value.constant)
    return None if constant is None else getattr(constant, "signed", constant.value)


def _power(f: Formula, x: Value, exponent: Value) -> Value:
    count = int(_exponent(exponent) or 0)
    result = x if count else arith.constant(f.rewriter, 1, x.type)
    for _ in range(count - 1):
        result = f(MulF, result, x)
    return f(DivF, 1, x) if count == -1 else result


def _ctlz(f: Formula, x: Value) -> Value:
    """Halves the search until the highest set bit is found."""
    bits = x.type.bits
    count = arith.constant(f.rewriter, bits, x.type)
    for shift in reversed([1 << i for i in range((bits - 1).bit_length())]):
        upper = f(arith.ShRUI, x, shift)
        is_above = f.test(upper, "ne", 0)
        count, x = f.select(is_above, f(arith.SubI, count, shift), count), f.select(is_above, upper, x)
    return f(arith.SubI, count, x)


FORMULAS: dict[str, Callable[..., Value]] = {
    "acosh": _acosh,
    "asinh": _asinh,
    "atanh": lambda f, x: f(MulF, f(SubF, f(Log1p, x), f(Log1p, f(NegF, x))), 0.5),
    "ceil": lambda f, x: f(NegF, f(Floor, f(NegF, x))),
    "clampf": lambda f, x, low, high: f(arith.MaximumF, f(arith.MinimumF, x, high), low),
    "cosh": _cosh,
    "ctlz": _ctlz,
    "exp2": lambda f, x: f(math.PowF, 2, x),
    "fma": _fma,
    "fpowi": _power,
    "powf": _power,
    "round": lambda f, x: _round(f, x, to_even=False),
    "roundeven": lambda f, x: _round(f, x, to_even=True),
    "rsqrt": lambda f, x: f(DivF, 1, f(Sqrt, x)),
    "sinh": _sinh,
    "tan": lambda f, x: f(DivF, f(math.Sin, x), f(math.Cos, x)),
    "tanh": _tanh,
}


def expandable(root: Operation, names: Collection[str]) -> list[Operation]:
    wanted = {f"math.{name}" for name in names}
    return [op for op in root.walk() if op.name in wanted]


def expand(rewriter: Rewriter, op: Operation) -> None:
    name, element = op.name.removeprefix("math."), op.results[0].type.element
    if name != "ctlz" and element not in _LARGE:
        raise op.refusal(f"the formulas are not accurate in {element}")
    if name == "fma" and element is F64:
        raise op.refusal("no wider type could keep it to one rounding")
    if name in ("powf", "fpowi") and _exponent(op.operands[1]) not in range(-1, _GREATEST_EXPONENT + 1):
        raise op.refusal("only a small constant exponent has an accurate expansion")
    rewriter.replace(op, FORMULAS[name](Formula(rewriter, op), *op.operands))


FUSED_PRODUCTS = Patterns()


@FUSED_PRODUCTS.on(AddF)
def fuse_a_product(op: AddF, rewriter: Rewriter) -> None:
    """Where both ops allow it, with the flag `contract`."""
    for term, other in ((op.lhs, op.rhs), (op.rhs, op.lhs)):
        product = term.defined_by(MulF)
        if product is not None and "contract" in op.fastmath & product.fastmath:
            flags = op.fastmath & product.fastmath
            rewriter.replace(op, math.Fma(product.lhs, product.rhs, other, flags))
            return
