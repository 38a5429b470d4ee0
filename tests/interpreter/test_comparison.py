import numpy as np
import pytest

from tilery.dialects.reader import read_module
from tilery.interpreter.comparison import DependsOnUndefined, Reference, observe


def reduction(combiner, init="%start"):
    return read_module(f"""func.func @f(%x: tensor<?xf32>, %start: tensor<f32>) -> tensor<f32> {{
      %empty = tensor.empty() : tensor<f32>
      %r = linalg.reduce {{ arith.{combiner} }} ins(%x : tensor<?xf32>) outs({init} : tensor<f32>) dimensions = [0]
      return %r : tensor<f32>
    }}""")


def verdict(combiner, x, answer):
    reference = Reference(reduction(combiner), "f", [x, np.zeros((), np.float32)])
    return reference.difference(observe(lambda *args: np.array(answer, np.float32), reference.args))


@pytest.mark.parametrize("size", [3, 100, 50000])
def test_any_order_of_a_sum_is_tolerated_but_not_a_lost_term(size):
    for seed in range(8):
        x = np.random.default_rng(seed).standard_normal(size, np.float32)
        x[-1] = -x[:-1].sum()  # so that the sum is all rounding error
        for answer in (x.sum(), x[::-1].cumsum()[-1], x.sum(dtype=float)):
            assert verdict("addf", x, answer) is None
        assert "result 1 is" in verdict("addf", x, x.sum() - x.max())


def test_a_maximum_gets_no_room():
    x = np.array([1, 3, 2], np.float32)
    assert verdict("maximumf", x, 3) is None
    assert verdict("maximumf", x, 3.0000002) == "result 1 is 3.0000002, but should be 3.0"


def test_nans_and_infinities_must_match():
    x = np.array([1, np.inf, 2], np.float32)
    assert verdict("addf", x, np.inf) is None
    assert verdict("addf", x, np.nan) and verdict("addf", x, 3e38) and verdict("addf", x[::2], np.nan)
    assert verdict("addf", np.append(x, np.float32(np.nan)), np.nan) is None


@pytest.mark.parametrize("combiner", ["addf", "mulf", "maxnumf", "minnumf"])
def test_undefined_values_are_noticed(combiner):
    args = [np.array([1, -2], np.float32), np.zeros((), np.float32)]
    with pytest.raises(DependsOnUndefined):
        Reference(reduction(combiner, "%empty"), "f", args)
    assert Reference(reduction(combiner), "f", args).difference_in(reduction(combiner, "%empty"))


def test_memrefs_and_printing_count():
    def program(stored, text):
        return read_module(f"""func.func @f(%m: memref<i8>) {{
          %c = arith.constant {stored} : i8
          memref.store %c, %m[] : memref<i8>
          vector.print str "{text}"
          return
        }}""")

    reference = Reference(program(1, "n = 1"), "f", [np.zeros((), np.int8)])
    assert reference.difference_in(program(1, "n = 1")) is None
    assert reference.difference_in(program(2, "n = 1")) == "argument 1 is 2, but should be 1"
    assert reference.difference_in(program(1, "m = 1")) == "the printed text differs"
    assert "the printed numbers" in reference.difference_in(program(1, "n = 2"))


@pytest.mark.parametrize("term", [0.1, 0.7, -1 / 3])
def test_a_long_sum_of_like_terms_may_drift_less_than_in_order(term):
    x = np.full(2**20, term, np.float32)
    exact = x.sum(dtype=float)
    assert abs(x.cumsum()[-1] / exact - 1) > 1e-3
    assert verdict("addf", x, exact) is None
    assert verdict("addf", x, exact * 15 / 16)


def test_the_last_digit_of_a_short_sum_is_never_blamed():
    module = read_module("""func.func @f(%x: tensor<1x9xf32>, %y: tensor<9xf32>, %start: tensor<1xf32>) -> tensor<1xf32> {
      %r = linalg.matvec ins(%x, %y : tensor<1x9xf32>, tensor<9xf32>) outs(%start : tensor<1xf32>) -> tensor<1xf32>
      return %r : tensor<1xf32>
    }""")
    random = np.random.default_rng(0)
    for _ in range(400):
        args = [random.standard_normal(shape, np.float32) for shape in ((1, 9), 9, 1)]
        reference = Reference(module, "f", args)
        neighbour = np.nextafter(reference.outcome["result 1"], np.float32(0))
        assert reference.difference(reference.outcome | {"result 1": neighbour}) is None
