"""The ops that AOTAutograd is to spell in terms of others, because the table has no row for them."""

from __future__ import annotations

from functools import cache, partial
from typing import Any

import torch
from torch._decomp import _core_aten_decompositions_post_autograd, get_decompositions
from torch.nn import functional
from torch.utils._pytree import tree_any, tree_map_only

from tilery.frontends.torch import operators  # noqa: F401 (importing it fills the table)
from tilery.frontends.torch.lists import per_tensor_decompositions
from tilery.frontends.torch.table import has_row

aten = torch.ops.aten

_BEYOND_CORE = (
    *(aten.as_strided_copy, aten.grid_sampler_2d, aten.upsample_bicubic2d, aten.upsample_bilinear2d),
    *(aten.upsample_trilinear3d, aten.native_batch_norm, aten.batch_norm_backward),
)
_NEEDING_CONSTANTS = (aten.convolution, aten.dist, aten.linalg_vector_norm, aten.multi_margin_loss)
_PADDING_MASK = 1  # a mask of this type has a row for each batch; the other types broadcast as they are


@cache
def decompositions() -> dict[Any, Any]:
    """An op that draws random numbers stays whole, so that it draws those that it does in eager mode."""
    theirs = _core_aten_decompositions_post_autograd() | get_decompositions(_BEYOND_CORE)
    needed = (op for op in theirs if not has_row(op) and torch.Tag.nondeterministic_seeded not in op.tags)
    return {op: theirs[op] for op in needed} | {
        **{op.default: partial(_with_fixed_integers, op.default) for op in _NEEDING_CONSTANTS},
        aten._native_multi_head_attention.default: _multi_head_attention,
        aten._transformer_encoder_layer_fwd.default: _encoder_layer,
        **per_tensor_decompositions(),
    }


def _with_fixed_integers(op: Any, *args: Any, **kwargs: Any) -> Any:
    """Has PyTorch guard on them, as on a convolution's strides."""
    if not tree_any(lambda each: isinstance(each, torch.SymInt), (args, kwargs)):
        return NotImplemented
    args, kwargs = tree_map_only(torch.SymInt, int, (args, kwargs))
    return op(*args, **kwargs)


def _multi_head_attention(
    query: Any, key: Any, value: Any, width: int, heads: int,
    weight: Any, bias: Any, out_weight: Any, out_bias: Any, mask: Any = None,
    need_weights: bool = True, average_attn_weights: bool = True, mask_type: int | None = None,
) -> tuple[Any, Any]:  # fmt: skip
    query, key, value = (
        functional.linear(*parts).unflatten(-1, (heads, width // heads)).transpose(1, 2)
        for parts in zip((query, key, value), weight.chunk(3), bias.chunk(3))
    )
    scores = query @ key.mT * (width // heads) ** -0.5
    if mask is not None:
        hidden = mask[:, None, None] if mask_type == _PADDING_MASK else mask
        scores = scores.masked_fill(hidden != 0, -torch.inf)
    weights = scores.softmax(-1)
    result = functional.linear((weights @ value).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return result, result.new_empty(0)
    return result, weights.mean(1) if average_attn_weights else weights


def _encoder_layer(
    x: Any, width: int, heads: int, weight: Any, bias: Any, out_weight: Any, out_bias: Any,
    use_gelu: bool, norm_first: bool, eps: float, scale_1: Any, shift_1: Any, scale_2: Any, shift_2: Any,
    weight_1: Any, bias_1: Any, weight_2: Any, bias_2: Any, mask: Any = None, mask_type: int | None = None,
) -> Any:  # fmt: skip
    def attend(x: Any) -> Any:
        projections = weight, bias, out_weight, out_bias
        return _multi_head_attention(x, x, x, width, heads, *projections, mask, mask_type=mask_type)[0]

    def feed_forward(x: Any) -> Any:
        activation = functional.gelu if use_gelu else functional.relu
        return functional.linear(activation(functional.linear(x, weight_1, bias_1)), weight_2, bias_2)

    for layer, scale, shift in ((attend, scale_1, shift_1), (feed_forward, scale_2, shift_2)):
        if norm_first:
            x = x + layer(functional.layer_norm(x, (width,), scale, shift, eps))
        else:
            x = functional.layer_norm(x + layer(x), (width,), scale, shift, eps)
    return x
