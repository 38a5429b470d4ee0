"""Turns a program on tensors into one on buffers, in place wherever that is safe."""

from __future__ import annotations

from tilery.bufferize.analysis import Analysis
from tilery.bufferize.blocks import close_blocks
from tilery.bufferize.decompose import decompose
from tilery.bufferize.emit import Rewriting, convert_signatures
from tilery.bufferize.empties import Elimination, separate_empties
from tilery.bufferize.hoisting import hoist_allocations
from tilery.bufferize.options import Options
from tilery.bufferize.plan import Copy
from tilery.bufferize.shared_outputs import confine_shared_outputs
from tilery.dialects import bufferization, tensor
from tilery.ir import Operation, Value
from tilery.rewrite import Rewriter

__all__ = ["Copy", "Options", "bufferize"]


def bufferize(root: Operation, rewriter: Rewriter | None = None, **choices: bool) -> list[Copy]:
    """Rewrites what is nested in `root`, and returns the copies that this took. `choices` are `Options`."""
    rewriter, options = rewriter or Rewriter(), Options(**choices)
    decompose(root, rewriter)
    confine_shared_outputs(root, rewriter)
    separate_empties(root, rewriter)
    elimination = Elimination(rewriter)
    elimination.run(root, into_loops=True)
    close_blocks(root, rewriter)
    plan = Analysis(root, [*elimination.undefined, *_fresh_tensors(root)], options)
    rewriting = Rewriting(plan, rewriter)
    rewriting.emit_regions(root)
    rewriting.finish()
    if options.function_boundaries:
        convert_signatures(root)
    if options.hoist_allocations:
        hoist_allocations(root, rewriter)
    return plan.copies


def _fresh_tensors(root: Operation) -> list[Value]:
    ops = root.walk()
    return [
        op.result
        for op in ops
        if isinstance(op, tensor.Empty) or (isinstance(op, bufferization.AllocTensor) and op.copy is None)
    ]
