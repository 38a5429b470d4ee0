"""Builds a graph node by node, each from its row in the table or from a function's body."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx

from tilery.frontends import tensors as t
from tilery.frontends.onnx import operators  # noqa: F401 (importing it fills the table)
from tilery.frontends.onnx.contents import simplified
from tilery.frontends.onnx.files import DTYPES, Model, array_of
from tilery.frontends.onnx.idioms import recognized
from tilery.frontends.onnx.memory import Origin, table_of
from tilery.frontends.onnx.ordering import needed_nodes, subgraphs_of
from tilery.frontends.onnx.schemas import body_of, check_node, defaults_of, domain_of, has_body, schema_of
from tilery.frontends.onnx.table import Subgraph, Value, row_for
from tilery.ir import Error, Location, Source

# What Python, NumPy and ONNX raise over values that make no sense.
_COMPLAINTS = (
    *(ArithmeticError, AttributeError, LookupError, MemoryError, TypeError, ValueError),
    *(onnx.checker.ValidationError, onnx.shape_inference.InferenceError),
)


@contextmanager
def explaining(subject: str, location: Location | None = None) -> Iterator[None]:
    """Says what an error is about, unless it has its place already."""
    try:
        yield
    except Error as error:
        if error.location or error.notes:
            raise
        raise Error(f"{subject}: {error.message}", location) from None
    except _COMPLAINTS as error:
        raise Error(f"{subject} is not valid: {' '.join(str(error).split())}", location) from None


def initializers_of(graph: Any) -> dict[str, Any]:
    dense = {each.name: each for each in graph.initializer}
    return dense | {each.values.name: each for each in graph.sparse_initializer}


def opsets_of(holder: Any) -> dict[str, int]:
    return {domain_of(each): each.version for each in holder.opset_import}


@dataclass
class Frame:
    """What a node can see."""

    model: Model
    functions: Mapping[tuple[str, str, str], Any]
    opsets: Mapping[str, int]
    values: ChainMap[str, Value] = field(default_factory=ChainMap)
    attributes: Mapping[str, Any] = field(default_factory=dict)  # of the function that is being inlined
    number: int = 0  # of the main graph's node that this lies in
    is_standard: bool = False  # in one of ONNX's own functions, whose nodes the user has never seen

    @staticmethod
    def of(model: Model) -> Frame:
        functions = {(domain_of(each), each.name, each.overload): each for each in model.proto.functions}
        return Frame(model, functions, opsets_of(model.proto))

    def function_for(self, node: Any) -> Any:
        return self.functions.get((domain_of(node), node.op_type, node.overload))

    def location_of(self, node: Any, number: int) -> Location:
        """A node's number in the main graph stands for a line."""
        text = f"{', '.join(map(str, node.output))} = {node.op_type}({', '.join(map(str, node.input))})"
        text += f"  # node '{node.name}'" if node.name else ""
        return Location(Source(self.model.name, " ".join(text.split()), self.number or number), 0)

    def run_graph(self, graph: Any, arguments: Mapping[str, Value]) -> list[Any]:
        weights = {name: self._constant(each) for name, each in initializers_of(graph).items()}
        inner = replace(self, values=self.values.new_child(weights | dict(arguments)))
        return inner._run(graph.node, [each.name for each in graph.output])

    def _run(self, nodes: Sequence[Any], outputs: Sequence[str]) -> list[Value]:
        for number, node in needed_nodes(nodes, outputs):
            if self.is_standard:
                self._run_node(node)
                continue
            location = self.location_of(node, number)
            with explaining(str(node.op_type), location), t.located(location):
                replace(self, number=self.number or number)._run_node(node)
        return [self._value(name) for name in outputs]

    def _value(self, name: str) -> Value:
        if name and name not in self.values:
            raise Error(f"nothing gives a value to '{name}'")
        return self.values[name] if name else None

    def _constant(self, tensor: Any) -> Value:
        array = array_of(tensor, self.model)
        return t.constant(array) if array.dtype in DTYPES else array

    def _run_node(self, node: Any) -> None:
        node, inputs = self._with_own_attributes(node), [self._value(name) for name in node.input]
        if function := self.function_for(node):
            results = self._inline(function, node, inputs, function.attribute_proto)
        else:
            results = self._run_operator(node, inputs)
        if any(node.output[len(results) :]):
            raise Error(f"only its first {len(results)} outputs are supported")
        for name, result in zip(node.output, results):
            self.values[name] = simplified(result) if isinstance(result, t.Tensor) else result

    def _run_operator(self, node: Any, inputs: list[Value]) -> list[Value]:
        schema, row = schema_of(node, self.opsets), row_for(domain_of(node), node.op_type)
        if schema and not self.is_standard and not any(subgraphs_of(node)):
            check_node(schema, node, inputs, self.opsets)
        if row is None and not has_body(schema):
            raise Error(f"its definition needs the operator {node.op_type}, which is not supported")
        defaults, opset = defaults_of(schema), self.opsets.get(domain_of(node), 1)
        given = [each for each in node.attribute if each not in defaults]
        attributes = {each.name: self._attribute(each) for each in (*defaults, *given)}
        origin = Origin(f"{domain_of(node)}.{node.op_type}".removeprefix("."), inputs, attributes)
        if not any(node.output[1:]) and (result := recognized(origin)) is not None:
            results: list[Value] = [result]
        elif row is None:
            results = self._inline(body_of(schema, node, inputs, opset), node, inputs, defaults, True)
        else:
            results = row.call(inputs, attributes, [each.name for each in given], opset, len(node.output))
        if results and isinstance(results[0], t.Tensor):
            table_of("origins").setdefault(results[0], origin)
        return results

    def _inline(
        self,
        function: Any,
        node: Any,
        inputs: list[Value],
        defaults: Sequence[Any],
        is_standard: bool = False,
    ) -> list[Value]:
        inner = replace(
            self,
            opsets={**self.opsets, **opsets_of(function)},
            values=ChainMap(dict.fromkeys(function.input) | dict(zip(function.input, inputs))),
            attributes={each.name: each for each in (*defaults, *node.attribute)},
            is_standard=is_standard,
        )
        wanted = [own if name else "" for own, name in zip(function.output, node.output)]
        return inner._run(function.node, wanted)

    def _with_own_attributes(self, node: Any) -> Any:
        """In a function's body, an attribute may refer to one of the call's."""
        if not any(each.ref_attr_name for each in node.attribute):
            return node
        copy = onnx.NodeProto()
        copy.CopyFrom(node)
        del copy.attribute[:]
        for each in node.attribute:
            if source := self.attributes.get(each.ref_attr_name) if each.ref_attr_name else each:
                copy.attribute.add().CopyFrom(source)
                copy.attribute[-1].name = each.name
        return copy

    def _attribute(self, attribute: Any) -> Any:
        value = onnx.helper.get_attribute_value(attribute)
        if isinstance(value, onnx.TensorProto | onnx.SparseTensorProto):
            return self._constant(value)
        if isinstance(value, onnx.GraphProto):
            return self._subgraph(value)
        if attribute.type == attribute.STRINGS:
            return [each.decode() for each in value]
        return value.decode() if isinstance(value, bytes) else value

    def _subgraph(self, graph: Any) -> Subgraph:
        weights = initializers_of(graph)
        names = [each.name for each in graph.input if each.name not in weights]

        def run(*arguments: Value) -> list[Any]:
            if len(arguments) != len(names):
                raise Error(f"the graph '{graph.name}' has {len(names)} inputs, but gets {len(arguments)}")
            results = self.run_graph(graph, dict(zip(names, arguments)))
            if any(isinstance(each, np.ndarray) for each in results):
                raise Error(f"the graph '{graph.name}' gives values of a type that is not supported")
            return results

        return run
