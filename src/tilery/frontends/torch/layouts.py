"""Mends the strides of the few ops that keep channels last in eager mode, but not on fake tensors."""

from __future__ import annotations

from typing import Any

import torch
from torch._prims_common import suggest_memory_format
from torch.nn import functional

_KEEPING = (functional.max_unpool2d, torch._C._nn.max_unpool2d, torch.channel_shuffle)
_PADDING = (functional.pad, torch._C._nn.pad)


def keep_channels_last(module: Any) -> None:
    """Changes Dynamo's graph, so that AOTAutograd traces the later ops with the right strides."""
    graph = module.graph
    for node in list(graph.nodes):
        if node.op == "call_function" and node.args and _keeps_format(node):
            layout = suggest_memory_format(node.args[0].meta["example_value"])
            if layout is not torch.contiguous_format:
                with graph.inserting_after(node):
                    mended = graph.call_method("contiguous", (node,), {"memory_format": layout})
                node.replace_all_uses_with(mended, lambda user, mended=mended: user is not mended)
                module.recompile()


def _keeps_format(node: Any) -> bool:
    if node.target in _PADDING:
        mode = node.args[2] if len(node.args) > 2 else node.kwargs.get("mode")
        return mode in ("reflect", "replicate")
    return node.target in _KEEPING
