"""Which definitions reach which uses."""

from __future__ import annotations

from tilery.ir.operation import Block, Operation, Region, Trait, Value


def successors(block: Block) -> tuple[Block, ...]:
    return () if block.last is None else block.last.successors


def reverse_post_order(region: Region) -> list[Block]:
    """The reachable blocks, each after all that dominate it."""
    if len(region.blocks) < 2:
        return list(region.blocks)
    order, seen = [], {region.block}
    stack = [(region.block, iter(reversed(successors(region.block))))]
    while stack:
        following = next((block for block in stack[-1][1] if block not in seen), None)
        if following is None:
            order.append(stack.pop()[0])
        else:
            seen.add(following)
            stack.append((following, iter(reversed(successors(following)))))
    return order[::-1]


def immediate_dominators(region: Region) -> dict[Block, Block]:
    """For each reachable block, in reverse post-order. The entry block is its own."""
    order = reverse_post_order(region)
    rank = {block: i for i, block in enumerate(order)}
    predecessors: dict[Block, list[Block]] = {block: [] for block in order}
    for block in order:
        for successor in successors(block):
            predecessors[successor].append(block)
    parents = {block: block for block in order[:1]}
    changed = True
    while changed:
        changed = False
        for block in order[1:]:
            common, *others = (p for p in predecessors[block] if p in parents)
            for other in others:
                while other is not common:
                    if rank[other] > rank[common]:
                        other = parents[other]
                    else:
                        common = parents[common]
            changed = changed or parents.get(block) is not common
            parents[block] = common
    return parents


class Dominance:
    """Answers stay right as long as no branch changes."""

    def __init__(self) -> None:
        self._intervals: dict[Region, dict[Block, range]] = {}

    def _subtrees(self, region: Region) -> dict[Block, range]:
        """Numbers the dominator tree so that a block's range covers the blocks that it dominates."""
        if region not in self._intervals:
            parents = immediate_dominators(region)
            sizes = dict.fromkeys(parents, 1)
            for block in list(parents)[:0:-1]:
                sizes[parents[block]] += sizes[block]
            intervals = self._intervals[region] = {}
            unused = {region.block: 0}
            for block, parent in parents.items():
                intervals[block] = range(unused[parent], unused[parent] + sizes[block])
                unused[parent] += sizes[block]
                unused[block] = intervals[block].start + 1
        return self._intervals[region]

    def reaches(self, value: Value, user: Operation) -> bool:
        """Whether `user` may have `value` as an operand, isolation apart."""
        home = value.block
        op: Operation | None = user
        while op is not None and op.parent is not None and op.parent.parent is not home.parent:
            op = op.parent_op
        if op is None or op.parent is None:
            return False
        if op.parent is home and (value.op is None or value.op.is_before(op)):
            return True
        region = home.parent
        if region is None or len(region.blocks) == 1:
            holder = home.parent_op
            return holder is not None and bool(holder.traits & (Trait.GRAPH_REGIONS | Trait.UNKNOWN))
        subtrees = self._subtrees(region)
        if op.parent not in subtrees:
            return True  # unreachable code may use anything
        return op.parent is not home and home in subtrees and subtrees[op.parent].start in subtrees[home]


def dominates(value: Value, user: Operation) -> bool:
    return Dominance().reaches(value, user)
