"""Lets a loop carry a scalar or a row, where each iteration broadcasts it only for the next to extract it."""

from __future__ import annotations

from tilery.dialects import vector
from tilery.ir import Operation, Value
from tilery.rewrite import Rewriter
from tilery.transforms.loops.hoisting.loops import Hoister, loops_inside_out


def hoist_redundant_broadcasts(rewriter: Rewriter, root: Operation) -> None:
    for loop in loops_inside_out(root):
        hoister = Hoister(rewriter, loop)
        for argument in loop.iter_args:
            _hoist_pair(hoister, argument)


def _hoist_pair(hoister: Hoister, argument: Value) -> None:
    loop, rewriter, position = hoister.loop, hoister.rewriter, argument.index - 1
    extract, broadcast = next(iter(argument.users), None), loop.yielded[position].op
    if not (
        argument.has_one_use
        and isinstance(extract, vector.Extract)
        and isinstance(broadcast, vector.Broadcast)
    ):
        return
    if broadcast.source.type is not extract.result.type:
        return
    # A loop that doesn't run gives its init, which need not be a broadcast.
    if not hoister.make_available(extract.dynamic_position, harmless=False):
        return
    part = hoister.carry(hoister.before.clone(extract, {argument: loop.inits[position]}).result)
    rewriter.replace(extract, part)
    result = hoister.pass_on(part, broadcast.source)
    whole = rewriter.after(loop).clone(broadcast, {broadcast.source: result})
    rewriter.replace_uses(loop.results[position], whole.result)
    hoister.pass_on(argument, argument)
    hoister.drop_if_constant(argument)
    rewriter.erase_if_dead(broadcast)
