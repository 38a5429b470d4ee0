"""Spells out a Winograd transform as a contraction with a constant matrix along each axis of its tiles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import SupportsFloat

from tilery import ir
from tilery.affine import AffineMap, Expr, dim, dims
from tilery.analysis.winograd import matrix_of, tile_sides, tile_steps
from tilery.dialects import affine, arith, linalg, tensor
from tilery.ir import Index, Type, Value
from tilery.rewrite import Rewriter


def output_sizes(rewriter: Rewriter, op: linalg.WinogradTransform) -> list[Index]:
    """Those that the input calls for."""
    sizes, sides, steps = tensor.sizes(rewriter, op.input), tile_sides(op), tile_steps(op)
    if isinstance(op, linalg.WinogradFilterTransform):
        return [*sides, sizes[3], sizes[0]]
    if isinstance(op, linalg.WinogradOutputTransform):
        return [sizes[4], *(affine.mul(rewriter, *pair) for pair in zip(sizes[2:4], steps)), sizes[5]]
    counts = [
        affine.maximum(rewriter, [(dim(0) - side + step) // step, 0], size)
        for size, side, step in zip(sizes[1:3], sides, steps)
    ]
    return [*sides, *counts, sizes[0], sizes[3]]


def check_floats(op: linalg.WinogradTransform) -> None:
    if not isinstance(op.input.type.element, ir.FloatType):
        raise op.refusal(
            f"a Winograd transform needs floating-point elements, but has {op.input.type.element}"
        )


def working_type(element: Type) -> Type:
    """The transforms cancel large terms, which would leave nothing of a 16-bit float."""
    return ir.F32 if element.bits < 32 else element


def converted(rewriter: Rewriter, value: Value, element: Type) -> Value:
    """A tensor of floats, with wider or narrower elements."""
    if value.type.element is element:
        return value
    cast = arith.ExtF if element.bits > value.type.element.bits else arith.TruncF
    return rewriter.value(cast(value, result=ir.TensorType(value.type.shape, element)))


def transformed(rewriter: Rewriter, op: linalg.WinogradTransform, source: Value, dest: Value) -> Value:
    """What `op` gives for these operands."""
    if 0 in dest.type.shape:
        return dest
    element = working_type(dest.type.element)
    passes = _Passes(rewriter, op, element)
    source, sizes = converted(rewriter, source, element), tensor.sizes(rewriter, dest)
    if isinstance(op, linalg.WinogradFilterTransform):
        result = passes.of_filter(source, sizes[2:])
    elif isinstance(op, linalg.WinogradInputTransform):
        result = passes.of_input(source, sizes[2:])
    else:
        result = passes.of_output(source, converted(rewriter, dest, element))
    return tensor.cast(rewriter, converted(rewriter, result, dest.type.element), dest.type)


class _Passes:
    """In each pass, the last loop is the sum, and the others run over the result."""

    def __init__(self, rewriter: Rewriter, op: linalg.WinogradTransform, element: Type) -> None:
        self.rewriter, self.element = rewriter, element
        self.sides, self.steps = tile_sides(op), tile_steps(op)
        self.left, self.right = (self._constant([[1]] if side == 1 else matrix_of(op)) for side in self.sides)

    def of_filter(self, source: Value, others: Sequence[Index]) -> Value:
        row, column, channel, filter, term = dims(5)
        zeros = self._zeros([self.sides[0], self.right.type.shape[1], *others])
        half = self._pass(self.left, row, source, [filter, term, column, channel], zeros)
        zeros = self._zeros([*self.sides, *others])
        return self._pass(self.right, column, half, [row, term, channel, filter], zeros)

    def of_input(self, source: Value, others: Sequence[Index]) -> Value:
        row, column, down, across, image, channel, term = dims(7)
        place = [image, down * self.steps[0] + term, across * self.steps[1] + column, channel]
        half = self._pass(self.left, row, source, place, self._zeros([*self.sides, *others]))
        place = [row, term, down, across, image, channel]
        return self._pass(self.right, column, half, place, self._zeros([*self.sides, *others]))

    def of_output(self, source: Value, dest: Value) -> Value:
        image, down, row, across, column, filter, term = dims(7)
        *counts, batch, filters = tensor.sizes(self.rewriter, source)[2:]
        leading = [batch, counts[0], self.steps[0], counts[1]]
        zeros = self._zeros([*leading, self.sides[1], filters])
        half = self._pass(self.left, row, source, [term, column, down, across, image, filter], zeros)
        groups = [[0], [1, 2], [3, 4], [5]]
        tiles = tensor.expand_shape(self.rewriter, dest, groups, [*leading, self.steps[1], filters])
        summed = self._pass(self.right, column, half, [image, down, row, across, term, filter], tiles)
        return tensor.collapse_shape(self.rewriter, summed, groups)

    def _constant(self, matrix: Sequence[Sequence[SupportsFloat]]) -> Value:
        type = ir.TensorType((len(matrix), len(matrix[0])), self.element)
        numbers = (float(number) for row in matrix for number in row)
        return self.rewriter.value(arith.Constant(ir.DenseElements.of(numbers, type)))

    def _zeros(self, sizes: Sequence[Index]) -> Value:
        zero = arith.constant(self.rewriter, 0.0, self.element)
        return linalg.fill(self.rewriter, zero, tensor.empty(self.rewriter, sizes, self.element)).result

    def _pass(self, matrix: Value, axis: Expr, source: Value, place: Sequence[Expr], init: Value) -> Value:
        rank = init.type.rank
        maps = [AffineMap(rank + 1, 0, results) for results in ([axis, dim(rank)], place, dims(rank))]
        iterators = [*[linalg.PARALLEL] * rank, linalg.REDUCTION]

        def multiply_add(inside: Rewriter, args: list[Value]) -> list[Value]:
            return [inside.value(arith.AddF(args[2], inside.value(arith.MulF(args[0], args[1]))))]

        return linalg.generic(self.rewriter, [matrix, source], [init], maps, iterators, multiply_add).result
