"""Computes on integers of 2N bits with pairs of N bits: an i64 becomes a vector<2xi32>, low half first."""

from __future__ import annotations

from collections.abc import Sequence

from tilery import ir
from tilery.dialects import arith, func, memref, vector
from tilery.dialects.arith import AddI, AndI, MulI, OrI, ShLI, ShRSI, ShRUI, SubI, XOrI
from tilery.ir import DenseElements, IntegerType, MemRefType, Operation, Type, Value, VectorType
from tilery.lowering.expansions.formulas import Formula
from tilery.rewrite import Rewriter

Halves = tuple[Value, Value]

_EXTREMES: dict[type[Operation], str] = {
    arith.MaxSI: "sgt",
    arith.MaxUI: "ugt",
    arith.MinSI: "slt",
    arith.MinUI: "ult",
}
_BINARY: tuple[type[Operation], ...] = (AddI, SubI, MulI, AndI, OrI, XOrI, ShLI, ShRSI, ShRUI, *_EXTREMES)
_CASTS = (arith.ExtSI, arith.ExtUI, arith.TruncI, arith.IndexCast, arith.IndexCastUI)
_EXPANDED: tuple[type[Operation], ...] = (*_BINARY, *_CASTS, arith.Constant, arith.CmpI, arith.Select)
_ACCESSES = (memref.Alloc, memref.Alloca, memref.Dealloc, memref.Load, memref.Store)
_CARRIERS = ("func.", "cf.br", "cf.cond_br", "scf.if", "scf.while", "scf.yield", "scf.condition")


def emulate_wide_integers(root: Operation, bits: int, *, in_memrefs: bool) -> None:
    """`bits` is the width of a half. Raises at an op that it can't convert."""
    _Emulation(bits, in_memrefs).run(root)


def _values_of(op: Operation) -> list[Value]:
    return [*op.results, *(arg for region in op.regions for block in region.blocks for arg in block.args)]


class _Emulation:
    def __init__(self, bits: int, in_memrefs: bool) -> None:
        self._bits, self._half, self._in_memrefs = bits, IntegerType(bits), in_memrefs
        self._wide: set[Value] = set()

    def run(self, root: Operation) -> None:
        ops = root.walk()
        types = {value: self._converted(value.type, op) for op in ops for value in _values_of(op)}
        signatures = {op: self._converted(op.function_type, op) for op in root.walk(func.Func)}
        self._wide = {value for value, type in types.items() if type is not value.type}
        touched = [op for op in ops if not self._wide.isdisjoint((*op.operands, *_values_of(op)))]
        for op in touched:
            is_loop = op.name == "scf.for" and op.operands[0] not in self._wide
            is_access = self._in_memrefs and isinstance(op, _ACCESSES)
            if not (isinstance(op, _EXPANDED) or is_loop or is_access or op.name.startswith(_CARRIERS)):
                raise op.error(f"can't be emulated with integers of {self._bits} bits")
        for value, type in types.items():
            value.type = type
        for function, signature in signatures.items():
            function.function_type = signature
        for op in touched:
            if isinstance(op, _EXPANDED):
                rewriter = Rewriter().before(op)
                new = self._expanded(Formula(rewriter, op), op)
                if op.result in self._wide:
                    self._wide.add(new)
                rewriter.replace(op, new)

    def _converted(self, type: Type, op: Operation) -> Type:
        if isinstance(type, ir.FunctionType):
            lists = (
                tuple(self._converted(part, op) for part in each) for each in (type.inputs, type.results)
            )
            return ir.FunctionType(*lists)
        if isinstance(type, MemRefType):
            return type.with_element(self._converted(type.element, op)) if self._in_memrefs else type
        if not isinstance(type.element, IntegerType) or type.bits <= self._bits:
            return type
        is_shape_plain = type.element is type or (
            isinstance(type, VectorType) and type.rank and not type.scalable
        )
        if type.element is not IntegerType(2 * self._bits) or not is_shape_plain:
            raise op.error(f"has the type {type}, which is no pair of {self._half}, nor a vector of pairs")
        return VectorType((*type.shape, 2), self._half)

    def _halves(self, f: Formula, pair: Value) -> Halves:
        shape = pair.type.shape[:-1]
        if not shape:
            return vector.extract(f.rewriter, pair, [0]), vector.extract(f.rewriter, pair, [1])
        columns = f.rewriter.insert(vector.Deinterleave(pair)).results
        low, high = (vector.shape_cast(f.rewriter, each, VectorType(shape, self._half)) for each in columns)
        return low, high

    def _joined(self, f: Formula, halves: Sequence[Value]) -> Value:
        shape = halves[0].type.shape
        if not shape:
            return f.rewriter.value(vector.FromElements(halves, result=VectorType((2,), self._half)))
        columns = [
            vector.shape_cast(f.rewriter, each, VectorType((*shape, 1), self._half)) for each in halves
        ]
        return f.rewriter.value(vector.Interleave(*columns))

    def _expanded(self, f: Formula, op: Operation) -> Value:
        if isinstance(op, arith.Constant):
            return self._constant(f, op)
        if isinstance(op, _CASTS):
            return self._cast(f, op)
        a, b = (self._halves(f, value) for value in op.operands[-2:])
        if isinstance(op, arith.CmpI):
            return _compared(f, op.predicate, a, b)
        if isinstance(op, (arith.Select, *_EXTREMES)):
            is_a = op.operands[0] if isinstance(op, arith.Select) else _compared(f, _EXTREMES[type(op)], a, b)
            return self._joined(f, [f.select(is_a, *choices) for choices in zip(a, b)])
        if isinstance(op, ShLI | ShRSI | ShRUI):
            return self._joined(f, _shifted(f, type(op), a, b[0]))
        assert isinstance(op, arith.Elementwise)
        return self._joined(f, _combined(f, type(op), a, b))

    def _constant(self, f: Formula, op: arith.Constant) -> Value:
        if not isinstance(op.value, DenseElements | ir.IntegerAttr):
            raise op.error("can't be emulated, as its numbers aren't spelled out")
        numbers = op.value.elements() if isinstance(op.value, DenseElements) else [op.value]
        halves = [int(number.value) >> shift for number in numbers for shift in (0, self._bits)]
        wrapped = [ir.wrap_signed(half, self._bits) for half in halves]
        return f.rewriter.value(arith.Constant(DenseElements.of(wrapped, op.result.type)))

    def _cast(self, f: Formula, op: Operation) -> Value:
        (source,), element = op.operands, op.result.type.element
        is_signed = isinstance(op, arith.ExtSI | arith.IndexCast)
        assert isinstance(op, arith.Cast)
        own_kind = type(op)

        def resized(value: Value, to: Type, kind: type[arith.Cast] = own_kind) -> Value:
            return value if value.type.element is to else f.cast(kind, value, to)

        if source in self._wide:
            low, high = self._halves(f, source)
            if element is not ir.INDEX or self._bits >= element.bits:
                return resized(low, element)
            return f(
                OrI, resized(low, element, arith.IndexCastUI), f(ShLI, resized(high, element), self._bits)
            )
        low = resized(source, self._half)
        if source.type.element is ir.INDEX and self._bits < source.type.bits:
            high = resized(f(ShRSI if is_signed else ShRUI, source, self._bits), self._half)
        else:
            high = f(ShRSI, low, self._bits - 1) if is_signed else arith.constant(f.rewriter, 0, low.type)
        return self._joined(f, [low, high])


def _compared(f: Formula, predicate: str, a: Halves, b: Halves) -> Value:
    """The high halves decide, unless they are equal. Low halves have no sign."""
    by_low = f.test(a[0], predicate.replace("s", "u"), b[0])
    return f.select(f.test(a[1], "eq", b[1]), by_low, f.test(a[1], predicate, b[1]))


def _combined(f: Formula, kind: type[arith.Elementwise], a: Halves, b: Halves) -> Halves:
    if kind is MulI:
        low, carry = f.rewriter.insert(arith.MulUIExtended(a[0], b[0])).results
        return low, f(AddI, carry, f(AddI, f(MulI, a[0], b[1]), f(MulI, a[1], b[0])))
    low, high = f(kind, a[0], b[0]), f(kind, a[1], b[1])
    if kind in (AddI, SubI):
        wraps = f.test(low, "ult" if kind is AddI else "ugt", a[0])
        high = f(kind, high, f.cast(arith.ExtUI, wraps, low.type.element))
    return low, high


def _shifted(f: Formula, kind: type[arith.Elementwise], value: Halves, count: Value) -> Halves:
    """Bits leave the `near` half for the `far` one. No half is shifted by its width, which is poison."""
    bits, is_left = count.type.bits, kind is ShLI
    near, far = value if is_left else reversed(value)
    onwards, back = (ShLI, ShRUI) if is_left else (ShRUI, ShLI)
    within = f(AndI, count, bits - 1)
    crossing = f(back, f(back, near, 1), f(SubI, bits - 1, within))
    moved, is_past = f(kind, near, within), f.test(count, "uge", bits)
    vacated = f(ShRSI, near, bits - 1) if kind is ShRSI else 0
    near, far = (
        f.select(is_past, vacated, moved),
        f.select(is_past, moved, f(OrI, f(onwards, far, within), crossing)),
    )
    return (near, far) if is_left else (far, near)
