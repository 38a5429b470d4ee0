"""Contractions of narrow factors, by the instructions that add several products into each lane."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tilery.codegen import arithmetic, lanes
from tilery.codegen.arithmetic import LaneBuilder
from tilery.codegen.offsets import ZERO, Offset, Point
from tilery.codegen.vectors.recipe import CONTIGUOUS, SCATTERED, Groups, Vec, lane_axis
from tilery.codegen.vectors.reduction import combine
from tilery.codegen.writer import Code
from tilery.ir import F32, I32, Type
from tilery.target.catalog import dot_intrinsic
from tilery.target.dot_products import FACTORS, Narrow, dot_products_for
from tilery.target.processor import DotProduct

_MOST_UNROLLED_STEPS = 16


class Factor(NamedTuple):
    """Its axes are the result's, and then the reduced ones."""

    lanes: Vec
    is_unsigned: bool

    @property
    def narrow(self) -> Narrow:
        return Narrow(self.lanes.element, self.is_unsigned)


def dot_product(code: Code, factors: Sequence[Factor], start: Vec) -> Vec | None:
    """`start` plus the sums of the products. None if the target has no instruction that suits them."""
    shape, rank = factors[0].lanes.shape, len(start.shape)
    reduced = [axis for axis in range(rank, len(shape)) if shape[axis] > 1]
    if start.element not in (I32, F32) or len(reduced) != 1 or max(start.shape, default=1) == 1:
        return None
    (inner,) = reduced
    suited = dot_products_for(code.target, [factor.narrow for factor in factors])
    kind = next((each for each in suited if shape[inner] % each.terms == 0), None)
    if kind is None or (kind is DotProduct.BF16) != (start.element is F32):
        return None
    if shape[inner] > _MOST_UNROLLED_STEPS * kind.terms:
        return None
    ordered = sorted(factors, key=lambda factor: not factor.is_unsigned)

    def compute(code: Code, at: Point, axis: int, count: int) -> str:
        if count > lanes.native_count(code, I32):
            return result.fetch_in_parts(code, at, axis, count)
        total, groups = start.fetch(code, at, axis, count), Groups(axis, count, inner, kind.terms)
        for first in range(0, shape[inner], kind.terms):
            place = (*at, *(Offset(first) if i == inner else ZERO for i in range(rank, len(shape))))
            runs = [_operand(code, kind, factor, place, groups) for factor in ordered]
            total = _accumulate(code, kind, count, total, runs)
        return total

    costs = [CONTIGUOUS if axis == lane_axis(start.shape) else SCATTERED for axis in range(rank)]
    result = Vec(start.shape, start.element, costs, compute, [start, *(each.lanes for each in factors)])
    return result


def _operand(code: Code, kind: DotProduct, factor: Factor, at: Point, groups: Groups) -> str:
    """Bytes are widened for an instruction on 16 bits."""
    run, element = factor.lanes.fetch_groups(code, at, groups), FACTORS[kind][0].element
    return lanes.resize(code, run, factor.lanes.element, element, groups.lanes, signed=not factor.is_unsigned)


def _accumulate(code: Code, kind: DotProduct, count: int, total: str, runs: Sequence[str]) -> str:
    """An instruction takes whole vectors, so a shorter run is padded, and the lanes past it are dropped."""
    wide, narrow = F32 if kind is DotProduct.BF16 else I32, FACTORS[kind][0].element
    width = lanes.native_count(code, wide)

    def padded(element: Type, run: str, size: int) -> str:
        rest = (width - count) * size
        if not rest:
            return run
        return lanes.join(code, element, run, count * size, lanes.constant(0, element, rest), rest)

    total, runs = padded(wide, total, 1), [padded(narrow, run, kind.terms) for run in runs]
    if intrinsic := dot_intrinsic(code.target, kind):
        total = _call(code, intrinsic, kind, wide, total, runs)
    else:
        total = _spelled_out(code, kind, wide, total, runs)
    return lanes.part(code, wide, total, width, 0, count)


def _call(code: Code, intrinsic: str, kind: DotProduct, wide: Type, total: str, runs: Sequence[str]) -> str:
    width = lanes.native_count(code, wide)
    sums, held = lanes.llvm_type(wide, width), lanes.llvm_type(FACTORS[kind][0].element, width * kind.terms)
    arguments = [(held, run) for run in runs]
    if kind is DotProduct.INT16:  # it has no accumulator
        return combine(code, "add", wide, width, total, code.pure(code.call(sums, intrinsic, *arguments)))
    if kind is DotProduct.BF16:
        type = f"<{width * kind.terms} x bfloat>"
        arguments = [(type, code.pure(f"bitcast {held} {run} to {type}")) for run in runs]
    return code.pure(code.call(sums, intrinsic, (sums, total), *arguments))


def _spelled_out(code: Code, kind: DotProduct, wide: Type, total: str, runs: Sequence[str]) -> str:
    """What the instruction computes, for code that is planned for one processor and runs on another."""
    width = lanes.native_count(code, wide)

    def term(narrow: Narrow, run: str, index: int) -> str:
        type, picks = (
            lanes.llvm_type(narrow.element, width * kind.terms),
            range(index, width * kind.terms, kind.terms),
        )
        picked = lanes.shuffle(code, type, run, "poison", picks)
        if narrow.is_unsigned:
            return lanes.resize(code, picked, narrow.element, wide, width, signed=False)
        return arithmetic.converted(LaneBuilder(code, width, narrow.element, wide), picked)

    for index in range(kind.terms):
        left, right = (term(narrow, run, index) for narrow, run in zip(FACTORS[kind], runs))
        total = combine(code, "add", wide, width, total, combine(code, "mul", wide, width, left, right))
    return total
