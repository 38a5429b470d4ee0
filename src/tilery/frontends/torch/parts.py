"""A run of steps that becomes one compiled function."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.utils._pytree import tree_map_only

from tilery.affine import invert_permutation
from tilery.arrays.dtypes import Array
from tilery.dialects.builtin import Module
from tilery.frontends import tensors as t
from tilery.frontends.torch import operators  # noqa: F401 (importing it fills the table)
from tilery.frontends.torch.dtypes import NUMPY_DTYPES
from tilery.frontends.torch.graph import (
    Formula,
    ScalarInfo,
    Step,
    TensorInfo,
    Value,
    sizes_in,
    spelled,
    substitute,
    tensor_info,
)
from tilery.frontends.torch.table import has_row, lower_step
from tilery.ir import Error


@dataclass(eq=False)
class Part:
    """Its function takes `inputs` and gives `outputs`, each with its dimensions in memory order."""

    steps: list[Step]
    outputs: list[Value]

    @cached_property
    def inputs(self) -> list[Value]:
        """Integers come first, so that shapes can be given in terms of them."""
        made = {value for step in self.steps for value in step.outputs}
        read = [value for step in self.steps for value in step.operands if value not in made]
        sizes = [size for value in (*read, *_outputs_of(self.steps)) for size in sizes_in(value)]
        return sorted(dict.fromkeys([*sizes, *read]), key=lambda value: isinstance(value.info, TensorInfo))

    @cached_property
    def updated(self) -> list[Value]:
        return [step.args[0] for step in self.steps if step.is_update]

    @cached_property
    def text(self) -> str:
        """Equal for the parts that one function serves."""
        return spelled([self.inputs, self.steps, self.outputs], {})

    def module(self, constants: Mapping[Value, Array] | None = None) -> Module:
        """`constants` are inputs that are compiled in, and are then no arguments."""
        with t.Function() as function:
            known = _declare(function, self.inputs, self.updated, constants or {})
            buffers = {value: known[value] for value in self.updated}
            for value in self.inputs:
                if isinstance(value.info, TensorInfo):
                    known[value] = t.transpose(known[value], invert_permutation(value.info.order))
            contents = {}
            for step in self.steps:
                if step.is_update:
                    old, new = step.args[:2]
                    known[old] = t.broadcast_to(known[new].cast(known[old].dtype), known[old].shape)
                    contents[old] = _in_memory_order(old, known[old])
                else:
                    known |= lower_step(step, known)
            for old, tensor in contents.items():
                function.update(buffers[old], tensor)
            results = [_in_memory_order(value, known[value]) for value in self.outputs]
        return function.module(results)


def _outputs_of(steps: Iterable[Step]) -> list[Value]:
    return [value for step in steps for value in step.outputs]


def _in_memory_order(value: Value, tensor: t.Tensor) -> t.Tensor:
    return t.transpose(tensor, tensor_info(value).order)


def _declare(
    function: t.Function,
    inputs: Iterable[Value],
    updated: Collection[Value],
    constants: Mapping[Value, Array],
) -> dict[Value, Any]:
    known: dict[Value, Any] = {}
    for value in inputs:
        info = value.info
        if isinstance(info, ScalarInfo):
            known[value] = _declare_scalar(function, info)
            continue
        shape, dtype = [substitute(info.shape[axis], known) for axis in info.order], NUMPY_DTYPES[info.dtype]
        if value in constants:
            known[value] = t.constant(constants[value])
        elif value in updated:
            known[value] = function.mutable_argument(shape, dtype)
        elif info.is_dense:
            known[value] = function.argument(shape, dtype)
        else:
            known[value] = _declare_strided(function, info, shape, dtype)
    return known


def _declare_scalar(function: t.Function, info: ScalarInfo) -> t.Size | t.Tensor:
    if info.kind is int:
        return function.size_argument(may_be_negative=not info.is_size)
    return function.scalar_argument(t.BOOL if info.kind is bool else t.F64)


def _declare_strided(function: t.Function, info: TensorInfo, shape: list[Any], dtype: t.DType) -> t.Tensor:
    """An axis along which it is expanded is passed as a size of 1."""
    strides = [info.strides[axis] for axis in info.order]
    stored = [1 if stride == 0 and size is not None else size for size, stride in zip(shape, strides)]
    own = function.strided_argument(
        stored, [each if isinstance(each, int) else None for each in strides], dtype
    )
    return t.broadcast_to(own, [mine if size is None else size for size, mine in zip(shape, own.shape)])


def _is_refused_by_pytorch(step: Step) -> bool:
    """Tries an elementwise op on one element, since fake tensors take integers where many kernels don't."""
    infos = [value.info for value in step.operands if isinstance(value.info, TensorInfo)]
    if torch.Tag.pointwise not in step.target.tags or all(each.dtype.is_floating_point for each in infos):
        return False
    with unset_fake_temporarily():
        args, kwargs = tree_map_only((Value, Formula), _one, (step.args, step.kwargs))
        try:
            step.target(*args, **kwargs)
        except (RuntimeError, TypeError):
            return True
    return False


def _one(item: Value | Formula) -> Any:
    if isinstance(item, Formula):
        return 1
    if isinstance(item.info, ScalarInfo):
        return item.info.kind(1) if item.info.kind in (float, bool) else 1
    return torch.ones([1] * len(item.info.shape), dtype=item.info.dtype, device="cpu")


def why_not_compiled(step: Step) -> str | None:
    """Tries to build the step alone. An empty reason says that the table has no row for it."""
    if step.is_update:
        old, new = (each.info for each in step.args[:2])
        is_plain = all(isinstance(each, TensorInfo) and not each.obstacle for each in (old, new))
        return None if is_plain and old.is_dense else ""
    if has_row(step.target) and _is_refused_by_pytorch(step):
        return "has dtypes that PyTorch refuses"
    try:
        with t.Function() as function:
            known: dict[Value, Any] = {}
            for value in Part([step], []).inputs:
                info = value.info
                if isinstance(info, ScalarInfo):
                    known[value] = _declare_scalar(function, info)
                elif not info.obstacle:
                    known[value] = function.argument(substitute(info.shape, known), NUMPY_DTYPES[info.dtype])
            lower_step(step, known)
    except Error as error:
        return error.message
    return None
