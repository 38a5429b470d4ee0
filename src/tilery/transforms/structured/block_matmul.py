"""Packs a matrix product into blocks, in a layout that the caller chooses for each input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tilery.dialects import linalg
from tilery.ir import DYNAMIC
from tilery.rewrite import Rewriter
from tilery.transforms.structured.layout.pack import pack_greedily
from tilery.transforms.structured.layout.pack_transpose import pack_transpose


class Layout(NamedTuple):
    """Whether an input is transposed, from (m, k) or from (k, n)."""

    outer: bool
    inner: bool


def is_matrix_product(op: linalg.StructuredOp) -> bool:
    """Two inputs and a result, each along two of the last three loops and any batch loops before them."""
    if not isinstance(op, linalg.Matmul | linalg.BatchMatmul | linalg.Generic) or len(op.operands) != 3:
        return False
    if op.reduction_dims != [op.num_loops - 1] or not all(
        m.is_projected_permutation() for m in op.indexing_maps
    ):
        return False
    batch, (m, n, k) = range(op.num_loops - 3), range(op.num_loops - 3, op.num_loops)
    found = [(map.positions[:-2], set(map.positions[-2:])) for map in op.indexing_maps]
    return found == [(tuple(batch), loops) for loops in ({m, k}, {n, k}, {m, n})]


def block_pack(
    rewriter: Rewriter,
    op: linalg.StructuredOp,
    factors: Sequence[int],
    layouts: tuple[Layout, Layout],
    *,
    order: Sequence[int] = (0, 1, 2),
    multiples: Sequence[int] = (),
    allow_padding: bool = True,
) -> None:
    sizes = op.static_loop_sizes[-3:]
    if not allow_padding and any(
        size == DYNAMIC or size % (factor or 1) for size, factor in zip(sizes, factors)
    ):
        raise op.refusal("the blocks don't divide its sizes, and padding isn't allowed")
    if multiples:
        factors = [0] * 3
    packed = pack_greedily(rewriter, op, factors, order, multiples)
    for position, layout in enumerate(layouts):
        packing, loops = packed.inputs[position].op, packed.input_maps[position].positions
        assert isinstance(packing, linalg.Pack)
        reduced = packed.reduction_dims
        # As written, the left input has the reduced loop last, and the right one first.
        is_outer_transposed = (loops[-4] in reduced) == (position == 0)
        is_inner_transposed = (loops[-2] in reduced) == (position == 0)
        outer = list(range(len(loops) - 2))
        if is_outer_transposed != layout.outer:
            outer[-2:] = reversed(outer[-2:])
        inner = [1, 0] if is_inner_transposed != layout.inner else [0, 1]
        packed, repacking, _ = pack_transpose(rewriter, packing, packed, outer, inner)
        repacking.outer_dims_perm = repacking.outer_order  # stated even if it is the identity
