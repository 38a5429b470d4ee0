"""States what a transformation of loops has assumed about memory, so that run time checks it."""

from __future__ import annotations

from tilery.analysis.aliasing.assumptions import assume_one_to_one
from tilery.analysis.aliasing.dependences import Reordering
from tilery.analysis.aliasing.iterations import Iterations
from tilery.analysis.aliasing.memory import NO_ALIAS, Aliasing
from tilery.ir import UNIT


def promise_no_alias(aliasing: Aliasing) -> None:
    """Marks the argument that was taken to overlap no other, which calls from outside then check."""
    if aliasing.assumed_argument is None:
        return
    function, position = aliasing.assumed_argument
    attrs = [dict(each) for each in function.arg_attrs or [{}] * len(function.body.block.args)]
    attrs[position][NO_ALIAS] = UNIT
    function.arg_attrs = attrs


def commit(reordering: Reordering) -> None:
    """For once all of its checks have passed."""
    for aliasing in reordering.aliasing.values():
        promise_no_alias(aliasing)
    for touch in reordering.told_apart:
        if touch.memory is not None:
            assume_one_to_one(touch.memory, touch.op)


def rely_on(iterations: Iterations) -> None:
    """For once all of its checks have passed."""
    for aliasing in iterations.aliasing.values():
        promise_no_alias(aliasing)
