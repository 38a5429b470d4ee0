"""Attention, norms and GELU."""

from __future__ import annotations

import math

from tilery.frontends import tensors as t
from tilery.frontends.onnx.broadcasting import aligned_batches, fitted
from tilery.frontends.onnx.contents import element_of
from tilery.frontends.onnx.memory import Origin, origin_of
from tilery.frontends.onnx.operators.shapes import reshape
from tilery.frontends.onnx.precision import narrowed, widened
from tilery.frontends.tensors import Tensor


def _number(x: Tensor, beside: Tensor) -> float | None:
    """A float that broadcasts to the other tensor's shape."""
    known = element_of(x)
    return known if isinstance(known, float) and x.rank <= beside.rank else None


def _factored(x: Tensor) -> tuple[Tensor, float] | None:
    if (product := origin_of(x, "Mul")) and (factor := _number(product.inputs[1], product.inputs[0])):
        return product.inputs[0], factor
    return None


def scores(node: Origin) -> Tensor | None:
    """PyTorch multiplies the queries and the keys each by the root of the scale, which would copy both."""
    queries, keys = map(_factored, node.inputs)
    if not (queries and keys and queries[1] == keys[1]):
        return None
    dtype = queries[0].dtype
    product = t.matmul(*aligned_batches(queries[0], keys[0]), t.accumulation_dtype(dtype))
    return narrowed(product * keys[1] ** 2, dtype)


def weighted_values(node: Origin) -> Tensor | None:
    """Softmax and then a product. PyTorch sets the weights to 0 where a whole row is masked."""
    weights, values = node.inputs
    if guard := origin_of(weights, "Where"):
        condition, zero, weights = guard.inputs
        test = origin_of(condition, "IsNaN")
        if not (test and test.inputs[0] is weights and _number(zero, weights) == 0):
            return None
    softmax = origin_of(weights, "Softmax")
    if not softmax or softmax.attributes["axis"] not in (-1, weights.rank - 1):
        return None
    if min(weights.rank, values.rank) < 2 or weights.shape[-1] == 0:
        return None
    logits, values = aligned_batches(widened(softmax.inputs[0]), values)
    terms = t.exp(logits - t.reduce_max(logits, -1, keepdims=True))
    total = t.reduce_sum(terms, -1, keepdims=True)
    result = t.matmul(terms, values, terms.dtype) / t.where(t.equal(total, 0), 1, total)
    return narrowed(t.where(t.isnan(total), 0, result) if guard else result, values.dtype)


def transposed_keys(node: Origin) -> Tensor | None:
    """The last two axes are swapped while the others are merged into one."""
    swap = origin_of(node.inputs[0], "Transpose")
    merge = swap and swap.attributes.get("perm") == [0, 2, 1] and origin_of(swap.inputs[0], "Reshape")
    if not swap or not merge or merge.inputs[0].shape[-2:] != swap.inputs[0].shape[-2:]:
        return None
    swapped = t.swap_axes(merge.inputs[0], -1, -2)
    shape = node.inputs[1] if len(node.inputs) > 1 else node.attributes["shape"]
    result = reshape(node.inputs[0], shape, node.attributes.get("allowzero", 0))
    return swapped if result.shape == swapped.shape else None


def normalized(node: Origin) -> Tensor | None:
    """A norm divides each element by the root of a row's mean plus epsilon. One reciprocal serves the row."""
    x, divisor = node.inputs
    root = origin_of(divisor, "Sqrt")
    total = root and origin_of(root.inputs[0], "Add")
    if not root or not total or not origin_of(total.inputs[0], "ReduceMean") or x.rank != divisor.rank:
        return None
    if not all(n in (1, whole) for n, whole in zip(divisor.shape, x.shape)):
        return None
    return narrowed(widened(x) * t.rsqrt(widened(root.inputs[0])), x.dtype)


def error_function(node: Origin) -> Tensor | None:
    """GELU divides by the root of 2. A product differs in the last bit at most, which erf doesn't magnify."""
    quotient = origin_of(node.inputs[0], "Div")
    divisor = quotient and _number(quotient.inputs[1], quotient.inputs[0])
    if not quotient or not divisor or not 1 <= abs(divisor) <= 2:
        return None
    return narrowed(t.erf(widened(quotient.inputs[0]) * (1 / divisor)), node.inputs[0].dtype)


def plain_attention(node: Origin) -> Tensor | None:
    """ONNX's body stores the causal mask, and copies the keys that heads share."""
    query, key, value, mask, *caches = [*node.inputs, None]
    options = node.attributes
    is_plain = not options["softcap"] and all(n < 0 for name, n in options.items() if "window_size" in name)
    if not is_plain or any(each is not None for each in caches) or query.rank != 4:
        return None
    if query.dtype != t.F32 or value.dtype != t.F32 or options.get("softmax_precision", 1) != 1:
        return None
    heads, groups, depth = query.shape[1], key.shape[1], query.shape[3]
    if not isinstance(heads + groups + depth, int) or query.shape[0] != key.shape[0]:
        return None
    if mask is not None:
        if mask.shape[-1:] != key.shape[2:3] or mask.dtype not in (t.BOOL, t.F32):
            return None
        mask = fitted(mask, [*query.shape[:3], key.shape[2]])
    scale = options.get("scale", 1 / math.sqrt(depth))
    return t.attend(query, key, value, scale, mask, bool(options["is_causal"]))[0]
