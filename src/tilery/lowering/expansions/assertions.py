"""Turns Tilery's guards into the assertions of cf, which MLIR's own tools can run."""

from __future__ import annotations

from tilery.dialects import arith, cf, tilery
from tilery.ir import constant_int
from tilery.rewrite import Rewriter


def guard_to_assertion(rewriter: Rewriter, op: tilery.Guard, *, says_why: bool = True) -> None:
    first, second, *sizes = arith.as_values(rewriter, op.indices)
    if op.predicate == "mul":
        low, high = rewriter.insert(arith.MulSIExtended(first, second)).results
        sign = rewriter.value(arith.ShRSI(low, arith.constant(rewriter, 63)))
        holds = arith.compare(rewriter, "eq", high, sign)
    else:
        holds = arith.compare(rewriter, op.predicate, first, second)
    for size in sizes:
        holds = rewriter.folded(
            arith.OrI(holds, rewriter.folded(arith.CmpI("eq", size, arith.constant(rewriter, 0))))
        )
    reason = op.message
    for i, value in enumerate((first, second)):
        known = constant_int(value)
        reason = reason.replace(f"{{{i}}}", "?" if known is None else str(known))
    lines = [
        "ERROR: Runtime op verification failed",
        *([f"^ {reason}"] if says_why else []),
        f"Location: {op.loc}",
    ]
    rewriter.replace(op, cf.Assert(holds, "\n".join(lines)))
