"""The steps on Python's numbers in an exported program, which has no Python around it to run them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch

from tilery.frontends import tensors as t
from tilery.frontends.torch.graph import ScalarInfo, Step, Value, substitute

aten = torch.ops.aten

_DTYPES = {bool: t.BOOL, int: t.I64, float: t.F64}
_UNCHANGED = (operator.add, operator.sub, operator.mul, operator.neg, operator.and_, operator.or_)
_ORDERS = (operator.lt, operator.le, operator.gt, operator.ge)
_ARITHMETIC: dict[Any, Callable[..., t.Tensor]] = {
    **{each: each for each in (*_UNCHANGED, *_ORDERS)},
    operator.eq: t.equal,
    operator.ne: t.not_equal,
    operator.floordiv: t.floor_divide,
    operator.mod: t.remainder,
    operator.pow: t.power,
    operator.truediv: lambda a, b: a.cast(t.F64) / b.cast(t.F64),
    math.ceil: t.ceil,
    math.floor: t.floor,
    math.trunc: t.trunc,
    torch.sym_float: lambda x: x,
    torch.sym_int: lambda x: x,
    torch.sym_max: t.maximum,
    torch.sym_min: t.minimum,
    torch.sym_not: operator.invert,
    torch._sym_sqrt: lambda x: t.sqrt(x.cast(t.F64)),
    aten._local_scalar_dense.default: lambda x: t.reshape(x, []),
}
_ASSUMPTIONS = (aten._assert_tensor_metadata.default, aten.sym_constrain_range_for_size.default)


def lower_number_step(step: Step, known: Mapping[Value, Any]) -> dict[Value, Any] | None:
    """None if it is no such step."""
    args = substitute(step.args, known)
    if step.target in (torch.Tensor.size, aten.sym_size.int):
        return {step.results: args[0].shape[args[1]]}
    if step.target is torch.Tensor.stride:  # arguments are row-major, whatever they were when exported
        return {step.results: t.volume(args[0].shape[args[1] + 1 :])}
    if step.target is aten._assert_scalar.default:
        t.require(t.as_tensor(args[0], t.BOOL), args[1])
        return {}
    if step.target in _ASSUMPTIONS:
        return {}
    if step.target not in _ARITHMETIC or not isinstance(step.results.info, ScalarInfo):
        return None
    dtype = max(map(_dtype_of, args), key=list(_DTYPES.values()).index)
    result = _ARITHMETIC[step.target](*(t.as_tensor(each, dtype) for each in args))
    result = result.cast(_DTYPES[step.results.info.kind])
    return {step.results: t.as_size(result) if result.dtype == t.I64 else result}


def _dtype_of(number: Any) -> t.DType:
    if isinstance(number, t.Tensor) and t.is_float(number.dtype):
        return t.F64
    if isinstance(number, t.Tensor):
        return t.BOOL if number.dtype == t.BOOL else t.I64
    return _DTYPES.get(type(number), t.I64)
