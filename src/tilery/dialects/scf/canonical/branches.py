"""Canonical forms of scf.if, index_switch, execute_region and while."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.dialects import arith
from tilery.dialects.regions import take_branch
from tilery.dialects.scf import ExecuteRegion, If, IndexSwitch, While, Yield
from tilery.ir import I1, TRUE, Block, Op, Value, constant_int, types_of
from tilery.rewrite import Rewriter, canonicalizes


@canonicalizes(If)
def take_a_known_branch(op: If, rewriter: Rewriter) -> None:
    if (condition := constant_int(op.condition)) is not None:
        take_branch(rewriter, op, op.then_region if condition else op.else_region)


@canonicalizes(IndexSwitch)
def take_a_known_case(op: IndexSwitch, rewriter: Rewriter) -> None:
    if (index := constant_int(op.arg)) is not None:
        take_branch(rewriter, op, op.region_for(index))


@canonicalizes(ExecuteRegion)
def inline_a_single_block(op: ExecuteRegion, rewriter: Rewriter) -> None:
    if not op.no_inline and len(op.body.blocks) == 1 and isinstance(op.body.block.terminator, Yield):
        take_branch(rewriter, op, op.body)


def _keep_results(rewriter: Rewriter, op: Op, kept: Sequence[int]) -> None:
    """Replaces the op by one without the other results, which are unused."""
    types = types_of(op.results[i] for i in kept)
    new = rewriter.insert(op.create(op.operands, types, dict(op.attrs), [r.take() for r in op.regions]))
    values = list(op.results)
    for i, result in zip(kept, new.results):
        values[i] = result
    rewriter.replace(op, values)


@canonicalizes(If, IndexSwitch)
def drop_unused_results(op: Op, rewriter: Rewriter) -> None:
    """For any op whose regions each yield its results."""
    kept = [result.index for result in op.results if result.users]
    if len(kept) < len(op.results):
        for end in (region.block.terminator for region in op.regions):
            end.set_operands([end.operands[i] for i in kept])
        _keep_results(rewriter, op, kept)


@canonicalizes(If)
def select_between_outer_values(op: If, rewriter: Rewriter) -> None:
    """A result that neither branch computes is a select. Arrays are left alone, to be updated in place."""
    for result in op.results:
        first, second = (region.block.terminator.operands[result.index] for region in op.regions)
        if result.users and not (first.is_defined_inside(op) or second.is_defined_inside(op)):
            if first is second:
                rewriter.replace_uses(result, first)
            elif result.type.element is result.type:
                rewriter.replace_uses(result, rewriter.value(arith.Select(op.condition, first, second)))


def _is_empty(block: Block) -> bool:
    return block.first is block.last


@canonicalizes(If)
def drop_an_empty_else(op: If, rewriter: Rewriter) -> None:
    if not op.results and op.else_region.blocks and _is_empty(op.else_region.block):
        rewriter.erase(op.else_region.block.terminator)
        op.else_region.blocks.clear()
        rewriter.modified(op)


@canonicalizes(If)
def undo_a_negated_condition(op: If, rewriter: Rewriter) -> None:
    negation = op.condition.defined_by(arith.XOrI)
    if negation and negation.rhs.constant is TRUE and op.else_region.blocks:
        op.regions = op.regions[::-1]
        rewriter.set_operand(op, 0, negation.lhs)


@canonicalizes(If)
def propagate_the_condition(op: If, rewriter: Rewriter) -> None:
    """Inside a branch, the condition is known."""
    condition = op.condition
    if len(condition.users) <= 1:
        return
    for region, truth in zip(op.regions, (1, 0)):
        inside = (nested for block in region.blocks for top in block for nested in top.walk())
        for user in [user for user in inside if user in condition.users]:
            rewriter.replace_operand(user, condition, arith.constant(rewriter, truth, I1))


@canonicalizes(If)
def merge_nested_conditions(op: If, rewriter: Rewriter) -> None:
    body = op.then_region.block
    inner = body.first
    if (
        isinstance(inner, If)
        and inner.next is body.last
        and not (op.else_region.blocks or inner.else_region.blocks)
    ):
        rewriter.set_operand(op, 0, rewriter.value(arith.AndI(op.condition, inner.condition)))
        take_branch(rewriter, inner, inner.then_region)


@canonicalizes(While)
def unroll_a_loop_that_never_repeats(op: While, rewriter: Rewriter) -> None:
    if constant_int(op.condition_op.condition) == 0:
        rewriter.replace(op, rewriter.inline_body(op.before.block, op.inits)[1:])


@canonicalizes(While)
def forward_invariant_values(op: While, rewriter: Rewriter) -> None:
    """A value from outside needn't pass through the loop, nor one that goes round unchanged."""
    before, after, passed = op.before.block, op.after.block, op.condition_op.args
    for value, argument, result in zip(passed, after.args, op.results):
        if not value.is_defined_inside(op):
            rewriter.replace_uses(argument, value)
            rewriter.replace_uses(result, value)
    for init, argument, yielded in zip(op.inits, before.args, after.terminator.operands):
        source: Value = passed[yielded.index] if yielded in after.args else yielded
        if source is init or source is argument:
            rewriter.replace_uses(argument, init)


@canonicalizes(While)
def drop_unused_loop_values(op: While, rewriter: Rewriter) -> None:
    before, after = op.before.block, op.after.block
    carried = [argument.index for argument in before.args if argument.users]
    kept = [
        i
        for i, (argument, result) in enumerate(zip(after.args, op.results))
        if argument.users or result.users
    ]
    if len(carried) == len(before.args) and len(kept) == len(after.args):
        return
    op.inits = [op.inits[i] for i in carried]
    after.terminator.set_operands([after.terminator.operands[i] for i in carried])
    op.condition_op.args = [op.condition_op.args[i] for i in kept]
    for block, positions in ((before, carried), (after, kept)):
        for i in reversed(range(len(block.args))):
            if i not in positions:
                block.erase_arg(i)
    _keep_results(rewriter, op, kept)
