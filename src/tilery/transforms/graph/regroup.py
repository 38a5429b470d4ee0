"""Merges or splits the loops of a structured op, and reshapes its operands to match."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise

from tilery.affine import AffineMap, dim
from tilery.dialects import linalg, tensor
from tilery.ir import Index, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders.views import collapsed, consecutive, expanded_like
from tilery.transforms.structured.loop_order import generic_like


def _is_plain(op: linalg.StructuredOp, loop: int) -> bool:
    """Whether the loop only ever indexes a dimension by itself, at most once in each operand."""
    uses = ([expr for expr in map.results if loop in expr.used_dims()] for map in op.indexing_maps)
    return all(found in ([], [dim(loop)]) for found in uses) and all(i.dim != loop for i in op.index_ops)


def can_merge(op: linalg.StructuredOp, outer: int, inner: int) -> bool:
    """Whether one loop can do for both, without a change in the order of a reduction."""
    reduced = op.reduction_dims
    if (outer in reduced or inner in reduced) and (outer, inner) not in pairwise(reduced):
        return False
    pair = (dim(outer), dim(inner))
    return (
        _is_plain(op, outer)
        and _is_plain(op, inner)
        and all(
            pair in pairwise(map.results) or not any(loop in map.results for loop in pair)
            for map in op.indexing_maps
        )
    )


def merge_loops(
    rewriter: Rewriter, op: linalg.StructuredOp, pairs: Sequence[tuple[int, int]]
) -> linalg.Generic:
    """The inner loop of each pair joins the outer one."""
    if not all(can_merge(op, *pair) for pair in pairs):
        raise op.refusal("the loops don't index neighbouring dimensions of each operand that they index")
    gone = [dim(inner) for _, inner in pairs]
    kept = [loop for loop in range(op.num_loops) if dim(loop) not in gone]
    renumbered = [dim(kept.index(loop)) if loop in kept else 0 for loop in range(op.num_loops)]
    here = rewriter.before(op)
    operands, maps, groupings = [], [], []
    for value, map in zip(op.operands, op.indexing_maps):
        starts = [d for d, expr in enumerate(map.results) if expr not in gone]
        groups = [list(range(*ends)) for ends in pairwise([*starts, len(map.results)])]
        operands.append(collapsed(here, value, groups) if groups else value)
        maps.append(map.with_results(map.results[d] for d in starts).replace(renumbered, (), len(kept), 0))
        groupings.append(groups)
    new = generic_like(here, op, operands, maps, [op.iterator_types[loop] for loop in kept])
    for index in new.index_ops:
        index.dim = kept.index(index.dim)
    parts = zip(new.results, groupings[len(op.inputs) :], op.inits)
    rewriter.replace(op, [expanded_like(here, *part) for part in parts])
    return new


def split_loops(
    rewriter: Rewriter, op: linalg.StructuredOp, sizes: Mapping[int, Sequence[int]]
) -> linalg.Generic:
    """Each loop in `sizes` becomes a nest of loops of those sizes, whose product is its own."""
    if not all(_is_plain(op, loop) for loop in sizes):
        raise op.refusal("a loop that is part of an index expression can't be split")
    nests = consecutive([sizes.get(loop, [0]) for loop in range(op.num_loops)])
    count = sum(map(len, nests))
    firsts = [dim(nest[0]) for nest in nests]
    here = rewriter.before(op)
    operands, maps, groupings = [], [], []
    for value, indexing in zip(op.operands, op.indexing_maps):
        loops = [expr.value if expr.is_dim and expr.value in sizes else None for expr in indexing.results]
        exprs = [
            [expr.replace(firsts, ())] if loop is None else [dim(new) for new in nests[loop]]
            for expr, loop in zip(indexing.results, loops)
        ]
        groupings.append(consecutive(exprs))
        parts = [() if loop is None else sizes[loop] for loop in loops]
        operands.append(_expanded(here, value, groupings[-1], parts))
        maps.append(AffineMap(count, 0, [expr for group in exprs for expr in group]))
    iterators = [kind for kind, nest in zip(op.iterator_types, nests) for _ in nest]
    new = generic_like(here, op, operands, maps, iterators)
    for index in new.index_ops:
        index.dim = nests[index.dim][0]
    merged = [collapsed(here, *pair) for pair in zip(new.results, groupings[len(op.inputs) :])]
    rewriter.replace(op, [tensor.cast(here, value, init.type) for value, init in zip(merged, op.inits)])
    return new


def _expanded(
    rewriter: Rewriter, value: Value, groups: list[list[int]], sizes: Sequence[Sequence[Index]]
) -> Value:
    if not any(sizes):
        return value
    shape: list[Index] = []
    for d, own in enumerate(sizes):
        shape += own or [tensor.dim(rewriter, value, d)]
    return tensor.expand_shape(rewriter, value, groups, shape)
