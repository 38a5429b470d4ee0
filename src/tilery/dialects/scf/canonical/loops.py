"""Canonical forms of scf.for, forall and parallel."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.dialects import arith, tensor
from tilery.dialects.scf import For, Forall, Loop, Parallel
from tilery.dialects.scf.iterations import promote, runs_once
from tilery.ir import DYNAMIC, Index, Value, as_static, is_pure, split_mixed, types_of
from tilery.rewrite import Rewriter, canonicalizes


def _set_ranges(loop: Forall | Parallel, ranges: Sequence[tuple[Index, Index, Index]]) -> None:
    lowers, uppers, steps = (split_mixed(items) for items in zip(*ranges))
    if isinstance(loop, Parallel):
        loop.lower_bound, loop.upper_bound, loop.step = lowers[0], uppers[0], steps[0]
    else:
        loop.dynamic_lower_bound, loop.static_lower_bound = lowers
        loop.dynamic_upper_bound, loop.static_upper_bound = uppers
        loop.dynamic_step, loop.static_step = steps


@canonicalizes(Loop)
def remove_trivial_dimensions(op: Loop, rewriter: Rewriter) -> None:
    """A loop that never runs is its inits, and a dimension of one step is its lower bound."""
    if 0 in op.static_trip_counts:
        rewriter.replace(op, op.inits)
        return
    if isinstance(op, Forall) and op.mapping:
        return
    single = [dim for dim in range(op.rank) if runs_once(op, dim)]
    if len(single) == op.rank:
        promote(rewriter, op)
    elif single and isinstance(op, Forall | Parallel):
        ranges, body = op.ranges, op.body.block
        for dim in reversed(single):
            rewriter.replace_uses(body.args[dim], arith.as_value(rewriter, ranges.pop(dim)[0]))
            body.erase_arg(dim)
        _set_ranges(op, ranges)
        rewriter.modified(op)


@canonicalizes(Forall)
def make_constant_bounds_static(op: Forall, rewriter: Rewriter) -> None:
    ranges = [(as_static(lower), as_static(upper), as_static(step)) for lower, upper, step in op.ranges]
    if ranges != op.ranges:
        _set_ranges(op, ranges)
        rewriter.modified(op)


def _rebuild(rewriter: Rewriter, op: For | Forall, inits: Sequence[Value]) -> For | Forall:
    """Inserts a loop with other inits, which takes over the body."""
    if isinstance(op, For):
        return rewriter.insert(op.copy_with(inits=inits, body=op.body.take(), outputs=types_of(inits)))
    return rewriter.insert(op.copy_with(outputs=inits, body=op.body.take(), tensors=types_of(inits)))


def _drop_carried(rewriter: Rewriter, op: For | Forall, dropped: Sequence[int]) -> None:
    """The inits take the place of these iter args and results."""
    values = list(op.inits)
    kept = [i for i in range(len(values)) if i not in dropped]
    if isinstance(op, For):
        op.body.block.terminator.set_operands([op.yielded[i] for i in kept])
    for i in reversed(dropped):
        rewriter.replace_uses(op.iter_args[i], values[i])
        op.body.block.erase_arg(op.rank + i)
    for i, result in zip(kept, _rebuild(rewriter, op, [values[i] for i in kept]).results):
        values[i] = result
    rewriter.replace(op, values)


def _only_feeds_itself(op: For, position: int) -> bool:
    end, stack, seen = op.body.block.terminator, [op.iter_args[position]], set()
    while stack:
        value = stack.pop()
        for user, operand in value.uses:
            if user is end:
                if operand != position:
                    return False
            elif user.parent is not end.parent or not is_pure(user):
                return False
            elif user not in seen:
                seen.add(user)
                stack += user.results
    return True


@canonicalizes(For)
def drop_idle_iter_args(op: For, rewriter: Rewriter) -> None:
    """Those that never change, and those that nothing depends on."""
    dropped = [
        i
        for i, (init, argument, yielded) in enumerate(zip(op.inits, op.iter_args, op.yielded))
        if yielded in (init, argument) or (not op.results[i].users and _only_feeds_itself(op, i))
    ]
    if dropped:
        _drop_carried(rewriter, op, dropped)


@canonicalizes(For)
def forward_an_invariant_result(op: For, rewriter: Rewriter) -> None:
    for result, yielded in zip(op.results, op.yielded):
        if not yielded.is_defined_inside(op) and op.static_trip_counts[0]:
            rewriter.replace_uses(result, yielded)


@canonicalizes(Forall)
def drop_unwritten_outputs(op: Forall, rewriter: Rewriter) -> None:
    writes = list(op.in_parallel.body.block)
    written = {write.operands[1] for write in writes}
    dropped = [i for i, shared in enumerate(op.iter_args) if shared not in written or not op.results[i].users]
    if dropped:
        for write in writes:
            if write.operands[1].index - op.rank in dropped:
                rewriter.erase(write)
        _drop_carried(rewriter, op, dropped)


def _precise_source(op: For | Forall, position: int) -> Value | None:
    """What an init was cast from, if that type says more and holds in every iteration."""
    init = op.inits[position]
    cast = init.defined_by(tensor.Cast)
    if (
        cast is None
        or not (cast.source.type.has_rank and init.type.has_rank)
        or cast.source.type is init.type
    ):
        return None
    says_more = all(a == b or b == DYNAMIC for a, b in zip(cast.source.type.shape, init.type.shape))
    return cast.source if says_more and tensor.same_shaped_operand(op.results[position]) is init else None


@canonicalizes(For, Forall)
def carry_the_more_static_type(op: For | Forall, rewriter: Rewriter) -> None:
    sources = {i: source for i in range(len(op.inits)) if (source := _precise_source(op, i))}
    if not sources:
        return
    body, end = op.body.block, op.body.block.terminator
    for i, source in sources.items():
        old = op.iter_args[i]
        new = body.add_arg(source.type, old.index)
        for write in (write for region in end.regions for write in region.block if write.operands[1] is old):
            rewriter.set_operand(write, 1, new)
        rewriter.replace_uses(old, rewriter.at_start(body).value(tensor.Cast(new, result=old.type)))
        body.erase_arg(old.index)
        if isinstance(op, For):
            rewriter.set_operand(end, i, tensor.cast(rewriter.before(end), end.operands[i], source.type))
    loop = _rebuild(rewriter, op, [sources.get(i, init) for i, init in enumerate(op.inits)])
    rewriter.replace(op, [tensor.cast(rewriter, new, old.type) for new, old in zip(loop.results, op.results)])
