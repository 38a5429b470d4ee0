"""Finds the values that are constant on every path that can be taken, around loops too."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tilery.dialects import affine, arith, cf, scf
from tilery.ir import Attribute, Block, IntegerAttr, Operation, Trait, Value, is_effect_free
from tilery.rewrite import Rewriter
from tilery.rewrite.rules import IN_PLACE, fold


class _Propagation:
    """A value is taken to be constant until a path that is found reachable shows otherwise."""

    def __init__(self) -> None:
        self.known: dict[Value, Attribute | None] = {}  # None if it varies
        self._reached: set[Block] = set()
        self._pending: list[Operation] = []

    def run(self, root: Operation) -> None:
        self._enter_all(root)
        while self._pending:
            op = self._pending.pop()
            if op.parent in self._reached and all(value in self.known for value in op.operands):
                self._visit(op)

    def _meet(self, values: Iterable[Value], states: Iterable[Attribute | None]) -> None:
        for value, state in zip(values, states):
            merged = state if self.known.get(value, state) is state else None
            if value not in self.known or self.known[value] is not merged:
                self.known[value] = merged
                self._pending += value.users

    def _enter(self, block: Block, states: Sequence[Attribute | None]) -> None:
        self._meet(block.args, states)
        if block not in self._reached:
            self._reached.add(block)
            self._pending += reversed(list(block))

    def _enter_all(self, op: Operation) -> None:
        for region in op.regions:
            if region.blocks:
                self._enter(region.block, [None] * len(region.block.args))

    def _visit(self, op: Operation) -> None:
        states, holder = [self.known[value] for value in op.operands], op.parent_op
        decided = states[0].value if states and isinstance(states[0], IntegerAttr) else None
        if isinstance(op, cf.BranchLike):
            edges = (
                [op.edges[0 if decided else 1]]
                if isinstance(op, cf.CondBranch) and decided is not None
                else op.edges
            )
            for block, values in edges:
                self._enter(block, [self.known[value] for value in values])
        elif isinstance(op, scf.If):
            for region in op.regions if decided is None else [op.regions[0 if decided else 1]]:
                if region.blocks:
                    self._enter(region.block, ())
        elif isinstance(op, scf.For | affine.For):
            self._iterate(op, [self.known[value] for value in op.inits])
        elif op.traits & Trait.TERMINATOR and isinstance(holder, scf.For | affine.For):
            self._iterate(holder, states)
        elif op.traits & Trait.TERMINATOR and isinstance(holder, scf.If):
            self._meet(holder.results, states)
        else:
            self._enter_all(op)
            for block in op.successors:
                self._enter(block, [None] * len(block.args))
            self._meet(op.results, _evaluated(op, states))

    def _iterate(self, loop: scf.For | affine.For, states: Sequence[Attribute | None]) -> None:
        self._enter(loop.body.block, [None, *states])
        self._meet(loop.results, states)


def _evaluated(op: Operation, states: Sequence[Attribute | None]) -> Sequence[Attribute | None]:
    if isinstance(op, arith.Constant):
        return [op.value]
    varying = [None] * len(op.results)
    if (
        op.regions
        or not op.results
        or op.dialect not in ("arith", "math", "index", "affine")
        or not is_effect_free(op)
    ):
        return varying
    scratch = Block()
    stand_ins = [
        scratch.add_arg(value.type) if state is None else scratch.insert(arith.Constant(state)).result
        for value, state in zip(op.operands, states)
    ]
    copy = scratch.insert(op.create(stand_ins, [result.type for result in op.results], dict(op.attrs)))
    while (values := fold(copy)) is IN_PLACE:
        pass
    if not isinstance(values, list):
        return varying
    return [value.op.value if isinstance(value.op, arith.Constant) else None for value in values]


def propagate_constants(root: Operation) -> None:
    rewriter, propagation = Rewriter(), _Propagation()
    propagation.run(root)
    for value, constant in propagation.known.items():
        if constant is not None and value.constant is None and value.users:
            rewriter.replace_uses(value, rewriter.after_value(value).value(arith.Constant(constant)))
    for op in reversed(root.walk()[1:]):
        if op.results and all(propagation.known.get(result) is not None for result in op.results):
            rewriter.erase_if_dead(op)
