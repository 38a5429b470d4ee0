"""A model's graph as the function `main`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tilery.dialects.builtin import Module
from tilery.frontends import tensors as t
from tilery.frontends.onnx.broadcasting import with_shape
from tilery.frontends.onnx.files import Model, dtype_for
from tilery.frontends.onnx.graphs import Frame, explaining, initializers_of
from tilery.frontends.onnx.memory import remembering
from tilery.frontends.onnx.survey import refuse_unsupported
from tilery.ir import Error, Location, Source, verify
from tilery.syntax import limits
from tilery.syntax.lexer import as_value_name

_NO_NAMES = ("", "?", "*", "-1", "None")  # exporters give these to sizes that have nothing in common


class MainFunction:
    def __init__(self, model: Model) -> None:
        self._model = model

    @limits.deep_nesting
    def to_module(self) -> Module:
        graph, weights = self._model.proto.graph, initializers_of(self._model.proto.graph)
        inputs = [each for each in graph.input if each.name not in weights]
        location = self._location_of(inputs)
        with explaining(self._model.name), remembering(), t.Function() as function:
            frame = Frame.of(self._model)
            refuse_unsupported(graph, frame)
            sizes: dict[str, t.Size] = {}
            with t.located(location):
                arguments = {each.name: _argument(function, each, sizes) for each in inputs}
            results = frame.run_graph(graph, arguments)
            for output, result in zip(graph.output, results):
                if not isinstance(result, t.Tensor):
                    raise Error(f"the output '{output.name}' is not a tensor of a supported type")
        module = function.module(results)
        for op in (module, *module.body.block):
            op.loc = location
        verify(module)
        return module

    def _location_of(self, inputs: Sequence[Any]) -> Location:
        """The commands read the arguments' names from it."""
        names = (f"%{as_value_name(str(each.name))}" for each in inputs)
        return Location(Source(self._model.name, f"main({', '.join(names)})", 0), 0)


def _argument(function: t.Function, declared: Any, sizes: dict[str, t.Size]) -> t.Tensor:
    """`sizes` has those that earlier inputs have named."""
    subject, type = f"the input '{declared.name}'", declared.type.tensor_type
    if not declared.type.HasField("tensor_type"):
        raise Error(f"{subject} is not a dense tensor")
    if not type.HasField("shape"):
        raise Error(f"{subject} has no shape; its sizes may be symbolic, but its rank must be known")
    with explaining(subject):
        dtype = dtype_for(type.elem_type)
    dims = type.shape.dim
    fixed = [each.dim_value if each.HasField("dim_value") else -1 for each in dims]
    argument = function.argument([None if size < 0 else size for size in fixed], dtype)
    shape = [
        size if each.dim_param in _NO_NAMES else sizes.setdefault(each.dim_param, size)
        for each, size in zip(dims, argument.shape)
    ]
    return with_shape(argument, shape, f"sizes of one name differ, in {subject} and an earlier one")
