"""The gradient of a convolution for its weights: a few results, each a sum over whole images."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.affine import Expr
from tilery.frontends.tensors.dtypes import DType, accumulation_dtype
from tilery.frontends.tensors.parts import pad
from tilery.frontends.tensors.products import contract
from tilery.frontends.tensors.reductions import reduce_sum
from tilery.frontends.tensors.sizes import Size, min_size, volume
from tilery.frontends.tensors.tensor import Tensor
from tilery.frontends.tensors.views import move_axis, reindex, reshape, stored, transpose

_FEWEST_LANES = 8  # fewer output channels wouldn't fill a vector
_PART_PLACES = 1024  # over which a part of the sum runs, so that its operands stay in the cache


def gradient_of_weights(
    images: Tensor,
    gradient: Tensor,
    window: Sequence[Size],
    strides: Sequence[int],
    padding: Sequence[tuple[Size, Size]],
    dilations: Sequence[int],
    groups: int = 1,
    dtype: DType | None = None,
) -> Tensor:
    """That of `convolve`, given the gradient of its result."""
    (batch, results, *lengths), rank = gradient.shape, len(window)
    inputs, outputs = images.shape[1] // groups, results // groups
    places, taps = ([f"{name}{i}" for i in range(rank)] for name in ("place", "tap"))

    def slid(at: Sequence[Expr], by: Sequence[Expr]) -> list[Expr]:
        return [i * step + k * gap for i, k, step, gap in zip(at, by, strides, dilations)]

    if groups != 1 or volume(window) == 1 or (isinstance(outputs, int) and outputs < _FEWEST_LANES):
        padded = pad(images, [(0, 0), (0, 0), *padding])
        windows = reindex(
            reshape(padded, [batch, groups, inputs, *padded.shape[2:]]),
            [batch, groups, inputs, *lengths, *window],
            lambda *at: [*at[:3], *slid(at[3:], at[3 + rank :])],
        )
        grouped = reshape(gradient, [batch, groups, outputs, *lengths])
        factors = [(windows, [*"ngc", *places, *taps]), (grouped, [*"ngf", *places])]
        return reshape(contract(factors, [*"gfc", *taps], dtype), [results, inputs, *window])

    # With the channels last this is a product. Its loops start with the parts of the batch and of the rows.
    steps = _part(batch, lengths, volume([*window, min_size(inputs, outputs)]))
    axes = list(zip((batch, lengths[0]), steps))
    loops = [
        *(whole // step if step else 1 for whole, step in axes),
        *(step or whole for whole, step in axes),
    ]
    loops += lengths[1:]

    def place(at: Sequence[Expr]) -> list[Expr]:
        return [at[0] * steps[0] + at[2], at[1] * steps[1] + at[3], *at[4 : 3 + rank]]

    windows = reindex(
        pad(move_axis(images, 1, -1), [(0, 0), *padding, (0, 0)]),
        [*loops, *window, inputs],
        lambda *at: [place(at)[0], *slid(place(at)[1:], at[3 + rank :]), at[-1]],
    )
    terms = reindex(stored(move_axis(gradient, 1, -1)), [*loops, results], lambda *at: [*place(at), at[-1]])
    factors = [(windows, [*"pqn", *places, *taps, "c"]), (terms, [*"pqn", *places, "f"])]
    dtype = dtype or images.dtype
    parts = contract(factors, [*"pq", *taps, *"cf"], accumulation_dtype(dtype))
    return transpose(reduce_sum(parts, [0, 1]).cast(dtype), [rank + 1, rank, *range(rank)])


def _part(batch: Size, lengths: Sequence[Size], least: Size) -> tuple[int, int]:
    """The images and the rows of a part, which divide those of the whole; 0 for all.

    With `least` places in each, the parts' results take no more memory than the images do.
    """
    plane, rows = volume(lengths), lengths[0]
    if not isinstance(least, int) or 0 in (batch, plane):
        return 0, 0
    if not isinstance(plane, int) or not isinstance(rows, int):
        return int(least <= _PART_PLACES), 0
    wanted = max(least, _PART_PLACES)
    if plane >= wanted:
        return 1, _least_divisor(rows, wanted * rows // plane)
    return _least_divisor(batch, wanted // plane) if isinstance(batch, int) else int(plane >= least), 0


def _least_divisor(number: int, least: int) -> int:
    """0 for the number itself."""
    return next((n for n in range(max(least, 1), number) if number % n == 0), 0)
