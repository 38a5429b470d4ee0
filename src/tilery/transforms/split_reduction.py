"""Splits a reduction loop in two: a parallel one over partial results, and a shorter reduction."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import NamedTuple

from tilery import ir
from tilery.affine import AffineMap, Expr, dim, dims
from tilery.analysis.loop_roles import revisiting_loops
from tilery.analysis.reductions.partial_results import Merger, plan_mergers
from tilery.analysis.reductions.selections import Selection
from tilery.dialects import affine, arith, bufferization, linalg, tensor
from tilery.ir import DYNAMIC, Attribute, Index, Operation, Refusal, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders.loop_indices import loop_index, reindex
from tilery.transforms.builders.merging import merge, update_extras
from tilery.transforms.builders.reordering import allow_reordered_accumulation
from tilery.transforms.sums.widening import widen_accumulators
from tilery.transforms.tiling.interface import Span
from tilery.transforms.tiling.structured import StructuredTiling


class SplitReduction(NamedTuple):
    """There is an init and a fill for each partial result, and a combining op for each distinct result map.

    `tail` is a copy of the op for the last iterations, where the factor may not divide their number.
    """

    inits: list[Operation]
    fills: list[linalg.Fill]
    partial: linalg.Generic
    combines: list[linalg.Generic]
    tail: Operation | None


@dataclass
class _Split:
    """Loop `loop` becomes loops `part` and `within` of the partial op."""

    loop: int
    part: int
    num_loops: int
    interleaved: bool  # whether consecutive iterations go to different parts
    parts: Index = 0
    length: Index = 0

    def renumbered(self, loop: int) -> int:
        return loop + 1 if loop >= self.part else loop

    @property
    def pair(self) -> tuple[int, int]:
        """The two loops, the slower first."""
        within = self.renumbered(self.loop)
        return (within, self.part) if self.interleaved else (self.part, within)

    @property
    def sizes(self) -> tuple[Index, Index]:
        return (self.length, self.parts) if self.interleaved else (self.parts, self.length)

    def rewritten(self, expr: Expr) -> Expr:
        loops = [dim(self.renumbered(loop)) for loop in range(self.num_loops)]
        if self.loop in expr.used_dims():
            (slow, fast), stride = self.pair, self.sizes[1]
            assert isinstance(stride, int)
            loops[self.loop] = dim(slow) * stride + dim(fast)
        return expr.replace(loops)

    def map(self, results: Sequence[Expr]) -> AffineMap:
        return AffineMap(self.num_loops + 1, 0, results)

    def former_position(self, rewriter: Rewriter, loop: int) -> Index:
        if loop != self.loop:
            return loop_index(rewriter, self.renumbered(loop))
        return affine.linear_index(rewriter, [loop_index(rewriter, new) for new in self.pair], self.sizes[1:])


def split_reduction(
    rewriter: Rewriter,
    op: linalg.StructuredOp,
    factor: int,
    *,
    position: int = 0,
    inner_parallel: bool = False,
    scaling: bool = False,
    use_alloc: bool = False,
) -> SplitReduction:
    """Computes `factor` partial results, which form dimension `position` of a new tensor, and combines them.

    Each covers a block of consecutive iterations, or with `inner_parallel` every `factor`-th one. With
    `scaling` each covers `factor` consecutive iterations, and the operands are reindexed, not reshaped.
    """
    widen_accumulators(rewriter, op)
    split, mergers = _plan(op, factor, position, inner_parallel, scaling)
    rewriter = rewriter.before(op)
    sizes = op.loop_sizes(rewriter)
    size = sizes[split.loop]
    factor = min(factor, size) if isinstance(size, int) else factor
    quotient = affine.floordiv(rewriter, size, factor)
    split.parts, split.length = (quotient, factor) if scaling else (factor, quotient)
    covered = affine.mul(rewriter, quotient, factor)
    builder = _Builder(rewriter, op, split, covered, scaling)
    partial, results = builder.build(mergers, position, use_alloc)
    tail = None
    if builder.has_tail:
        box = [Span.whole(extent) for extent in sizes]
        box[split.loop] = Span(covered, affine.sub(rewriter, size, covered), 1, isinstance(size, Value))
        tail, results = StructuredTiling(op).update(rewriter, box, results)
    rewriter.replace(op, results)
    return SplitReduction(builder.inits, builder.fills, partial, builder.combines, tail)


def _choose_loop(op: linalg.StructuredOp, factor: int) -> tuple[int, list[Merger]]:
    """The first reduction that is long enough, else the longest. Where order matters, the outermost."""

    def mergers(loop: int) -> list[Merger]:
        return plan_mergers(op, [i for i in range(len(op.inits)) if loop in revisiting_loops(op, i)])

    sizes = op.static_loop_sizes
    loop = max(op.reduction_dims, key=lambda d: factor if sizes[d] == DYNAMIC else min(sizes[d], factor))
    planned = mergers(loop)
    ordered = [merger.results[0] for merger in planned if merger.order_matters]
    outermost = {next((d for d in revisiting_loops(op, i) if sizes[d] != 1), loop) for i in ordered}
    if outermost <= {loop}:
        return loop, planned
    loop = min(outermost)
    planned = mergers(loop)
    if (
        len(outermost) > 1
        or loop not in op.reduction_dims
        or ordered != [m.results[0] for m in planned if m.order_matters]
    ):
        raise op.refusal("the order of the reduction matters, and no loop can be split without changing it")
    return loop, planned


def _plan(
    op: linalg.StructuredOp, factor: int, position: int, inner_parallel: bool, scaling: bool
) -> tuple[_Split, list[Merger]]:
    if factor <= 1:
        raise op.refusal(f"the split factor must be at least 2, but it is {factor}")
    if scaling and inner_parallel:
        raise op.refusal("the scaling algorithm has no inner_parallel form")
    if not op.reduction_dims:
        raise op.refusal("the op has no reduction loop to split")
    if not op.on_tensors:
        raise op.refusal("only a reduction on tensors can be split")
    loop, mergers = _choose_loop(op, factor)
    size = op.static_loop_sizes[loop]
    if not mergers or size == 0:
        raise op.refusal(f"nothing is reduced along loop {loop}")
    rank = min(op.inits[merger.results[0]].type.rank for merger in mergers)
    if not 0 <= position <= rank:
        raise op.refusal(f"the new dimension must go at a position from 0 to {rank}, not {position}")
    subscripts = [expr for indexing in op.indexing_maps for expr in indexing.results]
    # The length of a block would multiply a loop in such a subscript, which only a constant may.
    needs_static_stride = size == DYNAMIC and any(e.depth and loop in e.used_dims() for e in subscripts)
    in_blocks = scaling or any(merger.order_matters for merger in mergers)
    if in_blocks and needs_static_stride and not scaling:
        raise op.refusal("an ordered reduction over a window of dynamic size needs the scaling algorithm")
    if size == DYNAMIC or size % min(factor, size):
        StructuredTiling(op).check({loop: 1})
    if scaling:
        part = loop
    elif inner_parallel:
        part = loop + 1
    else:
        part = min(position, op.num_loops)
    interleaved = not in_blocks and (inner_parallel or needs_static_stride)
    return _Split(loop, part, op.num_loops, interleaved), mergers


class _Builder:
    def __init__(
        self, rewriter: Rewriter, op: linalg.StructuredOp, split: _Split, covered: Index, scaling: bool
    ) -> None:
        """`covered` is how many iterations of the loop go to the partial op."""
        self.rewriter, self.op, self.split, self.covered, self.scaling = rewriter, op, split, covered, scaling
        self.has_tail = covered != op.static_loop_sizes[split.loop]
        self.inits: list[Operation] = []
        self.fills: list[linalg.Fill] = []
        self.combines: list[linalg.Generic] = []

    def build(
        self, mergers: list[Merger], position: int, use_alloc: bool
    ) -> tuple[linalg.Generic, list[Value]]:
        """The partial op, and the op's results but for the tail."""
        op, split = self.op, self.split
        inputs = [self._operand(value, indexing) for value, indexing in zip(op.inputs, op.input_maps)]
        if self.scaling:  # no operand has either new loop as a subscript, so one is added to give their sizes
            inputs.append(
                (tensor.empty(self.rewriter, split.sizes, ir.I1), split.map([*map(dim, split.pair)]))
            )
        outputs: dict[int, tuple[Value, AffineMap]] = {}
        states: list[list[int]] = []  # for each merger, its results of the partial op
        extra_positions = count(len(op.inits))
        for merger in mergers:
            extras = islice(extra_positions, len(merger.neutrals) - len(merger.results))
            states.append([*merger.results, *extras])
            for i, neutral in zip(states[-1], merger.neutrals):
                outputs[i] = self._partial_init(merger.results[0], neutral, position, use_alloc)
        kept = [i for i in range(len(op.inits)) if i not in outputs]
        outputs |= {i: self._operand(op.inits[i], op.init_maps[i]) for i in kept}
        partial = self._partial(inputs, [outputs[i] for i in sorted(outputs)], mergers)
        results = {i: self._restored(partial.results[i], i) for i in kept}
        for indexing in dict.fromkeys(op.init_maps[merger.results[0]] for merger in mergers):
            group = [(m, s) for m, s in zip(mergers, states) if op.init_maps[m.results[0]] is indexing]
            results |= self._combine(partial, group, position)
        return partial, [results[i] for i in range(len(op.inits))]

    def _groups(self, indexing: AffineMap) -> list[list[int]]:
        """How an operand is reshaped: each dimension that the loop indexes becomes two."""
        groups: list[list[int]] = []
        for expr in indexing.results:
            first = groups[-1][-1] + 1 if groups else 0
            groups.append(
                [first, first + 1] if expr is dim(self.split.loop) and not self.scaling else [first]
            )
        return groups

    def _covered_sizes(self, value: Value, groups: list[list[int]]) -> list[Index]:
        return [
            self.covered if len(group) == 2 else tensor.dim(self.rewriter, value, i)
            for i, group in enumerate(groups)
        ]

    def _operand(self, value: Value, indexing: AffineMap) -> tuple[Value, AffineMap]:
        split, groups = self.split, self._groups(indexing)
        subscripts: list[Expr] = []
        for expr, group in zip(indexing.results, groups):
            subscripts += map(dim, split.pair) if len(group) == 2 else [split.rewritten(expr)]
        if len(subscripts) > len(groups):
            sizes = self._covered_sizes(value, groups)
            if self.has_tail:
                value = tensor.extract_slice(self.rewriter, value, [0] * len(sizes), sizes)
            expanded: list[Index] = []
            for size, group in zip(sizes, groups):
                expanded += split.sizes if len(group) == 2 else [size]
            value = tensor.expand_shape(self.rewriter, value, groups, expanded)
        return value, split.map(subscripts)

    def _restored(self, value: Value, result_index: int) -> Value:
        """Undoes `_operand` for a result that the split loop indexes."""
        if self.scaling:
            return value
        init, groups = self.op.inits[result_index], self._groups(self.op.init_maps[result_index])
        value = tensor.collapse_shape(self.rewriter, value, groups)
        if not self.has_tail:
            return tensor.cast(self.rewriter, value, init.type)
        sizes = tensor.sizes(self.rewriter, value)
        return tensor.insert_slice(self.rewriter, value, init, [0] * len(sizes), sizes)

    def _partial_init(
        self, result_index: int, neutral: Attribute, position: int, use_alloc: bool
    ) -> tuple[Value, AffineMap]:
        rewriter, split = self.rewriter, self.split
        sizes = tensor.sizes(rewriter, self.op.inits[result_index])
        subscripts = [split.rewritten(expr) for expr in self.op.init_maps[result_index].results]
        sizes.insert(position, split.parts)
        subscripts.insert(position, dim(split.part))
        value = rewriter.value(arith.Constant(neutral))
        dynamic, shape = ir.split_mixed(sizes)
        allocation = bufferization.AllocTensor if use_alloc else tensor.Empty
        self.inits.append(rewriter.insert(allocation(dynamic, result=ir.TensorType(shape, value.type))))
        self.fills.append(linalg.fill(rewriter, value, self.inits[-1].result))
        return self.fills[-1].result, split.map(subscripts)

    def _partial(
        self,
        inputs: list[tuple[Value, AffineMap]],
        outputs: list[tuple[Value, AffineMap]],
        mergers: list[Merger],
    ) -> linalg.Generic:
        op = self.op

        def body(rewriter: Rewriter, arguments: list[Value]) -> list[Value]:
            states = arguments[len(inputs) :]
            mapping = dict(zip(op.body.block.args, arguments[: len(op.inputs)] + states))
            for scalar in op.body.block.without_terminator():
                rewriter.clone(scalar, mapping)
            yielded = [mapping.get(value, value) for value in op.yielded]
            for rule in (merger.rule for merger in mergers if isinstance(merger.rule, Selection)):
                yielded += update_extras(
                    rewriter, rule, states[len(yielded) :][: len(rule.extra_states)], mapping
                )
            return yielded

        iterators = list(op.iterator_types)
        iterators.insert(self.split.part, linalg.PARALLEL)
        maps = [indexing for _, indexing in inputs + outputs]
        values = [[value for value, _ in operands] for operands in (inputs, outputs)]
        partial = linalg.generic(self.rewriter, values[0], values[1], maps, iterators, body)
        reindex(self.rewriter, partial, self.split.former_position)
        allow_reordered_accumulation(partial)
        return partial

    def _combine(
        self, partial: linalg.Generic, group: list[tuple[Merger, list[int]]], position: int
    ) -> dict[int, Value]:
        states = [i for _, own in group for i in own]
        results = [i for merger, _ in group for i in merger.results]

        def body(rewriter: Rewriter, arguments: list[Value]) -> list[Value]:
            parts, totals = dict(zip(states, arguments)), dict(zip(results, arguments[len(states) :]))
            return [
                merged
                for merger, own in group
                for merged in merge(
                    rewriter, merger, [parts[i] for i in own], [totals[i] for i in merger.results]
                )
            ]

        rank = partial.results[states[0]].type.rank
        reduced = AffineMap(rank, 0, [loop for loop in dims(rank) if loop.value != position])
        maps = [AffineMap.identity(rank)] * len(states) + [reduced] * len(results)
        iterators = [linalg.REDUCTION if loop == position else linalg.PARALLEL for loop in range(rank)]
        inputs, inits = [partial.results[i] for i in states], [self.op.inits[i] for i in results]
        self.combines.append(linalg.generic(self.rewriter, inputs, inits, maps, iterators, body))
        return dict(zip(results, self.combines[-1].results))


def split_reductions(
    root: Operation,
    control: Callable[[linalg.StructuredOp], tuple[int, int]],
    rewriter: Rewriter | None = None,
    *,
    marker: str | None = "split_reduction",
    inner_parallel: bool = False,
    scaling: bool = False,
    use_alloc: bool = False,
) -> list[SplitReduction | Refusal]:
    """Splits the reductions in `root` by the factor, and at the position, that `control` gives for each.

    A factor of 1 or less leaves an op alone. So does the attribute `marker`, which the new ops are given.
    Returns an entry for each op that was tried: the new ops, or the reason that it stays as it was.
    """
    outcomes: list[SplitReduction | Refusal] = []
    modes = {"inner_parallel": inner_parallel, "scaling": scaling, "use_alloc": use_alloc}
    for op in root.walk(linalg.StructuredOp, post_order=True):
        if not op.reduction_dims or marker in op.attrs:
            continue
        factor, position = control(op)
        if factor <= 1:
            continue
        try:
            split = split_reduction(rewriter or Rewriter(), op, factor, position=position, **modes)
        except Refusal as refusal:
            outcomes.append(refusal)
            continue
        outcomes.append(split)
        for new in (split.partial, *split.combines, split.tail):
            if new is not None and marker:
                new.attrs[marker] = ir.UNIT
    return outcomes
