"""Dead code elimination."""

from __future__ import annotations

from tilery.ir import Operation
from tilery.rewrite import Rewriter
from tilery.rewrite.driver import erase_unreachable_blocks


def eliminate_dead_code(root: Operation, rewriter: Rewriter | None = None) -> None:
    """Erases the unreachable blocks in `root`, and the unused ops that have no effects."""
    rewriter = rewriter or Rewriter()
    for op in root.walk():
        erase_unreachable_blocks(op, rewriter)
    rewriter.erase_if_dead(*root.walk()[1:])
