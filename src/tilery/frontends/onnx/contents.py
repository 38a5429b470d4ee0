"""The elements of small tensors, as far as they are known while a model is imported.

ONNX computes shapes with its ordinary operators. Evaluating the builder's graph, on numbers and symbolic
sizes, gives those shapes back, and so no row needs a second form for constants.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilery.arrays.dtypes import Array as NumPyArray
from tilery.frontends import tensors as t
from tilery.frontends.onnx.memory import table_of
from tilery.frontends.tensors.nodes import Array, Iota, Literal, Node, Opaque, Pointwise, Reduction, View
from tilery.frontends.tensors.sizes import is_surely_not_negative

_MOST_ELEMENTS = 64
_BEYOND_ANY_SIZE = 2**62  # the ends of int64 stand for the ends of an axis


def _is_small(shape: t.Shape) -> bool:
    return all(isinstance(size, int) and size <= _MOST_ELEMENTS for size in (*shape, t.volume(shape)))


def _static(shape: t.Shape) -> tuple[int, ...]:
    return tuple(size for size in shape if isinstance(size, int))


def contents_of(x: Array) -> NumPyArray | None:
    """An array of Python's numbers, symbolic sizes, and None for what isn't known. None if it is large."""
    known: dict[Array, NumPyArray | None] = table_of("contents")
    if x not in known:
        known[x] = None
        if _is_small(x.shape):
            known[x] = array = np.full(_static(x.shape), None, object)
            array[...] = _evaluated(x)
    return known[x]


def simplified(x: t.Tensor) -> t.Tensor:
    """Made straight from numbers and sizes, if all its elements are known."""
    contents = contents_of(x)
    if contents is None or any(each is None for each in contents.flat) or isinstance(x.node, Literal):
        return x
    if isinstance(x.node, Opaque) and x.node.operation == "constant":
        return x
    if any(isinstance(each, t.Symbolic) for each in contents.flat):
        result = t.reshape(t.stack([t.as_tensor(each, x.dtype) for each in contents.flat], 0), x.shape)
    else:
        result = t.constant(np.array(contents.tolist(), x.dtype).reshape(contents.shape))
    table_of("contents")[result] = contents
    return result


def constant_array(x: t.Tensor) -> NumPyArray | None:
    """The array that a constant of any size was made from."""
    if isinstance(number := element_of(x), int | float):
        return np.full(_static(x.shape), number, x.dtype)
    is_constant = isinstance(x.node, Opaque) and x.node.operation == "constant"
    return x.node.details["array"] if is_constant else None  # type: ignore[attr-defined]


def _evaluated(x: Array) -> Any:
    node = x.node
    if isinstance(node, Literal):
        return _as_element(node.number, x.dtype)
    if isinstance(node, Iota):
        return list(range(*_static(x.shape)))
    if isinstance(node, View):
        return _viewed(node.source, node.subscripts, x.shape)
    if isinstance(node, Pointwise):
        operands = [contents_of(each) for each in node.operands]
        return np.frompyfunc(lambda *elements: _computed(node, elements), len(operands), 1)(*operands)
    if isinstance(node, Reduction):
        return _reduced(node, node.results.index(x))
    return _moved(node, x) if isinstance(node, Opaque) else None


def _viewed(source: Array, subscripts: Sequence[Any], shape: t.Shape) -> NumPyArray:
    contents, result = contents_of(source), np.full(_static(shape), None, object)
    if contents is not None:
        for at in np.ndindex(result.shape):
            result[at] = contents[tuple(each.evaluate(at) for each in subscripts)]
    return result


def _moved(node: Opaque, x: Array) -> Any:
    if node.operation == "size":
        return node.details["size"]
    if node.operation == "constant":
        return np.frompyfunc(lambda each: _as_element(each, x.dtype), 1, 1)(node.details["array"])
    if node.operation not in ("concatenate", "reshape", "slice"):
        return None
    parts = [part for part in map(contents_of, node.operands) if part is not None]
    if len(parts) < len(node.operands):
        return None
    if node.operation == "concatenate":
        return np.concatenate(parts, node.details["axis"])
    if node.operation == "reshape":
        return parts[0].reshape(_static(x.shape))
    offsets, strides = node.details["offsets"], node.details["strides"]
    if not all(isinstance(each, int) for each in (*offsets, *strides)):
        return None
    part = parts[0][tuple(slice(at, at + n * step, step) for at, n, step in zip(offsets, x.shape, strides))]
    return part if part.shape == x.shape else None


def _reduced(node: Reduction, position: int) -> Any:
    if not _is_small(node.loops):
        return None
    terms = [_viewed(term, subscripts, node.loops) for term, subscripts in node.terms]
    shape, combine = _static(node.results[0].shape), node.combine
    totals = {at: [element_of(each) for each in node.starts] for at in np.ndindex(shape)}
    for at in np.ndindex(_static(node.loops)):
        kept = tuple(at[loop] for loop in node.kept)
        known = {each: element_of(each) for each in combine.captured}
        known |= zip(combine.parameters, [*totals[kept], *(term[at] for term in terms)])
        for step in combine.scope.nodes:
            if isinstance(step, Pointwise):
                known[step.results[0]] = _computed(step, [known.get(each) for each in step.operands])
            elif isinstance(step, Literal):
                known[step.results[0]] = element_of(step.results[0])
        totals[kept] = [known.get(each) for each in combine.results]
    return np.array([each[position] for each in totals.values()], object).reshape(shape)


def element_of(x: Array) -> Any:
    """Of a tensor that has one."""
    contents = contents_of(x)
    return contents.item() if contents is not None and contents.size == 1 else None


def _as_element(value: Any, dtype: t.DType) -> Any:
    """Rounded or wrapped. A NaN is left to the program, and so is a size as anything but an index."""
    if value is None or isinstance(value, t.Symbolic):
        return value if dtype in (t.I32, t.I64) else None
    if dtype == t.BOOL:
        return bool(value)
    if t.is_float(dtype):
        with np.errstate(over="ignore"):
            return None if math.isnan(value) else float(np.array(value).astype(dtype))
    low = int(t.lowest(dtype))
    if isinstance(value, float) and not low <= value <= t.highest(dtype):
        return None
    return (int(value) - low) % 2 ** (8 * dtype.itemsize) + low


def _computed(node: Node, elements: Sequence[Any]) -> Any:
    assert isinstance(node, Pointwise)
    if node.operation == "where":
        return None if elements[0] is None else elements[1 if elements[0] else 2]
    if any(each is None for each in elements):
        return None
    if node.operation == "gather":
        table = contents_of(node.tables[0])
        is_inside = all(
            isinstance(i, int) and 0 <= i < n for i, n in zip(elements, _static(node.tables[0].shape))
        )
        return table[tuple(elements)] if table is not None and is_inside else None
    function = (_ON_FLOATS if t.is_float(node.operands[0].dtype) else _ON_SIZES).get(node.operation)
    return _as_element(function(*elements), node.results[0].dtype) if function else None


def _is_at_most(first: t.Size, second: t.Size) -> bool | None:
    difference = second - first
    if isinstance(difference, int):
        return difference >= 0
    constant = dict(difference.terms).get((), 0)
    if abs(constant) >= _BEYOND_ANY_SIZE:
        return constant > 0
    if is_surely_not_negative(difference):
        return True
    return False if is_surely_not_negative(-difference - 1) else None


def _is_equal(first: t.Size, second: t.Size) -> bool | None:
    if False in (_is_at_most(first, second), _is_at_most(second, first)):
        return False
    return True if first == second else None


def _extreme(first: t.Size, second: t.Size, is_max: bool) -> t.Size:
    if (is_ordered := _is_at_most(first, second)) is None:
        return (t.max_size if is_max else t.min_size)(first, second)
    return second if is_ordered == is_max else first


def _quotient(dividend: t.Size, divisor: t.Size) -> t.Size | None:
    """Rounded toward zero."""
    if isinstance(dividend, int) and isinstance(divisor, int):
        sign = -1 if (dividend < 0) != (divisor < 0) else 1
        return sign * (abs(dividend) // abs(divisor)) if divisor else None
    if (exact := t.exact_quotient(dividend, divisor)) is not None:
        return exact
    return dividend // divisor if _is_at_most(0, dividend) and _is_at_most(1, divisor) else None


def _rest(dividend: t.Size, divisor: t.Size) -> t.Size | None:
    quotient = _quotient(dividend, divisor)
    return None if quotient is None else dividend - quotient * divisor


def _on_numbers(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *given: None if any(isinstance(each, t.Symbolic) for each in given) else function(*given)


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "cast": lambda x: x,
    "widen": lambda x: x,
}
_ON_SIZES: dict[str, Callable[..., Any]] = _ARITHMETIC | {
    "divide": _quotient,
    "floor_divide": lambda a, b: a // b if _is_at_most(1, b) or _is_at_most(b, -1) else None,
    "fmod": _rest,
    "absolute": lambda x: _extreme(x, -x, is_max=True),
    "maximum": lambda a, b: _extreme(a, b, is_max=True),
    "minimum": lambda a, b: _extreme(a, b, is_max=False),
    "equal": _is_equal,
    "not_equal": lambda a, b: {True: False, False: True, None: None}[_is_equal(a, b)],
    "less": lambda a, b: _is_at_most(a + 1, b),
    "less_equal": _is_at_most,
    "greater": lambda a, b: _is_at_most(b + 1, a),
    "greater_equal": lambda a, b: _is_at_most(b, a),
    "and": _on_numbers(operator.and_),
    "or": _on_numbers(operator.or_),
    "xor": _on_numbers(operator.xor),
}
_ON_FLOATS: dict[str, Callable[..., Any]] = _ARITHMETIC | {
    "divide": lambda a, b: a / b if b else None,
    "negative": operator.neg,
    "absolute": abs,
    "sqrt": lambda x: math.sqrt(x) if x >= 0 else None,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}
