"""IREE's spelling of two tm_tensor ops, which its conversion from StableHLO leaves among the linalg."""

from __future__ import annotations

from tilery.dialects import tm_tensor
from tilery.ir import Attr, Body
from tilery.syntax import kinds


class Yield(tm_tensor.Yield, name="iree_linalg_ext.yield"):
    """Ends the body of an iree_linalg_ext op."""

    parents = ("iree_linalg_ext.scan", "iree_linalg_ext.sort")


class Scan(tm_tensor.Scan, name="iree_linalg_ext.scan"):
    """The same as tm_tensor.scan."""

    body = Body(terminator=Yield.name, implicit=False)


class Sort(tm_tensor.Sort, name="iree_linalg_ext.sort"):
    """The same as tm_tensor.sort, which is stable whether or not it is asked to be."""

    is_stable = Attr(kinds.BOOL, False)
    body = Body(terminator=Yield.name, implicit=False)
    format = (
        "attr-dict `dimension` `(` $dimension `)` (`is_stable` `(` $is_stable^ `)`)? "
        + tm_tensor.OPERANDS_AND_BODY
    )
