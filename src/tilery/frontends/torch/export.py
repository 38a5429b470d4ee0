"""From an FX graph to linalg, through torch-mlir."""

from __future__ import annotations

import operator
import re
import subprocess
import sys
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch_mlir.dialects.torch import register_dialect
from torch_mlir.extras.fx_importer import FxImporter
from torch_mlir.ir import Context

from tilery.ir import Error

_PIPELINE = (
    "builtin.module(torchdynamo-export-to-torch-backend-pipeline,"
    "torch-backend-to-linalg-on-tensors-backend-pipeline)"
)
_REFUSED_OP = re.compile(r"error: .*?\b((?:aten|prims)\.[\w.]*\w)")


def to_linalg(module: Any, inputs: Sequence[Any], outputs: Sequence[Any]) -> str:
    """A function @main from some nodes of the module's graph to others. An Error names the op at fault."""
    steps = [node for node in module.graph.nodes if node.op == "call_function"]
    for node in (*steps, *inputs):
        if reason := _obstacle(node):
            at_fault = next(iter(node.users), node) if node in inputs else node
            raise Error(f"{at_fault.target} {reason}")
    text, complaint = _lowered(inputs, steps, outputs)
    if text is not None:
        return text
    if named := _REFUSED_OP.search(complaint):
        raise Error(f"torch-mlir can't lower {named[1]}")

    def fails_up_to(last: int) -> bool:
        tensors = [node for node in steps[: last + 1] if torch.is_tensor(node.meta.get("val"))]
        return _lowered(inputs, steps[: last + 1], tensors)[0] is None

    first = bisect_left(range(len(steps)), True, key=fails_up_to)
    if first == len(steps):
        raise Error(f"torch-mlir can't lower its results: {complaint[:200]}")
    culprit = steps[first].args[0] if steps[first].target is operator.getitem else steps[first]
    raise Error(f"torch-mlir can't lower {culprit.target}")


def _lowered(inputs: Sequence[Any], steps: Sequence[Any], outputs: Sequence[Any]) -> tuple[str | None, str]:
    """The text, or None and a complaint. torch-mlir's passes crash on some graphs, so they run in a child."""
    graph, copies = torch.fx.Graph(), {}
    for node in inputs:
        copies[node] = graph.placeholder(node.name)
        copies[node].meta = dict(node.meta)
    for node in steps:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output([copies[node] for node in outputs])
    context = Context()
    register_dialect(context)
    importer = FxImporter(context=context)
    try:
        importer.import_stateless_graph(graph, func_name="main")
        imported = str(importer.module)
    except Exception as error:  # the importer has many kinds
        return None, str(error)
    command = [sys.executable, "-P", "-m", "torch_mlir.tools.opt", f"--pass-pipeline={_PIPELINE}"]
    done = subprocess.run(command, input=imported, capture_output=True, encoding="utf-8", errors="replace")
    text = None if done.returncode else done.stdout
    return text, done.stderr


def _obstacle(node: Any) -> str | None:
    """Why the node can't be compiled, or would then mean something else."""
    if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
        return "draws from PyTorch's random generator"
    value = node.meta.get("val")
    if node.op == "get_attr" and not torch.is_tensor(value):
        return "holds a graph of its own"
    if node.target is torch.ops.aten.as_strided.default and not _is_plain(node.args[0].meta["val"]):
        return "depends on where its input lies in memory"
    if torch.is_tensor(value) and (value.device.type != "cpu" or value.layout != torch.strided):
        return "has a tensor that is not a dense one on the CPU"
    return "has complex numbers" if torch.is_tensor(value) and value.is_complex() else None


def _is_plain(tensor: Any) -> bool:
    return bool(
        tensor._base is None
        and tensor.is_contiguous()
        and statically_known_true(tensor.storage_offset() == 0)
    )
