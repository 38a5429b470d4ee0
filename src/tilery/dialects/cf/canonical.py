"""Canonical forms of the cf dialect: decided branches, skipped blocks and merged blocks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable

from tilery.dialects import arith, cf, ub
from tilery.dialects.arith.canonical.lanes import integer_of, is_integer
from tilery.ir import Block, Operation, Region, Value, constraints
from tilery.ir.dominance import reverse_post_order
from tilery.rewrite import CANONICAL, Rewriter, canonicalizes


@canonicalizes(cf.Assert)
def drop_an_assertion_that_holds(op: cf.Assert, rewriter: Rewriter) -> None:
    if is_integer(op.arg, 1):
        rewriter.erase(op)


def _jump(op: Operation, edge: cf.Edge, rewriter: Rewriter) -> None:
    rewriter.replace(op, cf.Branch(*edge))


@canonicalizes(cf.CondBranch)
def take_the_known_branch(op: cf.CondBranch, rewriter: Rewriter) -> None:
    if condition := integer_of(op.condition):
        _jump(op, op.edges[0 if condition.value else 1], rewriter)


@canonicalizes(cf.CondBranch)
def select_rather_than_branch(op: cf.CondBranch, rewriter: Rewriter) -> None:
    if op.true_dest is op.false_dest:
        pairs = zip(op.true_dest_operands, op.false_dest_operands)
        chosen = tuple(rewriter.folded(arith.Select(op.condition, a, b)) for a, b in pairs)
        _jump(op, cf.Edge(op.true_dest, chosen), rewriter)


@canonicalizes(cf.CondBranch)
def avoid_the_unreachable(op: cf.CondBranch, rewriter: Rewriter) -> None:
    for edge, other in (op.edges, op.edges[::-1]):
        if isinstance(edge.block.first, ub.Unreachable):
            _jump(op, other, rewriter)
            return


@canonicalizes(cf.Switch)
def drop_needless_cases(op: cf.Switch, rewriter: Rewriter) -> None:
    default, cases = op.edges[0], dict[int, cf.Edge]()
    for value, edge in op.cases:
        cases.setdefault(value, edge)
    kept = [(value, edge) for value, edge in cases.items() if edge != default]
    if flag := integer_of(op.flag):
        _jump(op, cases.get(flag.value, default), rewriter)
    elif not kept:
        _jump(op, default, rewriter)
    elif len(kept) < len(op.case_destinations):
        rewriter.replace(op, cf.Switch.of(op.flag, default, kept))


def _only_jump(block: Block) -> cf.Branch | None:
    """The branch, if it is all that the block holds and nothing else uses the block's arguments."""
    jump = block.first
    if isinstance(jump, cf.Branch) and all(user is jump for arg in block.args for user in arg.users):
        return jump
    return None


def _followed(edge: cf.Edge) -> cf.Edge:
    """Where the edge leads after the blocks that only jump. An endless loop of those is left alone."""
    start, seen = edge, set[Block]()
    while jump := _only_jump(edge.block):
        if edge.block in seen:
            return start
        seen.add(edge.block)
        passed = dict(zip(edge.block.args, edge.values))
        edge = cf.Edge(jump.dest, tuple(passed.get(value, value) for value in jump.dest_operands))
    return edge


def change_edges(blocks: Iterable[Block], change: Callable[[cf.Edge], cf.Edge], rewriter: Rewriter) -> None:
    for block in blocks:
        if isinstance(branch := block.terminator, cf.BranchLike):
            edges = [change(edge) for edge in branch.edges]
            if edges != branch.edges:
                rewriter.replace(branch, branch.with_edges(edges))


def _skip_blocks_that_only_jump(region: Region, rewriter: Rewriter) -> None:
    """From the last block back, since a chain of jumps shortens from its end."""
    change_edges(reversed(reverse_post_order(region)), _followed, rewriter)


@CANONICAL.on_graphs
def simplify_the_graph(region: Region, rewriter: Rewriter) -> None:
    """Rules that count predecessors, or look past a successor."""
    _merge_straight_lines(region, rewriter)
    _use_known_outcomes(region, rewriter)
    _skip_blocks_that_only_jump(region, rewriter)


def _count_entries(region: Region) -> Counter[Block]:
    return Counter(target for block in region.blocks for target in block.terminator.successors)


def _merge_straight_lines(region: Region, rewriter: Rewriter) -> None:
    entries = _count_entries(region)
    for block in reverse_post_order(region):
        while (
            isinstance(jump := block.last, cf.Branch) and entries[jump.dest] == 1 and jump.dest is not block
        ):
            target = jump.dest
            for i, argument in enumerate(target.args):
                rewriter.replace_uses(argument, jump.operands[i])
            rewriter.erase(jump)
            for moved in target:
                rewriter.at_end(block).insert(moved)
    region.blocks = [block for block in region.blocks if block.first]


def _use_known_outcomes(region: Region, rewriter: Rewriter) -> None:
    """A block that is entered along just one edge knows what chose that edge."""
    entries = _count_entries(region)
    for block in region.blocks:
        branch, outcomes = block.terminator, list[int | None]()
        if isinstance(branch, cf.CondBranch):
            outcomes += (1, 0)
        elif isinstance(branch, cf.Switch):
            outcomes += (None, *(value for value, _ in branch.cases))
        for outcome, target in zip(outcomes, branch.successors):
            if entries[target] != 1 or target is block or branch.operands[0].constant is not None:
                continue
            if outcome is None:
                _drop_cases_ruled_out(target.terminator, branch.operands[0], outcomes, rewriter)
            else:
                _assume(branch.operands[0], outcome, target, rewriter.before(branch))


def _assume(value: Value, outcome: int, target: Block, rewriter: Rewriter) -> None:
    is_signless = constraints.SIGNLESS.accepts(value.type)
    users = [op for op in target if value in op.operands]
    if is_signless and users:
        known = arith.constant(rewriter, outcome, value.type)
        for user in users:
            rewriter.replace_operand(user, value, known)


def _drop_cases_ruled_out(
    op: Operation, flag: Value, ruled_out: Iterable[int | None], rewriter: Rewriter
) -> None:
    if isinstance(op, cf.Switch) and op.flag is flag:
        impossible = set(ruled_out)
        kept = [case for case in op.cases if case[0] not in impossible]
        if len(kept) < len(op.case_destinations):
            rewriter.replace(op, cf.Switch.of(flag, op.edges[0], kept))
