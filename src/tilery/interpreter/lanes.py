"""Ops that apply lane by lane. A body made only of them can run on whole arrays of its arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from tilery import ir
from tilery.arrays.dtypes import dtype_of, is_float
from tilery.interpreter.machine import Machine, Unsupported, check_shape, evaluates
from tilery.ir import Operation, Trait

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

_ON_INDICES = ("affine.apply", "affine.min", "affine.max", "linalg.index")


def elementwise(*names: str) -> Callable[[FunctionT], FunctionT]:
    """Registers `function(op, machine, type, *operands)`, where `type` is the first operand's element."""

    def register(function: FunctionT) -> FunctionT:
        @evaluates(*names)
        def rule(op: Operation, m: Machine) -> Any:
            operands = m.all(op.operands)
            element, tensors, is_wide = m.once(op, _traits)
            for value in tensors:
                check_shape(m[value].shape, m[tensors[0]].shape, "an operand")
                m.spend(m[value].size)
            if is_wide:
                return _on_wide_integers(function, op, m)
            result = function(op, m, element, *operands)
            return _apply_fastmath(op, m, operands, result) if m.options.undefined else result

        return function

    return register


def _traits(op: Operation) -> tuple[ir.Type, list[ir.Value], bool]:
    """The first operand's element, the operands that are tensors, and whether any integer is over 64 bits."""
    if ir.is_memref(op.results[0].type):
        raise Unsupported(f"'{op.name}' on memrefs is not supported at run time")
    is_wide = any(dtype_of(value.type.element).hasobject for value in (*op.operands, *op.results))
    return op.operands[0].type.element, [value for value in op.operands if ir.is_tensor(value.type)], is_wide


def _on_wide_integers(function: Callable[..., Any], op: Operation, m: Machine) -> list[Any]:
    """Adds an axis for the while, since NumPy would narrow a lone Python integer."""
    operands = [np.asarray(m[value], dtype_of(value.type.element))[None] for value in op.operands]
    results = function(op, m, op.operands[0].type.element, *operands)
    is_shaped = isinstance(op.results[0].type, ir.ShapedType)
    return [r[0, ...] if is_shaped else r[0] for r in (results if isinstance(results, list) else [results])]


def _apply_fastmath(op: Any, m: Machine, operands: list[Any], result: Any) -> Any:
    """With `nnan` or `ninf`, meeting such a value is poison."""
    if "fastmath" in op.attrs and len(op.results) == 1:
        floats = [x for x in (*operands, result) if is_float(x.dtype)]
        for flag, test in (("nnan", np.isnan), ("ninf", np.isinf)):
            if flag not in op.fastmath:
                continue
            for x in floats:
                result = m.undefined_where(test(x), result, op.result.type.element)
    return result


def runs_on_lanes(body: ir.Region) -> bool:
    def is_lanewise(op: Operation) -> bool:
        if any(isinstance(value.type, ir.ShapedType) for value in op.results):
            return bool(op.traits & Trait.CONSTANT) and ir.is_tensor(op.results[0].type)
        is_arithmetic = op.dialect in ("arith", "math", "index", "ub") or op.name in _ON_INDICES
        if op.name == "tensor.dim":
            return op.operands[1].constant is not None
        return is_arithmetic or op.name in ("tensor.extract", "cf.assert")

    scalars = not any(isinstance(argument.type, ir.ShapedType) for argument in body.block.args)
    return scalars and all(map(is_lanewise, body.block.without_terminator()))


def grid(sizes: Sequence[int]) -> list[Any]:
    """An array of indices for each axis. Together they broadcast to every point."""
    return list(np.indices(sizes, np.int64, sparse=True))
