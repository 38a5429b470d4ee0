"""Tensors with Python's operators, and the constructors on which every primitive stands."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from tilery import ir
from tilery.dialects import arith
from tilery.frontends.tensors import scalars
from tilery.frontends.tensors.dtypes import BOOL, I64, DType, Number, element_type, highest, is_float
from tilery.frontends.tensors.emission import Emitter
from tilery.frontends.tensors.nodes import (
    Array,
    Literal,
    Opaque,
    Parameter,
    Pointwise,
    Region,
    ScalarFunction,
    Scope,
    building,
    current_scope,
)
from tilery.frontends.tensors.sizes import Shape, Size, Symbolic, measured
from tilery.ir import Error, Value
from tilery.rewrite import Rewriter

Spec: TypeAlias = tuple[Sequence[Size | None], DType]
"""A shape and a dtype. A size of None is whatever it turns out to be at run time."""


def _operator(operation: str) -> Callable[[Tensor, Operand], Tensor]:
    return lambda self, other: apply(operation, self, other)


def _reflected(operation: str) -> Callable[[Tensor, Operand], Tensor]:
    return lambda self, other: apply(operation, other, self)


class Tensor(Array):
    """Operands broadcast and must have one dtype, which numbers and sizes take. `/` truncates integers.

    `==` is identity, so that tensors can be keys: compare elements with `equal`.
    """

    __slots__ = ()

    __add__, __radd__ = _operator("add"), _reflected("add")
    __sub__, __rsub__ = _operator("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _operator("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _operator("divide"), _reflected("divide")
    __and__, __rand__ = _operator("and"), _reflected("and")
    __or__, __ror__ = _operator("or"), _reflected("or")
    __xor__, __rxor__ = _operator("xor"), _reflected("xor")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")

    def __neg__(self) -> Tensor:
        return apply("negative", self) if is_float(self.dtype) else 0 - self

    def __invert__(self) -> Tensor:
        return self ^ (highest(self.dtype) if self.dtype == BOOL else -1)

    def __bool__(self) -> bool:
        raise TypeError("a tensor has no value while it is being built")

    def cast(self, dtype: DType) -> Tensor:
        """Integers wrap, floats round toward zero, and one that doesn't fit gives what x86-64 gives."""
        source = self.dtype
        if dtype == source:
            return self
        is_exact = is_float(source) == is_float(dtype) and source.itemsize < dtype.itemsize
        return pointwise(
            "widen" if is_exact else "cast",
            [self],
            dtype,
            lambda rewriter, value: scalars.converted(rewriter, value, source, dtype),
        )


Operand: TypeAlias = Tensor | Number | Symbolic


def as_tensor(operand: Operand, dtype: DType) -> Tensor:
    """A number or a size becomes a tensor of rank 0, and a tensor is cast."""
    if isinstance(operand, Tensor):
        return operand.cast(dtype)
    if isinstance(operand, Symbolic):

        def build(emitter: Emitter) -> list[Value]:
            index = arith.as_value(emitter.rewriter, emitter.size(operand))
            return [emitter.rewriter.value(arith.IndexCast(index, result=ir.I64))]

        return opaque("size", [], [((), I64)], build, size=operand)[0].cast(dtype)
    element_type(dtype)
    if is_float(dtype):
        return Tensor(Literal(float(operand)), (), dtype)
    return Tensor(Literal(bool(operand) if dtype == BOOL else int(operand)), (), dtype)


def as_size(scalar: Tensor, *, may_be_negative: bool = True) -> Size:
    """The value of an integer tensor of rank 0, for use as a size or an offset."""
    if isinstance(scalar.node, Literal):
        return int(scalar.node.number)
    current_scope().measured.append(scalar)
    return measured("scalar", scalar, may_be_negative=may_be_negative)


def alike(*operands: Operand) -> list[Tensor]:
    """The operands as tensors of one dtype. Promotion is the front end's job."""
    dtypes = {each.dtype for each in operands if isinstance(each, Tensor)}
    if len(dtypes) != 1:
        raise Error(f"expected operands of one dtype, but got {', '.join(map(repr, operands))}")
    (dtype,) = dtypes
    return [as_tensor(each, dtype) for each in operands]


def broadcast_shapes(*shapes: Sequence[Size]) -> Shape:
    """A symbolic size never stretches: it must equal the others at run time."""
    rank = max(map(len, shapes), default=0)
    result: list[Size] = [1] * rank
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            known = result[axis]
            if known == 1 or (size != 1 and isinstance(size, int) and not isinstance(known, int)):
                result[axis] = size
            elif isinstance(size, int) and size not in (1, known):
                raise Error(f"the shapes {' and '.join(str(list(each)) for each in shapes)} don't broadcast")
    return tuple(result)


def pointwise(
    operation: str,
    operands: Sequence[Tensor],
    dtype: DType,
    compute: Callable[..., Value],
    tables: Sequence[Tensor] = (),
) -> Tensor:
    element_type(dtype)
    shape = broadcast_shapes(*(each.shape for each in operands))
    return Tensor(Pointwise(operation, operands, compute, tables), shape, dtype)


def apply(operation: str, *operands: Operand) -> Tensor:
    """One of the operations that `scalars.py` lists."""
    tensors = alike(*operands)
    make = scalars.op_for(operation, tensors[0].dtype)

    def compute(rewriter: Rewriter, *values: Value) -> Value:
        return rewriter.value(make(*values))

    return pointwise(
        operation, tensors, BOOL if operation in scalars.PREDICATES else tensors[0].dtype, compute
    )


def _results(node: Opaque | Parameter, specs: Iterable[Spec]) -> list[Tensor]:
    results = []
    for shape, dtype in specs:
        element_type(dtype)
        result = Tensor(node, (), dtype)
        sizes = enumerate(shape)
        result.shape = tuple(measured("dim", result, axis) if n is None else n for axis, n in sizes)
        if None in shape:
            node.scope.measured.append(result)
        results.append(result)
    return results


def parameters(specs: Iterable[Spec]) -> list[Tensor]:
    return _results(Parameter(), specs)


def opaque(
    operation: str,
    operands: Sequence[Array],
    results: Iterable[Spec],
    build: Callable[[Emitter], Sequence[Value]],
    *,
    regions: Sequence[Region] = (),
    has_effects: bool = False,
    **details: object,
) -> list[Tensor]:
    """A primitive that writes its own IR. `operands` must list every tensor that `build` asks for."""
    return _results(Opaque(operation, operands, build, regions, has_effects, details), results)


def spec_of(x: Array) -> Spec:
    return x.shape, x.dtype


def trace_scalars(function: Callable[..., Sequence[Tensor]], dtypes: Iterable[DType]) -> ScalarFunction:
    """Records what a function does with tensors of rank 0, as the body of a reduction or a sort."""
    with building(Scope()) as scope:
        given = parameters(((), dtype) for dtype in dtypes)
        results = function(*given)
    read: list[Array] = list(results)
    for node in scope.nodes[1:]:
        if isinstance(node, Pointwise) and not node.results[0].rank and not node.tables:
            read += node.operands
        elif not isinstance(node, Literal):
            raise Error("a function that combines or compares elements may only do arithmetic on scalars")
    captured = [each for each in dict.fromkeys(read) if each.node.scope is not scope]
    return ScalarFunction(given, scope, results, captured)
