"""Builds the function that computes an einsum for operands of given shapes, strides and dtypes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np

from tilery.arrays.dtypes import Array, is_float
from tilery.frontends.einsum.form import canonical_form
from tilery.frontends.einsum.kernels import Kernel, kernel_for
from tilery.frontends.einsum.options import result_dtype
from tilery.frontends.einsum.order import Step, contraction_steps
from tilery.frontends.einsum.subscripts import Term, read_equation

Change = Callable[[Any], Any]
Shape = tuple[int, ...]


def plan(subscripts: str, arrays: Sequence[Array], dtype: np.dtype[Any] | None = None) -> Kernel:
    """The operands are cast to `dtype`, which by default is their common one."""
    inputs, output, sizes = read_equation(subscripts, [array.shape for array in arrays])
    dtype = result_dtype([array.dtype for array in arrays]) if dtype is None else dtype
    shape = tuple(sizes[index] for index in output)
    if 0 in sizes.values():
        return lambda *_: np.zeros(shape, dtype)[()]
    working = _working_dtype(dtype)
    terms, shapes, changes = map(list, zip(*map(partial(_as_stored, dtype), inputs, arrays)))
    steps = contraction_steps(terms, tuple(index for index in output if sizes[index] > 1), sizes)
    kernels = []
    for step in steps:
        kernel, wanted, given = _kernel(step, sizes, working)
        for number, each in zip(step.operands, wanted):
            changes[number] += _reshape(shapes[number], each)
        kernels.append(kernel)
        shapes.append(given)
        changes.append([])
    changes[-1] += _reshape(shapes[-1], shape) + _convert(working, dtype)
    if not shape:
        changes[-1].append(itemgetter(()))  # a scalar, not an array of rank 0
    if len(steps) == 1 and not any(changes) and steps[0].operands == tuple(range(len(arrays))):
        return kernels[0]
    return partial(_run, [(kernel, step.operands) for kernel, step in zip(kernels, steps)], changes)


def _run(steps: Sequence[tuple[Kernel, Term]], changes: Sequence[Sequence[Change]], *arrays: Array) -> Any:
    values: list[Any] = list(arrays)
    for kernel, operands in steps:
        arguments = []
        for number in operands:
            value, values[number] = values[number], None  # each is used once, and may then be freed
            for change in changes[number]:
                value = change(value)
            arguments.append(value)
        values.append(kernel(*arguments))
    result = values[-1]
    for change in changes[-1]:
        result = change(result)
    return result


def _working_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Short floats are summed as float32. Integers wrap, so their signs don't matter."""
    if is_float(dtype) and dtype.itemsize < 4:
        return np.dtype(np.float32)
    return np.dtype(f"i{dtype.itemsize}") if dtype.kind in "iu" else dtype


def _as_stored(dtype: np.dtype[Any], term: Term, array: Array) -> tuple[Term, Shape, list[Change]]:
    """Orders the axes as in memory, so that a transposed array needs no copy. Unit axes get no index."""
    order = list(range(array.ndim))
    changes: list[Change] = []
    if not array.flags.c_contiguous:
        by_stride = sorted(order, key=lambda axis: -abs(array.strides[axis]))
        if array.transpose(by_stride).flags.c_contiguous:
            order = by_stride
            changes.append(methodcaller("transpose", order))
    indices = tuple(term[axis] for axis in order if array.shape[axis] > 1)
    working = _working_dtype(dtype)
    if np.can_cast(array.dtype, dtype):
        changes += _convert(array.dtype, working)
    else:
        changes += _convert(array.dtype, dtype) + _convert(dtype, working)
    return indices, tuple(array.shape[axis] for axis in order), changes


def _convert(old: np.dtype[Any], new: np.dtype[Any]) -> list[Change]:
    if old == new:
        return []
    if {old.kind, new.kind} == {"i", "u"} and old.itemsize == new.itemsize and old.isnative:
        return [methodcaller("view", new)]
    convert = methodcaller("astype", new, order="C")
    # A sum that overflows a short float is infinite without a warning, as in every other type.
    return [np.errstate(over="ignore")(convert) if new.itemsize < old.itemsize else convert]


def _reshape(old: Shape, new: Shape) -> list[Change]:
    return [] if old == new else [methodcaller("reshape", new)]


def _kernel(step: Step, sizes: Mapping[int, int], dtype: np.dtype[Any]) -> tuple[Kernel, list[Shape], Shape]:
    """The function, the shapes that it takes and the shape that it returns."""
    element = np.finfo(dtype).dtype if dtype.kind == "c" else dtype
    form, loop_sizes = canonical_form(step.inputs, step.output, sizes, element)
    *inputs, output = (tuple(loop_sizes[loop] for loop in term) for term in (*form.inputs, form.output))
    kernel = kernel_for(form, loop_sizes)
    if dtype.kind == "c":
        kernel = partial(_on_complex, kernel, output)
    return kernel, inputs, output


def _on_complex(kernel: Kernel, shape: Shape, *arrays: Array) -> Array:
    """Multiplies out the operands' real and imaginary parts."""
    parts = [(array.real.copy(), array.imag.copy()) for array in arrays]
    result = np.zeros(shape, arrays[0].dtype)
    with np.errstate(all="ignore"):
        for choice in product((0, 1), repeat=len(arrays)):
            is_negative, is_imaginary = divmod(sum(choice) % 4, 2)
            total = result.imag if is_imaginary else result.real
            term = kernel(*(pair[i] for pair, i in zip(parts, choice)))
            (np.subtract if is_negative else np.add)(total, term, out=total)
    return result
