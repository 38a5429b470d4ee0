"""What `--canonicalize` does to the blocks of a region, by its `region-simplify` level."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

from tilery.dialects import cf
from tilery.dialects.cf.canonical import change_edges
from tilery.ir import Block, Operation, Region, Trait, UnregisteredOp, Value, captured_values, types_of
from tilery.ir.dominance import reverse_post_order
from tilery.ir.effects import is_removable
from tilery.rewrite import Patterns, Rewriter

_NORMAL, _AGGRESSIVE = Patterns(), Patterns()
REGION_SIMPLIFICATIONS = {"disabled": (), "normal": (_NORMAL,), "aggressive": (_NORMAL, _AGGRESSIVE)}


def _incoming_values(region: Region) -> dict[Block, list[tuple[Value, ...]]]:
    """What each edge passes to its block, for the blocks that only cf's branches lead to."""
    incoming: dict[Block, list[tuple[Value, ...]]] = {block: [] for block in region.blocks[1:]}
    for op in (block.terminator for block in region.blocks):
        if isinstance(op, cf.BranchLike):
            for target, values in op.edges:
                if target in incoming:
                    incoming[target].append(values)
        else:
            for target in op.successors:
                incoming.pop(target, None)
    return incoming


def _needed_by(op: Operation) -> Sequence[Value]:
    """The values that the op uses for more than to pass them to a block. A branch has those first."""
    if isinstance(op, cf.BranchLike):
        return op.operands[: len(op.operands) - sum(len(edge.values) for edge in op.edges)]
    return (*op.operands, *captured_values(op)) if op.regions else op.operands


def _live_parts(region: Region, incoming: dict[Block, list[tuple[Value, ...]]]) -> set[Operation | Value]:
    """The ops and block arguments on which an effect, a result or the choice of a branch depends."""
    stack: list[Operation | Value] = [op for block in region.blocks for op in block if not is_removable(op)]
    for op in (block.terminator for block in region.blocks):
        if isinstance(op, cf.BranchLike):
            stack += (value for edge in op.edges if edge.block not in incoming for value in edge.values)
    live: set[Operation | Value] = set()
    while stack:
        part = stack.pop()
        if part in live:
            continue
        live.add(part)
        if isinstance(part, Operation):
            stack += _needed_by(part)
        elif part.block.parent is region:
            stack += [part.op] if part.op else (values[part.index] for values in incoming.get(part.block, ()))
    return live


@_NORMAL.on_graphs
def drop_dead_arguments(region: Region, rewriter: Rewriter) -> None:
    """Also those that are used only to compute each other, around a loop, and the ops that do so."""
    incoming = _incoming_values(region)
    live = _live_parts(region, incoming)

    def without_dead_values(edge: cf.Edge) -> cf.Edge:
        pairs = zip(edge.block.args, edge.values)
        kept = tuple(value for argument, value in pairs if argument in live)
        return cf.Edge(edge.block, kept) if edge.block in incoming else edge

    dead = [op for block in reverse_post_order(region) for op in block if op not in live]
    change_edges(region.blocks, without_dead_values, rewriter)
    for op in reversed(dead):
        rewriter.erase(op)
    for block in incoming:
        for argument in block.args[::-1]:
            if argument not in live:
                block.erase_arg(argument.index)


@_AGGRESSIVE.on_graphs
def replace_arguments_of_one_value(region: Region, rewriter: Rewriter) -> None:
    incoming = _incoming_values(region)
    known: dict[Value, Value] = {}
    for block in reverse_post_order(region):
        for argument, passed in zip(block.args, zip(*incoming.get(block, ()))):
            value, *others = dict.fromkeys(known.get(each, each) for each in passed)
            if not others:
                known[argument] = value
                rewriter.replace_uses(argument, value)


def _defined_in(block: Block) -> list[Value]:
    return [*block.args, *(result for op in block for result in op.results)]


def _can_be_shared(block: Block) -> bool:
    """Whether nothing else uses the block's values, and its ops would take block arguments as operands."""
    holder = block.parent_op
    has_affine_symbols = holder is not None and holder.has(Trait.AFFINE_SCOPE)
    if any(op.regions or (op.dialect == "affine" and not has_affine_symbols) for op in block):
        return False
    return all(user.parent is block for value in _defined_in(block) for user in value.users)


def _outline(block: Block) -> Hashable:
    """Equal for blocks that differ only in which values they take from outside."""
    local = {value: i for i, value in enumerate(_defined_in(block))}
    ops = (
        (
            op.name,
            op.properties if isinstance(op, UnregisteredOp) else None,
            frozenset(op.attrs.items()),
            tuple(local.get(value, value.type) for value in op.operands),
            types_of(op.results),
            op.successors,
        )
        for op in block
    )
    return types_of(block.args), *ops


def _differences(twins: Sequence[Block]) -> Iterator[tuple[Operation, int, tuple[Value, ...]]]:
    """Each operand in the first block for which the blocks have different values from outside."""
    for ops in zip(*twins):
        for i, values in enumerate(zip(*(op.operands for op in ops))):
            if values[0].block is not twins[0] and len(set(values)) > 1:
                yield ops[0], i, values


@_AGGRESSIVE.on_graphs
def merge_equal_blocks(region: Region, rewriter: Rewriter) -> None:
    """Where their operands differ, the block that stays gets an argument."""
    groups: dict[Hashable, list[Block]] = {}
    for block in filter(_can_be_shared, _incoming_values(region)):
        groups.setdefault(_outline(block), []).append(block)
    detours: dict[Block, cf.Edge] = {}  # where to go instead, and what to pass in addition
    for twins in (twins for twins in groups.values() if len(twins) > 1):
        added: dict[tuple[Value, ...], Value] = {}
        for op, i, values in list(_differences(twins)):
            if values not in added:
                added[values] = twins[0].add_arg(values[0].type)
            rewriter.set_operand(op, i, added[values])
        for i, twin in enumerate(twins):
            detours[twin] = cf.Edge(twins[0], tuple(values[i] for values in added))

    def redirected(edge: cf.Edge) -> cf.Edge:
        detour = detours.get(edge.block)
        return edge if detour is None else cf.Edge(detour.block, edge.values + detour.values)

    change_edges(region.blocks, redirected, rewriter)  # the driver erases the blocks that this cuts off
