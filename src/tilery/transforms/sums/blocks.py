"""How a long sum is split into blocks, and how a block's sum joins the total.

The error of a running sum grows with the number of its terms. So each block has a running sum of its own,
and what the total can't hold of that is carried into the next block, as in Kahan's summation.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from tilery.affine import dim
from tilery.analysis.contractions import is_contraction
from tilery.dialects import affine, arith, linalg
from tilery.dialects import math as math_dialect
from tilery.ir import Index, Value
from tilery.rewrite import Rewriter
from tilery.transforms.sums.policy import rounding_accumulations

# Pairwise summation adds 16 terms in a row, and the error in the worst case is proportional to that count.
TERMS_PER_BLOCK = 32
_TERMS_PER_BLOCK_OF_A_CONTRACTION = 64  # its speed is bound by the arithmetic, which each block adds to
_MOST_UNCOMPENSATED_BLOCKS = 32


class SummedLoop(NamedTuple):
    """Each `step` iterations of the loop add one term to a running sum."""

    loop: int
    extent: Index
    most: int | None  # a bound on the extent
    step: int = 1


class Blocks(NamedTuple):
    """Blocks of consecutive terms, so that the order of the terms stays as it was."""

    sizes: dict[int, Index]  # for each loop that is cut, outermost first, a multiple of its step
    are_many: bool  # whether their sums need compensation


def summed_results(op: linalg.StructuredOp) -> list[int]:
    return [i for i, found in rounding_accumulations(op).items() if found.kind == "add"]


def most_terms(loops: Sequence[SummedLoop]) -> float:
    counts = [math.inf if each.most is None else -(-each.most // each.step) for each in loops]
    return 0 if 0 in counts else math.prod(counts)


def terms_per_block(op: linalg.StructuredOp) -> int:
    return _TERMS_PER_BLOCK_OF_A_CONTRACTION if is_contraction(op) else TERMS_PER_BLOCK


def plan_blocks(
    rewriter: Rewriter, loops: Sequence[SummedLoop], terms: int = TERMS_PER_BLOCK
) -> Blocks | None:
    """Blocks of at most so many terms, for loops that are given outermost first. None if one would do."""
    if most_terms(loops) <= terms:
        return None
    sizes: dict[int, Index] = {}
    room: Index = terms  # how many more times the inner loops fit in a block
    for each in reversed(loops):
        trips = affine.maximum(rewriter, [dim(0).ceildiv(each.step), 1], each.extent)
        if not (isinstance(trips, int) and isinstance(room, int)):
            sizes[each.loop] = affine.mul(rewriter, room, each.step)
        elif trips > room:
            count = -(-trips // room)
            sizes[each.loop] = -(-trips // count) * each.step
        room = affine.maximum(rewriter, [dim(0), 1], affine.floordiv(rewriter, room, trips))
    return Blocks(dict(reversed(sizes.items())), most_terms(loops) > terms * _MOST_UNCOMPENSATED_BLOCKS)


def add_to_total(
    rewriter: Rewriter, total: Value, block_sum: Value, *, compensate: bool
) -> tuple[Value, Value]:
    """The new total, and what the next block starts from."""
    new_total = rewriter.value(arith.AddF(total, block_sum))
    zero = arith.constant(rewriter, 0, total.type)
    if not compensate:
        return new_total, zero
    lost = rewriter.value(arith.SubF(block_sum, rewriter.value(arith.SubF(new_total, total))))
    # Beside an infinite total the difference is meaningless, and would turn that total into NaN.
    magnitude = rewriter.value(math_dialect.AbsF(lost))
    infinity = arith.constant(rewriter, math.inf, lost.type)
    is_finite = rewriter.value(arith.CmpF("olt", magnitude, infinity))
    return new_total, rewriter.value(arith.Select(is_finite, lost, zero))
