"""Boxes of a tensor: taking and replacing them, padding and joining."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.dialects import tensor
from tilery.frontends.tensors.creation import full
from tilery.frontends.tensors.emission import Emitter, tensor_type
from tilery.frontends.tensors.sizes import Size, ceildiv, max_size, min_size
from tilery.frontends.tensors.tensor import Operand, Tensor, alike, as_tensor, opaque, spec_of
from tilery.frontends.tensors.views import expand_dims, normalized_axis, squeeze
from tilery.ir import Error, Value


def extract_slice(
    x: Tensor, offsets: Sequence[Size], sizes: Sequence[Size], strides: Sequence[Size] | None = None
) -> Tensor:
    """Strides are positive. A box that reaches outside is a fault."""
    steps = strides or [1] * x.rank
    if tuple(sizes) == x.shape and all(each == 0 for each in offsets) and all(each == 1 for each in steps):
        return x
    if 0 in sizes:
        return full(sizes, 0, x.dtype)

    def build(emitter: Emitter) -> list[Value]:
        lists = map(emitter.sizes, (offsets, sizes, steps))
        return [tensor.extract_slice(emitter.rewriter, emitter.tensor(x), *lists)]  # type: ignore[arg-type]

    return opaque("slice", [x], [(sizes, x.dtype)], build, offsets=offsets, strides=steps)[0]


def insert_slice(
    whole: Tensor, part: Tensor, offsets: Sequence[Size], strides: Sequence[Size] | None = None
) -> Tensor:
    alike(whole, part)
    steps = strides or [1] * whole.rank
    if 0 in part.shape:
        return whole
    if part.shape == whole.shape and all(each == 0 for each in offsets):
        return part

    def build(emitter: Emitter) -> list[Value]:
        lists = map(emitter.sizes, (offsets, part.shape, steps))
        return [tensor.insert_slice(emitter.rewriter, emitter.tensor(part), emitter.tensor(whole), *lists)]

    return opaque("insert_slice", [whole, part], [spec_of(whole)], build)[0]


def replaced(items: Sequence[Size], axis: int, item: Size) -> list[Size]:
    result = list(items)
    result[axis] = item
    return result


def narrow(x: Tensor, axis: int, start: Size, length: Size, step: Size = 1) -> Tensor:
    axis = normalized_axis(axis, x.rank)
    offsets, strides = replaced([0] * x.rank, axis, start), replaced([1] * x.rank, axis, step)
    return extract_slice(x, offsets, replaced(x.shape, axis, length), strides)


def select(x: Tensor, axis: int, position: Size) -> Tensor:
    """Drops the axis. A negative constant counts from the end."""
    start = position + x.shape[axis] if isinstance(position, int) and position < 0 else position
    return squeeze(narrow(x, axis, start, 1), axis)


def slice_bounds(size: Size, start: Size | None, stop: Size | None, step: int = 1) -> tuple[Size, Size]:
    """The offset and the length of a Python slice with a positive step. Only constants count from the end."""

    def clamped(end: Size) -> Size:
        if isinstance(end, int) and end < 0:
            return max_size(size + end, 0)
        return min_size(max_size(end, 0), size)

    first = 0 if start is None else clamped(start)
    last = size if stop is None else clamped(stop)
    return first, ceildiv(max_size(last - first, 0), step)


def pad(
    x: Tensor, widths: Sequence[tuple[Size, Size]], value: Operand = 0, between: Sequence[int] | None = None
) -> Tensor:
    """Widths before and after each axis, of which negative constants cut. `between` go between elements."""
    filler = as_tensor(value, x.dtype)
    if between and any(between):
        spread = [max_size(n + (n - 1) * gap, 0) for n, gap in zip(x.shape, between)]
        x = insert_slice(full(spread, filler, x.dtype), x, [0] * x.rank, [gap + 1 for gap in between])
    cuts = [[max(-n, 0) if isinstance(n, int) else 0 for n in pair] for pair in widths]
    lows, highs = ([pair[side] + cut[side] for pair, cut in zip(widths, cuts)] for side in (0, 1))
    shape = [n + low + high for n, low, high in zip(x.shape, lows, highs, strict=True)]
    padded = x
    if 0 in x.shape:
        padded = full(shape, filler, x.dtype)
    elif tuple(shape) != x.shape:

        def build(emitter: Emitter) -> list[Value]:
            sides, type = (emitter.sizes(lows), emitter.sizes(highs)), tensor_type(padded)
            return [
                tensor.pad(emitter.rewriter, emitter.tensor(x), *sides, emitter.scalar(filler), type=type)
            ]

        (padded,) = opaque("pad", [x, filler], [(shape, x.dtype)], build, lows=lows, highs=highs)
    return extract_slice(padded, [cut[0] for cut in cuts], [n - sum(cut) for n, cut in zip(shape, cuts)])


def concatenate(parts: Sequence[Tensor], axis: int) -> Tensor:
    first = alike(*parts)[0]
    axis = normalized_axis(axis, first.rank)
    for part in parts:
        others = zip(
            replaced(first.shape, axis, 0), replaced(part.shape, axis, 0) if part.rank > axis else ()
        )
        if part.rank != first.rank or any(a != b and isinstance(a + b, int) for a, b in others):
            raise Error(f"can't join the shapes {list(first.shape)} and {list(part.shape)} along axis {axis}")
    kept = [part for part in parts if part.shape[axis] != 0] or [first]
    if len(kept) == 1:
        return kept[0]
    shape = replaced(first.shape, axis, sum(part.shape[axis] for part in kept))

    def build(emitter: Emitter) -> list[Value]:
        return [emitter.rewriter.value(tensor.Concat(axis, [emitter.tensor(part) for part in kept]))]

    return opaque("concatenate", kept, [(shape, first.dtype)], build, axis=axis)[0]


def stack(parts: Sequence[Tensor], axis: int) -> Tensor:
    return concatenate([expand_dims(part, axis) for part in parts], axis)
