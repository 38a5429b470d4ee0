import numpy as np
import pytest

import tilery
from tilery.autoschedule import Script, schedule_automatically
from tilery.dialects import linalg
from tilery.frontends import tensors as t
from tilery.target.processor import AVX2
from tilery.transforms.structured.kernel import PLAN, Plan
from tilery.transforms.sums.policy import require_accurate_sums


def centred(rows):
    with t.Function() as function:
        x = function.argument([rows, 333], t.F32)
        result = x - t.mean(x, 1, keepdims=True)
    module = function.module([result])
    require_accurate_sums(module)
    schedule_automatically(Script(module), AVX2, 2)
    return module


def streams(module):
    return [Plan.of(op).streamed for op in module.walk(linalg.Generic) if PLAN in op.attrs]


def test_a_group_asks_once_for_its_input_and_once_for_its_result():
    module = centred(2001)
    assert streams(module) == [(0,), (), (2,)]
    x = np.random.default_rng(0).normal(size=(2001, 333)).astype(np.float32)
    result = tilery.compile(module, auto=False).main(x)
    np.testing.assert_allclose(result, x - x.mean(1, keepdims=True), atol=1e-6)


def test_what_fits_the_caches_is_not_asked_for():
    assert streams(centred(200)) == [(), (), ()]


def test_only_operands_can_be_streamed():
    text = str(centred(2001)).replace("streamed = [2]", "streamed = [3]")
    with pytest.raises(tilery.Error, match="streams an operand that the op doesn't have"):
        tilery.compile(text, auto=False)
