"""Sets of patterns that bring freshly vectorized code into the forms that later steps look for."""

from tilery.transforms.vector_forms.contractions import (
    CASTS_BEFORE_REARRANGEMENTS,
    EXTENSIONS_INTO_CONTRACT,
    REDUCTION_TO_CONTRACT,
)
from tilery.transforms.vector_forms.transfers import MASKS_AS_OPERANDS, TRANSFER_PERMUTATIONS

__all__ = [
    "CASTS_BEFORE_REARRANGEMENTS",
    "EXTENSIONS_INTO_CONTRACT",
    "MASKS_AS_OPERANDS",
    "REDUCTION_TO_CONTRACT",
    "TRANSFER_PERMUTATIONS",
]
