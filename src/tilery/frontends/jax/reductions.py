"""Reductions, products of arrays, running totals and sorting."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tilery.frontends import tensors as t
from tilery.frontends.jax.elementwise import total_order
from tilery.frontends.jax.table import ROWS, dtype_of, evaluate, integers, lowers
from tilery.frontends.tensors import Tensor

Combine = Callable[[Tensor, Tensor], Tensor]


def _plain(reduction: Callable[..., Tensor], x: Tensor, *, axes: Sequence[int], **_: Any) -> Tensor:
    return reduction(x, integers(axes))


def _bitwise(combine: Combine, start: int, x: Tensor, axes: Sequence[int]) -> Tensor:
    return t.reduce([x], axes, [t.as_tensor(start, x.dtype)], lambda a, b: [combine(a, b)])[0]


def _running(combine: Combine, x: Tensor, *, axis: int, reverse: bool, **_: Any) -> Tensor:
    flipped = [axis] if reverse else []
    return t.flip(t.scan(t.flip(x, flipped), axis, combine), flipped)


_REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "sum": t.reduce_sum,
    "prod": t.reduce_product,
    "max": t.reduce_max,
    "min": t.reduce_min,
    "and": partial(_bitwise, operator.and_, -1),
    "or": partial(_bitwise, operator.or_, 0),
    "xor": partial(_bitwise, operator.xor, 0),
}
_RUNNING: dict[str, Combine] = {
    "sum": operator.add,
    "prod": operator.mul,
    "max": t.maximum,
    "min": t.minimum,
    "logsumexp": t.log_add_exp,
}
ROWS.update({f"reduce_{name}": partial(_plain, each) for name, each in _REDUCTIONS.items()})
ROWS.update({f"cum{name}": partial(_running, each) for name, each in _RUNNING.items()})
ROWS["argmax"] = lambda x, *, axes, **_: t.argmax(x, int(axes[0]))[1]
ROWS["argmin"] = lambda x, *, axes, **_: t.argmin(x, int(axes[0]))[1]


def reduce_by(
    jaxpr: Any, terms: Sequence[Tensor], starts: Sequence[Tensor], axes: Sequence[int]
) -> list[Tensor]:
    return t.reduce(terms, axes, starts, lambda *scalars: evaluate(jaxpr, scalars))


@lowers("reduce")
def reduce(*operands: Tensor, jaxpr: Any, dimensions: Sequence[int], **_: Any) -> list[Tensor]:
    count = len(operands) // 2
    return reduce_by(jaxpr, operands[:count], operands[count:], integers(dimensions))


def product_dtype(a: Tensor, b: Tensor, out: Any) -> t.DType:
    """That in which they are multiplied: the result's, unless an operand is a wider float."""
    wanted = dtype_of(out.dtype)
    floats = [each for each in (wanted, a.dtype, b.dtype) if t.is_float(each)]
    return max(floats, key=lambda each: each.itemsize) if floats else wanted


@lowers("dot_general")
def dot_general(a: Tensor, b: Tensor, *, dimension_numbers: Any, out: Any, **_: Any) -> Tensor:
    (left, right), (left_batch, right_batch) = (map(integers, each) for each in dimension_numbers)
    shared = dict(zip([*right, *right_batch], [*left, *left_batch]))
    labels = [shared.get(axis, a.rank + axis) for axis in range(b.rank)]
    free = [label for label in (*range(a.rank), *labels) if label not in shared.values()]
    return t.contract([(a, range(a.rank)), (b, labels)], [*left_batch, *free], product_dtype(a, b, out))


@lowers("sort")
def sort(*operands: Tensor, dimension: int, num_keys: int, **_: Any) -> list[Tensor]:
    if num_keys == 1:
        keys, order = t.sort(operands[0], dimension)
        return [keys, *(t.gather(x, t.positions_along(order, dimension)) for x in operands[1:])]

    def precedes(*pairs: Tensor) -> Tensor:
        result = t.as_tensor(False, t.BOOL)
        for left, right in reversed(list(zip(pairs[::2], pairs[1::2]))[:num_keys]):
            result = t.is_ordered_before(left, right) | (~t.is_ordered_before(right, left) & result)
        return result

    return t.sort_together(operands, dimension, precedes)


def _top(x: Tensor, count: int, axis: int, *, largest: bool) -> list[Tensor]:
    order = t.top_k(total_order(x), count, axis, largest)[1]
    return [t.gather(x, t.positions_along(order, axis)), order]


@lowers("top_k")
def top_k(x: Tensor, *, k: int, axis: int = -1, **_: Any) -> list[Tensor]:
    return _top(x, k, axis, largest=True)


@lowers("approx_top_k")
def approx_top_k(x: Tensor, *, reduction_dimension: int, is_max_k: bool, out: Any, **_: Any) -> list[Tensor]:
    return _top(x, out.shape[reduction_dimension], reduction_dimension, largest=is_max_k)
