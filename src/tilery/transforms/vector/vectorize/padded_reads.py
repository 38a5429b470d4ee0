"""Reads a tile of a table that is taken to be padded all round, by masking the lanes that lie outside."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

from tilery.affine import Linear
from tilery.dialects import affine, arith, bounds, tensor, vector
from tilery.dialects.bounds.solver import constant, key_of
from tilery.ir import I1, Index, Value, VectorType
from tilery.transforms.vector.vectorize.space import Ramp, Space

_LONGEST_STRIDE = 8  # up to which a row is read whole, and the lanes are picked from it


class PaddedReads:
    """Row by row, so that most rows are proved to be inside, and the taps of a window share them."""

    def __init__(self, space: Space) -> None:
        self.space, self.rewriter, self.facts = space, space.rewriter, bounds.Facts()
        self._rows: dict[object, Value] = {}

    def read(
        self, table: Value, ramps: Sequence[Ramp], limits: Sequence[Index | None], padding: Value
    ) -> Value | None:
        """None unless the lanes of one loop step evenly along the table's rows."""
        space, rewriter, (*outer, last) = self.space, self.rewriter, ramps
        across = sorted({loop for ramp in outer for loop in ramp.steps})
        if len(last.steps) != 1:
            return None
        ((along, stride),) = last.steps.items()
        if along in across or not 0 < stride <= _LONGEST_STRIDE:
            return None
        ends = [tensor.dim(rewriter, table, d) if limit is None else limit for d, limit in enumerate(limits)]
        count, column = space.lanes[along][0], self.facts.of(last.first)
        phase = column.constant % stride
        rows = rewriter.value(vector.Broadcast(padding, result=space.type(padding.type, [*across, along])))
        for place in product(*(range(space.lanes[loop][0]) for loop in across)):
            shifts = [sum(ramp.steps.get(loop, 0) * i for loop, i in zip(across, place)) for ramp in outer]
            start = list(zip((ramp.first for ramp in ramps), [*shifts, -phase]))
            row = self._row(table, start, ends, count * stride, padding)
            if stride > 1:
                row = rewriter.value(vector.ShapeCast(row, result=VectorType((count, stride), padding.type)))
                row = rewriter.value(vector.ExtractStridedSlice(row, [0, phase], [count, 1], [1, 1]))
            row = vector.shape_cast(rewriter, row, VectorType((count,), padding.type))
            rows = vector.insert(rewriter, row, rows, place) if across else row
        return vector.spread(rewriter, rows, [*across, along], space.lanes)

    def _row(
        self,
        table: Value,
        start: Sequence[tuple[Value, int]],
        ends: Sequence[Index],
        length: int,
        padding: Value,
    ) -> Value:
        """Each index of the start is a value plus a number."""
        forms = [self.facts.of(value).plus(constant(shift)) for value, shift in start]
        key = table, padding, length, tuple(ends), tuple(map(key_of, forms))
        if key not in self._rows:
            rewriter, first = self.rewriter, [affine.add(self.rewriter, *pair) for pair in start]
            type = VectorType((*[1] * (len(first) - 1), length), padding.type)
            mask = self._mask(first, forms, ends, type)
            self._rows[key] = vector.transfer_read(rewriter, table, type, first, padding=padding, mask=mask)
        return self._rows[key]

    def _mask(
        self, first: Sequence[Index], forms: Sequence[Linear], ends: Sequence[Index], type: VectorType
    ) -> Value | None:
        rewriter, facts = self.rewriter, self.facts
        starts_inside = [facts.least(form) >= 0 for form in forms]
        ends_inside = [
            facts.least(facts.of(end).minus(form)) >= size for form, end, size in zip(forms, ends, type.shape)
        ]
        if all(starts_inside + ends_inside):
            return None
        sizes: list[Index] = list(type.shape)
        for d, (index, end) in enumerate(zip(first[:-1], ends)):
            if not (starts_inside[d] and ends_inside[d]):
                is_inside = arith.compare(rewriter, "ult", index, end)
                sizes[d] = rewriter.value(arith.Select(is_inside, *arith.as_values(rewriter, [1, 0])))
        if not ends_inside[-1]:
            sizes[-1] = affine.sub(rewriter, ends[-1], first[-1])
        mask = vector.create_mask(rewriter, sizes, type)
        if starts_inside[-1]:
            return mask
        before = vector.create_mask(rewriter, [*type.shape[:-1], affine.sub(rewriter, 0, first[-1])], type)
        after = rewriter.value(arith.XOrI(before, arith.constant(rewriter, 1, type.with_element(I1))))
        return rewriter.value(arith.AndI(mask, after))
