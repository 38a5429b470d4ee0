"""Chooses register tiles for the elementwise ops whose loads and stores the cost model doesn't follow.

Neighbouring results of a stencil share most of their loads. And the results along a very short last loop
take turns in memory with those along the loop before it.
"""

from __future__ import annotations

import math

from tilery.affine import Linear
from tilery.autoschedule.registers import RegisterTile
from tilery.autoschedule.sizes import ceil_div
from tilery.autoschedule.workload import Workload
from tilery.dialects import linalg, tensor
from tilery.ir import Value

_MOST_PHASES = 4  # of a loop that is taken whole
_MOST_ROW_VECTORS = 4
_MOST_STREAMS = 4  # long rows that a tile writes; memory serves several faster than one
_FEW_TILES = 32
_MOST_WORK = 400  # vector additions in a tile; more would only be more code


def stencil_tile(workload: Workload, *, is_padded: bool = False) -> RegisterTile | None:
    """None for an op that is neither of those, nor reads through padding."""
    op, sizes, width = workload.op, workload.sizes, workload.vector_width
    written = [loop for loop in workload.outputs[0].order if sizes[loop] > 1]
    if workload.reduced or not written or len(set(op.init_maps)) > 1:
        return None
    sliding = _sliding_loops(op)

    def is_phase(loop: int) -> bool:
        is_read = any(loop == operand.contiguous for operand in workload.inputs if len(operand.loops) > 1)
        return workload.is_static[loop] and sizes[loop] <= _MOST_PHASES and not is_read

    has_whole_rows = workload.outputs[0].row_length == sizes[written[-1]]
    is_interleaved = len(written) > 1 and is_phase(written[-1]) and has_whole_rows
    lanes = written[-2] if is_interleaved else written[-1]
    if not (sliding or is_interleaved or is_padded) or sizes[lanes] * 2 < width:
        return None
    if any(lanes in operand.loops and operand.order[-1] != lanes for operand in workload.inputs):
        return None
    tile, unread = [1] * len(sizes), set(written).difference(*(each.loops for each in workload.inputs))
    for loop in written:
        if loop != lanes and is_phase(loop) and (loop in unread or loop == written[-1]):
            tile[loop] = sizes[loop]
    results = min(workload.target.vector_registers // 2, _MOST_WORK // math.ceil(workload.body_cost))
    room = max(results // math.prod(tile), 1)
    rows = [loop for loop in written if loop in sliding and loop != lanes and tile[loop] == 1]
    vectors = ceil_div(sizes[lanes], width)
    if (
        rows
        and lanes not in sliding
        and any(lanes in each.loops and rows[-1] not in each.loops for each in workload.inputs)
    ):
        vectors, room = 1, room // 2  # each vector has weights of its own, which need registers too
    elif vectors > _MOST_ROW_VECTORS:
        vectors = 2 if rows else _MOST_ROW_VECTORS
        room = min(room, vectors * _MOST_STREAMS)
    tile[lanes] = min(max(min(vectors, room), 1) * width, sizes[lanes])
    if rows:
        tile[rows[-1]] = _even_step(sizes[rows[-1]], max(room // vectors, 1))
    return RegisterTile(lanes, tuple(tile), workload.cycles)


def _even_step(size: int, most: int) -> int:
    """A partial tile is more code, so for a short loop a step that divides it may be a little shorter."""
    if size > most * _FEW_TILES:
        return most
    return next((step for step in range(most, most // 2, -1) if size % step == 0), min(most, size))


def _sliding_loops(op: linalg.StructuredOp) -> set[int]:
    """Those along which one tensor is read at several offsets."""
    offsets: dict[tuple[Value, int, frozenset[int]], set[int]] = {}
    for value, map in zip(op.inputs, op.input_maps):
        starts = [0] * len(map.results)
        while isinstance(value.op, tensor.ExtractSlice) and not value.op.dropped_dims:
            starts, value = [a + b for a, b in zip(starts, value.op.static_offsets)], value.op.source
        for d, (expr, start) in enumerate(zip(map.results, starts)):
            key = value, d, frozenset(expr.used_dims())
            offsets.setdefault(key, set()).add(start + Linear.of(expr).constant)
    return {loop for (_, _, loops), found in offsets.items() if len(found) > 1 for loop in loops}
