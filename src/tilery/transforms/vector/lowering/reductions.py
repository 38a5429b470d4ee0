"""Lowers reductions over several dimensions, and scans."""

from __future__ import annotations

import math

from tilery.affine import invert_permutation
from tilery.dialects import vector
from tilery.dialects.vector import Position, positions
from tilery.ir import Value
from tilery.rewrite import Patterns, Rewriter
from tilery.transforms.vector.lowering.pieces import Sliced, assemble, check_unrolling, part
from tilery.transforms.vector.lowering.products import accumulate

INNER_PARALLEL = Patterns()
INNER_REDUCTION = Patterns()
SCANS = Patterns()


def _split(op: vector.MultiDimReduction) -> tuple[list[int], list[int]]:
    """The dimensions that are kept, and the others."""
    if reason := op.nonsense():
        raise op.refusal(reason)
    kept = op.parallel_dims
    return kept, [d for d in range(op.source.type.rank) if d not in kept]


def _sliced(
    rewriter: Rewriter, op: vector.MultiDimReduction, outer: list[int], inner: list[int]
) -> tuple[Sliced, Sliced | None]:
    """The source and the mask."""
    dims = vector.extents(op.source.type)
    check_unrolling(op, [dims[d] for d in outer])
    mask = Sliced(rewriter, op.region_mask, range(len(dims)), outer, inner) if op.region_mask else None
    return Sliced(rewriter, op.source, range(len(dims)), outer, inner), mask


@INNER_PARALLEL.on(vector.MultiDimReduction)
def combine_slices(op: vector.MultiDimReduction, rewriter: Rewriter) -> None:
    """Elementwise ops of the shape of the result."""
    kept, reduced = _split(op)
    here = rewriter.before(op.outer)
    if not kept:
        return reduce_rows(op, rewriter)
    source, mask = _sliced(here, op, reduced, kept)
    total = op.acc
    for at in positions([op.source.type.shape[d] for d in reduced]):
        total = accumulate(here, op.kind, source.at(at), total, mask.at(at) if mask else None)
    rewriter.replace(op.outer, total)


@INNER_REDUCTION.on(vector.MultiDimReduction)
def reduce_rows(op: vector.MultiDimReduction, rewriter: Rewriter) -> None:
    """A `vector.reduction` for each lane of the result."""
    kept, reduced = _split(op)
    here = rewriter.before(op.outer)
    if not reduced:
        return combine_slices(op, rewriter)
    dims = [vector.extents(op.source.type)[d] for d in reduced]
    if sum(scalable for _, scalable in dims) > 1:
        return
    line = (math.prod(size for size, _ in dims), any(scalable for _, scalable in dims))
    source, mask = _sliced(here, op, kept, reduced)

    def flat(value: Value) -> Value:
        return vector.shape_cast(here, value, vector.vector_of([line], value.type.element))

    def lane(at: Position) -> Value:
        reduction = vector.Reduction(op.kind, flat(source.at(at)), part(here, op.acc, at))
        return vector.masked(here, reduction, flat(mask.at(at)) if mask else None).result

    rewriter.replace(op.outer, assemble(here, op.result.type, len(kept), lane, on_zeros=True))


@SCANS.on(vector.Scan)
def scan_slice_by_slice(op: vector.Scan, rewriter: Rewriter) -> None:
    if reason := op.nonsense():
        raise op.refusal(reason)
    dims, along = vector.extents(op.source.type), op.reduction_dim
    check_unrolling(op, [dims[along]])
    others = [d for d in range(len(dims)) if d != along]
    source = Sliced(rewriter, op.source, range(len(dims)), [along], others)
    totals = [source.at((0,)) if op.inclusive else part(rewriter, op.initial_value, ())]
    size, _ = dims[along]
    terms = range(1, size) if op.inclusive else range(size - 1)
    for i in terms:
        totals.append(vector.combine(rewriter, op.kind, totals[-1], source.at((i,))))
    scanned = assemble(rewriter, source.value.type, 1, lambda at: totals[at[0]])
    scanned = vector.transpose(rewriter, scanned, invert_permutation([along, *others]))
    rewriter.replace(op, [scanned, vector.broadcast(rewriter, totals[-1], op.initial_value.type)])
