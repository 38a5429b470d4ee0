"""Spells out a small window tap by tap, which makes a pooling or a depthwise convolution elementwise.

Then the ops after it fuse into its body, and neighbours share their loads. The taps keep their order.
"""

from __future__ import annotations

from itertools import product

from tilery.affine import AffineMap, Expr, const, dim
from tilery.analysis.windows import windows_of
from tilery.dialects import arith, linalg
from tilery.ir import Operation, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders.views import empty_like
from tilery.transforms.structured.kernel import PLAN
from tilery.transforms.structured.loop_order import fitted_to_loops, index_at, newly_plain
from tilery.transforms.sums.policy import wants_accurate_sums
from tilery.transforms.sums.widening import accumulations_to_widen


def can_unroll_window(op: linalg.StructuredOp, most_taps: int) -> bool:
    """Whether the op reduces over nothing but a window of at most so many taps."""
    windows = windows_of(op) if op.on_tensors and PLAN not in op.attrs else None
    if windows is None or windows.input_channels or not 0 < windows.area <= most_taps:
        return False
    writes_all = all(len(map.results) == len(op.parallel_dims) for map in op.init_maps)
    return writes_all and op.init_maps[0].used_dims() == op.parallel_dims and not accumulations_to_widen(op)


def unroll_small_windows(root: Operation, most_taps: int) -> list[linalg.Generic]:
    """Returns the new ops."""
    ops = [op for op in root.walk(linalg.StructuredOp) if can_unroll_window(op, most_taps)]
    return [_unroll(Rewriter().before(op), op) for op in ops]


def _unroll(rewriter: Rewriter, op: linalg.StructuredOp) -> linalg.Generic:
    kept, taps, sizes = op.parallel_dims, op.reduction_dims, op.static_loop_sizes
    points: list[list[Expr]] = [
        [const(tap[taps.index(d)]) if d in taps else dim(kept.index(d)) for d in range(op.num_loops)]
        for tap in product(*(range(sizes[d]) for d in taps))
    ]
    reads: dict[tuple[int, AffineMap], Value] = {}  # by the operand's position and where it is read

    def read_at(position: int, point: list[Expr]) -> tuple[int, AffineMap]:
        return position, op.indexing_maps[position].replace(point, (), len(kept), 0)

    used = [position for position in range(len(op.inputs)) if op.reads(position)]
    fills = [init.defined_by(linalg.Fill) for init in op.inits]
    fills = [fill if fill and fill.value.type is fill.result.type.element else None for fill in fills]
    unfilled = [position for position, fill in zip(op.init_positions, fills) if fill is None]
    for key in (read_at(position, point) for point in points for position in (*used, *unfilled)):
        if key not in reads:
            plain = {d: kept[loop] for d, loop in newly_plain(op.indexing_maps[key[0]], key[1]).items()}
            reads[key] = fitted_to_loops(rewriter, op, op.operands[key[0]], plain)
    if wants_accurate_sums(op):
        for scalar in op.body.block:
            if isinstance(scalar, arith.MaximumF | arith.MinimumF) and scalar.result in op.yielded:
                scalar.fastmath |= {
                    "nsz"
                }  # as in any reduction: telling the zeros apart would double the work

    def body(inside: Rewriter, arguments: list[Value]) -> list[Value]:
        elements, own = dict(zip(reads, arguments)), op.body.block.args
        totals = [
            fill.value if fill else elements[read_at(position, points[0])]
            for position, fill in zip(op.init_positions, fills)
        ]
        for point in points:
            known = {own[position]: elements[read_at(position, point)] for position in used}
            totals = linalg.body_at(inside, op, known | dict(zip(op.init_args, totals)), index_at(point))
        return totals

    maps = [map for _, map in (*reads, *(read_at(position, points[0]) for position in op.init_positions))]
    inits = [empty_like(rewriter, init) for init in op.inits]
    new = linalg.generic(rewriter, list(reads.values()), inits, maps, [linalg.PARALLEL] * len(kept), body)
    sources = [value.op for value in op.operands]
    rewriter.replace(op, new)
    rewriter.erase_if_dead(*sources)
    return new
