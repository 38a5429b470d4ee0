"""Applies folds and patterns, and erases dead code, until nothing changes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tilery.ir import Block, Operation, Refusal, Region, Trait, is_dead, registry
from tilery.ir.dominance import reverse_post_order
from tilery.rewrite.rewriter import Listener, Rewriter
from tilery.rewrite.rules import CANONICAL, IN_PLACE, Patterns, fold

_MOST_REWRITES_PER_OP = 1000  # so that patterns which undo each other can't hang the driver


def apply_patterns(
    root: Operation,
    patterns: Sequence[Patterns],
    rewriter: Rewriter | None = None,
    *,
    top_down: bool = True,
    max_iterations: int = 10,
) -> bool:
    """Rewrites the ops nested in `root`, and says whether any changed.

    It also folds, and gathers equal constants at the start of the function. An iteration visits every op,
    and again those near each change. With `max_iterations=-1` they go on until one changes nothing.
    """
    driver = _Driver(root, patterns, rewriter or Rewriter())
    for _ in range(_MOST_REWRITES_PER_OP if max_iterations == -1 else max_iterations):
        before = driver.changes
        driver.sweep(top_down)
        if driver.changes == before:
            break
    return driver.changes > 0


def canonicalize(root: Operation, rewriter: Rewriter | None = None) -> bool:
    return apply_patterns(root, [CANONICAL], rewriter)


def erase_unreachable_blocks(op: Operation, rewriter: Rewriter) -> None:
    for region in op.regions:
        if len(region.blocks) > 1:
            reachable = set(reverse_post_order(region))
            doomed = [nested for block in region.blocks if block not in reachable for nested in block]
            for nested in (inner for top in doomed for inner in top.walk()):
                nested.set_operands(())
            for nested in doomed:
                rewriter.erase(nested)
            region.blocks = [block for block in region.blocks if block in reachable]


def _constant_key(constant: Operation, block: Block) -> object:
    return block, constant.name, constant.result.type, *constant.attrs.items()


class _Driver(Listener):
    def __init__(self, root: Operation, patterns: Sequence[Patterns], rewriter: Rewriter) -> None:
        self.root, self.patterns = root, patterns
        self.rewriter = rewriter.with_listener(self)
        self.worklist: dict[Operation, None] = {}  # the last goes first
        self.constants: dict[object, Operation] = {}  # the gathered ones, by block and value
        self.last_constants: dict[Block, Operation] = {}  # the end of each block's run of them
        self.changes = self.allowance = 0
        self.grew = False  # whether the visit at hand inserted an op

    def sweep(self, top_down: bool) -> None:
        ops = self.root.walk()
        holders = [op for op in ops if op.regions and any(len(region.blocks) > 1 for region in op.regions)]
        for holder in holders:
            if self.root.contains(holder):
                erase_unreachable_blocks(holder, self.rewriter)
        self.worklist = dict.fromkeys(reversed(ops) if top_down else self._bottom_up())
        self.constants, self.last_constants = {}, {}
        self.allowance = _MOST_REWRITES_PER_OP * (len(ops) + 100)
        while self.worklist:
            self._drain()
            for holder in holders:
                if self.root.contains(holder):
                    self._simplify_graphs(holder)

    def _bottom_up(self) -> list[Operation]:
        """A worklist that starts with the constants, in their order, and goes on from the last op."""
        ops = self.root.walk(post_order=True)
        for op in ops:
            registry.load_rules(op.dialect)  # a producer's dialect may have patterns for its users
        constants = [op for op in reversed(ops) if op.traits & Trait.CONSTANT]
        return [op for op in ops if not op.traits & Trait.CONSTANT] + constants

    def _drain(self) -> None:
        while self.worklist:
            op, _ = self.worklist.popitem()
            if op is not self.root and self.root.contains(op):  # an erased op is in none
                before, self.grew = self.changes, False
                self._visit(op)
                # Only what may go on for ever counts: an op that stays, or one that is replaced by new ops.
                if self.changes != before and (op.parent is not None or self.grew):
                    self._count_a_rewrite(op)

    def _count_a_rewrite(self, op: Operation) -> None:
        self.allowance -= 1
        if self.allowance < 0:
            raise op.error("is rewritten again and again: some of the patterns undo each other")

    def _simplify_graphs(self, holder: Operation) -> None:
        erase_unreachable_blocks(holder, self.rewriter)
        for region in holder.regions:
            if len(region.blocks) > 1 and self._apply_a_graph_rule(region):
                self._count_a_rewrite(holder)
                self._enqueue([holder])

    def _apply_a_graph_rule(self, region: Region) -> bool:
        before = self.changes
        for rule in (rule for patterns in self.patterns for rule in patterns.graph_rules):
            rule(region, self.rewriter)
            if self.changes != before:
                return True
        return False

    def _visit(self, op: Operation) -> None:
        if is_dead(op):
            self.rewriter.erase(op)
            return
        before = self.changes
        self._fold(op)
        for patterns in self.patterns:
            for pattern in patterns.rules_for(op):
                if self.changes != before:
                    return
                try:
                    pattern(op, self.rewriter.before(op))
                except Refusal:
                    assert self.changes == before, f"{pattern.__name__} changed the IR and then refused"
                if self.changes != before and op.parent is not None:
                    self._enqueue([op])

    def _fold(self, op: Operation) -> None:
        if op.traits & Trait.CONSTANT:
            self._gather(op)
        elif (values := fold(op)) is IN_PLACE:
            self.rewriter.modified(op)
        elif isinstance(values, list):
            self.rewriter.replace(op, self.rewriter.before(op).placed(values))

    def _gather(self, constant: Operation) -> None:
        home = self._home(constant)
        key = _constant_key(constant, home)
        first = self.constants.get(key)
        if first is None or first.parent is not home:
            last = self.last_constants.get(home)
            anchor = home.first if last is None or last.parent is not home else last.next
            self.constants[key] = self.last_constants[home] = constant
            home.insert(constant, anchor)
        elif first is not constant:
            self.rewriter.replace(constant, first)

    def _is_gathered(self, op: Operation) -> bool:
        return op.has(Trait.CONSTANT) and self.constants.get(_constant_key(op, op.block)) is op

    def _home(self, op: Operation) -> Block:
        """The entry block of the outermost region from which `op` can see values."""
        for holder in op.ancestors():
            if holder is self.root or holder.traits & (Trait.ISOLATED | Trait.UNKNOWN):
                break
            op = holder
        assert op.block.parent is not None
        return op.block.parent.block

    def _enqueue(self, ops: Iterable[Operation | None]) -> None:
        for op in ops:
            if op is not None:
                self.worklist[op] = None

    def inserted(self, op: Operation) -> None:
        self.grew = True
        self.changes += 1
        self._enqueue(reversed(op.walk()) if op.regions else (op,))
        following = op.next
        if following is not None and self._is_gathered(following):
            self.constants, self.last_constants = {}, {}  # they no longer come before every other op

    def modified(self, op: Operation) -> None:
        self.changes += 1
        self._enqueue(user for result in op.results for user in result.users)
        self._enqueue((op.parent_op, op) if op.traits & Trait.TERMINATOR else (op,))

    def erased(self, op: Operation) -> None:
        self.changes += 1
        self.worklist.pop(op, None)
        self._enqueue(value.op for value in op.operands if len(value.users) <= 2)
