"""Folds and canonical forms of affine.delinearize_index and affine.linearize_index."""

from __future__ import annotations

from tilery.dialects import arith
from tilery.dialects.affine import DelinearizeIndex, LinearizeIndex, MixedRadix
from tilery.ir import INDEX, IntegerAttr, as_static, constant_int, same_index, split_mixed
from tilery.rewrite import IN_PLACE, Folded, Rewriter, canonicalizes, folds


@folds(MixedRadix)
def fold_constant_sizes(op: MixedRadix) -> Folded:
    basis = [size if (constant_int(size) or 0) <= 0 else as_static(size) for size in op.basis]
    if basis == op.basis:
        return None
    op.dynamic_basis, op.static_basis = split_mixed(basis)
    return IN_PLACE


def _same_radix(first: MixedRadix, second: MixedRadix) -> bool:
    same_count = len(first.multi_index) == len(second.multi_index)
    return same_count and all(map(same_index, first.inner_basis, second.inner_basis))


@folds(DelinearizeIndex)
def fold_digits(op: DelinearizeIndex) -> Folded:
    if len(op.results) == 1:
        return op.linear_index
    joined = op.linear_index.defined_by(LinearizeIndex)
    if joined and joined.disjoint and _same_radix(op, joined):
        return joined.multi_index
    rest, digits = constant_int(op.linear_index), []
    if rest is None or not op.results or not op.is_speculatable():
        return None
    for size in reversed(op.inner_basis):
        rest, digit = divmod(rest, constant_int(size) or 1)
        digits.append(digit)
    return [IntegerAttr(digit, INDEX) for digit in (rest, *reversed(digits))]


@folds(LinearizeIndex)
def fold_joined_digits(op: LinearizeIndex) -> Folded:
    if len(op.multi_index) < 2:
        return op.multi_index[0] if op.multi_index else IntegerAttr(0, INDEX)
    split = op.multi_index[0].defined_by(DelinearizeIndex)
    if split and split.results == op.multi_index and _same_radix(op, split):
        return split.linear_index
    total = 0
    for digit, size in zip(map(constant_int, op.multi_index), map(constant_int, [1, *op.inner_basis])):
        if digit is None or size is None:
            return None
        total = total * size + digit
    return IntegerAttr(total, INDEX)


@canonicalizes(DelinearizeIndex)
def drop_digits_of_size_one(op: DelinearizeIndex, rewriter: Rewriter) -> None:
    inner = op.inner_basis
    if 1 not in inner:
        return
    kept = [size for size in inner if size != 1]
    basis = op.basis[: len(op.basis) - len(inner)] + kept
    new = DelinearizeIndex(op.linear_index, *split_mixed(basis), multi_index=[INDEX] * (len(kept) + 1))
    digits, zero = iter(rewriter.insert(new).results), arith.constant(rewriter, 0)
    rewriter.replace(op, [next(digits), *(zero if size == 1 else next(digits) for size in inner)])


@canonicalizes(LinearizeIndex)
def drop_a_leading_zero(op: LinearizeIndex, rewriter: Rewriter) -> None:
    if len(op.multi_index) > 1 and constant_int(op.multi_index[0]) == 0:
        rewriter.replace(op, LinearizeIndex(op.multi_index[1:], *split_mixed(op.inner_basis), op.disjoint))
