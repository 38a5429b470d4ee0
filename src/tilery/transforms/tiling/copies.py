"""Shares out a copy among the threads of a GPU, so that neighbouring threads move neighbouring vectors."""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd, prod

from tilery import ir
from tilery.dialects import linalg, tensor
from tilery.rewrite import Rewriter
from tilery.transforms.tiling.tile import Tiled, tile_using_forall

_WIDEST_ACCESS = 128  # bits
_MOST_DIMENSIONS = 3  # that a block of threads has
_MOST_THREADS = 2**16


def map_copy_to_threads(
    rewriter: Rewriter, op: linalg.Copy | tensor.Pad, threads: int, alignment: int
) -> Tiled:
    """Each thread gets one vector of each row in its tile. `alignment` is in bits."""
    type = op.inits[0].type if isinstance(op, linalg.Copy) else op.result.type
    if not type.is_static or not 1 <= type.rank <= _MOST_DIMENSIONS or 0 in type.shape:
        raise op.refusal(f"it needs from 1 to {_MOST_DIMENSIONS} static sizes that are not 0, but has {type}")
    if not 1 <= threads <= _MOST_THREADS:
        raise op.refusal(f"the number of threads must be from 1 to {_MOST_THREADS}, not {threads}")
    element = type.element
    if (
        not isinstance(element, ir.IntegerType | ir.FloatType)
        or not element.bits
        or alignment < 1
        or alignment % element.bits
    ):
        raise op.refusal(f"an alignment of {alignment} bits is not a whole number of {element} elements")
    lanes = gcd(alignment // element.bits, max(_WIDEST_ACCESS // element.bits, 1), type.shape[-1])
    if type.shape[-1] // lanes > threads:
        raise op.refusal(
            f"a row has {type.shape[-1] // lanes} vectors of {ir.plural(lanes, 'element')}, "
            f"and there are only {ir.plural(threads, 'thread')}"
        )
    counts = _thread_counts(type.shape, lanes, threads)
    mapping = [ir.OpaqueAttr(f"#gpu.thread<linear_dim_{d}>") for d in reversed(range(type.rank))]
    return tile_using_forall(rewriter, op, num_threads=counts, mapping=mapping)


def _thread_counts(shape: Sequence[int], widest: int, threads: int) -> list[int]:
    """With the widest vectors that leave no thread idle, or else with the widest of all."""
    choices, lanes = [], widest
    while lanes and shape[-1] % lanes == 0 and (per_row := shape[-1] // lanes) <= threads:
        choices.append([*_fullest(shape[:-1], threads // per_row), per_row])
        lanes //= 2
    return next((counts for counts in choices if prod(counts) == threads), choices[0])


def _fullest(sizes: Sequence[int], most: int) -> list[int]:
    """Divisors of the sizes, with the largest product up to `most`. The inner ones are preferred."""
    if not sizes:
        return []
    divisors = (n for n in range(1, min(sizes[0], most) + 1) if sizes[0] % n == 0)
    return max(([n, *_fullest(sizes[1:], most // n)] for n in divisors), key=prod)
