"""Tilery's steps for reductions with several results: softmaxes with their sums, and argmaxes."""

from __future__ import annotations

from tilery.dialects.transform.base import (
    FUNCTIONAL,
    INTEGERS,
    NON_NEGATIVE,
    POSITIVE,
    Consuming,
    Replacing,
    Step,
    flag,
)
from tilery.dialects.transform.types import OPS
from tilery.ir import Attr, Operand, Result


class DeferDivision(Step, name="transform.tilery.defer_division"):
    """Given a softmax's maximum, divides the sums that the softmax weighs, and not each weight."""

    target = Operand(OPS)
    quotients = Result(OPS)
    format = "$target" + FUNCTIONAL


class TileRescaledUsingFor(Consuming, name="transform.tilery.tile_rescaled_using_for"):
    """Given a softmax's maximum, computes it and its sums in one loop, rescaling them as it grows."""

    tile_size = Attr(POSITIVE)
    skip_masked = flag()
    loop = Result(OPS)


class TileRescaledUsingForall(Consuming, name="transform.tilery.tile_rescaled_using_forall"):
    """Given a softmax's maximum, computes it and its sums in parallel parts, which are then rescaled."""

    tile_sizes = Attr(INTEGERS)
    loop = Result(OPS)


class SeparateSelection(Consuming, name="transform.tilery.separate_selection"):
    """Turns an argmax or argmin into two reductions in any order: of the best value, and of its position."""

    best = Result(OPS)
    position = Result(OPS)


class TransposeResult(Replacing, name="transform.tilery.transpose_result"):
    """Makes a structured op store its result with permuted dimensions, and its users read it so."""

    permutation = Attr(INTEGERS)

    def verify(self) -> None:
        self.check_permutation("permutation", self.permutation)


class CopyInput(Consuming, name="transform.tilery.copy_input"):
    """Makes a structured op read an input from a copy, which is permuted and widened as the op would."""

    input = Attr(NON_NEGATIVE)
    permutation = Attr(INTEGERS)
    result = Result(OPS)
    copy = Result(OPS)

    def verify(self) -> None:
        self.check_permutation("permutation", self.permutation)
