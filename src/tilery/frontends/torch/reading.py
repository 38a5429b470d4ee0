"""Reads an FX graph of ATen ops, with the sizes and strides that PyTorch's fake tensors give."""

from __future__ import annotations

import operator
import re
from collections.abc import Sequence
from typing import Any

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import optimization_hint, statically_known_true
from torch.utils._sympy import functions

from tilery.frontends.torch.dtypes import NUMPY_DTYPES
from tilery.frontends.torch.graph import (
    Formula,
    Graph,
    Integer,
    ScalarInfo,
    SourceLine,
    Step,
    TensorInfo,
    Value,
)

_OPERATIONS = {
    sympy.Add: "add",
    sympy.Mul: "mul",
    sympy.Min: "min",
    sympy.Max: "max",
    functions.Min: "min",
    functions.Max: "max",
    functions.FloorDiv: "floordiv",
    functions.CleanDiv: "floordiv",
    functions.Mod: "mod",
    functions.PythonMod: "mod",
}
_SCALAR_KINDS = {
    torch.SymInt: int,
    torch.SymFloat: float,
    torch.SymBool: bool,
    int: int,
    float: float,
    bool: bool,
}
_FRAME = re.compile(r'File "(.*)", line (\d+)')
_TORCH_FOLDER = torch.__path__[0]


def read_graph(module: Any) -> Graph:
    return _Reader(module).graph


class _Reader:
    def __init__(self, module: Any) -> None:
        self.graph = Graph([])
        self._integers: dict[Any, Value] = {}  # by sympy's expression
        self._items: dict[Any, Any] = {}  # what stands for each node in arguments
        placeholders = module.graph.find_nodes(op="placeholder")
        for node in sorted(placeholders, key=lambda node: torch.is_tensor(node.meta.get("val"))):
            self._items[node] = self._value(node.meta.get("val"), self.graph.steps)
        self.graph.inputs = [self._items[node] for node in placeholders]
        for node in placeholders:
            if isinstance(example := node.meta.get("val"), torch.SymInt) and example.node.expr.is_Integer:
                self._items[node] = int(example.node.expr)  # a guard has fixed it
        for node in module.graph.nodes:
            if node.op == "get_attr":
                constant = operator.attrgetter(node.target)(module)
                self._items[node] = self._value(constant, [])
                self.graph.constants[self._items[node]] = constant
            elif node.op == "call_function":
                self._items[node] = self._call(node)
            elif node.op == "output":
                outputs = self._argument(node.args[0])
                self.graph.outputs = list(outputs) if isinstance(outputs, list | tuple) else [outputs]

    def _argument(self, item: Any) -> Any:
        if isinstance(item, torch.fx.Node):
            return self._items[item]
        if isinstance(item, list | tuple):
            items = map(self._argument, item)
            return list(items) if isinstance(item, list) else tuple(items)
        if isinstance(item, dict):
            return {key: self._argument(each) for key, each in item.items()}
        return item

    def _call(self, node: Any) -> Any:
        example, args = node.meta.get("val"), self._argument(node.args)
        if node.target is operator.getitem and isinstance(args[0], list):
            return args[0][args[1]]
        if isinstance(example, torch.SymInt) and (integer := self._integer(example)) is not None:
            return integer
        measurements: list[Step] = []
        step = Step(node.target, args, self._argument(node.kwargs), None, _source_line(node))
        if not step.is_update and (example is not None or node.users):
            step.results = self._results(example, measurements)
        self.graph.steps += [step, *measurements]
        return args[0] if step.is_update else step.results

    def _results(self, example: Any, measurements: list[Step]) -> Any:
        if isinstance(example, list | tuple):
            return [None if each is None else self._results(each, measurements) for each in example]
        return self._value(example, measurements)

    def _value(self, example: Any, measurements: list[Step]) -> Value:
        """Adds the steps that measure the sizes and strides of a tensor which nothing else gives."""
        if not torch.is_tensor(example):
            return self._scalar(example)
        value = Value(ScalarInfo(object))
        if example.layout == torch.strided and not example.is_nested:
            for measure, sizes in (
                (torch.Tensor.size, example.shape),
                (torch.Tensor.stride, example.stride()),
            ):
                for axis, size in enumerate(sizes):
                    if self._integer(size) is None and size.node.expr.is_Symbol:
                        measurements.append(Step(measure, (value, axis), {}, self._scalar(size)))
            value.info = self._tensor_info(example)
        return value

    def _scalar(self, example: Any) -> Value:
        if not isinstance(example, torch.SymInt):
            return Value(ScalarInfo(_SCALAR_KINDS.get(type(example), object)))
        value = Value(ScalarInfo(int, is_size=bool(example.node.expr.is_nonnegative)))
        self._integers.setdefault(example.node.expr, value)
        return value

    def _integer(self, size: Any) -> Integer | None:
        return size if isinstance(size, int) else self._formula(size.node.expr)

    def _formula(self, expression: Any) -> Integer | None:
        if expression.is_Integer:
            return int(expression)
        operation, terms = _OPERATIONS.get(type(expression)), expression.args
        if expression.is_Pow and terms[1].is_Integer and terms[1] > 0:
            operation, terms = "mul", [terms[0]] * int(terms[1])
        if operation:
            operands = [each for each in map(self._formula, terms) if each is not None]
            if len(operands) == len(terms):
                return Formula(operation, tuple(operands))
        return self._integers.get(expression)

    def _tensor_info(self, example: Any) -> TensorInfo:
        sizes, strides = tuple(example.shape), example.stride()
        order = sorted(range(len(sizes)), key=lambda d: (-optimization_hint(strides[d]), _is_one(sizes[d])))
        misfits = _misfits(sizes, strides, order)
        return TensorInfo(
            example.dtype,
            tuple(map(self._integer, sizes)),
            tuple(map(self._integer, strides)),
            tuple(order),
            is_dense=all(_is_one(sizes[axis]) for axis in misfits),
            has_plain_strides=not misfits,
            obstacle=_obstacle(example),
        )


def _is_one(size: Any) -> bool:
    return bool(statically_known_true(size == 1))


def _misfits(sizes: Sequence[Any], strides: Sequence[Any], order: Sequence[int]) -> list[int]:
    """The axes whose strides aren't those of a dense tensor in that order."""
    misfits, dense = [], 1
    for axis in reversed(order):
        if not statically_known_true(strides[axis] == dense):
            misfits.append(axis)
        dense = dense * sizes[axis]
    return misfits


def _obstacle(example: Any) -> str | None:
    if example.device.type != "cpu":
        return f"a tensor on {example.device.type}"
    if example.is_neg() or example._is_zerotensor():
        return "a tensor whose elements are not those in its memory"
    return None if example.dtype in NUMPY_DTYPES else f"a tensor of {example.dtype}"


def _source_line(node: Any) -> SourceLine | None:
    """The innermost line that isn't PyTorch's own, if there is one."""
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    frames = [each for each in frames if not each[0].startswith(_TORCH_FOLDER)] or frames
    return SourceLine(frames[-1][0], int(frames[-1][1])) if frames else None
