"""A program from `torch.export` as one function, `main`, with its weights as constants."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind

from tilery.affine import invert_permutation
from tilery.dialects.builtin import Module
from tilery.frontends import tensors as t
from tilery.frontends.torch.arrays import shared_array
from tilery.frontends.torch.decompositions import decompositions
from tilery.frontends.torch.dtypes import NUMPY_DTYPES
from tilery.frontends.torch.graph import Graph, ScalarInfo, Step, TensorInfo, Value, substitute
from tilery.frontends.torch.numbers import lower_number_step
from tilery.frontends.torch.parts import why_not_compiled
from tilery.frontends.torch.reading import read_graph
from tilery.frontends.torch.table import has_row, lower_step
from tilery.ir import Error

_LEAST_TRACED_SIZE = 2  # a range that starts here also holds for 0 and 1


@dataclass
class ExportedBuilder:
    program: Any

    def to_module(self) -> Module:
        defaults = torch.export.default_decompositions().items()
        table = {op: rule for op, rule in defaults if not has_row(op)} | decompositions()
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # PyTorch's, about itself
            program = self.program.run_decompositions(table)
        with t.Function() as function:
            results = _Importer(program, function).results
        return function.module(results)


def builder_for(program: Any) -> ExportedBuilder:
    return ExportedBuilder(program)


class _Importer:
    def __init__(self, program: Any, function: t.Function) -> None:
        self._program, self._function = program, function
        self._graph = graph = read_graph(program.graph_module)
        self._known: dict[Value, Any] = {}
        self._given: dict[str, t.Tensor] = {}
        for spec, value in zip(program.graph_signature.input_specs, graph.inputs):
            self._declare(spec, value)

        for step in graph.steps:
            if step.target is torch.Tensor.size and step.args[0] in self._known:
                self._known |= lower_number_step(step, self._known) or {}
        self._check_sizes()
        refused: dict[str, str] = {}
        _lower_graph(graph, self._known, refused)
        if refused:
            raise Error(
                f"the exported program has ops that Tilery can't compile: {', '.join(refused.values())}; "
                'torch.compile(..., backend="tilery") leaves such ops to PyTorch'
            )
        self.results = self._results()

    def _declare(self, spec: Any, value: Value) -> None:
        info, name = value.info, spec.arg.name
        if isinstance(spec.arg, ConstantArgument):
            self._known[value] = spec.arg.value
        elif spec.kind is InputKind.USER_INPUT and isinstance(info, ScalarInfo) and info.kind is int:
            self._known[value] = self._function.size_argument(may_be_negative=not info.is_size)
        elif not isinstance(info, TensorInfo) or info.obstacle:
            what = getattr(info, "obstacle", None) or "not a dense tensor"
            raise Error(f"the exported program's input '{name}' can't be compiled: it is {what}")
        elif spec.kind is InputKind.USER_INPUT:
            is_mutated = name in self._program.graph_signature.user_inputs_to_mutate.values()
            declare = self._function.mutable_argument if is_mutated else self._function.argument
            shape = [size if isinstance(size, int) else None for size in info.shape]
            self._known[value] = self._given[name] = declare(shape, NUMPY_DTYPES[info.dtype])
        else:
            weight = {**self._program.state_dict, **self._program.constants}[spec.target]
            if weight.is_meta or isinstance(weight, torch._subclasses.FakeTensor):
                raise Error(f"the exported program has no data for its weight '{spec.target}'")
            stored = t.constant(shared_array(weight, info))
            self._known[value] = t.transpose(stored, invert_permutation(info.order))

    def _check_sizes(self) -> None:
        """The graph holds only for the ranges and the relations of sizes with which it was exported."""
        placeholders = self._program.graph.find_nodes(op="placeholder")
        for node, value in zip(placeholders, self._graph.inputs):
            if node.name not in self._given or not isinstance(value.info, TensorInfo):
                continue
            tensor, shape = self._known[value], list(self._known[value].shape)
            for axis, (size, formula) in enumerate(zip(tensor.shape, value.info.shape)):
                if not isinstance(formula, int):
                    what, traced = (
                        f"dimension {axis} of '{node.name}'",
                        node.meta["val"].shape[axis].node.expr,
                    )
                    if formula is not None:
                        shape[axis] = substitute(formula, self._known)
                        _require(t.equal, size, shape[axis], f"expected {what} to be {traced}, as exported")
                    self._check_range(size, traced, what)
            self._known[value] = t.reindex(tensor, shape, lambda *position: position)

    def _check_range(self, size: t.Size, traced: Any, what: str) -> None:
        limits = self._program.range_constraints.get(traced)
        if limits is not None and limits.lower.is_Integer and limits.lower > _LEAST_TRACED_SIZE:
            _require(operator.ge, size, int(limits.lower), f"expected {what} to be at least {limits.lower}")
        if limits is not None and limits.upper.is_Integer:
            _require(operator.le, size, int(limits.upper), f"expected {what} to be at most {limits.upper}")

    def _results(self) -> list[t.Tensor]:
        results = []
        for spec, output in zip(self._program.graph_signature.output_specs, self._graph.outputs):
            result = substitute(output, self._known)
            if spec.kind is OutputKind.USER_INPUT_MUTATION:
                self._function.update(self._given[spec.target], result)
            elif spec.kind is not OutputKind.USER_OUTPUT:
                raise Error(
                    f"the exported program changes '{spec.target}', but its weights are frozen; "
                    "export it in eval() mode, or pass that tensor as an argument"
                )
            elif result is not None:
                results.append(_as_tensor(result))
        return results


def _lower_graph(graph: Graph, known: dict[Value, Any], refused: dict[str, str]) -> None:
    """Once a step has been refused, the others are only tried, so that the error lists them all."""
    for step in graph.steps:
        is_ready = all(value in known or value in graph.constants for value in step.operands)
        if step.target in (torch.ops.higher_order.cond, torch.ops.higher_order.while_loop):
            if is_ready:
                known |= _lower_control_flow(step, known | graph.constants, refused)
        elif is_ready and (numbers := lower_number_step(step, known)) is not None:
            known |= numbers
        elif (reason := why_not_compiled(step)) is None:
            known |= {} if refused else lower_step(step, known)
        elif is_ready or any(isinstance(value.info, TensorInfo) for value in step.outputs):
            place = f" at {step.source.path}:{step.source.line}" if step.source else ""
            refused.setdefault(step.name, f"{step.name}{place}" + (f" (it {reason})" if reason else ""))


class _Refused(Exception):
    """Ends the building of a region, for whose results nothing stands."""


def _lower_control_flow(step: Step, known: dict[Value, Any], refused: dict[str, str]) -> dict[Value, Any]:
    def call(module: Any, *arguments: Any) -> list[t.Tensor]:
        graph = read_graph(module)
        inside = {
            value: t.as_size(given) if isinstance(given, t.Tensor) and _is_integer(value) else given
            for value, given in zip(graph.inputs, arguments, strict=True)
        }
        _lower_graph(graph, inside, refused)
        if refused:
            raise _Refused
        return [_as_tensor(each) for each in substitute(graph.outputs, inside)]

    try:
        if step.target is torch.ops.higher_order.cond:
            condition, *sides, operands = substitute(step.args, known)
            if_true, if_false = (partial(call, side, *operands) for side in sides)
            results = t.branch(t.reshape(_as_tensor(condition), []), if_true, if_false)
        else:
            test, body, carried, others = substitute(step.args, known)
            results = t.loop_while(
                [_as_tensor(each) for each in carried],
                lambda *now: t.reshape(call(test, *now, *others)[0], []),
                lambda *now: call(body, *now, *others),
            )
    except _Refused:
        return {}
    return {value: t.as_size(x) if _is_integer(value) else x for value, x in zip(step.results, results)}


def _is_integer(value: Value) -> bool:
    return isinstance(value.info, ScalarInfo) and value.info.kind is int


def _as_tensor(item: Any) -> t.Tensor:
    if isinstance(item, t.Tensor):
        return item
    return t.as_tensor(item, {bool: t.BOOL, float: t.F64}.get(type(item), t.I64))


def _require(
    compare: Callable[[t.Tensor, t.Tensor], t.Tensor], size: t.Size, other: t.Size, message: str
) -> None:
    if size != other:
        t.require(compare(t.as_tensor(size, t.I64), t.as_tensor(other, t.I64)), message)
