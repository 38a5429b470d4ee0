"""Builds a softmax's ops for one block of its axes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from tilery import ir
from tilery.affine import AffineMap
from tilery.analysis.reductions.rescalings import Rescaling, axes_through, behind_casts, users_of
from tilery.dialects import arith, linalg, tensor
from tilery.dialects import math as math_dialect
from tilery.ir import F32, Index, Type, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders.reordering import allow_reordered_accumulation
from tilery.transforms.structured.schedule_attributes import NUMBER
from tilery.transforms.sums.widening import resized
from tilery.transforms.tiling.interface import Box, Span, sizes_of, slice_of
from tilery.transforms.tiling.structured import StructuredTiling


class Block:
    """Ops are added in an order in which each comes after those whose results it reads."""

    def __init__(
        self, found: Rescaling, inside: Rewriter, axes: Box, sizes: Mapping[ir.Operation, list[Index]]
    ):
        """`sizes` are those of each member's loops."""
        self.found, self.inside = found, inside
        self.boxes = {op: [Span.whole(size) for size in own] for op, own in sizes.items()}
        for op, box in self.boxes.items():
            for axis, loop in found.loops[op].items():
                box[loop] = axes[axis]
        self.parts: dict[Value, Value] = {}  # for the members' results
        self.tiles: dict[ir.Operation, linalg.StructuredOp] = {}

    def place(self, op: linalg.StructuredOp) -> list[Span]:
        """Of the op's part, in its result."""
        return [self.boxes[op][loop] for loop in op.init_maps[0].positions]

    def add(self, op: linalg.StructuredOp, init: Value | None = None) -> Value:
        tiling, box = StructuredTiling(op), self.boxes[op]
        slices = tiling.input_slices(self.inside, box)
        inputs = [self.parts.get(behind_casts(value), part) for value, part in zip(op.inputs, slices)]
        tile = tiling.on_slices(
            self.inside, box, inputs, [init or self._spent_input(op) or self._own_init(op)]
        )
        for part in slices:
            if part.op is not None and part.op.parent is tile.parent:
                self.inside.erase_if_dead(part.op)
        tile.attrs.pop(NUMBER, None)
        if op in self.found.sums:
            allow_reordered_accumulation(tile)
        self.tiles[op], self.parts[op.result] = tile, tile.result
        return tile.result

    def subtract(self, shift: Value) -> None:
        """The ops that are added from now on take it for the maximum."""
        self.parts |= dict.fromkeys(self.found.tops, shift)

    def _spent_input(self, op: linalg.StructuredOp) -> Value | None:
        """One that the op is the last to read, and can overwrite: then just one block must fit the cache."""
        if op.init_args[0].users or op.reduction_dims:
            return None
        for value, map in zip([behind_casts(each) for each in op.inputs], op.input_maps):
            is_alike = map is op.init_maps[0] and value.type.element is op.result.type.element
            is_spent = all(
                user is op or user in self.tiles or user not in self.boxes for user in users_of(value)
            )
            if is_alike and is_spent and value.op in self.tiles and value not in self.found.tops:
                return self.parts[value]
        return None

    def _own_init(self, op: linalg.StructuredOp) -> Value:
        init, place = op.inits[0], self.place(op)
        fill = behind_casts(init).defined_by(linalg.Fill)
        if not fill and op.init_args[0].users:
            return slice_of(self.inside, init, place)
        empty = tensor.empty(self.inside, sizes_of(place), init.type.element)
        return linalg.fill(self.inside, fill.value, empty).result if fill and op.init_args[0].users else empty


def filled(rewriter: Rewriter, sizes: Sequence[Index], value: ir.Attribute) -> Value:
    scalar = rewriter.value(arith.Constant(value))
    return linalg.fill(rewriter, scalar, tensor.empty(rewriter, sizes, scalar.type)).result


def lowest_finite(type: Type) -> ir.Attribute:
    assert isinstance(type, ir.FloatType)
    return ir.FloatAttr(type.format.encode(-math.inf) - 1, type)


def shift_for(rewriter: Rewriter, maximum: Value) -> Value:
    """What the scores lose. It is finite even if they are all -inf, so that their weights are 0."""
    lowest = rewriter.value(arith.Constant(lowest_finite(maximum.type)))
    return rewriter.value(arith.Select(rewriter.value(arith.CmpF("olt", maximum, lowest)), lowest, maximum))


def factor_type(found: Rescaling) -> Type:
    types = [op.result.type.element for op in (found.maximum, *found.sums)]
    return max([F32, *types], key=lambda type: type.bits)


def conversion(rewriter: Rewriter, old_shift: Value, new_shift: Value, type: Type) -> Value:
    """The factor that brings a sum to another shift."""
    operands = [resized(rewriter, shift, type) for shift in (old_shift, new_shift)]
    return rewriter.value(math_dialect.Exp(rewriter.value(arith.SubF(*operands))))


def rescaled(rewriter: Rewriter, total: Value, factor: Value) -> Value:
    product = rewriter.value(arith.MulF(resized(rewriter, total, factor.type), factor))
    return resized(rewriter, product, total.type)


def row_map(found: Rescaling, op: linalg.StructuredOp) -> AffineMap:
    """From the dimensions of a sum to those of the maximum."""
    axes = axes_through(op.init_maps[0], found.loops[op])
    return AffineMap.projection(len(axes), [axes.index(axis) for axis in found.rows])
