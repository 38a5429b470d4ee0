"""TOSA's products, convolutions, pools and Fourier transforms. Images are (batch, *space, channels)."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.dialects.quantized import storage_type
from tilery.dialects.tosa.base import (
    FLOATS,
    NAN_MODE,
    ONE_NUMBER,
    Operator,
    computed,
    integer_list,
    ranked,
    sizes_of,
)
from tilery.ir import DYNAMIC, Attr, IntegerType, Operand, Result, Value
from tilery.syntax import kinds


class Product(Operator):
    """A sum of products, each of two numbers less their zero points."""

    def check_elements(self, *pairs: tuple[Value, Value]) -> None:
        for data, zero in pairs:
            if storage_type(data.type.element) is not storage_type(zero.type.element):
                raise self.error(f"has a zero point of type {zero.type.element} for {data.type.element}")
        elements = [storage_type(value.type.element) for value in (*self.operands, self.output)]
        if len({isinstance(element, IntegerType) for element in elements}) > 1:
            raise self.error("needs its operands and its result to be all integers or all floats")


class Matmul(Product, name="tosa.matmul"):
    """Multiplies a batch of matrices."""

    a = Operand(ranked(3))
    b = Operand(ranked(3))
    a_zp = Operand(ONE_NUMBER)
    b_zp = Operand(ONE_NUMBER)

    def inferred_shape(self) -> Sequence[int]:
        self.check_elements((self.a, self.a_zp), (self.b, self.b_zp))
        a, b = sizes_of(self.a, 3), sizes_of(self.b, 3)
        self.agreed("inner size", a[2], b[1])
        return self.agreed("batch size", a[0], b[0]), a[1], b[2]


def _places(
    op: Operator,
    image: Sequence[int],
    window: Sequence[int],
    pad: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int],
) -> list[int]:
    """As TOSA asks, the last window must end where the padded image does."""
    places = []
    for size, taps, low, high, step, gap in zip(image, window, pad[::2], pad[1::2], stride, dilation):
        if DYNAMIC in (size, taps):
            places.append(DYNAMIC)
            continue
        reach = (taps - 1) * gap + 1
        room = size + low + high - reach
        if room < 0 or room % step:
            raise op.error(f"can't cover a padded size of {room + reach} by windows of {reach}, {step} apart")
        places.append(room // step + 1)
    return places


class Convolution(Product):
    input = Operand(ranked(4))
    weight = Operand(ranked(4))
    bias = Operand(ranked(1))
    input_zp = Operand(ONE_NUMBER)
    weight_zp = Operand(ONE_NUMBER)
    stride = integer_list(2, least=1)
    acc_type = Attr(kinds.TYPE)
    local_bound = Attr(kinds.BOOL, False)
    alike = "bias output"

    def weight_sizes(self) -> tuple[int, Sequence[int], int]:
        """The result's channels, the window, and the input's channels."""
        results, *window, channels = sizes_of(self.weight, len(self.stride) + 2)
        return results, window, channels

    def places(self, image: Sequence[int], window: Sequence[int]) -> Sequence[int]:
        raise NotImplementedError

    def inferred_shape(self) -> Sequence[int]:
        self.check_elements((self.input, self.input_zp), (self.weight, self.weight_zp))
        batch, *image, channels = sizes_of(self.input, len(self.stride) + 2)
        results, window, wanted = self.weight_sizes()
        self.agreed("number of input channels", channels, wanted)
        results = self.agreed("number of result channels", results, *(set(sizes_of(self.bias, 1)) - {1}))
        return batch, *self.places(image, window), results


class SlidingConvolution(Convolution):
    pad = integer_list(4, least=0)
    dilation = integer_list(2, least=1)

    def places(self, image: Sequence[int], window: Sequence[int]) -> Sequence[int]:
        return _places(self, image, window, self.pad, self.stride, self.dilation)


class Conv2D(SlidingConvolution, name="tosa.conv2d"):
    """Convolves images, and adds a bias."""


class Conv3D(SlidingConvolution, name="tosa.conv3d"):
    """Convolves volumes, and adds a bias."""

    input = Operand(ranked(5))
    weight = Operand(ranked(5))
    pad = integer_list(6, least=0)
    stride = integer_list(3, least=1)
    dilation = integer_list(3, least=1)


class DepthwiseConv2D(SlidingConvolution, name="tosa.depthwise_conv2d"):
    """Convolves each channel with filters of its own, and adds a bias."""

    def weight_sizes(self) -> tuple[int, Sequence[int], int]:
        *window, channels, filters = sizes_of(self.weight, 4)
        return computed(lambda a, b: a * b, channels, filters), window, channels


class TransposeConv2D(Convolution, name="tosa.transpose_conv2d"):
    """Spreads each pixel over a window of the result, and adds a bias."""

    out_pad = integer_list(4)

    def places(self, image: Sequence[int], window: Sequence[int]) -> Sequence[int]:
        axes = zip(image, self.stride, window, self.out_pad[::2], self.out_pad[1::2])
        return [computed(lambda n, step, *more: max((n - 1) * step + sum(more), 0), *axis) for axis in axes]


class Pool(Operator):
    input = Operand(ranked(4))
    kernel = integer_list(2, least=1)
    stride = integer_list(2, least=1)
    pad = integer_list(4, least=0)
    alike = "input output"

    def inferred_shape(self) -> Sequence[int]:
        if any(width >= self.kernel[side // 2] for side, width in enumerate(self.pad)):
            raise self.error(
                f"needs its padding {list(self.pad)} to be less than its window {list(self.kernel)}"
            )
        batch, *image, channels = sizes_of(self.input, 4)
        return batch, *_places(self, image, self.kernel, self.pad, self.stride, (1, 1)), channels


class MaxPool2D(Pool, name="tosa.max_pool2d"):
    """The greatest in each window."""

    nan_mode = Attr(NAN_MODE, "PROPAGATE")


class AvgPool2D(Pool, name="tosa.avg_pool2d"):
    """The mean of each window, without the padding."""

    input_zp = Operand(ONE_NUMBER)
    output_zp = Operand(ONE_NUMBER)
    acc_type = Attr(kinds.TYPE)
    alike = "input input_zp output_zp output"


class FourierTransform(Operator):
    real = Operand(ranked(3, FLOATS))
    local_bound = Attr(kinds.BOOL, False)
    output_imaginary = Result(FLOATS)


class Rfft2D(FourierTransform, name="tosa.rfft2d"):
    """The first half of the Fourier transform of real images."""

    alike = "real output output_imaginary"

    def inferred_shape(self) -> Sequence[int]:
        batch, height, width = sizes_of(self.real, 3)
        return batch, height, computed(lambda size: size // 2 + 1, width)


class Fft2D(FourierTransform, name="tosa.fft2d"):
    """The Fourier transform of complex images, or its inverse, which is not divided by their size."""

    imaginary = Operand(ranked(3, FLOATS))
    inverse = Attr(kinds.BOOL)
    alike = "real imaginary output output_imaginary"

    def inferred_shape(self) -> Sequence[int]:
        pairs = zip(sizes_of(self.real, 3), sizes_of(self.imaginary, 3))
        return [self.agreed(f"size along axis {axis}", *pair) for axis, pair in enumerate(pairs)]
