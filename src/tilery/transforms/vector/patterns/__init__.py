"""Sets of patterns that bring freshly vectorized code into the forms that later steps look for."""

from tilery.transforms.vector.patterns.contractions import (
    CASTS_BEFORE_REARRANGEMENTS,
    EXTENSIONS_INTO_CONTRACT,
    REDUCTION_TO_CONTRACT,
)
from tilery.transforms.vector.patterns.padding import PAD_INTO_TRANSFERS
from tilery.transforms.vector.patterns.slices import SLICES_INTO_TRANSFERS
from tilery.transforms.vector.patterns.transfers import MASKS_AS_OPERANDS, TRANSFER_PERMUTATIONS

__all__ = [
    "CASTS_BEFORE_REARRANGEMENTS",
    "EXTENSIONS_INTO_CONTRACT",
    "MASKS_AS_OPERANDS",
    "PAD_INTO_TRANSFERS",
    "REDUCTION_TO_CONTRACT",
    "SLICES_INTO_TRANSFERS",
    "TRANSFER_PERMUTATIONS",
]
