"""Rewrites of all the structured ops in a module, with the tidying that lets one enable the next."""

from __future__ import annotations

from tilery.ir import Operation
from tilery.rewrite import CANONICAL, Patterns, Rewriter, apply_patterns
from tilery.transforms.cleanup.tensor_forms.contents import parts_of_empty_tensors
from tilery.transforms.structured import operands, unit_dims
from tilery.transforms.structured.elementwise import fuse_single_use_producers
from tilery.transforms.structured.reshapes import RESHAPES_OUTWARDS


def fuse_elementwise_ops(root: Operation) -> None:
    """Fuses linalg.generic ops into their only readers, through reshapes too."""
    rewriter = Rewriter()
    tidying = [operands.UNIFORM_INPUTS, operands.UNNECESSARY_INPUTS, operands.OVERWRITTEN_INITS, CANONICAL]
    fuse_single_use_producers(root, rewriter)
    while True:
        apply_patterns(root, [*tidying, parts_of_empty_tensors(), RESHAPES_OUTWARDS], rewriter)
        if not fuse_single_use_producers(root, rewriter):
            return


def unit_dim_patterns(*, via_slices: bool = False) -> list[Patterns]:
    return [
        unit_dims.VIA_SLICES if via_slices else unit_dims.VIA_RESHAPES,
        parts_of_empty_tensors(),
        CANONICAL,
    ]


def fold_unit_extent_dims(root: Operation, *, via_slices: bool = False) -> None:
    apply_patterns(root, [*unit_dim_patterns(via_slices=via_slices), operands.INITS_TO_INPUTS])
