"""Frees the buffers that a program on memrefs leaves to leak.

Each block frees what it owns and doesn't pass on. Where a buffer passes from block to block, an i1 beside it
says whether it is owned. As in MLIR, a function never owns its arguments, and its caller owns its results.
"""

from __future__ import annotations

from collections.abc import Sequence

from tilery.analysis.aliasing.memory import are_distinct
from tilery.analysis.aliasing.views import root_of
from tilery.bufferize import flows
from tilery.bufferize.blocks import close_blocks
from tilery.bufferize.buffers import is_allocatable
from tilery.dialects import arith, bufferization, cf, func, scf
from tilery.ir import I1, Block, Operation, Value, is_memref
from tilery.rewrite import Rewriter


def free_leaked_buffers(rewriter: Rewriter, function: func.Func) -> None:
    """A buffer that the program frees on any path, or stores, is left to the program."""
    made = flows.made_buffers(function)
    leaked = [value for value in made if not flows.is_given_away(value)]
    close_blocks(function, rewriter, flows.aliases_of(leaked).__contains__)
    _Ownership(rewriter, function, leaked, set(made) - set(leaked)).run()


class _Ownership:
    def __init__(
        self, rewriter: Rewriter, function: func.Func, leaked: Sequence[Value], kept: set[Value]
    ) -> None:
        self._rewriter, self._function = rewriter, function
        self._leaked, self._tracked = set(leaked), flows.aliases_of(leaked)
        self._borrowed = flows.aliases_of(flows.lent_buffers(function)).keys() - flows.aliases_of(kept).keys()
        self._flags: dict[Value, Value] = {}

    def run(self) -> None:
        ops = self._function.walk()
        passing = {op: flows.flows_of(op) for op in ops}
        wanted = {op: [self._positions(news) for _, news in found] for op, found in passing.items()}
        for value in dict.fromkeys(new for found in passing.values() for _, news in found for new in news):
            if value in self._tracked:
                self._add_flag(value)
        for op in ops:
            if op.next is None and op is not self._function and op.parent_op is not None:
                self._end_block(op, passing[op], wanted[op])
            elif passing[op] and wanted[op][0]:
                false = arith.constant(self._rewriter.before(op), 0, I1)
                op.inits = [*op.inits, *[false] * len(wanted[op][0])]  # type: ignore[attr-defined]

    def _positions(self, values: Sequence[Value]) -> list[int]:
        return [i for i, value in enumerate(values) if value in self._tracked]

    def _add_flag(self, value: Value) -> None:
        if value.op is None:
            self._flags[value] = value.block.add_arg(I1)
        else:
            self._flags[value] = Value(I1, value.op, len(value.op.results))
            value.op.results += (self._flags[value],)

    def _free(self, here: Rewriter, block: Block, retained: Sequence[Value]) -> dict[Value, Value]:
        """Frees what the block owns, and says which of the retained memrefs now have an owner."""
        values = (*block.args, *(result for op in block for result in op.results))
        owned = [value for value in values if value in self._leaked or value in self._flags]
        if not owned:
            return dict.fromkeys(retained, arith.constant(here, 0, I1)) if retained else {}
        flags = [self._flags.get(value) or arith.constant(here, 1, I1) for value in owned]
        return dict(zip(retained, here.insert(bufferization.Dealloc(owned, flags, retained)).results))

    def _end_block(self, end: Operation, passed: Sequence[flows.Flow], wanted: Sequence[list[int]]) -> None:
        here = self._rewriter.before(end)
        if isinstance(end, func.Return):
            self._return(here, end)
            return
        lists = [[olds[i] for i in positions] for (olds, _), positions in zip(passed, wanted)]
        owners = self._free(here, end.block, list(dict.fromkeys(value for each in lists for value in each)))
        if isinstance(end, cf.BranchLike) and owners:
            edges = [
                cf.Edge(to, (*values, *(owners[v] for v in each)))
                for (to, values), each in zip(end.edges, lists)
            ]
            self._rewriter.replace(end, end.with_edges(edges))
        elif owners:
            end.set_operands([*end.operands, *(owners[value] for value in lists[0])])

    def _return(self, here: Rewriter, end: func.Return) -> None:
        """The caller frees each result, so it gets a copy of one that the function has only borrowed."""
        owners = self._free(here, end.block, [v for v in dict.fromkeys(end.operands) if v in self._tracked])

        def owned(value: Value) -> Value:
            def copy(inside: Rewriter) -> Sequence[Value]:
                return inside.insert(bufferization.Clone(value)).results

            if value not in self._borrowed:
                return value
            if not is_allocatable(value.type):
                raise end.error(f"must give its caller a copy to free, but no new buffer is a {value.type}")
            if value not in owners:
                return copy(here)[0]
            return scf.branch(here, owners[value], [value.type], lambda _: [value], copy)[0]

        end.set_operands([owned(value) if is_memref(value.type) else value for value in end.operands])


def _are_apart(first: Value, second: Value) -> bool:
    roots = root_of(first), root_of(second)
    are_made = all(isinstance(root.op, flows.MAKERS) for root in roots)
    return are_distinct(*roots) or (are_made and roots[0].op is not roots[1].op)


def simplify_deallocation(rewriter: Rewriter, op: bufferization.Dealloc) -> None:
    """Decides the comparisons of addresses that the IR can, and frees unrelated buffers separately."""
    gains: dict[Value, list[Value]] = {value: [] for value in op.retained}
    undecided: list[tuple[Value, Value]] = []
    for position, (value, condition) in enumerate(zip(op.memrefs, op.conditions)):
        related = [other for other in op.retained if not _are_apart(value, other)]
        others = [other for i, other in enumerate(op.memrefs) if i != position]
        if related and all(root_of(other) is root_of(value) for other in related):
            for other in related:
                gains[other].append(condition)
        elif not related and all(_are_apart(value, other) for other in others):
            rewriter.insert(bufferization.Dealloc([value], [condition], ()))
        else:
            undecided.append((value, condition))
    if undecided:
        memrefs, conditions = zip(*undecided)
        retained = [other for other in gains if not all(_are_apart(value, other) for value in memrefs)]
        for other, result in zip(
            retained, rewriter.insert(bufferization.Dealloc(memrefs, conditions, retained)).results
        ):
            gains[other].append(result)

    def any_of(conditions: Sequence[Value]) -> Value:
        total = conditions[0] if conditions else arith.constant(rewriter, 0, I1)
        for condition in conditions[1:]:
            total = rewriter.folded(arith.OrI(total, condition))
        return total

    rewriter.replace(op, [any_of(gains[value]) for value in op.retained])
