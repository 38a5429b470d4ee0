"""Checks what a user passes against a signature, and converts it to the layout that programs rely on."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilery.arrays.dtypes import Array, numpy_dtype
from tilery.arrays.foreign import from_dlpack
from tilery.arrays.signature import MAX_UNRANKED_RANK, Parameter, Signature
from tilery.ir.diagnostics import Error


class Arguments(list[Any]):
    """Converted arguments: NumPy scalars, and aligned arrays in native byte order."""

    def __init__(self) -> None:
        super().__init__()
        self.copies: list[tuple[Array, Array]] = []  # (the user's memref, its stand-in)
        self.written: list[tuple[Array, Array]] = []  # those among them that the program may write to

    def copy_back(self) -> None:
        """Updates the memrefs that had to be copied in. Call it after the program, even one that failed."""
        for original, copy in self.written:
            original[...] = copy


class _Mismatch(Exception):
    """Says what came in place of what a parameter needs."""


def convert_arguments(signature: Signature, args: Sequence[Any]) -> Arguments:
    parameters = signature.parameters
    if len(args) != len(parameters):
        types = f" ({', '.join(p.text for p in parameters)})" if parameters else ""
        noun = "argument" if len(parameters) == 1 else "arguments"
        raise Error(f"@{signature.name} takes {len(parameters)} {noun}{types}, but got {len(args)}")
    converted = Arguments()
    position = 0
    try:
        arrays = []
        for position, parameter in enumerate(parameters):
            arrays.append(_checked_array(parameter, args[position]))
        memrefs = [(p, array) for p, array in zip(parameters, arrays) if p.kind == "memref"]
        for position, parameter in enumerate(parameters):
            array = arrays[position]
            if parameter.is_exclusive:
                _check_exclusive(position, parameters, arrays)
            if parameter.kind == "scalar":
                converted.append(numpy_dtype(parameter.dtype).type(array[()]))
            elif _fits(parameter, array) and (parameter.kind == "memref" or not _overlaps(array, memrefs)):
                converted.append(array)
            elif parameter.kind == "tensor":
                converted.append(np.array(array, numpy_dtype(parameter.dtype), order="C"))
            else:
                converted.append(_stand_in(parameter, array, memrefs, converted.copies))
                if not parameter.is_read_only:
                    converted.written.append((array, converted[-1]))
    except _Mismatch as mismatch:
        place, expected = f"argument {position + 1} of @{signature.name}", parameters[position].text
        raise Error(f"{place}: expected {expected}, but got {mismatch}") from None
    return converted


def integer_range(parameter: Parameter) -> tuple[int, int] | None:
    """The least and greatest value of an integer or boolean parameter."""
    dtype = numpy_dtype(parameter.dtype)
    bits = 1 if dtype.kind == "b" else parameter.bits or 8 * dtype.itemsize
    if dtype.kind == "i":
        return -(1 << bits - 1), (1 << bits - 1) - 1
    return (0, (1 << bits) - 1) if dtype.kind in "ub" else None


def is_narrow(parameter: Parameter) -> bool:
    """Whether the container can hold values that the type cannot."""
    dtype = numpy_dtype(parameter.dtype)
    return dtype.kind in "iu" and 0 < parameter.bits < 8 * dtype.itemsize


def _checked_array(parameter: Parameter, value: Any) -> Array:
    dtype = numpy_dtype(parameter.dtype)
    if isinstance(value, np.ma.MaskedArray):
        raise _Mismatch("a masked array; pass its .filled() values")
    if isinstance(value, np.ndarray) or (isinstance(value, np.generic) and parameter.kind != "memref"):
        array = np.asarray(value)
    elif hasattr(value, "__dlpack__"):
        array = _from_dlpack(value)
    elif parameter.kind == "memref":
        raise _Mismatch(f"a value of type {type(value).__name__}, which cannot be updated in place")
    else:
        array = _from_python(parameter, value)
    if parameter.is_signless and array.dtype.kind == "u" and array.itemsize == dtype.itemsize:
        array = _as_signed(parameter, array)
    if array.dtype != dtype and (array.dtype.isnative or array.dtype.newbyteorder() != dtype):
        noun = "a scalar" if isinstance(value, np.generic) else "an array"
        raise _Mismatch(f"{noun} of dtype {array.dtype}, not {dtype}")
    _check_shape(parameter, array.shape)
    if parameter.kind == "memref" and not (parameter.is_read_only or array.flags.writeable):
        what = (
            "a read-only array"
            if isinstance(value, np.ndarray)
            else "an array that can be shared only as read-only"
        )
        raise _Mismatch(f"{what}, and the function may write to it")
    if is_narrow(parameter) and array.size:
        _check_range(parameter, int(array.min()), int(array.max()))
    return array


def _as_signed(parameter: Parameter, array: Array) -> Array:
    """The same bits. A narrow integer fills its container with its sign, which takes a copy."""
    if numpy_dtype(parameter.dtype).kind != "i":
        return array
    signed = array.view(array.dtype.str.replace("u", "i"))
    if not is_narrow(parameter):
        return signed
    if parameter.kind == "memref" and not parameter.is_read_only:
        return array
    if (greatest := int(array.max(initial=0))) >> parameter.bits:
        raise _Mismatch(f"{greatest}, which has more than {parameter.bits} bits")
    spare = 8 * array.itemsize - parameter.bits
    return np.asarray(signed << spare >> spare)


def _from_dlpack(value: Any) -> Array:
    try:
        return from_dlpack(value)
    except Exception as error:  # each exporter has exceptions of its own
        raise _Mismatch(f"a {type(value).__name__} that DLPack cannot share: {error}") from None


def _from_python(parameter: Parameter, value: Any) -> Array:
    dtype = numpy_dtype(parameter.dtype)
    try:
        objects = np.array(value, dtype=object)  # objects keep big integers exact
    except ValueError:
        raise _Mismatch("lists of unequal lengths") from None
    items = objects.ravel().tolist()
    integral = integer_range(parameter) is not None
    for item in items:
        if isinstance(item, list | tuple | np.ndarray):
            raise _Mismatch("lists of unequal lengths")
        if not isinstance(item, numbers.Real | np.bool_ | dtype.type):
            raise _Mismatch(f"a value of type {type(item).__name__}")
        if integral and not isinstance(item, numbers.Integral | np.bool_):
            raise _Mismatch(f"{item}, which is not an integer")
    if integral:
        integers = [int(item) for item in items]
        _check_range(parameter, min(integers, default=0), max(integers, default=0))
        return np.array(integers, dtype).reshape(objects.shape)
    try:
        doubles = objects.astype(np.float64)
    except OverflowError:
        raise _Mismatch(f"a number that is too large for {dtype}") from None
    with np.errstate(all="ignore"):
        array = doubles.astype(dtype)
        overflowed = np.isfinite(doubles) & ~np.isfinite(array)
    if overflowed.any():
        raise _Mismatch(f"{doubles[overflowed][0]}, which is too large for {dtype}")
    return array


def _check_range(parameter: Parameter, *values: int) -> None:
    bounds = integer_range(parameter)
    assert bounds is not None
    for value in values:
        if not bounds[0] <= value <= bounds[1]:
            shown = value if value.bit_length() <= 256 else f"an integer of {value.bit_length()} bits"
            raise _Mismatch(f"{shown}, which is outside {bounds[0]} to {bounds[1]}")


def _check_shape(parameter: Parameter, shape: tuple[int, ...]) -> None:
    expected = () if parameter.kind == "scalar" else parameter.shape
    if expected is None:
        if len(shape) > MAX_UNRANKED_RANK:
            raise _Mismatch(f"an array of rank {len(shape)}; the limit is {MAX_UNRANKED_RANK}")
    elif len(shape) != len(expected):
        raise _Mismatch(f"an array of shape {shape}: its rank is {len(shape)}, not {len(expected)}")
    else:
        for axis, (size, wanted) in enumerate(zip(shape, expected)):
            if wanted not in (None, size):
                raise _Mismatch(f"an array of shape {shape}: dimension {axis} is {size}, not {wanted}")


def _fits(parameter: Parameter, array: Array) -> bool:
    if not (array.flags.aligned and array.dtype.isnative):
        return False
    if parameter.strides is None:
        return bool(array.flags.c_contiguous)
    return array.size == 0 or all(
        size == 1 or wanted is None or stride == wanted * array.itemsize
        for size, stride, wanted in zip(array.shape, array.strides, parameter.strides)
    )


def _overlaps(array: Array, memrefs: list[tuple[Parameter, Array]]) -> bool:
    return any(np.may_share_memory(array, memref) for _, memref in memrefs)


def _check_exclusive(position: int, parameters: Sequence[Parameter], arrays: Sequence[Array]) -> None:
    for other, (parameter, array) in enumerate(zip(parameters, arrays)):
        if other == position or (parameter.is_read_only and parameters[position].is_read_only):
            continue
        if parameter.kind == "memref" and _share_elements(arrays[position], array):
            raise _Mismatch(f"an array that overlaps argument {other + 1}, though it is marked llvm.noalias")


def _stand_in(
    parameter: Parameter,
    array: Array,
    memrefs: list[tuple[Parameter, Array]],
    copies: list[tuple[Array, Array]],
) -> Array:
    """A copy of a memref in the layout that it needs. Arguments that are one view share one copy."""
    for other_parameter, other in memrefs:
        is_twin = _same_view(array, other) and other_parameter.strides == parameter.strides
        is_harmless = is_twin or (parameter.is_read_only and other_parameter.is_read_only)
        if not is_harmless and _share_elements(array, other):
            raise _Mismatch("an array that must be copied to that layout, yet overlaps another memref")
    for original, copy in copies:
        if array.size and _same_view(array, original) and _fits(parameter, copy):
            return copy
    copy = _empty_with_strides(array.shape, parameter.strides, numpy_dtype(parameter.dtype))
    copy[...] = array
    copies.append((array, copy))
    return copy


def _same_view(a: Array, b: Array) -> bool:
    return (a.ctypes.data, a.shape, a.strides, a.dtype) == (b.ctypes.data, b.shape, b.strides, b.dtype)


def _share_elements(a: Array, b: Array) -> bool:
    try:
        return bool(np.shares_memory(a, b, max_work=100_000))  # type: ignore[arg-type, unused-ignore]
    except np.exceptions.TooHardError:
        return True


def _empty_with_strides(
    shape: tuple[int, ...], required: tuple[int | None, ...] | None, dtype: np.dtype[Any]
) -> Array:
    if required is None or 0 in shape:
        return np.empty(shape, dtype)
    span = 1
    for step, size in sorted((abs(s), n) for s, n in zip(required, shape) if s is not None and n > 1):
        if step < span:
            raise _Mismatch(f"an array of shape {shape}, whose elements would overlap with those strides")
        span += step * (size - 1)
    strides = [stride or 0 for stride in required]
    for axis in reversed(range(len(shape))):
        if required[axis] is None:  # free strides step over everything placed so far
            strides[axis] = span
            span *= shape[axis]
    start = sum(-stride * (size - 1) for stride, size in zip(strides, shape) if stride < 0)
    storage = np.zeros(span * dtype.itemsize, np.uint8)
    return np.ndarray(shape, dtype, storage, start * dtype.itemsize, [s * dtype.itemsize for s in strides])
