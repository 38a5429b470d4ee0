import numpy as np
import pytest

import tilery
from tilery.frontends import tensors as t


def reference(gradient, query, key, value, mask):
    """Two heads share each key, and the attention is causal."""
    key, value = (np.repeat(each.astype(np.float64), 2, 1) for each in (key, value))
    weights = np.tril(np.exp(query @ key.swapaxes(2, 3) * 0.5 + mask))
    totals = weights.sum(3)
    weights /= totals[..., None]
    effects = gradient @ value.swapaxes(2, 3)
    of_scores = weights * (effects - (weights * effects).sum(3, keepdims=True)) * 0.5
    of_key, of_value = of_scores.swapaxes(2, 3) @ query, weights.swapaxes(2, 3) @ gradient
    shared = (each[:, ::2] + each[:, 1::2] for each in (of_key, of_value))
    return (weights @ value, np.log(totals)), (of_scores @ key, *shared)


@pytest.mark.parametrize(("length", "mask_rows"), [(530, 530), (None, 1)])
def test_blocks_of_queries_add_up(length, mask_rows):
    with t.Function() as function:
        query = function.argument([1, 4, length, 4], t.F32)
        size = query.shape[2]
        gradient, key, value = (function.argument([1, heads, size, 4], t.F32) for heads in (4, 2, 2))
        mask = function.argument([mask_rows, size], t.F32)
        attended = function.argument(query.shape, t.F32), function.argument(query.shape[:3], t.F32)
        results = t.attention_gradients(gradient, (query, key, value), attended, 0.5, mask, is_causal=True)
    rng = np.random.default_rng(0)
    query, gradient, key, value = (
        rng.standard_normal((1, heads, 530, 4), np.float32) for heads in (4, 4, 2, 2)
    )
    mask = rng.standard_normal((mask_rows, 530), np.float32)
    attended, expected = reference(gradient, query, key, value, mask)
    compiled = tilery.compile(function.module(results), auto=False).main
    actual = compiled(query, gradient, key, value, mask, *(each.astype(np.float32) for each in attended))
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
