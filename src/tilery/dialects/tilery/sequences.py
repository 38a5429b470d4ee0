"""The ops with which front ends take running totals, sort, and find the best few."""

from __future__ import annotations

from collections.abc import Iterator

from tilery.dialects import tm_tensor
from tilery.ir import DYNAMIC, I32, I64, Body


class Accumulate(tm_tensor.AlongDimension, name="tilery.accumulate"):
    """Running totals along a dimension, from its first element on. The body takes total and element."""

    format = f"`dimension` `(` $dimension `)` attr-dict {tm_tensor.OPERANDS_AND_BODY}"

    def equal_axes(self) -> Iterator[tuple[tm_tensor.Axis, tm_tensor.Axis]]:
        return (((0, dim), (1, dim)) for dim in range(self.rank))

    def _check_operands(self) -> None:
        self._check_counts([1], 1)
        self._check_dimension()
        element = self.inputs[0].type.element
        self._check_operand(1, self.rank, element)
        self._check_body([element, element], element)


class Argsort(tm_tensor.TensorOp, name="tilery.argsort"):
    """For each row, the positions of its least keys in order, as many as the init has columns.

    The body gives an element's key, a signed i32 or i64. Of equal keys the lower position comes first.
    """

    body = Body(terminator=tm_tensor.Yield.name, implicit=False)
    format = f"attr-dict {tm_tensor.OPERANDS_AND_BODY}"

    def equal_axes(self) -> Iterator[tuple[tm_tensor.Axis, tm_tensor.Axis]]:
        yield (0, 0), (1, 0)

    def _check_operands(self) -> None:
        self._check_counts([1], 1)
        self._check_operand(0, 2)
        length, count = (each.type.shape[1] for each in self.operands)
        if length != DYNAMIC and count > length:
            raise self.error(f"can't take {count} of the {length} elements of a row")
        is_long = [key.type for key in self.body.block.terminator.operands] == [I64]
        self._check_operand(1, 2, I64 if is_long and isinstance(self, SortKeys) else I32)
        self._check_body([self.inputs[0].type.element], I64 if is_long else I32)


class SortKeys(Argsort, name="tilery.sort_keys"):
    """For each row, its least keys in order. It is `tilery.argsort` without the cost of the positions."""
