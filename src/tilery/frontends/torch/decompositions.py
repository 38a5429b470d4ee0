"""The ops that AOTAutograd is to spell in terms of others, because the table has no row for them."""

from __future__ import annotations

from typing import Any

import torch
from torch._decomp import core_aten_decompositions
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import functional

_PADDING_MASK = 1  # a mask of this type has a row for each batch; the other types broadcast as they are


def decompositions() -> dict[Any, Any]:
    aten = torch.ops.aten
    return dict(core_aten_decompositions()) | {
        aten._native_multi_head_attention.default: _multi_head_attention,
        aten._transformer_encoder_layer_fwd.default: _encoder_layer,
        aten.as_strided.default: _as_strided,
    }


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


def _as_strided(x: Any, sizes: Any, strides: Any, storage_offset: Any = None) -> Any:
    """Pooling with channels last changes the strides of dimensions of size 1, which moves no element."""
    if storage_offset is None and len(sizes) == x.dim():
        pairs = zip(sizes, strides, x.shape, x.stride())
        if all(statically_known_true((a == b) & ((a == 1) | (s == t))) for a, s, b, t in pairs):
            return torch.ops.aten.alias(x)
    return NotImplemented
