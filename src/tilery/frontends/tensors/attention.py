"""Attention, as the products and the softmax that the scheduler fuses."""

from __future__ import annotations

from math import inf

from tilery.frontends.tensors.control import loop
from tilery.frontends.tensors.creation import full, iota
from tilery.frontends.tensors.dtypes import BOOL, accumulation_dtype
from tilery.frontends.tensors.elementwise import equal, exp, log, where
from tilery.frontends.tensors.parts import insert_slice, narrow
from tilery.frontends.tensors.products import contract, matmul
from tilery.frontends.tensors.reductions import reduce_max, reduce_sum
from tilery.frontends.tensors.sizes import Size, ceildiv, min_size
from tilery.frontends.tensors.tensor import Operand, Tensor, as_size, as_tensor
from tilery.frontends.tensors.views import broadcast_to, expand_dims, reshape, squeeze, swap_axes

_QUERIES_IN_A_BLOCK = 256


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


def attention_gradients(
    gradient: Tensor,
    operands: tuple[Tensor, Tensor, Tensor],
    attended: tuple[Tensor, Tensor],
    scale: Operand,
    mask: Tensor | None = None,
    is_causal: bool = False,
) -> list[Tensor]:
    """Those of the query, key and value, of rank 4, from that of the result and from what `attend` gave.

    The mask is added. Many queries are taken in blocks, so that memory grows linearly with the sequence.
    The labels are batch, group, head within the group, query, key, and depth.
    """
    (query, key, value), wide = operands, accumulation_dtype(gradient.dtype)
    (batch, heads, queries, _), groups = query.shape, key.shape[1]

    def of_block(first: Size, count: Size) -> list[Tensor]:
        def part(x: Tensor) -> Tensor:
            is_shared = x.shape[2] == 1 and queries != 1
            block = broadcast_to(
                x if is_shared else narrow(x, 2, first, count), [batch, heads, count, *x.shape[3:]]
            )
            return reshape(block, [batch, groups, heads // groups, *block.shape[2:]])

        asking, effect, (result, logarithm) = part(query), part(gradient), map(part, attended)
        scores = contract([(asking, "bghqd"), (key, "bgkd")], "bghqk", wide) * scale
        if mask is not None:
            scores = scores + part(broadcast_to(mask, (1, 1, 1, 1, *mask.shape)[-4:])).cast(wide)
        weights = exp(scores - expand_dims(logarithm, -1))
        if is_causal:
            weights = where(iota(weights.shape, -1) <= iota(weights.shape, -2) + first, weights, 0)
        mean_effect = reduce_sum(effect.cast(wide) * result.cast(wide), -1, keepdims=True)
        effects = contract([(effect, "bghqd"), (value, "bgkd")], "bghqk", wide)
        of_scores = weights * (effects - mean_effect) * scale
        of_query = contract([(of_scores, "bghqk"), (key, "bgkd")], "bghqd", wide)
        return [
            reshape(of_query, [batch, heads, count, query.shape[3]]),
            contract([(of_scores, "bghqk"), (asking, "bghqd")], "bgkd", wide),
            contract([(weights, "bghqk"), (effect, "bghqd")], "bgkd", wide),
        ]

    if isinstance(queries, int) and queries < 2 * _QUERIES_IN_A_BLOCK:
        return of_block(0, queries)

    def add_block(number: Tensor, of_query: Tensor, of_key: Tensor, of_value: Tensor) -> list[Tensor]:
        first = as_size(number) * _QUERIES_IN_A_BLOCK
        is_whole = isinstance(queries, int) and queries % _QUERIES_IN_A_BLOCK == 0
        own = of_block(
            first, _QUERIES_IN_A_BLOCK if is_whole else min_size(queries - first, _QUERIES_IN_A_BLOCK)
        )
        return [insert_slice(of_query, own[0], [0, 0, first, 0]), of_key + own[1], of_value + own[2]]

    return loop(ceildiv(queries, _QUERIES_IN_A_BLOCK), [full(x.shape, 0, wide) for x in operands], add_block)
