"""Turns the loops and branches of scf into blocks and the branches of cf."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.dialects import arith, cf, scf
from tilery.ir import I64, Block, Op, Operation, Region, Trait, Value, types_of
from tilery.lowering.shared_memory.races import hide_other_insertions
from tilery.rewrite import Rewriter
from tilery.transforms.loops.convert import to_nested_fors
from tilery.transforms.loops.whiles import advance, require_positive_step


def lower_to_branches(rewriter: Rewriter, op: Operation) -> None:
    """Outer ops must go first: the region around `op` has to allow several blocks."""
    if op.traits & Trait.TERMINATOR:
        return
    if not allows_blocks(op):
        raise op.refusal("the region around it can have only one block")
    if isinstance(op, scf.Forall):
        hide_other_insertions(rewriter, op)
    if isinstance(op, scf.Forall | scf.Parallel):
        for loop in to_nested_fors(rewriter, op):
            _lower_for(rewriter.before(loop), loop)
    elif isinstance(op, scf.For):
        _lower_for(rewriter, op)
    elif isinstance(op, scf.While):
        _lower_while(rewriter, op)
    else:
        _lower_choice(rewriter, op)


def allows_blocks(op: Operation) -> bool:
    holder = op.parent_op
    if not isinstance(holder, Op) or holder.traits & Trait.GRAPH_REGIONS:
        return False
    return holder.name in ("func.func", "scf.execute_region") or holder.has(Trait.UNKNOWN)


def _splice(
    rewriter: Rewriter, op: Operation, blocks: Sequence[Block], entry: Operation, rest: Block
) -> None:
    """Puts `entry` in the place of the op, then the blocks, then `rest` with the ops that followed it."""
    block, region = op.block, op.block.parent
    assert region is not None
    while op.next is not None:
        rest.insert(op.next)
    for each in (*blocks, rest):
        if each.parent is not None:
            each.parent.blocks.remove(each)
        each.parent = region
    position = region.blocks.index(block) + 1
    region.blocks[position:position] = [*blocks, rest]
    rewriter.at_end(block).insert(entry)


def _jump(rewriter: Rewriter, terminator: Operation, target: Block, values: Sequence[Value]) -> None:
    rewriter.replace(terminator, cf.Branch(target, values))


def _lower_for(rewriter: Rewriter, loop: scf.For) -> None:
    require_positive_step(rewriter, loop)
    body, rest = loop.body.block, Block()
    header = Block(types_of(body.args))
    end = body.terminator
    _jump(rewriter, end, header, [advance(rewriter.before(end), loop, loop.induction_var), *end.operands])
    for old, new in zip(body.args, header.args):
        rewriter.replace_uses(old, new)
    body.args.clear()
    test = rewriter.at_end(header)
    goes_on = arith.compare(test, "ult" if loop.unsigned_cmp else "slt", header.args[0], loop.upper_bound)
    test.insert(cf.CondBranch(goes_on, body, (), rest, ()))
    _splice(rewriter, loop, [header, body], cf.Branch(header, [loop.lower_bound, *loop.inits]), rest)
    rewriter.replace(loop, header.args[1:])


def _lower_while(rewriter: Rewriter, loop: scf.While) -> None:
    before, after, rest = loop.before.block, loop.after.block, Block()
    condition, *passed = before.terminator.operands
    rewriter.replace(before.terminator, cf.CondBranch(condition, after, passed, rest, ()))
    _jump(rewriter, after.terminator, before, after.terminator.operands)
    _splice(rewriter, loop, [before, after], cf.Branch(before, loop.inits), rest)
    rewriter.replace(loop, passed)


def _lower_choice(rewriter: Rewriter, op: Operation) -> None:
    """An scf.if, scf.index_switch or scf.execute_region: one of its regions runs once."""
    rest = Block(types_of(op.results))

    def start(region: Region) -> cf.Edge:
        return cf.Edge(region.block if region.blocks else rest, ())

    entry: Operation
    if isinstance(op, scf.If):
        entry = cf.CondBranch(op.condition, *start(op.then_region), *start(op.else_region))
    elif isinstance(op, scf.IndexSwitch):
        flag = rewriter.value(arith.IndexCast(op.arg, result=I64))
        entry = cf.Switch.of(flag, start(op.default_region), list(zip(op.cases, map(start, op.case_regions))))
    else:
        entry = cf.Branch(*start(op.regions[0]))
    blocks = [block for region in op.regions for block in region.blocks]
    for block in blocks:
        if isinstance(block.terminator, scf.Yield):
            _jump(rewriter, block.terminator, rest, block.terminator.operands)
    _splice(rewriter, op, blocks, entry, rest)
    rewriter.replace(op, rest.args)
