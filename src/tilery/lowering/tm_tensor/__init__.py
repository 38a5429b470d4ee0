"""tm_tensor ops, and Tilery's own of their kind, become loops and structured ops with checks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tilery.dialects import tm_tensor
from tilery.dialects.tilery import Accumulate, Argsort
from tilery.ir import Operation, Value
from tilery.lowering.tm_tensor import attention, orders, scans, sequences
from tilery.lowering.tm_tensor.builder import Builder
from tilery.rewrite import Rewriter

_LOWERINGS: dict[type[Operation], Callable[[Builder, Any], Sequence[Value]]] = {
    Accumulate: scans.accumulate,
    Argsort: orders.argsort,
    tm_tensor.Attention: attention.attention,
    tm_tensor.Scan: sequences.scan,
    tm_tensor.Scatter: sequences.scatter,
    tm_tensor.Sort: sequences.sort,
    tm_tensor.Topk: sequences.topk,
}


def lower_tm_tensor(root: Operation, vector_bytes: int, threads: int) -> None:
    """Scans and sorts are made for vectors of this size and so many threads, and are right on any."""
    rewriter = Rewriter()
    for op in root.walk(tm_tensor.TensorOp, post_order=True):
        b = Builder(rewriter.before(op), op, vector_bytes, threads)
        for (first, first_dim), (second, dim) in op.equal_axes():
            sizes = b.sizes(op.operands[first])[first_dim], b.sizes(op.operands[second])[dim]
            b.require(
                "eq", *sizes, f"expected dimension {dim} of operand #{second} to match operand #{first}"
            )
        lowering = next(each for kind, each in _LOWERINGS.items() if isinstance(op, kind))
        rewriter.replace(op, lowering(b, op))
