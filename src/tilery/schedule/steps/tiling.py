"""Steps that tile, fuse and split structured ops, or turn them into loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

from tilery import ir
from tilery.affine import AffineMap
from tilery.dialects import affine, arith, linalg, tensor, transform
from tilery.ir import Error, Index, Operation, Refusal, Value, plural
from tilery.rewrite import CANONICAL, Patterns
from tilery.schedule.handles import Item
from tilery.schedule.state import State, applies
from tilery.schedule.wiring import Outcome, applies_to_each, apply_to_each, pattern_set
from tilery.transforms.linalg_to_loops import convert_to_loops
from tilery.transforms.split_reduction import split_reduction
from tilery.transforms.sums.widening import widen_accumulators
from tilery.transforms.tiling import copies, fusion, partial_reductions, splitting, tile


def _with_sizes(
    step: transform.Step,
    state: State,
    lists: Sequence[tuple[Sequence[Value], Sequence[int]]],
    apply: Callable[..., Outcome],
) -> None:
    """Calls `apply(target, sizes, ...)` with each target's version of each list of handles and numbers."""
    targets = state.ops(step.operands[0])
    columns = [state.sizes(dynamic, static, len(targets)) for dynamic, static in lists]
    rows = dict(zip(targets, zip(*columns)))
    apply_to_each(step, state, lambda target: apply(target, *rows[target]))


@applies(transform.TileUsingFor)
def _tile_using_for(step: transform.TileUsingFor, state: State) -> None:
    def apply(target: Operation, sizes: list[Index]) -> Outcome:
        tiled = tile.tile_using_for(state.rewriter, target, sizes, step.interchange, step.scalable_sizes)
        return _padded([tiled.op, *tiled.loops], step)

    _with_sizes(step, state, [(step.dynamic_sizes, step.static_sizes)], apply)


def _padded(entries: list[Operation], step: transform.Step) -> list[Operation | None]:
    """A size that turns out to be 0 makes no loop, and leaves a handle empty."""
    return [*entries, *[None] * (len(step.results) - len(entries))]


@applies(transform.TileUsingForall)
def _tile_using_forall(step: transform.TileUsingForall, state: State) -> None:
    def apply(target: Operation, sizes: list[Index], counts: list[Index]) -> Outcome:
        sizes = state.indices(step.packed_tile_sizes) if step.packed_tile_sizes else sizes
        counts = state.indices(step.packed_num_threads) if step.packed_num_threads else counts
        return tile.tile_using_forall(state.rewriter, target, sizes, num_threads=counts, mapping=step.mapping)

    lists = [(step.tile_sizes, step.static_tile_sizes), (step.num_threads, step.static_num_threads)]
    _with_sizes(step, state, lists, apply)


@applies_to_each(transform.MapCopyToThreads, (linalg.Copy, tensor.Pad))
def _map_copy_to_threads(
    step: transform.MapCopyToThreads, target: linalg.Copy | tensor.Pad, state: State
) -> Outcome:
    tiled = copies.map_copy_to_threads(
        state.rewriter, target, step.total_num_threads, step.desired_bit_alignment
    )
    return tiled.loops[0], tiled.op


@applies_to_each(transform.Scalarize)
def _scalarize(step: transform.Scalarize, target: Operation, state: State) -> Outcome:
    return tile.scalarize(state.rewriter, target).op


@applies(transform.Fuse)
def _fuse(step: transform.Fuse, state: State) -> None:
    def apply(target: Operation, sizes: list[Index], interchange: list[Index]) -> Outcome:
        order = [loop for loop in map(ir.as_static, interchange) if isinstance(loop, int)]
        if len(order) != len(interchange):
            raise target.refusal("the interchange must be made of constants")
        fused = fusion.tile_and_fuse(
            state.rewriter,
            target,
            sizes,
            order,
            use_forall=step.use_forall,
            through_slices=step.apply_cleanup,
        )
        return _padded([fused.op, *fused.loops], step)

    lists = [(step.tile_sizes, step.static_tile_sizes), (step.tile_interchange, step.static_tile_interchange)]
    _with_sizes(step, state, lists, apply)


@applies(transform.FuseIntoContaining)
def _fuse_into_containing_op(step: transform.FuseIntoContaining, state: State) -> None:
    remaining = dict.fromkeys(state.ops(step.producer_op))
    containers, fused = state.ops(step.containing_op), list[Operation]()
    while remaining:
        container = state.one_op(step.containing_op, "containing op")
        ready = [producer for producer in remaining if fusion.is_used_inside(producer, container)]
        producer = max(ready, key=ir.program_order) if ready else next(iter(remaining))
        fused += fusion.fuse_into_containing_op(state.rewriter, producer, container)
        del remaining[producer]
    state.set(step.fused_op, fused)
    state.set(step.new_containing_op, containers)


def _reduction_entries(step: transform.ReductionTiling, tiled: partial_reductions.TiledReduction) -> Outcome:
    """With several results, a step names either each fill and each combining op, or all of a kind at once."""
    each = [*tiled.fills, tiled.partial, *tiled.combines, tiled.loops[0]]
    if len(step.results) == len(each):
        return each
    fills = [tiled.fills] if len(step.fill_op) == 1 else tiled.fills
    return [*fills, tiled.partial, tiled.combines, tiled.loops[0]]


@applies_to_each(transform.TileReductionUsingFor, linalg.StructuredOp)
def _tile_reduction_using_for(
    step: transform.TileReductionUsingFor, target: linalg.StructuredOp, state: State
) -> Outcome:
    tiled = partial_reductions.tile_reduction_using_for(
        state.rewriter, target, step.tile_sizes, step.reduction_dims
    )
    return _reduction_entries(step, tiled)


@applies_to_each(transform.TileReductionUsingForall, linalg.StructuredOp)
def _tile_reduction_using_forall(
    step: transform.TileReductionUsingForall, target: linalg.StructuredOp, state: State
) -> Outcome:
    tiled = partial_reductions.tile_reduction_using_forall(
        state.rewriter,
        target,
        step.tile_sizes,
        num_threads=step.num_threads,
        reduction_dims=step.reduction_dims,
        mapping=step.mapping,
    )
    return _reduction_entries(step, tiled)


@applies_to_each(transform.SplitReduction, linalg.StructuredOp)
def _split_reduction(step: transform.SplitReduction, target: linalg.StructuredOp, state: State) -> Outcome:
    split = split_reduction(
        state.rewriter,
        target,
        step.split_factor,
        position=step.insert_split_dimension,
        inner_parallel=step.inner_parallel,
        scaling=step.use_scaling_algorithm,
        use_alloc=step.use_alloc,
    )
    return split.inits, split.fills, split.partial, split.combines


@applies_to_each(transform.SplitReductionsAsChosen, linalg.StructuredOp)
def _split_as_chosen(
    step: transform.SplitReductionsAsChosen, target: linalg.StructuredOp, state: State
) -> Outcome:
    """The step keeps the function's answers, so that its text does the same without the function."""
    left_alone = [None] * len(step.results)
    if not target.reduction_dims:
        return left_alone
    turn = state.turns[step]
    state.turns[step] += 1
    if isinstance(step.control, transform.PythonFunction):
        step.choices = (*step.choices[:turn], _choice(step.control, target, step.insert_split_dimension))
    elif turn >= len(step.choices):
        reason = f"; the function {step.control} is not part of the schedule's text" if step.control else ""
        raise Error(f"it has choices for only {plural(len(step.choices), 'reduction')}{reason}")
    factor, position = step.choices[turn]
    if factor <= 1:
        return left_alone
    split = split_reduction(
        state.rewriter, target, factor, position=position, inner_parallel=step.inner_parallel
    )
    return split.inits, split.fills, split.partial, split.combines


def _choice(control: transform.PythonFunction, op: Operation, position: int) -> tuple[int, ...]:
    try:
        answer = control.call(op)
    except Exception as error:
        raise Error(f"the function '{control.name}' raised {error!r}") from error
    pair = answer if isinstance(answer, tuple | list) else (answer, position)
    if len(pair) != 2 or not all(isinstance(each, Integral) and abs(int(each)) < 2**63 for each in pair):
        raise Error(
            f"the function '{control.name}' must return a factor, or one and a position, not {answer!r}"
        )
    return tuple(map(int, pair))


@applies(transform.Split)
def _split(step: transform.Split, state: State) -> None:
    targets, handle = state.ops(step.target), step.dynamic_chunk_sizes
    points = state.indices(handle) if handle else [step.static_chunk_sizes] * len(targets)
    firsts: list[Operation] = []
    rests: list[Operation | None] = []
    if step.multiway:
        rests.append(state.one_op(step.target))
        for point in points:
            if rests[0] is not None:
                first, rests[0] = splitting.split(state.rewriter, rests[0], step.dimension, point)
                firsts.append(first)
    elif len(points) != len(targets):
        raise Refusal(f"it has {plural(len(points), 'split point')} for {plural(len(targets), 'target')}")
    else:
        for target, point in zip(targets, points):
            first, rest = splitting.split(state.rewriter, target, step.dimension, point)
            firsts.append(first)
            rests.append(rest)
    state.set(step.result, [*firsts, *filter(None, rests)])


def _size_items(
    step: transform.SizeComputation, target: Operation, state: State, sizes: Sequence[Index]
) -> list[Item]:
    """Parameters or ops, as the step's results ask."""
    if _gives_params(step):
        return [ir.IntegerAttr(size) for size in sizes if isinstance(size, int)]
    values = arith.as_values(state.rewriter.before(target), sizes)
    return [value.op or state.rewriter.before(target).insert(_identity(value)) for value in values]


def _identity(value: Value) -> Operation:
    return affine.Apply(AffineMap.identity(1), [value])


def _gives_params(step: transform.SizeComputation) -> bool:
    return transform.PARAMS.accepts(step.results[0].type)


def _check_computable(step: transform.SizeComputation, target: Operation) -> None:
    if _gives_params(step) and splitting.static_loop_size(target, step.dimension) == ir.DYNAMIC:
        raise target.refusal(
            f"loop {step.dimension} has a dynamic size, so its tile sizes can't be parameters"
        )


@applies_to_each(transform.MultiTileSizes)
def _multitile_sizes(step: transform.MultiTileSizes, target: Operation, state: State) -> Outcome:
    _check_computable(step, target)
    sizes = splitting.multitile_sizes(state.rewriter, target, step.dimension, step.target_size, step.divisor)
    return _size_items(step, target, state, sizes)


@applies_to_each(transform.ContinuousTileSizes)
def _continuous_tile_sizes(step: transform.ContinuousTileSizes, target: Operation, state: State) -> Outcome:
    _check_computable(step, target)
    chunks = splitting.continuous_tile_sizes(state.rewriter, target, step.dimension, step.target_size)
    return [_size_items(step, target, state, [chunk[i] for chunk in chunks]) for i in (0, 1)]


@applies_to_each(transform.ConvertToLoops, linalg.StructuredOp)
def _convert_to_loops(step: transform.ConvertToLoops, target: linalg.StructuredOp, state: State) -> Outcome:
    widen_accumulators(state.rewriter, target)
    return [convert_to_loops(state.rewriter, target)]


class _TilingCleanup(Patterns):
    """The canonical forms of the ops that tiling makes. A forall keeps its dimensions, even of one step."""

    def rules_for(self, op: Operation) -> list[Callable[[Any, Any], None]]:
        is_made_by_tiling = op.dialect in ("affine", "linalg", "memref", "tensor") or op.name == "scf.for"
        return CANONICAL.rules_for(op) if is_made_by_tiling else []


@pattern_set(transform.ApplyTilingCanonicalizationPatterns)
def _tiling_canonicalization(descriptor: transform.ApplyTilingCanonicalizationPatterns) -> Patterns:
    return _TilingCleanup()
