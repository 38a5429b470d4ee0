"""Makes each block of a branching region receive, as arguments, the tensors that it needs from others."""

from __future__ import annotations

from collections.abc import Callable

from tilery.dialects import arith, cf, tensor
from tilery.ir import Block, Operation, Region, Value, is_tensor
from tilery.ir.dominance import reverse_post_order, successors
from tilery.rewrite import Rewriter
from tilery.rewrite.driver import erase_unreachable_blocks


def _is_a_tensor(value: Value) -> bool:
    return is_tensor(value.type)


def close_blocks(
    root: Operation, rewriter: Rewriter, is_passed: Callable[[Value], bool] = _is_a_tensor
) -> None:
    """`is_passed` chooses other values than the tensors."""
    for op in root.walk():
        if op.parent is not None or op is root:
            for region in op.regions:
                if len(region.blocks) > 1 and _has_any(region, is_passed):
                    erase_unreachable_blocks(op, rewriter)
                    _close(region, rewriter, is_passed)


def _has_any(region: Region, is_passed: Callable[[Value], bool]) -> bool:
    ops = (op for block in region.blocks for top in block for op in top.walk())
    values = (value for op in ops for value in (*op.operands, *op.results))
    return any(map(is_passed, values))


def _branch_of(block: Block) -> cf.BranchLike | None:
    terminator = block.terminator
    if terminator.successors and not isinstance(terminator, cf.BranchLike):
        raise terminator.error(
            "branches in a way that Tilery doesn't know, so tensors can't be bufferized here"
        )
    return terminator if isinstance(terminator, cf.BranchLike) else None


def _split_edges(region: Region, rewriter: Rewriter) -> list[list[Block]]:
    """Gives each edge of a choice a block of its own, to free what only the other edges need."""
    siblings = []
    for block in list(region.blocks):
        branch = _branch_of(block)
        if branch is not None and len(branch.successors) > 1:
            siblings.append([region.append(Block()) for _ in branch.successors])
            for landing, edge in zip(siblings[-1], branch.edges):
                rewriter.before(branch).at_end(landing).insert(cf.Branch(*edge))
            rewriter.replace(branch, branch.with_edges([cf.Edge(landing, ()) for landing in siblings[-1]]))
    return siblings


def _live_values(region: Region, is_passed: Callable[[Value], bool]) -> dict[Block, dict[Value, None]]:
    """For each block, the values from others that it or its successors use, unless they are read-only."""
    live: dict[Block, dict[Value, None]] = {block: {} for block in region.blocks}
    predecessors: dict[Block, list[Block]] = {block: [] for block in region.blocks}
    pending = []
    for block in region.blocks:
        for successor in successors(block):
            predecessors[successor].append(block)
        for value in (value for top in block for op in top.walk() for value in op.operands):
            is_argument = value.op is None and value.block is region.block
            if is_passed(value) and value.block in live and not is_argument and value.constant is None:
                pending.append((value, block))
    while pending:
        value, block = pending.pop()
        if value.block is not block and value not in live[block]:
            live[block][value] = None
            pending += ((value, predecessor) for predecessor in predecessors[block])
    return live


def _ask_sizes_early(region: Region, rewriter: Rewriter) -> None:
    """So that no tensor has to be kept, and perhaps copied, only for its sizes."""
    for dim in [op for block in region.blocks for top in block for op in top.walk(tensor.Dim)]:
        home = dim.source.block
        if dim.position is not None and home.parent is region and home.ancestor_of(dim) is None:
            early = rewriter.after_value(dim.source)
            rewriter.replace(dim, early.value(tensor.Dim(dim.source, arith.constant(early, dim.position))))


def _close(region: Region, rewriter: Rewriter, is_passed: Callable[[Value], bool]) -> None:
    _ask_sizes_early(region, rewriter)
    siblings = _split_edges(region, rewriter)
    region.blocks = reverse_post_order(region)
    live = _live_values(region, is_passed)
    for landings in siblings:
        shared = {value: None for landing in landings for value in live[landing]}
        live.update(dict.fromkeys(landings, shared))
    arguments = {
        block: {value: block.add_arg(value.type) for value in live[block]} for block in region.blocks
    }
    for block in region.blocks:
        if branch := _branch_of(block):
            edges = [cf.Edge(target, (*values, *live[target])) for target, values in branch.edges]
            rewriter.replace(branch, branch.with_edges(edges))
        for op in (op for top in block for op in top.walk()):
            if any(value in arguments[block] for value in op.operands):
                op.set_operands([arguments[block].get(value, value) for value in op.operands])
                rewriter.modified(op)
