"""Drops the loops and the dimensions that have size 1."""

from __future__ import annotations

from tilery import ir
from tilery.affine import AffineMap, const, dim
from tilery.analysis.statements import statement_of
from tilery.dialects import linalg, tensor
from tilery.dialects.memref.layouts import has_identity_layout
from tilery.dialects.slices import without
from tilery.ir import Operation
from tilery.rewrite import CANONICAL, Patterns, Rewriter, apply_patterns
from tilery.transforms.builders import views
from tilery.transforms.builders.loop_indices import reindex
from tilery.transforms.cleanup.tensor_patterns.contents import parts_of_empty_tensors
from tilery.transforms.structured import operands
from tilery.transforms.structured.loop_order import fitted_to_loops, generic_like, index_at, newly_plain

VIA_RESHAPES = Patterns()
VIA_SLICES = Patterns()


def drop_unit_dims(
    rewriter: Rewriter, op: linalg.StructuredOp, *, via_slices: bool = False
) -> linalg.Generic:
    """The operands lose their dimensions by reshapes, or by slices."""
    loops = [loop for loop, size in enumerate(op.static_loop_sizes) if size != 1]
    former = [dim(loops.index(loop)) if loop in loops else const(0) for loop in range(op.num_loops)]
    maps = [indexing.replace(former, (), len(loops), 0) for indexing in op.indexing_maps]
    dropped = [_droppable(value, indexing, via_slices) for value, indexing in zip(op.operands, maps)]
    if len(loops) == op.num_loops and not any(dropped):
        raise op.refusal("no loop or dimension is known to have size 1")
    plain = [
        {d: loops[loop] for d, loop in newly_plain(*pair).items()} for pair in zip(op.indexing_maps, maps)
    ]
    if any(plain[len(op.inputs) :]):
        raise op.refusal("a result is written at a sum of loops, and may be larger than they are")

    here, operands = rewriter.before(op), []
    for value, gone, loop_of_dim in zip(op.operands, dropped, plain):
        fitted = fitted_to_loops(here, op, value, loop_of_dim)
        operands.append(_without(here, fitted, gone, via_slices or not has_identity_layout(fitted.type)))
    maps = [indexing.with_results(without(indexing.results, gone)) for indexing, gone in zip(maps, dropped)]
    new = generic_like(here, op, operands, maps, [op.iterator_types[loop] for loop in loops])
    reindex(rewriter, new, index_at(former))
    parts = zip(new.results, op.inits, dropped[len(op.inputs) :])
    rewriter.replace(op, [_restored(here, part, init, gone, via_slices) for part, init, gone in parts])
    return new


def _droppable(value: ir.Value, indexing: AffineMap, via_slices: bool) -> list[int]:
    if getattr(value.type, "encoding", None) is not None or not (
        via_slices or has_identity_layout(value.type)
    ):
        return []
    return [
        d for d, size in enumerate(linalg.shape_of(value)) if size == 1 and indexing.results[d] is const(0)
    ]


def _without(rewriter: Rewriter, value: ir.Value, dropped: list[int], via_slices: bool) -> ir.Value:
    if via_slices or not dropped:
        return views.sliced_without(rewriter, value, dropped)
    return views.collapsed(rewriter, value, views.groups_without(value.type.rank, dropped))


def _restored(
    rewriter: Rewriter, part: ir.Value, dest: ir.Value, dropped: list[int], via_slices: bool
) -> ir.Value:
    if via_slices:
        return views.put_back(rewriter, part, dest, dropped)
    return views.expanded_like(rewriter, part, views.groups_without(dest.type.rank, dropped), dest)


@VIA_RESHAPES.on(linalg.Generic)
def _by_reshapes(op: linalg.Generic, rewriter: Rewriter) -> None:
    drop_unit_dims(rewriter, op)


@VIA_SLICES.on(linalg.Generic)
def _by_slices(op: linalg.Generic, rewriter: Rewriter) -> None:
    drop_unit_dims(rewriter, op, via_slices=True)


def _unit_dims(type: ir.Type) -> list[int]:
    return [d for d, size in enumerate(type.shape) if size == 1]


def drop_from_pad(rewriter: Rewriter, op: tensor.Pad, via_slices: bool) -> None:
    low, high = op.mixed_low, op.mixed_high
    dropped = [
        d for d in _unit_dims(op.source.type) if ir.constant_int(low[d]) == ir.constant_int(high[d]) == 0
    ]
    if not dropped or op.padding_value is None:
        return
    source = _without(rewriter, op.source, dropped, via_slices)
    value = tensor.outer_padding_value(rewriter, op)
    padded = tensor.pad(
        rewriter, source, without(low, dropped), without(high, dropped), value, nofold=op.nofold
    )
    dest = views.empty_like(rewriter, op.result)
    rewriter.replace(op, _restored(rewriter, padded, dest, dropped, via_slices))


@VIA_RESHAPES.on(tensor.Pad)
def _pad_by_reshapes(op: tensor.Pad, rewriter: Rewriter) -> None:
    drop_from_pad(rewriter, op, via_slices=False)


@VIA_SLICES.on(tensor.Pad)
def _pad_by_slices(op: tensor.Pad, rewriter: Rewriter) -> None:
    drop_from_pad(rewriter, op, via_slices=True)


@VIA_RESHAPES.on(tensor.ExtractSlice)
def _extract_without_unit_dims(op: tensor.ExtractSlice, rewriter: Rewriter) -> None:
    type = op.result.type
    if dropped := _unit_dims(type):
        part = tensor.extract_slice(
            rewriter, op.source, *op.mixed_lists, type=type.with_shape(without(type.shape, dropped))
        )
        rewriter.replace(op, _restored(rewriter, part, op.result, dropped, via_slices=False))


@VIA_RESHAPES.on(tensor.InsertSlice, tensor.ParallelInsertSlice)
def _insert_without_unit_dims(op: tensor.InsertsSlice, rewriter: Rewriter) -> None:
    if dropped := _unit_dims(op.source.type):
        outside = rewriter.before(statement_of(op))
        rewriter.set_operand(op, 0, _without(outside, op.source, dropped, via_slices=False))


def unit_dim_patterns(*, via_slices: bool = False) -> list[Patterns]:
    return [VIA_SLICES if via_slices else VIA_RESHAPES, parts_of_empty_tensors(), CANONICAL]


def fold_unit_extent_dims(root: Operation, *, via_slices: bool = False) -> None:
    apply_patterns(root, [*unit_dim_patterns(via_slices=via_slices), operands.INITS_TO_INPUTS])
