"""What goes along one axis in order: running totals and sorting."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilery.dialects import tm_tensor
from tilery.frontends.tensors.creation import iota
from tilery.frontends.tensors.dtypes import accumulation_dtype, element_type, is_float
from tilery.frontends.tensors.elementwise import isnan
from tilery.frontends.tensors.emission import Emitter
from tilery.frontends.tensors.nodes import ScalarFunction
from tilery.frontends.tensors.parts import narrow
from tilery.frontends.tensors.sizes import Size
from tilery.frontends.tensors.tensor import Tensor, opaque, spec_of, trace_scalars
from tilery.frontends.tensors.views import normalized_axis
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
        inits = [emitter.empty(x.shape, wide), emitter.empty(x.shape[:axis] + x.shape[axis + 1 :], wide)]
        op = tm_tensor.Scan([emitter.tensor(wide)], inits, axis, _body(emitter, body), True)
        return emitter.rewriter.insert(op).results[:1]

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

    def precedes(left: Tensor, right: Tensor, *_: Tensor) -> Tensor:
        return is_ordered_before(right, left) if descending else is_ordered_before(left, right)

    values, positions = sort_together([x, iota(x.shape, axis)], axis, precedes)
    return values, positions


def top_k(x: Tensor, count: Size, axis: int, largest: bool = True) -> tuple[Tensor, Tensor]:
    """The start of what `sort` gives."""
    values, positions = sort(x, axis, descending=largest)
    return narrow(values, axis, 0, count), narrow(positions, axis, 0, count)
