"""Which dot-product instruction suits the factors of a product."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tilery.ir import BF16, I8, I16, Type
from tilery.target.processor import DotProduct, Target


class Narrow(NamedTuple):
    """A factor, as it is before it is widened to 32 bits."""

    element: Type
    is_unsigned: bool = False


_SIGNED_BYTE, _UNSIGNED_BYTE = Narrow(I8), Narrow(I8, is_unsigned=True)
FACTORS = {  # in the order of the instruction's operands
    DotProduct.INT8: (_SIGNED_BYTE, _SIGNED_BYTE),
    DotProduct.UINT8: (_UNSIGNED_BYTE, _UNSIGNED_BYTE),
    DotProduct.UINT8_BY_INT8: (_UNSIGNED_BYTE, _SIGNED_BYTE),
    DotProduct.INT16: (Narrow(I16), Narrow(I16)),
    DotProduct.BF16: (Narrow(BF16), Narrow(BF16)),
}


def dot_products_for(target: Target, factors: Sequence[Narrow]) -> list[DotProduct]:
    """Those that take the two factors, in either order. The ones with the most terms come first."""
    suited = [kind for kind in target.dot_products if _takes(kind, factors)]
    return sorted(suited, key=lambda kind: -kind.terms)


def _takes(kind: DotProduct, factors: Sequence[Narrow]) -> bool:
    if kind is DotProduct.INT16:  # bytes of either kind fit
        return all(factor.element is I8 or factor == Narrow(I16) for factor in factors)
    return set(factors) == set(FACTORS[kind])
