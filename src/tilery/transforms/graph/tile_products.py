"""Shapes the products and convolutions in the tiles of a chain."""

from __future__ import annotations

from itertools import pairwise

from tilery.analysis.contractions import is_contraction
from tilery.analysis.loop_roles import batch_loops
from tilery.analysis.windows import Windows, windows_of
from tilery.dialects import linalg, scf, tensor
from tilery.ir import DYNAMIC, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders.views import transposed
from tilery.transforms.graph.regroup import can_merge, merge_loops
from tilery.transforms.graph.winograd import WINOGRAD
from tilery.transforms.structured.loop_order import generic_like

_LONG_ROW = 16  # whose partial register tile costs less than a masked one after all the rows


def shape_products(loop: scf.Forall) -> None:
    for op in loop.walk(linalg.StructuredOp):
        if is_contraction(op) and len(op.inits) == 1:
            if windows := windows_of(op):
                _transpose_weights_once(Rewriter(), op, windows, loop)
            else:
                _merge_rows(Rewriter(), op)


def _transpose_weights_once(
    rewriter: Rewriter, op: linalg.StructuredOp, windows: Windows, loop: scf.Forall
) -> None:
    """Otherwise each tile would pick the weights for its vectors one by one. Constants are packed anyway."""
    lanes = op.init_maps[0].results[-1]
    if len(op.inputs) != 2 or WINOGRAD in op.attrs or lanes.value not in windows.output_channels:
        return
    position = 1 - windows.image
    weights, map = op.inputs[position], op.input_maps[position]
    part = weights.defined_by(tensor.ExtractSlice) if weights.is_defined_inside(loop) else None
    whole = part.source if part else weights
    if whole.is_defined_inside(loop) or whole.constant or lanes not in map.results[:-1]:
        return
    if part and (part.dropped_dims or len(part.offsets) >= loop.rank):  # then no other tile reads them
        return
    here, rank, d = rewriter.before(loop), whole.type.rank, map.results.index(lanes)
    order, rows = [*range(d), *range(d + 1, rank), d], list(range(d + 1, rank))
    matrix = tensor.collapse_shape(here, whole, [*([i] for i in range(d + 1)), rows])
    turned = transposed(here, matrix, [*range(d), d + 1, d]).result
    groups = [*([i] for i in range(d)), [i - 1 for i in rows], [rank - 1]]
    weights = tensor.expand_shape(here, turned, groups, [tensor.dim(here, whole, i) for i in order])
    if part:
        offsets, sizes, strides = ([indices[i] for i in order] for indices in part.mixed_lists)
        weights = tensor.extract_slice(rewriter.before(op), weights, offsets, sizes, strides)
    operands, maps = list(op.operands), list(op.indexing_maps)
    operands[position], maps[position] = weights, map.with_results(map.results[i] for i in order)
    rewriter.replace(op, generic_like(rewriter.before(op), op, operands, maps))


def _merge_rows(rewriter: Rewriter, op: linalg.StructuredOp) -> None:
    """A pointwise convolution becomes a matrix product, where that takes no copy."""
    sizes, shared = op.static_loop_sizes, batch_loops(op)
    pairs = [
        (outer, inner)
        for outer, inner in pairwise(op.init_maps[0].positions)
        if outer not in shared
        and can_merge(op, outer, inner)
        and sizes[inner] != DYNAMIC
        and (sizes[outer] != DYNAMIC or sizes[inner] < _LONG_ROW)
        and all(
            _is_whole_from(value, map.results.index(expr))
            for value, map in zip(op.operands, op.indexing_maps)
            for expr in map.results
            if expr.is_dim and expr.value == inner
        )
    ]
    if pairs:
        merge_loops(rewriter, op, pairs)


def _is_whole_from(value: Value, first: int) -> bool:
    """Whether the value's rows, from that dimension on, follow each other in memory."""
    while isinstance(value.op, tensor.ExtractSlice):
        part, value = value.op, value.op.source
        if part.dropped_dims or not part.has_unit_strides:
            return False
        if not all(tensor.has_size(value, d, n) for d, n in enumerate(part.mixed_sizes) if d >= first):
            return False
    return True
