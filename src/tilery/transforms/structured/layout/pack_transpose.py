"""Changes the order in which a packed operand of a structured op is laid out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tilery.affine import is_permutation
from tilery.dialects import linalg, tensor
from tilery.ir import Operation
from tilery.rewrite import Rewriter
from tilery.transforms.builders.views import empty_of_type
from tilery.transforms.structured.layout.absorb import permuted_layout, with_layout
from tilery.transforms.structured.loop_order import generic_like


class Transposed(NamedTuple):
    op: linalg.Generic
    pack: linalg.Relayout
    unpack: linalg.Relayout | None


def pack_transpose(
    rewriter: Rewriter,
    relayout: Operation,
    op: linalg.StructuredOp,
    outer_perm: Sequence[int] = (),
    inner_perm: Sequence[int] = (),
) -> Transposed:
    """Permutes the tiles, and the inside of a tile, of the operand that `relayout` packs or unpacks."""
    position, packing, unpacking = _packed_operand(relayout, op)
    rank, count = packing.source.type.rank, len(packing.inner_dims_pos)
    outer, inner = outer_perm or range(rank), inner_perm or range(count)
    if not (is_permutation(outer, rank) and is_permutation(inner, count)):
        raise relayout.refusal(f"the layout has {rank} outer and {count} inner dimensions to permute")

    here, permutation = rewriter.before(packing), [*outer, *(rank + i for i in inner)]
    sizes, type = tensor.sizes(here, packing.dest), packing.dest.type
    type = type.with_shape([type.shape[d] for d in permutation])
    dest = empty_of_type(here, [sizes[d] for d in permutation], type)
    new_pack = with_layout(here, packing, packing.source, dest, permuted_layout(packing, permutation))
    operands, maps = list(op.operands), list(op.indexing_maps)
    operands[position] = new_pack.result
    maps[position] = maps[position].with_results(maps[position].results[d] for d in permutation)
    new = generic_like(rewriter.before(op), op, operands, maps)
    new_unpack = None
    if unpacking is not None:
        result = new.results[unpacking.source.index]
        layout = permuted_layout(unpacking, permutation)
        new_unpack = with_layout(rewriter.before(unpacking), unpacking, result, unpacking.dest, layout)
        rewriter.replace(unpacking, new_unpack)
    rewriter.replace(op, new)
    rewriter.replace(packing, new_pack)
    return Transposed(new, new_pack, new_unpack)


def _packed_operand(
    relayout: Operation, op: linalg.StructuredOp
) -> tuple[int, linalg.Pack, linalg.UnPack | None]:
    if isinstance(relayout, linalg.UnPack) and relayout.source.op is op:
        operand = op.inits[relayout.source.index]
    elif isinstance(relayout, linalg.Pack) and op in relayout.result.users:
        operand = relayout.result
    else:
        raise relayout.refusal("this is neither a pack of the op's operand nor an unpack of its result")
    packing = operand.defined_by(linalg.Pack)
    if packing is None or not operand.has_one_use:
        raise relayout.refusal("the operand must be the result of a pack that has no other use")
    position = op.operands.index(operand)
    if position < len(op.inputs):
        return position, packing, None
    result = op.results[position - len(op.inputs)]
    unpacking = next(iter(result.users), None)
    if not (result.has_one_use and isinstance(unpacking, linalg.UnPack) and unpacking.source is result):
        raise relayout.refusal("the result for a packed init must have one use, which unpacks it")
    if unpacking.dest.type.rank != packing.source.type.rank:
        raise relayout.refusal("the pack and the unpack have different numbers of outer dimensions")
    return position, packing, unpacking
