"""Splits the loops of a linalg.generic, so that a reshape moves from between it and its neighbour."""

from __future__ import annotations

from collections.abc import Sequence

from tilery import ir
from tilery.affine import AffineMap
from tilery.dialects import affine, linalg, tensor
from tilery.dialects.shaped import Groups
from tilery.ir import Index, Value
from tilery.rewrite import Patterns, Rewriter
from tilery.transforms.builders import views
from tilery.transforms.builders.loop_indices import loop_index, reindex
from tilery.transforms.structured.loop_order import generic_like

RESHAPES_OUTWARDS = Patterns()


def _can_expand(op: linalg.Generic) -> bool:
    """With several results, reshapes could be pushed back and forth for ever."""
    return len(op.results) == 1 and all(indexing.is_projected_permutation() for indexing in op.indexing_maps)


def _expand(
    rewriter: Rewriter,
    op: linalg.Generic,
    position: int,
    groups: Groups,
    sizes: Sequence[Index],
    known: Value | None,
) -> Value:
    """The result of an op whose loops are split as `groups` split one operand, which is then `known`."""
    parts = [[size] for size in op.loop_sizes(rewriter)]
    for loop, group in zip(op.indexing_maps[position].positions, groups):
        parts[loop] = [sizes[d] for d in group]
    loops, operands, maps = views.consecutive(parts), list(op.operands), []
    for i, indexing in enumerate(op.indexing_maps):
        own = [parts[loop] for loop in indexing.positions]
        maps.append(
            AffineMap.projection(sum(map(len, loops)), (d for e in indexing.positions for d in loops[e]))
        )
        if known and i == position:
            operands[i] = known
        elif any(len(part) > 1 for part in own):
            flat = [size for part in own for size in part]
            operands[i] = tensor.expand_shape(rewriter, operands[i], views.consecutive(own), flat)
    iterators = [kind for kind, group in zip(op.iterator_types, loops) for _ in group]
    new = generic_like(rewriter, op, operands, maps, iterators)
    reindex(
        rewriter,
        new,
        lambda rw, old: affine.linear_index(rw, [loop_index(rw, d) for d in loops[old]], parts[old][1:]),
    )
    merged = views.collapsed(
        rewriter, new.result, views.consecutive([parts[e] for e in op.init_maps[0].positions])
    )
    tensor.replace_through_cast(rewriter, op, merged)
    return new.result


@RESHAPES_OUTWARDS.on(linalg.Generic)
def read_before_a_collapse(op: linalg.Generic, rewriter: Rewriter) -> None:
    for position, value in enumerate(op.inputs):
        reshape = value.defined_by(tensor.CollapseShape)
        if reshape and reshape.reassociation and value.has_one_use and _can_expand(op):
            sizes = tensor.sizes(rewriter, reshape.src)
            _expand(rewriter, op, position, reshape.reassociation, sizes, reshape.src)
            return


@RESHAPES_OUTWARDS.on(tensor.ExpandShape)
def write_after_an_expansion(op: tensor.ExpandShape, rewriter: Rewriter) -> None:
    producer = op.src.defined_by(linalg.Generic)
    if not (producer and op.reassociation and op.src.has_one_use and _can_expand(producer)):
        return
    if producer.block is op.block and ir.is_effect_free(producer):
        result = _expand(
            rewriter, producer, len(producer.inputs), op.reassociation, op.mixed_output_shape, None
        )
        tensor.replace_through_cast(rewriter, op, result)
