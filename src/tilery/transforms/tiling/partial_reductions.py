"""Tiles a reduction into independent partial results, which are merged after the loops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tilery import ir
from tilery.analysis.reductions.partial_results import Merger, plan_mergers
from tilery.dialects import arith, linalg, scf, tensor
from tilery.ir import Attribute, Block, Index, Operation, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders.merging import merge
from tilery.transforms.builders.reordering import allow_reordered_accumulation
from tilery.transforms.sums.widening import widen_accumulators
from tilery.transforms.tiling.interface import Span, offsets_of, sizes_of, slice_of
from tilery.transforms.tiling.nests import (
    Cut,
    TileLoops,
    check_mapping,
    parallel_nest,
    plan_cuts,
    real_cuts,
    sequential_nest,
    tile_counts,
)
from tilery.transforms.tiling.structured import StructuredTiling, operand_box
from tilery.transforms.tiling.tile import tile_using_for


class TiledReduction(NamedTuple):
    """There is a fill and a combining op for each result."""

    fills: list[linalg.Fill]
    partial: Operation
    combines: list[linalg.Reduce]
    loops: Sequence[scf.For | scf.Forall]


def tile_reduction_using_for(
    rewriter: Rewriter,
    op: linalg.StructuredOp,
    tile_sizes: Sequence[Index],
    reduction_dims: Sequence[int] = (),
) -> TiledReduction:
    """Keeps a partial result for each position within a tile, so that a tile has no reduction of its own."""
    widen_accumulators(rewriter, op)
    tiling = StructuredTiling(op)
    cuts = plan_cuts(tiling, tile_sizes)
    lanes, mergers = _plan(op, cuts, reduction_dims)
    rewriter = rewriter.before(op)
    fills = _fills(rewriter, op, mergers, [cut.amount for cut in lanes])
    nest = sequential_nest(rewriter, tiling.sizes(rewriter), cuts, [fill.result for fill in fills])
    places = _places(op, nest, [Span(0, nest.box[cut.loop].size) for cut in lanes])
    inputs = tiling.input_slices(nest.inside, nest.box)
    inits = [slice_of(nest.inside, value, place) for value, place in zip(nest.carried, places)]
    partial = tiling.on_slices(nest.inside, nest.box, inputs, inits, lanes=[cut.loop for cut in lanes])
    allow_reordered_accumulation(partial)
    combines = _reduce_into_inits(rewriter, op, mergers, nest.finish(partial.results, places))
    return TiledReduction(fills, partial, combines, nest.loops)


def tile_reduction_using_forall(
    rewriter: Rewriter,
    op: linalg.StructuredOp,
    tile_sizes: Sequence[Index] = (),
    *,
    num_threads: Sequence[Index] = (),
    reduction_dims: Sequence[int] = (),
    mapping: Sequence[Attribute] | None = None,
) -> TiledReduction:
    """Keeps a partial result for each tile. Given both counts and sizes, each thread tiles its share."""
    widen_accumulators(rewriter, op)
    tiling = StructuredTiling(op)
    cuts = plan_cuts(tiling, num_threads or tile_sizes, by_count=bool(num_threads))
    shared, mergers = _plan(op, cuts, reduction_dims)
    tiling.check_parallel(list(real_cuts(tiling, [cut for cut in cuts if cut not in shared])))
    check_mapping(op, cuts, mapping)
    inner_sizes = tile_sizes if num_threads else ()
    plan_cuts(tiling, inner_sizes)
    rewriter = rewriter.before(op)
    sizes = tiling.sizes(rewriter)
    fills = _fills(rewriter, op, mergers, tile_counts(rewriter, sizes, shared))
    nest = parallel_nest(rewriter, sizes, cuts, [fill.result for fill in fills], mapping)
    threads = dict(zip(cuts, nest.loops[0].induction_vars))
    places = _places(op, nest, [Span(threads[cut], 1) for cut in shared])
    inputs = tiling.input_slices(nest.inside, nest.box)
    inits = []
    for value, place in zip(nest.carried, places):
        shape = ir.split_mixed(map(ir.as_static, sizes_of(place[: -len(shared)])))[1]
        type = value.type.with_shape(shape)
        inits.append(tensor.extract_slice(nest.inside, value, offsets_of(place), sizes_of(place), type=type))
    partial = tiling.on_slices(nest.inside, nest.box, inputs, inits)
    allow_reordered_accumulation(partial)
    combines = _reduce_into_inits(rewriter, op, mergers, nest.finish(partial.results, places))
    return TiledReduction(fills, tile_using_for(rewriter, partial, inner_sizes).op, combines, nest.loops)


def _plan(
    op: linalg.StructuredOp, cuts: Sequence[Cut], reduction_dims: Sequence[int]
) -> tuple[list[Cut], list[Merger]]:
    """The cuts that get a dimension of the partial results, and how each result is merged."""
    if not op.on_tensors:
        raise op.refusal("only a reduction on tensors can be tiled into partial results")
    loops = list(reduction_dims or op.reduction_dims)
    if len(set(loops)) != len(loops) or not set(loops) <= set(op.reduction_dims):
        raise op.refusal(
            f"{loops} are not distinct reduction loops of the op, whose own are {op.reduction_dims}"
        )
    chosen = [cut for loop in loops for cut in cuts if cut.loop == loop]
    if not chosen:
        raise op.refusal("no reduction loop is given a size, so there would be no partial results")
    for i, indexing in enumerate(op.init_maps):
        if any(cut.loop in indexing.used_dims() for cut in chosen):
            raise op.refusal(
                f"result #{i} is indexed by a tiled reduction loop; split_reduction handles that"
            )
    mergers = plan_mergers(op, range(len(op.inits)))
    if any(merger.order_matters for merger in mergers):
        raise op.refusal(
            "the order of this reduction decides ties; split_reduction keeps it, but tiles would not"
        )
    return chosen, mergers


def _fills(
    rewriter: Rewriter, op: linalg.StructuredOp, mergers: Sequence[Merger], extra_sizes: Sequence[Index]
) -> list[linalg.Fill]:
    fills = []
    for init, merger in zip(op.inits, mergers, strict=True):
        empty = tensor.empty(rewriter, [*tensor.sizes(rewriter, init), *extra_sizes], init.type.element)
        fills.append(linalg.fill(rewriter, rewriter.value(arith.Constant(merger.neutrals[0])), empty))
    return fills


def _places(op: linalg.StructuredOp, nest: TileLoops, extra: Sequence[Span]) -> list[list[Span]]:
    return [
        [*operand_box(nest.inside, init, indexing, nest.box), *extra]
        for init, indexing in zip(op.inits, op.init_maps)
    ]


def _reduce_into_inits(
    rewriter: Rewriter, op: linalg.StructuredOp, mergers: Sequence[Merger], partials: Sequence[Value]
) -> list[linalg.Reduce]:
    """Reduces the partial results into the op's inits, and replaces the op."""
    combines = []
    for partial, init, merger in zip(partials, op.inits, mergers):
        body = Block([init.type.element] * 2)
        inside = rewriter.at_end(body)
        shape = (*init.type.shape, *partial.type.shape[init.type.rank :])
        source = tensor.cast(rewriter, partial, partial.type.with_shape(shape))
        combines.append(
            rewriter.insert(linalg.Reduce([source], [init], range(init.type.rank, len(shape)), body=body))
        )
        inside.insert(linalg.Yield(merge(inside, merger, body.args[:1], body.args[1:])))
    rewriter.replace(op, [combine.result for combine in combines])
    return combines
