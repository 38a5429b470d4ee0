"""Lists all the operators of a model that can't be built, before any is."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import onnx

from tilery.frontends.onnx.graphs import Frame, opsets_of
from tilery.frontends.onnx.ordering import needed_nodes, subgraphs_of
from tilery.frontends.onnx.schemas import domain_of, has_body, schema_of
from tilery.frontends.onnx.table import row_for
from tilery.ir import Diagnostic, Error, Location, plural

_NODES_SHOWN = 3  # for each operator


def refuse_unsupported(graph: Any, frame: Frame) -> None:
    opset, newest = frame.opsets.get("", 0), onnx.defs.onnx_opset_version()
    if opset > newest:
        raise Error(f"it has opset {opset}, but onnx {onnx.__version__} knows none after {newest}")
    places: dict[str, list[Location]] = {}
    for operator, location in _unsupported(graph.node, [each.name for each in graph.output], frame, ()):
        places.setdefault(operator, []).append(location)
    if places:
        listed = ", ".join(f"{name} ({plural(len(each), 'node')})" for name, each in places.items())
        notes = [Diagnostic("note", name, at) for name, each in places.items() for at in each[:_NODES_SHOWN]]
        raise Error(f"{frame.model.name} has operators that are not supported: {listed}", notes=notes)


def _unsupported(
    nodes: Sequence[Any], outputs: Sequence[str], frame: Frame, callers: tuple[Any, ...]
) -> Iterator[tuple[str, Location]]:
    for number, node in needed_nodes(nodes, outputs):
        inner = replace(frame, number=frame.number or number)
        if function := frame.function_for(node):
            if any(function is each for each in callers):
                raise Error(f"the function {node.op_type} calls itself", frame.location_of(node, number))
            called = replace(inner, opsets={**frame.opsets, **opsets_of(function)})
            yield from _unsupported(function.node, function.output, called, (*callers, function))
        elif not _is_supported(node, frame):
            yield f"{domain_of(node)}.{node.op_type}".removeprefix("."), frame.location_of(node, number)
        for graph in subgraphs_of(node):
            yield from _unsupported(graph.node, [each.name for each in graph.output], inner, callers)


def _is_supported(node: Any, frame: Frame) -> bool:
    schema, domain = schema_of(node, frame.opsets), domain_of(node)
    return has_body(schema) or bool(row_for(domain, node.op_type) and (schema or domain))
