"""Rules for products, convolutions, pools and Fourier transforms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import tau

from tilery.dialects import tosa
from tilery.frontends import tensors as t
from tilery.frontends.tensors import DType, Operand, Size, Tensor
from tilery.frontends.tosa.arithmetic import bits_of, extreme, identity_of_extreme, saturated, scaled
from tilery.frontends.tosa.rules import (
    dtype_of,
    is_zero,
    lowers,
    only_element,
    stored,
    stretched_together,
    with_sizes,
)


def _centred(x: Tensor, zero: Tensor) -> Tensor:
    """TOSA's floats have no zero points. Narrow differences keep the processor's dot products in reach."""
    if t.is_float(x.dtype) or is_zero(zero):
        return x
    wide = t.I16 if x.dtype.itemsize == 1 else t.I64
    return x.cast(wide) - only_element(zero).cast(wide)


def _less_zero_point(total: Tensor, zero: Tensor, weight_sums: Callable[[], Tensor]) -> Tensor:
    """Makes a sum of `x * w` that of `(x - zero) * w`, so that the product itself is of the raw integers."""
    if t.is_float(total.dtype) or is_zero(zero):
        return total
    return total - only_element(zero).cast(total.dtype) * weight_sums()


@lowers(tosa.Matmul)
def _matmul(op: tosa.Matmul, a: Tensor, b: Tensor, a_zero: Tensor, b_zero: Tensor) -> Tensor:
    dtype, b = dtype_of(op.output), _centred(b, b_zero)
    total = t.contract([(a, "bik"), (b, "bkj")], "bij", dtype)
    return _less_zero_point(total, a_zero, lambda: t.reduce_sum(b.cast(dtype), 1, keepdims=True))


def _windows(
    x: Tensor,
    sizes: Sequence[Size],
    pad: Sequence[int],
    filler: Operand,
    strides: Sequence[int],
    dilations: Sequence[int] | None = None,
) -> Tensor:
    """(batch, *places, *taps, channels)."""
    padded = t.pad(x, [(0, 0), *zip(pad[::2], pad[1::2]), (0, 0)], filler)
    return t.move_axis(t.sliding_windows(t.move_axis(padded, -1, 1), sizes, strides, dilations), 1, -1)


def _convolved(
    op: tosa.SlidingConvolution, x: Tensor, zero: Tensor, weight: Tensor, labels: str, channels: str
) -> Tensor:
    """`labels` name the weight's axes: some of "dhw" for the taps, and "c" for the input's channels."""
    dtype, taps = t.accumulation_dtype(dtype_of(op.output)), "dhw"[-len(op.stride) :]
    sizes = [weight.shape[labels.index(tap)] for tap in taps]
    windows = _windows(
        x, sizes, op.pad, 0 if t.is_float(x.dtype) else only_element(zero), op.stride, op.dilation
    )
    total = t.contract(
        [(windows, f"n{taps.upper()}{taps}c"), (weight, labels)], f"n{taps.upper()}{channels}", dtype
    )
    summed = [axis for axis, label in enumerate(labels) if label not in channels]
    return _less_zero_point(total, zero, lambda: t.reduce_sum(weight.cast(dtype), summed))


def _with_bias(op: tosa.Convolution, total: Tensor, bias: Tensor) -> Tensor:
    if bias.shape != (1,):
        bias = stretched_together(bias, t.full(total.shape[-1:], 0, bias.dtype))[0]
    return (total + bias.cast(total.dtype)).cast(dtype_of(op.output))


@lowers(tosa.Conv2D, tosa.Conv3D)
def _convolve(
    op: tosa.SlidingConvolution, x: Tensor, weight: Tensor, bias: Tensor, zero: Tensor, weight_zero: Tensor
) -> Tensor:
    labels = "fhwc" if isinstance(op, tosa.Conv2D) else "fdhwc"
    return _with_bias(op, _convolved(op, x, zero, _centred(weight, weight_zero), labels, "f"), bias)


def convolve_with_filters_last(
    op: tosa.Conv2D, x: Tensor, weight: Tensor, bias: Tensor, zero: Tensor, weight_zero: Tensor
) -> Tensor:
    moved = t.move_axis(_centred(weight, weight_zero), 0, -1)
    return _with_bias(op, _convolved(op, x, zero, stored(moved, moved.shape), "hwcf", "f"), bias)


@lowers(tosa.DepthwiseConv2D)
def _depthwise(
    op: tosa.DepthwiseConv2D, x: Tensor, weight: Tensor, bias: Tensor, zero: Tensor, weight_zero: Tensor
) -> Tensor:
    weight = _centred(weight, weight_zero)
    if weight.shape[-1] == 1:
        return _with_bias(op, _convolved(op, x, zero, t.squeeze(weight, -1), "hwc", "c"), bias)
    total = _convolved(op, x, zero, weight, "hwcm", "cm")
    return _with_bias(op, t.reshape(total, [*total.shape[:3], total.shape[3] * total.shape[4]]), bias)


@lowers(tosa.TransposeConv2D)
def _transposed(
    op: tosa.TransposeConv2D, x: Tensor, weight: Tensor, bias: Tensor, zero: Tensor, weight_zero: Tensor
) -> Tensor:
    images, weights = t.move_axis(_centred(x, zero), -1, 1), t.move_axis(_centred(weight, weight_zero), -1, 0)
    cuts = [(-low, -high) for low, high in zip(op.out_pad[::2], op.out_pad[1::2])]
    dtype = t.accumulation_dtype(dtype_of(op.output))
    total = t.convolve_transposed(images, weights, op.stride, cuts, (1, 1), dtype=dtype)
    return _with_bias(op, t.move_axis(total, 1, -1), bias)


@lowers(tosa.MaxPool2D)
def _max_pool(op: tosa.MaxPool2D, x: Tensor) -> Tensor:
    filler = identity_of_extreme(x.dtype, op.nan_mode, is_max=True)
    return extreme(_windows(x, op.kernel, op.pad, filler, op.stride), [3, 4], op.nan_mode, is_max=True)


def _pixels_in_windows(op: tosa.Pool, axis: int, size: Size, places: Size) -> Tensor:
    if not any(op.pad[2 * axis : 2 * axis + 2]):
        return t.full([1], op.kernel[axis], t.I64)
    starts = t.arange(places) * op.stride[axis] - op.pad[2 * axis]
    return t.minimum(starts + op.kernel[axis], size) - t.maximum(starts, 0)


@lowers(tosa.AvgPool2D)
def _average_pool(op: tosa.AvgPool2D, x: Tensor, zero: Tensor, output_zero: Tensor) -> Tensor:
    wide = t.accumulation_dtype(x.dtype) if t.is_float(x.dtype) else t.I32
    total = t.reduce_sum(_windows(x, op.kernel, op.pad, 0, op.stride).cast(wide), [3, 4])
    rows, columns = (_pixels_in_windows(op, i, x.shape[i + 1], total.shape[i + 1]) for i in range(2))
    count = t.expand_dims(rows, 1, 2) * t.expand_dims(columns, 1)
    if t.is_float(wide):
        return (total / count.cast(wide)).cast(x.dtype)
    # TOSA divides by multiplying with a reciprocal of 31 bits.
    magnitude = 64 - t.count_leading_zeros(count - 1)
    reciprocal = t.shift_left(2**30 + 1, magnitude) / count
    mean = scaled(total.cast(t.I64) - count * only_element(zero).cast(t.I64), reciprocal, 30 + magnitude)
    return saturated(mean + only_element(output_zero).cast(t.I64), x.dtype, bits_of(op.output))


def _waves(size: Size, count: Size, sign: int, dtype: DType) -> tuple[Tensor, Tensor]:
    """The real and imaginary parts of `exp(sign * 2 pi i * position * frequency / size)`."""
    turns = t.fmod(t.expand_dims(t.arange(size), 1) * t.arange(count), size)
    angles = turns.cast(t.F64) * (sign * tau / t.as_tensor(size, t.F64))
    return t.cos(angles).cast(dtype), t.sin(angles).cast(dtype)


@lowers(tosa.Fft2D, tosa.Rfft2D)
def _fourier(op: tosa.FourierTransform, real: Tensor, imaginary: Tensor | None = None) -> list[Tensor]:
    """As products with matrices, along the rows and then the columns."""
    (_, height, width), dtype = real.shape, t.accumulation_dtype(real.dtype)
    sign = 1 if isinstance(op, tosa.Fft2D) and op.inverse else -1
    cos, sin = _waves(width, width // 2 + 1 if imaginary is None else width, sign, dtype)
    a, b = t.matmul(real, cos, dtype), t.matmul(real, sin, dtype)
    if imaginary is not None:
        imaginary = with_sizes(imaginary, real.shape)
        a, b = a - t.matmul(imaginary, sin, dtype), b + t.matmul(imaginary, cos, dtype)
    cos, sin = _waves(height, height, sign, dtype)
    parts = t.matmul(cos, a) - t.matmul(sin, b), t.matmul(sin, a) + t.matmul(cos, b)
    return [part.cast(real.dtype) for part in parts]
