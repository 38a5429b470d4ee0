"""Turns a program on tensors into one on buffers, in place wherever that is safe."""

from __future__ import annotations

from typing import Any

from tilery.bufferize.analysis import Analysis
from tilery.bufferize.blocks import close_blocks
from tilery.bufferize.claims import stake_claims
from tilery.bufferize.decompose import decompose
from tilery.bufferize.emit import Rewriting, convert_signatures
from tilery.bufferize.empties import Elimination
from tilery.bufferize.hoisting import hoist_allocations
from tilery.bufferize.options import Options
from tilery.bufferize.plan import Copy
from tilery.bufferize.separation import separate_empties, separate_fills
from tilery.bufferize.shared_outputs import confine_shared_outputs
from tilery.dialects import bufferization, tensor
from tilery.ir import Operation, Value
from tilery.rewrite import Rewriter

__all__ = ["Copy", "Options", "bufferize"]


def bufferize(root: Operation, rewriter: Rewriter | None = None, **choices: Any) -> list[Copy]:
    """Rewrites what is nested in `root`, and returns the copies that this took. `choices` are `Options`."""
    rewriter = rewriter or Rewriter()
    options = Options(**choices)
    decompose(root, rewriter, keep=lambda op: not options.covers(op))
    confine_shared_outputs(root, rewriter)
    separate_fills(root, rewriter)
    separate_empties(root, rewriter)
    elimination = Elimination(rewriter)
    elimination.run(root, into_loops=True)
    claims = stake_claims(root, rewriter)
    close_blocks(root, rewriter)
    plan = Analysis(root, [*elimination.undefined, *_fresh_tensors(root)], claims, options)
    rewriting = Rewriting(plan, rewriter)
    rewriting.emit_regions(root)
    rewriting.finish()
    if options.function_boundaries:
        convert_signatures(root, options)
    hoist_allocations(root, rewriter)
    return plan.copies


def _fresh_tensors(root: Operation) -> list[Value]:
    """Those with undefined elements. Of several uses of an alloc_tensor, one might free it for another."""
    allocated = [op for op in root.walk(bufferization.AllocTensor) if not op.copy and op.result.has_one_use]
    return [op.result for op in (*root.walk(tensor.Empty), *allocated)]
