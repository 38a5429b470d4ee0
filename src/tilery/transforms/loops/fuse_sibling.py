"""Fuses two loops of one block that have the same range."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.analysis.aliasing.dependences import Reordering, touches
from tilery.dialects import bounds, scf
from tilery.ir import Operation, captured_values, dominates
from tilery.rewrite import Rewriter
from tilery.transforms.loops.promises import commit


def _check_ranges(target: scf.Loop, source: scf.Loop) -> None:
    if target is source or target.parent is not source.parent:
        raise target.refusal("the loops must be two different ops of one block")
    if type(target) is not type(source) or not isinstance(target, scf.For | scf.Forall):
        raise target.refusal("the loops must be two scf.for or two scf.forall")
    pairs = (pair for ranges in zip(target.ranges, source.ranges) for pair in zip(*ranges))
    variables = [[variable.type for variable in loop.induction_vars] for loop in (target, source)]
    if variables[0] != variables[1] or not all(bounds.prove_equal(*pair) for pair in pairs):
        raise target.refusal("the loops are not known to have the same bounds and steps")
    if any(target.attrs.get(key) is not source.attrs.get(key) for key in ("mapping", "unsignedCmp")):
        raise target.refusal("the loops differ in their mapping or in how they compare")


def _check_values(target: scf.Loop, source: scf.Loop) -> None:
    if target.is_before(source):
        for user in (user for result in target.results for user in result.users):
            holder = target.block.ancestor_of(user)
            if holder is not None and not source.is_before(holder):
                raise user.refusal(
                    "this op needs a result of the target loop before the source loop has ended"
                )
    elif not all(dominates(value, source) for value in (*target.inits, *captured_values(target))):
        raise target.refusal("this loop uses a value that is not defined before the source loop")


def _between(first: Operation, last: Operation) -> Sequence[Operation]:
    ops, op = [], first.next
    while op is not None and op is not last:
        ops.append(op)
        op = op.next
    return ops


def fuse_sibling(rewriter: Rewriter, target: scf.Loop, source: scf.Loop) -> scf.Loop:
    """The fused loop takes the place of `source`. Its results are the target's, and then the source's."""
    _check_ranges(target, source)
    _check_values(target, source)
    in_order = (target, source) if target.is_before(source) else (source, target)
    reordering, moved = Reordering(), touches([target])
    passed = touches(_between(*in_order))
    if in_order[0] is source and (check := next((touch.op for touch in passed if touch.is_check), None)):
        raise check.refusal("the target loop would run before this check, which it may rely on")
    reordering.check(moved, passed)
    reordering.check(moved, touches([source]), list(zip(target.induction_vars, source.induction_vars)))
    commit(reordering)

    here = rewriter.before(source)
    inits, count = [*target.inits, *source.inits], len(target.inits)
    fused: scf.Loop
    if isinstance(source, scf.For):
        fused = scf.For.build(here, *source.ranges[0], inits)
    else:
        fused = scf.Forall.build(here, source.lower_bounds, source.upper_bounds, source.steps, inits)
    fused.attrs.update((key, source.attrs[key]) for key in ("mapping", "unsignedCmp") if key in source.attrs)
    end = fused.regions[0].block.terminator
    carried = {target: fused.iter_args[:count], source: fused.iter_args[count:]}
    bodies_in_order = in_order if moved else (target, source)
    for loop in bodies_in_order:
        body = loop.regions[0].block
        for write in (write for region in body.terminator.regions for write in region.block):
            rewriter.at_end(end.regions[0].block).insert(write)
        carried[loop] = rewriter.before(end).inline_body(body, [*fused.induction_vars, *carried[loop]])
    end.set_operands([*carried[target], *carried[source]])
    rewriter.replace(target, fused.results[:count])
    rewriter.replace(source, fused.results[count:])
    return fused
