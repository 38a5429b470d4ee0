"""Seeded inputs for a function."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from tilery import ir
from tilery.arrays.arguments import integer_range
from tilery.arrays.dtypes import Array, float_info, numpy_dtype
from tilery.arrays.functions import signature_of
from tilery.arrays.signature import Parameter
from tilery.arrays.sizes import Sizes
from tilery.arrays.subscripts import GREATEST_LOOKUP
from tilery.dialects.func import Func
from tilery.ir import Error

Flavour = Literal["ordinary", "exact", "extreme", "positive"]

_MOST_ELEMENTS = 2**31


def random_arguments(
    function: Func, seed: int = 0, flavour: Flavour = "ordinary", sizes: tuple[int, int] = (1, 9)
) -> list[Any]:
    """Arguments whose dynamic sizes suit the ops that use them. Free sizes lie in the range `sizes`.

    Integers are small and not zero, and indices are not negative. Ordinary floats are normally distributed.
    Exact ones are small whole numbers, whose sums no order changes. Among extreme numbers are zero, the ends
    of each integer type, infinities and NaN. Positive ones suit programs that take roots or logarithms.
    """
    random = np.random.default_rng(seed)
    solved = Sizes(function, lambda least, greatest: int(random.integers(least, greatest + 1)), sizes)
    indexing = _indexing_types(function) if flavour != "extreme" else [ir.INDEX]
    greatest = _greatest_lookup(function)
    arguments: list[Any] = []
    for value, parameter in zip(function.body.block.args, signature_of(function).parameters):
        if value.type is ir.INDEX:
            size = solved.of_index(value)
            arguments.append(np.int64(random.integers(0, GREATEST_LOOKUP + 1) if size is None else size))
            continue
        bounds = integer_range(parameter) if parameter.kind == "scalar" and flavour != "extreme" else None
        if bounds and (size := solved.of_index(value)) is not None and bounds[0] <= size <= bounds[1]:
            arguments.append(numpy_dtype(parameter.dtype).type(size))
            continue
        shape = (
            solved.shape(value) if parameter.shape == () or value.type.rank else _any_shape(parameter, random)
        )
        if np.prod(shape, dtype=float) > _MOST_ELEMENTS:
            raise Error(f"a {parameter.text} is too large to fill with random numbers", function.loc)
        is_index = value.type.element in indexing or parameter.text.startswith("!shape")
        array = (
            np.asarray(random.integers(0, greatest + 1, shape), numpy_dtype(parameter.dtype))
            if is_index
            else _numbers(parameter, shape, flavour, random)
        )
        if flavour == "positive":
            np.abs(array, out=array)
        arguments.append(array[()] if parameter.kind == "scalar" else array)
    return arguments


def _indexing_types(function: Func) -> list[ir.Type]:
    """`index`, and the integer types that the function looks elements up with."""
    ops = function.walk()
    looks_up = any(op.name in ("tensor.extract", "memref.load", "memref.store") for op in ops)
    sources = [op.operands[0] for op in ops if looks_up and op.name.startswith("arith.index_cast")]
    sources += [op.operands[1] for op in ops if op.name == "tensor.gather"]
    sources += [op.operands[-3] for op in ops if op.name in ("vector.gather", "vector.scatter")]
    return [ir.INDEX, *(source.type.element for source in sources if source.type.bits >= 8)]


def _greatest_lookup(function: Func) -> int:
    """Smaller than usual for a short table, such as that of BERT's two kinds of token."""
    lengths = [
        length
        for op in function.walk()
        if op.name == "tensor.extract"
        for length, index in zip(op.operands[0].type.shape, op.operands[1:])
        if length > 1 and index.op is not None and index.op.name.startswith("arith.index_cast")
    ]
    return min([GREATEST_LOOKUP, *(length - 1 for length in lengths)])


def _any_shape(parameter: Parameter, random: np.random.Generator) -> list[int]:
    rank = random.integers(0, 4) if parameter.shape is None else len(parameter.shape)
    return [int(size) for size in random.integers(1, 5, rank)]


def _numbers(parameter: Parameter, shape: list[int], flavour: Flavour, random: np.random.Generator) -> Array:
    dtype = numpy_dtype(parameter.dtype)
    bounds = integer_range(parameter)
    if bounds is None:
        info = float_info(dtype)
        extremes = [0.0, -0.0, np.inf, -np.inf, np.nan, float(info.max) ** 0.25, -(float(info.max) ** 0.25)]
        if flavour == "ordinary":
            return np.asarray(
                random.standard_normal(shape, np.float32 if info.bits < 64 else np.float64), dtype
            )
        array = np.asarray(random.integers(-4, 5, shape, np.int8), dtype)
    else:
        low, high = bounds
        small = [n for n in range(max(low, -9), min(high, 9) + 1) if n or high <= 1]
        array, extremes = np.asarray(random.choice(np.array(small, dtype), shape)), [low, high, low + 1, 0]
    if flavour == "extreme" and array.size:
        # Few enough that a long reduction has rows without any, which can still tell a wrong result.
        places = random.integers(array.size, size=1 + int(array.size**0.4))
        array.flat[places] = random.choice(np.array(extremes, dtype), len(places))
    return array
