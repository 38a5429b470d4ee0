import numpy as np
import pytest

import tilery
from tilery.frontends import tensors as t


def compiled(shape, axes):
    with t.Function() as function:
        results = t.moments(function.argument(shape, t.F32), axes)
    module = function.module(results)
    assert "f64" in str(module)  # in one pass
    return tilery.compile(module).main


@pytest.mark.parametrize("rows", [None, 3000])
def test_one_pass_loses_no_digits(rows):
    x = np.random.default_rng(0).normal(size=(3000, 7)).astype(np.float32)
    x[:, 1] += 1e6
    x[:, 2] = 0.1
    x[0, 3] = 1e9
    x[:, 4] *= 1e-15
    x[0, 5], x[5, 6] = np.inf, np.nan
    mean, squares = compiled([rows, 7], 0)(x)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(mean, x.mean(0, np.float64), rtol=2e-7)
        np.testing.assert_allclose(squares, x.var(0, np.float64) * 3000, rtol=2e-7)


def test_no_elements_have_no_mean_and_no_spread():
    mean, squares = compiled([None, None], None)(np.zeros((0, 3), np.float32))
    assert np.isnan(mean) and squares == 0
