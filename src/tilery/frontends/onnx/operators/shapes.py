"""The same elements in other shapes: reshapes, joins, slices and padding."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, chain

from tilery.frontends import tensors as t
from tilery.frontends.onnx.broadcasting import as_scalar, common_shape, fitted, take_along_axes, with_shape
from tilery.frontends.onnx.contents import element_of
from tilery.frontends.onnx.operands import (
    Integers,
    by_axis,
    for_axes,
    is_absent,
    require,
    scalar,
    scalars,
    size,
    sizes,
)
from tilery.frontends.onnx.table import Value, chosen, lowers
from tilery.frontends.tensors import Tensor
from tilery.ir import Error

_LONGEST_STEP = 2**31  # that is compiled in; sums with longer ones might overflow


@lowers("Identity", takes=(object,))
def identity(x: Value) -> Value:
    return x


@lowers("Reshape")
def reshape(x: Tensor, shape: Integers, allowzero: int = 0) -> Tensor:
    given = scalars(shape)
    known = [element_of(each) for each in given]
    if None not in known:
        return t.reshape(x, [x.shape[i] if n == 0 and not allowzero else n for i, n in enumerate(known)])
    if not allowzero:
        given[: x.rank] = [t.where(t.equal(new, 0), old, new) for new, old in zip(given, x.shape)]
    others = math.prod((t.where(t.equal(each, -1), 1, each) for each in given), start=as_scalar(1))
    inferred = t.volume(x.shape) / t.maximum(others, 1)
    chosen_sizes = (t.where(t.equal(each, -1), inferred, each) for each in given)
    return t.reshape(x, [size(each, may_be_negative=False) for each in chosen_sizes])


@lowers("Flatten")
def flatten(x: Tensor, axis: int) -> Tensor:
    return t.reshape(x, [t.volume(x.shape[:axis]), t.volume(x.shape[axis:])])


@lowers("Squeeze")
def squeeze(x: Tensor, axes: Integers | None = None) -> Tensor:
    def squeezed(gone: list[int]) -> Tensor:
        shape = [1 if axis in gone else n for axis, n in enumerate(x.shape)]
        return t.squeeze(with_shape(x, shape, "an axis to remove has a size other than 1"), *gone)

    symbolic = [axis for axis, n in enumerate(x.shape) if not isinstance(n, int)]
    ones = [axis for axis, n in enumerate(x.shape) if n == 1]
    if axes is not None and not is_absent(axes):
        return for_axes(axes, x.rank, squeezed, sorted(ones + symbolic))
    for axis in symbolic:
        require(
            t.not_equal(as_scalar(x.shape[axis]), 1), "a symbolic size of 1 would change the result's rank"
        )
    return squeezed(ones)


@lowers("Unsqueeze")
def unsqueeze(x: Tensor, axes: Integers) -> Tensor:
    count = len(scalars(axes))

    def expanded(new: list[int]) -> Tensor:
        if len(new) != count:
            raise Error("an axis is repeated")
        return t.expand_dims(x, *new)

    return for_axes(axes, x.rank + count, expanded)


@lowers("Transpose")
def transpose(x: Tensor, perm: Sequence[int] | None = None) -> Tensor:
    return t.transpose(x, perm or range(x.rank)[::-1])


@lowers("Expand")
def expand(x: Tensor, shape: Tensor) -> Tensor:
    whole = common_shape(x.shape, sizes(shape))
    for wanted, got in zip(sizes(shape)[::-1], whole[::-1]):
        fits = t.equal(as_scalar(wanted), got) | t.equal(as_scalar(wanted), 1)
        require(fits, "the tensor doesn't broadcast with the shape")
    return t.broadcast_to(fitted(x, whole), whole)


@lowers("Tile")
def tile(x: Tensor, repeats: Tensor) -> Tensor:
    pairs = list(zip(sizes(repeats), x.shape, strict=True))
    copies = t.broadcast_to(t.expand_dims(x, *range(0, 2 * x.rank, 2)), list(chain(*pairs)))
    return t.reshape(copies, [count * n for count, n in pairs])


@lowers("DepthToSpace")
def depth_to_space(x: Tensor, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, channels, height, width = x.shape
    depth, side = channels // blocksize**2, blocksize
    split, order = chosen(
        "mode",
        mode,
        {"DCR": ([side, side, depth], [0, 3, 4, 1, 5, 2]), "CRD": ([depth, side, side], [0, 1, 4, 2, 5, 3])},
    )
    blocks = t.transpose(t.reshape(x, [batch, *split, height, width]), order)
    return t.reshape(blocks, [batch, depth, height * side, width * side])


@lowers("SpaceToDepth")
def space_to_depth(x: Tensor, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, channels, height, width = x.shape
    rows, columns, side = height // blocksize, width // blocksize, blocksize
    order = chosen("mode", mode, {"DCR": [0, 3, 5, 1, 2, 4], "CRD": [0, 1, 3, 5, 2, 4]})
    blocks = t.transpose(t.reshape(x, [batch, channels, rows, side, columns, side]), order)
    return t.reshape(blocks, [batch, channels * side * side, rows, columns])


@lowers("Concat")
def concat(*parts: Tensor, axis: int = 1) -> Tensor:
    return t.concatenate(parts, axis)


def pieces(x: Tensor, axis: int, lengths: Sequence[t.Size]) -> list[Tensor]:
    require(t.equal(as_scalar(sum(lengths)), x.shape[axis]), "the parts don't add up to the axis")
    return [t.narrow(x, axis, start, n) for start, n in zip(accumulate(lengths, initial=0), lengths)]


@lowers("Split")
def split(
    x: Tensor, split: Integers | None = None, *, outputs: int, axis: int = 0, num_outputs: int | None = None
) -> list[Tensor]:
    if split is not None and not is_absent(split):
        return pieces(x, axis, sizes(split))
    whole = x.shape[axis]
    if not num_outputs or t.exact_quotient(whole, num_outputs) is not None:
        return pieces(x, axis, [whole // (num_outputs or outputs)] * (num_outputs or outputs))
    length = t.ceildiv(whole, num_outputs)
    return pieces(x, axis, [length] * (num_outputs - 1) + [t.max_size(whole - length * (num_outputs - 1), 0)])


@lowers("Slice")
def slice_of(
    x: Tensor, starts: Integers, ends: Integers, axes: Integers | None = None, steps: Tensor | None = None
) -> Tensor:
    firsts = by_axis(scalars(starts), axes, [as_scalar(0)] * x.rank)
    lasts = by_axis(scalars(ends), axes, [as_scalar(n) for n in x.shape])
    strides = [as_scalar(1)] * x.rank
    strides = strides if steps is None else by_axis(scalars(steps), axes, strides)
    boxes: list[tuple[t.Size, t.Size, t.Size]] = []
    positions = {}
    for axis, (n, *ends_given, step) in enumerate(zip(x.shape, firsts, lasts, strides)):
        start, end = (t.where(each < 0, each + n, each) for each in ends_given)
        if isinstance(stride := element_of(step), int) and 0 < stride <= _LONGEST_STEP:
            first, last = (size(t.clamp(each, 0, n), may_be_negative=False) for each in (start, end))
            boxes.append((first, t.ceildiv(t.max_size(last - first, 0), stride), stride))
        else:
            boxes.append((0, n, 1))
            positions[axis] = _stepping(n, start, end, step)
    return take_along_axes(t.extract_slice(x, *([box[i] for box in boxes] for i in range(3))), positions)


def _stepping(n: t.Size, start: Tensor, end: Tensor, step: Tensor) -> Tensor:
    """The positions of a slice that may go backwards."""
    require(t.not_equal(step, 0), "the step of a slice is 0")
    is_back = step < 0
    top = n - is_back.cast(t.I64)
    start, end = t.clamp(start, 0, top), t.clamp(end, -is_back.cast(t.I64), top)
    span = t.where(is_back, start - end, end - start)
    count = t.where(span > 0, t.absolute((span - 1) / step) + 1, 0)
    return start + t.arange(size(count, may_be_negative=False)) * step


def reflected(positions: Tensor, n: t.Size) -> Tensor:
    """Mirrored at the first and the last element, as often as it takes."""
    period = t.max_size(2 * n - 2, 1)
    within = t.remainder(positions, period)
    return t.minimum(within, period - within)


_PADDINGS: dict[str, Callable[[Tensor, t.Size], Tensor] | None] = {
    "constant": None,
    "edge": lambda positions, n: t.clamp(positions, 0, n - 1),
    "reflect": reflected,
    "wrap": t.remainder,
}


@lowers("Pad")
def pad(
    x: Tensor, pads: Integers, value: Tensor | float | None = None, axes: Tensor | None = None, *, mode: str
) -> Tensor:
    given, zeros = scalars(pads), [as_scalar(0)] * x.rank
    half = len(given) // 2
    lows, highs = ([size(n) for n in by_axis(side, axes, zeros)] for side in (given[:half], given[half:]))
    cuts = [(t.max_size(-low, 0), t.max_size(-high, 0)) for low, high in zip(lows, highs)]
    widths = [(t.max_size(low, 0), t.max_size(high, 0)) for low, high in zip(lows, highs)]

    def cut(whole: Tensor) -> Tensor:
        return t.extract_slice(
            whole, [low for low, _ in cuts], [n - sum(c) for n, c in zip(whole.shape, cuts)]
        )

    if (source := chosen("mode", mode, _PADDINGS)) is None:
        return cut(t.pad(x, widths, scalar(0 if value is None else value, x.dtype)))
    kept = cut(x)
    positions = {
        axis: source(t.arange(low + n + high) - low, n)
        for axis, (n, (low, high)) in enumerate(zip(kept.shape, widths))
        if (low, high) != (0, 0)
    }
    return take_along_axes(kept, positions)
