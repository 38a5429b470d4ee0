"""Applies folds and patterns, and erases dead code, until nothing changes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tilery.ir import Block, Operation, Refusal, Trait, is_dead
from tilery.ir.dominance import reverse_post_order
from tilery.rewrite.rewriter import Listener, Rewriter
from tilery.rewrite.rules import CANONICAL, IN_PLACE, Patterns, fold

_MOST_SWEEPS = 10
_MOST_REWRITES_PER_OP = 1000  # so that patterns which undo each other can't hang the driver


def apply_patterns(
    root: Operation, patterns: Sequence[Patterns], rewriter: Rewriter | None = None, *, folding: bool = True
) -> bool:
    """Rewrites the ops nested in `root`, and says whether any changed.

    With `folding` it also folds, and gathers equal constants at the start of the function.
    """
    driver = _Driver(root, patterns, rewriter or Rewriter(), folding)
    for _ in range(_MOST_SWEEPS):
        before = driver.changes
        driver.sweep()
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


class _Driver(Listener):
    def __init__(
        self, root: Operation, patterns: Sequence[Patterns], rewriter: Rewriter, folding: bool
    ) -> None:
        self.root, self.patterns, self.folding = root, patterns, folding
        self.rewriter = rewriter.with_listener(self)
        self.worklist: dict[Operation, None] = {}  # the last goes first
        self.constants: dict[object, Operation] = {}
        self.changes = self.applications = 0
        self.grew = False  # whether the visit at hand inserted an op

    def sweep(self) -> None:
        for op in self.root.walk():
            if op.regions:
                erase_unreachable_blocks(op, self.rewriter)
        ops = self.root.walk()[1:]
        self.worklist = dict.fromkeys(reversed(ops))
        self.constants = {}
        limit = self.applications + _MOST_REWRITES_PER_OP * (len(ops) + 100)
        while self.worklist:
            op, _ = self.worklist.popitem()
            if op.parent is not None and op is not self.root and self.root.contains(op):
                before = self.changes
                self._visit(op)
                # Only what may go on for ever counts: an op that stays, or one that is replaced by new ops.
                self.applications += self.changes != before and (op.parent is not None or self.grew)
                self.grew = False
            if self.applications > limit:
                raise op.error("is rewritten again and again: some of the patterns undo each other")

    def _visit(self, op: Operation) -> None:
        if is_dead(op):
            self.rewriter.erase(op)
            return
        before = self.changes
        if self.folding:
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
        key = (home, constant.name, constant.result.type, *constant.attrs.items())
        first = self.constants.get(key)
        if first is None or first.parent is not home:
            self.constants[key] = constant
            last = self.constants.get(home)
            anchor = home.first if last is None or last.parent is not home else last.next
            self.constants[home] = constant
            if anchor is not constant:
                home.insert(constant, anchor)
        elif first is not constant:
            self.rewriter.replace(constant, first)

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

    def modified(self, op: Operation) -> None:
        self.changes += 1
        self._enqueue(user for result in op.results for user in result.users)
        self._enqueue((op.parent_op, op) if op.traits & Trait.TERMINATOR else (op,))

    def erased(self, op: Operation) -> None:
        self.changes += 1
        self.worklist.pop(op, None)
        self._enqueue(value.op for value in op.operands if len(value.users) <= 2)
