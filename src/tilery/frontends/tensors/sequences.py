"""What goes along one axis in order: running totals and sorting."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilery.dialects import tm_tensor
from tilery.dialects.tilery import Accumulate, Argsort, SortKeys
from tilery.frontends.tensors.dtypes import (
    I32,
    I64,
    accumulation_dtype,
    element_type,
    highest,
    is_float,
    is_unsigned,
    lowest,
)
from tilery.frontends.tensors.elementwise import bitcast, isnan, where
from tilery.frontends.tensors.emission import Emitter
from tilery.frontends.tensors.indexing import gather, positions_along
from tilery.frontends.tensors.nodes import ScalarFunction
from tilery.frontends.tensors.sizes import Size, volume
from tilery.frontends.tensors.tensor import Tensor, opaque, spec_of, trace_scalars
from tilery.frontends.tensors.views import normalized_axis, reshape, swap_axes
from tilery.ir import Block, Value


def _body(emitter: Emitter, function: ScalarFunction) -> Block:
    block = Block(element_type(each.dtype) for each in function.parameters)
    write, inside = emitter.scalar_function(function), emitter.rewriter.at_end(block)
    inside.insert(tm_tensor.Yield(write(inside, *block.args)))
    return block


def scan(x: Tensor, axis: int, combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """The running totals, from the first element on. `combine(total, element)` must be associative."""
    axis = normalized_axis(axis, x.rank)
    wide = x.cast(accumulation_dtype(x.dtype))
    body = trace_scalars(lambda total, term: [combine(total, term)], [wide.dtype] * 2)

    def build(emitter: Emitter) -> Sequence[Value]:
        op = Accumulate([emitter.tensor(wide)], [emitter.empty(x.shape, wide)], axis, _body(emitter, body))
        return emitter.rewriter.insert(op).results

    return opaque("scan", [wide, *body.captured], [spec_of(wide)], build)[0].cast(x.dtype)


def cumsum(x: Tensor, axis: int) -> Tensor:
    return scan(x, axis, lambda total, term: total + term)


def cumprod(x: Tensor, axis: int) -> Tensor:
    return scan(x, axis, lambda total, term: total * term)


def sort_together(tensors: Sequence[Tensor], axis: int, precedes: Callable[..., Tensor]) -> list[Tensor]:
    """Stable. `precedes` takes the left and the right element of each tensor in turn, and is strict."""
    axis = normalized_axis(axis, tensors[0].rank)
    body = trace_scalars(lambda *pairs: [precedes(*pairs)], [x.dtype for x in tensors for _ in range(2)])

    def build(emitter: Emitter) -> Sequence[Value]:
        op = tm_tensor.Sort([], [emitter.tensor(x) for x in tensors], axis, _body(emitter, body))
        return emitter.rewriter.insert(op).results

    return opaque("sort", [*tensors, *body.captured], map(spec_of, tensors), build)


def is_ordered_before(left: Tensor, right: Tensor) -> Tensor:
    """As `<`, but NaN is the largest."""
    return (left < right) | (isnan(right) & ~isnan(left)) if is_float(left.dtype) else left < right


def sort(x: Tensor, axis: int, descending: bool = False) -> tuple[Tensor, Tensor]:
    """The elements in order and their positions as int64. NaN is the largest, and ties keep their order."""
    return top_k(x, x.shape[normalized_axis(axis, x.rank)], axis, largest=descending)


def top_k(x: Tensor, count: Size, axis: int, largest: bool = True) -> tuple[Tensor, Tensor]:
    """The start of what `sort` gives."""
    turned = swap_axes(x, axis, -1)
    *others, length = turned.shape
    rows = reshape(turned, [volume(others), length])
    body = trace_scalars(lambda element: [_key(element, largest)], [x.dtype])

    def build(emitter: Emitter) -> Sequence[Value]:
        init = emitter.empty(order.shape, order)
        return emitter.rewriter.insert(Argsort([emitter.tensor(rows)], [init], _body(emitter, body))).results

    (order,) = opaque("argsort", [rows, *body.captured], [((rows.shape[0], count), I32)], build)
    values = gather(rows, positions_along(order, 1))
    values, positions = (swap_axes(reshape(y, [*others, count]), axis, -1) for y in (values, order.cast(I64)))
    return values, positions


def sorted_values(x: Tensor, count: Size, axis: int) -> Tensor:
    """The least `count` elements in order, faster than `top_k` gives them. -0.0 comes before 0.0."""
    turned = swap_axes(x, axis, -1)
    *others, length = turned.shape
    rows = reshape(turned, [volume(others), length])
    wide, integer = accumulation_dtype(x.dtype), I64 if x.dtype.itemsize == 8 else I32

    def mirrored(bits: Tensor) -> Tensor:
        """From an element's bits to a signed key, and back."""
        if is_float(x.dtype):
            return where(bits < 0, bits ^ highest(integer), bits)
        return bits ^ lowest(integer) if is_unsigned(x.dtype) else bits

    def key(element: Tensor) -> list[Tensor]:
        if not is_float(x.dtype):
            return [mirrored(element.cast(integer))]
        return [where(isnan(element), highest(integer), mirrored(bitcast(element.cast(wide), integer)))]

    body = trace_scalars(key, [x.dtype])

    def build(emitter: Emitter) -> Sequence[Value]:
        init = emitter.empty(keys.shape, keys)
        return emitter.rewriter.insert(SortKeys([emitter.tensor(rows)], [init], _body(emitter, body))).results

    (keys,) = opaque("sort_keys", [rows, *body.captured], [((rows.shape[0], count), integer)], build)
    values = bitcast(mirrored(keys), wide) if is_float(x.dtype) else mirrored(keys)
    return swap_axes(reshape(values.cast(x.dtype), [*others, count]), axis, -1)


def _key(x: Tensor, descending: bool) -> Tensor:
    """A signed integer that is in the order of the elements. The two zeros tie, as do all NaNs."""
    integer = I64 if x.dtype.itemsize == 8 else I32
    if not is_float(x.dtype):
        is_wrapped = is_unsigned(x.dtype) and x.dtype.itemsize == integer.itemsize
        key = x.cast(integer) ^ lowest(integer) if is_wrapped else x.cast(integer)
        return ~key if descending else key
    wide = x.cast(accumulation_dtype(x.dtype))
    bits = bitcast(wide, integer)
    magnitude = bits & highest(integer)
    key = where(bits >= 0 if descending else bits < 0, -magnitude, magnitude)
    return where(isnan(wide), -highest(integer) if descending else highest(integer), key)
