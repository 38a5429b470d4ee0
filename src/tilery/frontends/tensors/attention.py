"""Attention, as the products and the softmax that the scheduler fuses."""

from __future__ import annotations

from math import inf

from tilery.frontends.tensors.creation import iota
from tilery.frontends.tensors.dtypes import BOOL, accumulation_dtype
from tilery.frontends.tensors.elementwise import equal, exp, log, where
from tilery.frontends.tensors.products import matmul
from tilery.frontends.tensors.reductions import reduce_max, reduce_sum
from tilery.frontends.tensors.tensor import Operand, Tensor, as_tensor
from tilery.frontends.tensors.views import broadcast_to, expand_dims, reshape, squeeze, swap_axes


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: Operand,
    mask: Tensor | None = None,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor]:
    """softmax(scale * query @ key^T + mask) @ value, and the logarithm of each row's sum of exponentials.

    The operands are (*batch, heads, length, depth), and several of the query's heads may share one of the
    key's. A mask broadcasts, and one of bool keeps the scores where it is true. With `is_causal`, query i
    sees the keys up to i. A query that sees none gives zeros, and a logarithm of 0.
    """
    if query.rank > 2 and key.shape[-3] not in (1, query.shape[-3]):
        return _attend_in_groups(query, key, value, scale, mask, is_causal)
    wide = accumulation_dtype(query.dtype)
    scores = matmul(query, swap_axes(key, -1, -2), wide) * as_tensor(scale, wide)
    if mask is not None:
        scores = where(mask, scores, -inf) if mask.dtype == BOOL else scores + mask.cast(wide)
    if is_causal:
        scores = where(iota(scores.shape, -1) <= iota(scores.shape, -2), scores, -inf)
    top = reduce_max(scores, -1, keepdims=True)
    top = where(equal(top, -inf), 0, top)
    weights = exp(scores - top)
    total = reduce_sum(weights, -1, keepdims=True)
    total = where(equal(total, 0), 1, total)
    return (matmul(weights, value, wide) / total).cast(query.dtype), squeeze(top + log(total), -1)


def _attend_in_groups(
    query: Tensor, key: Tensor, value: Tensor, scale: Operand, mask: Tensor | None, is_causal: bool
) -> tuple[Tensor, Tensor]:
    heads, groups = query.shape[-3], key.shape[-3]

    def grouped(x: Tensor) -> Tensor:
        if x.rank < 3 or x.shape[-3] == 1:
            return expand_dims(broadcast_to(x, (1, 1, *x.shape)[-max(x.rank, 2) :]), -3)
        return reshape(x, [*x.shape[:-3], groups, heads // groups, *x.shape[-2:]])

    shared = expand_dims(key, -3), expand_dims(value, -3)
    result, logarithm = attend(
        grouped(query), *shared, scale, None if mask is None else grouped(mask), is_causal
    )
    batch = result.shape[:-4]
    return reshape(result, [*batch, heads, *result.shape[-2:]]), reshape(
        logarithm, [*batch, heads, result.shape[-2]]
    )
