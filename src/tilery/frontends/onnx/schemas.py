"""What the package onnx knows of an operator: its defaults, its checks and its function body."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from tilery.frontends import tensors as t
from tilery.frontends.onnx.table import Value


def domain_of(holder: Any) -> str:
    return "" if holder.domain == "ai.onnx" else str(holder.domain)


def schema_of(node: Any, opsets: Mapping[str, int]) -> Any:
    """None for an operator that ONNX doesn't define in the model's opset."""
    key = str(node.op_type), opsets.get(domain_of(node), 0), domain_of(node)
    return onnx.defs.get_schema(*key) if onnx.defs.has(*key) else None


def defaults_of(schema: Any) -> list[Any]:
    defaults = (each.default_value for each in schema.attributes.values()) if schema else ()
    return [each for each in defaults if each.name]


def _type_of(value: Value) -> Any:
    if isinstance(value, t.Tensor | np.ndarray):
        shape = [size if isinstance(size, int) else None for size in value.shape]
        return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(value.dtype), shape)
    return onnx.TypeProto()


def check_node(schema: Any, node: Any, inputs: Sequence[Value], opsets: Mapping[str, int]) -> None:
    """Its attributes, and the types and shapes that its inputs really have."""
    named = {name: value for name, value in zip(node.input, inputs) if name}
    if named and all(isinstance(each, t.Tensor | np.ndarray) for each in named.values()):
        imports = [onnx.helper.make_opsetid(*each) for each in opsets.items()]
        types = {name: _type_of(value) for name, value in named.items()}
        onnx.shape_inference.infer_node_outputs(schema, node, types, opset_imports=imports)


def has_body(schema: Any) -> bool:
    return bool(schema and (schema.has_function or schema.has_context_dependent_function))


def body_of(schema: Any, node: Any, inputs: Sequence[Value], opset: int) -> Any:
    """A body may be written in a later opset than its operator."""

    def nearest(versions: Sequence[int]) -> int:
        return max((each for each in versions if each <= opset), default=min(versions))

    if schema.has_context_dependent_function:
        version = nearest(schema.context_dependent_function_opset_versions)
        types = [_type_of(each).SerializeToString() for each in inputs]
        data = schema.get_context_dependent_function_with_opset_version(
            version, node.SerializeToString(), types
        )
    else:
        data = schema.get_function_with_opset_version(nearest(schema.function_opset_versions))
    body = onnx.FunctionProto.FromString(data)
    if not body.node:
        raise ValueError("ONNX has no definition of it for these inputs and attributes")
    return body
