"""Vectorizes everything of static shape inside an op, and tidies the result."""

from __future__ import annotations

import math
from contextlib import suppress

from tilery.dialects import linalg, memref, tensor
from tilery.dialects.vector.canonical.transfers import FORWARDING
from tilery.ir import DYNAMIC, Operation, Refusal
from tilery.rewrite import Patterns, Rewriter, apply_patterns
from tilery.transforms.vector.patterns import (
    CASTS_BEFORE_REARRANGEMENTS,
    EXTENSIONS_INTO_CONTRACT,
    PAD_INTO_TRANSFERS,
    REDUCTION_TO_CONTRACT,
    SLICES_INTO_TRANSFERS,
    TRANSFER_PERMUTATIONS,
)
from tilery.transforms.vector.vectorize.depthwise import is_depthwise_1d, vectorize_flattened
from tilery.transforms.vector.vectorize.single import vectorize

_MOST_POINTS_WITH_WINDOWS = 2**14


def vectorize_children(
    rewriter: Rewriter,
    root: Operation,
    *,
    padding: bool = False,
    nd_extract: bool = True,
    contractions: bool = True,
    permutations: bool = True,
    extensions: bool = False,
    flatten_depthwise: bool = False,
) -> None:
    """Ops that can't be vectorized, or only inside loops, stay as they are.

    `padding` takes in tensor.pad, and `nd_extract` bodies that extract from tensors of rank 2 or more.
    `flatten_depthwise` merges the width and the channels of 1-D depthwise convolutions. The other flags
    choose the patterns that run afterwards.
    """
    for op in root.walk()[1:]:
        if op.parent is not None and _is_candidate(op, nd_extract):
            with suppress(Refusal):
                if flatten_depthwise and isinstance(op, linalg.StructuredOp) and is_depthwise_1d(op):
                    vectorize_flattened(rewriter, op)
                else:
                    vectorize(rewriter, op, may_loop=False)
    choices: list[tuple[bool, Patterns]] = [
        (True, FORWARDING),
        (True, SLICES_INTO_TRANSFERS),
        (True, CASTS_BEFORE_REARRANGEMENTS),
        (padding, PAD_INTO_TRANSFERS),
        (permutations, TRANSFER_PERMUTATIONS),
        (contractions, REDUCTION_TO_CONTRACT),
        (extensions, EXTENSIONS_INTO_CONTRACT),
    ]
    patterns = [each for wanted, each in choices if wanted]
    apply_patterns(root, patterns, rewriter)
    pads = [op for op in root.walk(tensor.Pad) if padding and op.result.type.is_static]
    for pad in pads:
        with suppress(Refusal):
            vectorize(rewriter, pad)
    if pads:
        apply_patterns(root, patterns, rewriter)


def _is_untiled_window(op: linalg.StructuredOp) -> bool:
    """MLIR takes only 1-D convolutions here, and schedules count on a whole image being left alone."""
    if isinstance(op, linalg.Windowed) and op.spatial_rank == 1:
        return False
    has_window = any(len(expr.used_dims()) > 1 for map in op.input_maps for expr in map.results)
    return has_window and math.prod(op.static_loop_sizes) > _MOST_POINTS_WITH_WINDOWS


def _is_candidate(op: Operation, nd_extract: bool) -> bool:
    if isinstance(op, linalg.StructuredOp):
        has_nd_extract = any(len(extract.indices) > 1 for extract in op.walk(tensor.Extract))
        is_static = DYNAMIC not in op.static_loop_sizes
        return is_static and (nd_extract or not has_nd_extract) and not _is_untiled_window(op)
    is_copy = isinstance(op, linalg.Relayout | memref.Copy)
    return is_copy and all(value.type.is_static for value in op.operands)
