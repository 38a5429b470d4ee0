"""Rules for the operators that move elements."""

from __future__ import annotations

from tilery.dialects import tosa
from tilery.frontends import tensors as t
from tilery.frontends.tensors import Size, Tensor
from tilery.frontends.tosa.rules import dtype_of, lowers, only_element, with_sizes


@lowers(tosa.Concat)
def _concat(op: tosa.Concat, *parts: Tensor) -> Tensor:
    return t.concatenate(parts, op.axis)


@lowers(tosa.Pad)
def _pad(op: tosa.Pad, x: Tensor, value: Tensor) -> Tensor:
    return t.pad(x, op.widths, only_element(value))


@lowers(tosa.Reshape)
def _reshape(op: tosa.Reshape, x: Tensor) -> Tensor:
    return t.reshape(x, op.listed(op.shape))


@lowers(tosa.Reverse)
def _reverse(op: tosa.Reverse, x: Tensor) -> Tensor:
    return t.flip(x, [op.axis])


@lowers(tosa.Slice)
def _slice(op: tosa.Slice, x: Tensor) -> Tensor:
    starts = op.listed(op.start)
    axes = zip(x.shape, starts, op.listed(op.size))
    return t.extract_slice(
        x, starts, [whole - start if n == tosa.INFERRED else n for whole, start, n in axes]
    )


@lowers(tosa.Tile)
def _tile(op: tosa.Tile, x: Tensor) -> Tensor:
    pairs = list(zip(op.listed(op.multiples), x.shape))
    shape: list[Size] = []
    own_axes = []
    for count, size in pairs:
        shape += [size] if count == 1 else [count, size]
        own_axes.append(len(shape) - 1)
    repeated = t.reindex(x, shape, lambda *at: [at[axis] for axis in own_axes])
    return t.reshape(repeated, [count * size for count, size in pairs])


@lowers(tosa.Transpose)
def _transpose(op: tosa.Transpose, x: Tensor) -> Tensor:
    return t.transpose(x, op.perms)


def _batches(x: Tensor, indices: Tensor) -> list[Tensor | None]:
    return [t.expand_dims(t.arange(x.shape[0]), 1), with_sizes(indices, [x.shape[0], indices.shape[1]])]


@lowers(tosa.Gather)
def _gather(op: tosa.Gather, x: Tensor, indices: Tensor) -> Tensor:
    return t.index(x, _batches(x, indices))


@lowers(tosa.Scatter)
def _scatter(op: tosa.Scatter, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    return t.scatter(x, _batches(x, indices), with_sizes(updates, [x.shape[0], indices.shape[1], x.shape[2]]))


class _Samples:
    """Along one axis, each sample lies `fraction / unit` of the way from `before` to `after`."""

    def __init__(self, size: Size, unit: int, step: int, offset: int, border: int) -> None:
        places = t.arange(t.max_size(((size - 1) * unit - offset + border) // step + 1, 0)) * step + offset
        whole = t.floor_divide(places, unit)
        self.unit, self.fraction = unit, places - whole * unit
        self.before, self.after = (t.clamp(each, 0, size - 1) for each in (whole, whole + 1))

    def nearest(self) -> Tensor:
        return t.where(2 * self.fraction >= self.unit, self.after, self.before)

    def weighted(self, dtype: t.DType) -> list[tuple[Tensor, Tensor]]:
        """Integer weights add up to the unit, which scales the result."""
        if t.is_float(dtype):
            share = self.fraction.cast(dtype) / self.unit
            return [(self.before, 1 - share), (self.after, share)]
        return [
            (self.before, (self.unit - self.fraction).cast(dtype)),
            (self.after, self.fraction.cast(dtype)),
        ]


@lowers(tosa.Resize)
def _resize(op: tosa.Resize, x: Tensor) -> Tensor:
    def pixels(ys: Tensor, xs: Tensor) -> Tensor:
        return t.index(x, [None, t.expand_dims(ys, 1), xs])

    dtype = dtype_of(op.output)
    rows, columns = (_Samples(size, *sampling) for size, sampling in zip(x.shape[1:], op.samplings))
    if op.mode == "NEAREST_NEIGHBOR":
        return pixels(rows.nearest(), columns.nearest()).cast(dtype)
    wide, across = t.accumulation_dtype(dtype), []
    for ys, row_weight in rows.weighted(wide):
        left, right = (
            pixels(ys, xs).cast(wide) * t.expand_dims(weight, 1) for xs, weight in columns.weighted(wide)
        )
        across.append((left + right) * t.expand_dims(row_weight, 1, 2))
    return (across[0] + across[1]).cast(dtype)
