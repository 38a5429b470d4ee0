"""Clears reshapes from between the ops that should fuse. One that stays is a view, and costs nothing."""

from __future__ import annotations

from contextlib import suppress
from itertools import pairwise

from tilery.analysis.contractions import is_contraction
from tilery.analysis.graph_roles import free_ops, is_free, only_moves_data
from tilery.analysis.loop_roles import batch_loops
from tilery.analysis.reductions.rescalings import find_rescalings
from tilery.dialects import linalg, tensor
from tilery.dialects.shaped import Reassociating
from tilery.ir import DYNAMIC, Operation, Refusal, Value, program_order
from tilery.ir.remarks import Missed, remark, retract_remarks
from tilery.rewrite import Rewriter
from tilery.transforms.builders.views import empty_like
from tilery.transforms.graph.regroup import can_merge, merge_loops, split_loops
from tilery.transforms.structured.unit_dims import drop_from_pad, drop_unit_dims

KEEPS_ATTENTION = "tilery.keeps_attention"  # on a module; without it, saved schedules expect other ops


def drop_all_unit_dims(root: Operation) -> None:
    """Front ends add and remove them freely, by reshapes that then cancel."""
    for op in free_ops(root):
        if not isinstance(op, linalg.Fill) and any(1 in linalg.shape_of(value) for value in op.operands):
            with suppress(Refusal):
                drop_unit_dims(Rewriter(), op)


def drop_unit_dims_of_pads(root: Operation) -> None:
    """Then no reshape comes between a pad and its producer, which can write into the padded tensor."""
    for op in root.walk(tensor.Pad):
        if op.source.defined_by(linalg.StructuredOp):
            drop_from_pad(Rewriter().before(op), op, via_slices=False)


def reshape_empty_tensors(root: Operation) -> None:
    rewriter = Rewriter()
    for op in root.walk(Reassociating):
        if op.src.defined_by(tensor.Empty):
            rewriter.replace(op, empty_like(rewriter.before(op), op.result))


def move_reshapes(root: Operation) -> bool:
    """Contractions choose their own shapes, and each other op takes that of the last one that it waits for.

    Says whether any op changed.
    """
    whole = _ops_of_attention(root)
    rewriter, ops = Rewriter(), [op for op in free_ops(root) if op not in whole]
    retract_remarks(Missed.RESHAPING)
    for op in ops:
        try:
            if is_contraction(op):
                _merge_rows(rewriter, _split_batches(rewriter, op))
            elif not only_moves_data(op):
                _follow_producer(rewriter, op)
        except Refusal as refusal:
            remark(op, Missed.RESHAPING, refusal.message)
    return any(op.parent is None for op in ops)


def _ops_of_attention(root: Operation) -> set[Operation]:
    """Those with no reshape between them now. To merge a product's grouped heads would put one there."""
    if not any(KEEPS_ATTENTION in outer.attrs for outer in (root, *root.ancestors())):
        return set()
    softmaxes = (found for found in find_rescalings(root) if any(map(is_contraction, found.feeders)))
    return {op for found in softmaxes if found.weighted is not None for op in found.loops}


def _behind_reshapes(value: Value) -> Value:
    while isinstance(value.op, Reassociating):
        value = value.op.src
    return value


def _finer_loops(op: linalg.StructuredOp, position: int, reshape: Reassociating) -> dict[int, list[int]]:
    """The loops that index an operand's dimensions, with the sizes of which the reshape makes these up."""
    fine = max(reshape.src.type, reshape.result.type, key=lambda type: type.rank)
    pairs = zip(op.indexing_maps[position].results, reshape.reassociation)
    sizes = {expr.value: [fine.shape[d] for d in group] for expr, group in pairs if expr.is_dim}
    return {loop: own for loop, own in sizes.items() if len(own) > 1 and DYNAMIC not in own and min(own) > 1}


def _split_batches(rewriter: Rewriter, op: linalg.StructuredOp) -> linalg.StructuredOp:
    """A batched product has one batch loop, into which a front end folds both the batch and the heads."""
    sizes: dict[int, list[int]] = {}
    for position, value in enumerate(op.inputs):
        reshape = value.defined_by(tensor.CollapseShape)
        if reshape and reshape.src.defined_by(linalg.StructuredOp):
            sizes |= _finer_loops(op, position, reshape)
    sizes = {loop: sizes[loop] for loop in batch_loops(op) if loop in sizes}
    return split_loops(rewriter, op, sizes) if sizes else op


def _merge_rows(rewriter: Rewriter, op: linalg.StructuredOp) -> None:
    """Long loops leave fewer partial tiles: a pointwise convolution becomes a matrix product."""
    own = [loop for loop in op.parallel_dims if loop not in batch_loops(op)]
    if any(only_moves_data(v.op) for v in op.inputs if isinstance(v.op, linalg.StructuredOp)):
        return
    pairs = [
        (outer, inner) for outer in own for inner in own if outer != inner and can_merge(op, outer, inner)
    ]
    if not pairs:
        return
    for init in merge_loops(rewriter, op, pairs).inits:
        view = init.defined_by(tensor.CollapseShape)
        if view is None:
            continue
        start = view.src.defined_by(linalg.StructuredOp)
        if start and is_free(start) and only_moves_data(start) and not isinstance(start, linalg.Fill):
            _merge_like(rewriter, start, len(start.inputs) + view.src.index, view)


def _merge_like(rewriter: Rewriter, op: linalg.StructuredOp, position: int, reshape: Reassociating) -> None:
    """Merges the loops that index the dimensions of an operand which the reshape groups."""
    exprs = op.indexing_maps[position].results
    pairs = [(exprs[a], exprs[b]) for group in reshape.reassociation for a, b in pairwise(group)]
    if pairs and all(a.is_dim and b.is_dim for a, b in pairs):
        merge_loops(rewriter, op, [(a.value, b.value) for a, b in pairs])


def _follow_producer(rewriter: Rewriter, op: linalg.StructuredOp) -> None:
    producers = {
        position: producer
        for position, (value, map) in enumerate(zip(op.inputs, op.input_maps))
        if map.is_permutation and (producer := _behind_reshapes(value).defined_by(linalg.StructuredOp))
    }
    if not producers:
        return
    position = max(producers, key=lambda position: program_order(producers[position]))
    value = op.inputs[position]
    source = _behind_reshapes(value)
    if source.type.rank == value.type.rank:
        return
    reshape = _single_reshape(value, source)
    if isinstance(reshape, tensor.ExpandShape):
        _merge_like(rewriter, op, position, reshape)
    elif reshape is None:
        remark(op, Missed.RESHAPING, "several reshapes lie between them", producers[position])
    elif sizes := _finer_loops(op, position, reshape):
        split_loops(rewriter, op, sizes)
    else:
        remark(op, Missed.RESHAPING, "the merged dimensions have dynamic or unit sizes", producers[position])


def _single_reshape(value: Value, source: Value) -> Reassociating | None:
    """The one reshape that makes the value of the source, once those that undo each other are skipped."""
    chain: list[Reassociating] = []
    while value is not source and isinstance(value.op, Reassociating):
        if chain and type(chain[-1]) is not type(value.op) and chain[-1].result.type is value.op.src.type:
            chain.pop()
        else:
            chain.append(value.op)
        value = value.op.src
    return chain[0] if len(chain) == 1 else None
