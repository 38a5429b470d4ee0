"""How the vectors of a memref lie in memory: as LLVM lays them out, which `memref.view` can show."""

from __future__ import annotations

import math

from tilery.ir import Type, VectorType


def padded_shape(element: Type) -> tuple[int, ...]:
    """The room that an element takes, in scalars: each row of a vector grows to a power of two."""
    if not element.shape:
        return ()
    *outer, last = element.shape
    return (*outer, 1 << (last - 1).bit_length())


def has_gaps_between_rows(memref: Type) -> bool:
    """Whether a static memref's scalars lie apart, unlike those of a memref of scalars."""
    element = memref.element
    rows = math.prod((*memref.shape, *element.shape[:-1]))
    return padded_shape(element) != element.shape and rows > 1


def why_not_in_bytes(element: Type) -> str | None:
    """Why bytes can't be viewed as such elements, if they can't."""
    bits = element.element.bits
    if isinstance(element, VectorType) and (bits < 8 or bits.bit_count() > 1):
        return f"LLVM packs the lanes of {element} into bits, and Tilery doesn't, so bytes can't show them"
    return None


def why_not_as_scalars(memref: Type) -> str:
    return f"the rows of {memref} are padded to a power of two, so they can't be viewed as scalars"
