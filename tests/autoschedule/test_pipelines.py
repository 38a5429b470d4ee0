from dataclasses import replace

import numpy as np
import pytest

import tilery
from tilery.analysis.contractions import is_contraction
from tilery.autoschedule import Script, schedule_automatically
from tilery.dialects import linalg, scf
from tilery.frontends import tensors as t
from tilery.target.processor import AVX2, KIB
from tilery.transforms.sums.policy import require_accurate_sums

SMALL_CACHE = replace(AVX2, l2_bytes=64 * KIB)


def scheduled(function, shapes):
    with t.Function() as built:
        result = function(*(built.argument(shape, t.F32) for shape in shapes))
    module = built.module([result])
    require_accurate_sums(module)
    schedule_automatically(Script(module), SMALL_CACHE, 2)
    return module


def two_layers(x, first, second):
    return t.softmax(t.matmul(t.maximum(t.matmul(x, first), 0), second), 1)


def test_rows_go_through_several_products_in_one_tile():
    shapes = [(2003, 16), (16, 48), (48, 24)]
    module = scheduled(two_layers, shapes)
    (loop,) = module.walk(scf.Forall)
    assert all(map(loop.contains, module.walk(linalg.StructuredOp)))
    x, first, second = (np.random.default_rng(0).normal(size=each).astype(np.float32) / 2 for each in shapes)
    weights = np.exp(np.maximum(x.astype(np.float64) @ first, 0) @ second)
    result = tilery.compile(module, auto=False).main(x, first, second)
    np.testing.assert_allclose(result, weights / weights.sum(1, keepdims=True), rtol=1e-4)


@pytest.mark.parametrize("shapes", [[(2003, 256), (256, 256), (256, 256)], [(96, 16), (16, 48), (48, 24)]])
def test_large_weights_and_few_rows_keep_their_own_tiles(shapes):
    loops = scheduled(two_layers, shapes).walk(scf.Forall)
    assert all(sum(map(is_contraction, loop.walk(linalg.StructuredOp))) <= 1 for loop in loops)
