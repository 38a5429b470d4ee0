"""The table of operators: values at the edges, exceptions, gradients, and a slice of PyTorch's own samples."""

import math
import random

import pytest
from helpers.optional import optional_package
from helpers.pytorch import assert_same, check, compiled, no_fallback, torch

functional = torch.nn.functional

EDGES = [math.nan, math.inf, -math.inf, 0.0, -0.0, 0.5, -0.5, 1.5, 2.5, -3.0, 7.0, 1e10, -1e-20]


def all_pairs(values, dtype):
    return [
        each.contiguous() for each in torch.cartesian_prod(*[torch.tensor(values, dtype=dtype)] * 2).unbind(1)
    ]


def with_signs(results):
    """So that 0.0 and -0.0 differ."""
    return [(x, x.signbit() & (x == 0)) for x in results]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_floats_at_the_edges(dtype):
    unary = "abs ceil floor frac isfinite neg relu round rsqrt sigmoid sign sqrt tanh trunc erfinv lgamma digamma".split()
    binary = "add sub mul div atan2 copysign fmod hypot logaddexp nextafter pow xlogy lt ne".split()

    def f(x, y):
        others = (
            x.clamp(0, 2),
            functional.hardsigmoid(x),
            x.copysign(-0.0),
            x**0.5,
            x // 2,
            x.sort(stable=True).values,
            x.argmax(),
        )
        return [*(getattr(x, name)() for name in unary), *(getattr(x, name)(y) for name in binary), *others]

    arguments = all_pairs(EDGES, dtype)
    with no_fallback():
        assert_same(with_signs(compiled(f, fullgraph=True)(*arguments)), with_signs(f(*arguments)))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int64], ids=str)
def test_integers_at_the_edges(dtype):
    def f(x, y):
        by_division = x // y, x % y, x.fmod(y), x.div(y, rounding_mode="trunc"), x / y
        return (
            *by_division,
            x + y,
            x * y,
            -x,
            x << y,
            x >> y,
            x**3,
            x > 100,
            x.sum(),
            x.cumsum(0),
            x.max(y),
            x.float(),
        )

    limits = torch.iinfo(dtype)
    check(f, all_pairs([limits.min + 1, limits.max, limits.max // 2 + 2, 3, 100], dtype))


def test_long_sums_are_as_exact_as_in_eager_mode():
    def f(half, brain, single):
        return half.mean(), brain.cumsum(0), single.cumsum(0), single.sum(), single.var()

    check(f, [torch.full([4096], 30.0).half(), torch.ones(1000).bfloat16(), torch.full([1_000_000], 0.3)])


@pytest.mark.parametrize(
    ("function", "bad"),
    [
        (lambda x, i: functional.one_hot(i, 4) * x, 4),
        (lambda x, i: functional.one_hot(i, 4) * x, -1),
        (lambda x, i: functional.cross_entropy(x, i), 4),
        (lambda x, i: functional.embedding(i, x), -1),
        (lambda x, i: functional.binary_cross_entropy(i / 2, x[:, 0].sigmoid()), 3),
        (lambda x, i: x[i], -3),
        (lambda x, i: x.index_add(0, i, x), -1),
        (lambda x, i: x.index_copy(0, i, x), 2),
        (lambda x, i: x.gather(1, i[None]), -1),
        (lambda x, i: x.scatter(1, i[None], 1.0), 4),
        (lambda x, i: 7 // i, 0),
    ],
)
def test_bad_data_raises_what_it_does_in_eager_mode(function, bad):
    x, ours = torch.randn(2, 4), compiled(function)
    with no_fallback():
        torch.testing.assert_close(ours(x, torch.tensor([1, 1])), function(x, torch.tensor([1, 1])))
    with pytest.raises((IndexError, RuntimeError)) as theirs:
        function(x, torch.tensor([1, bad]))
    with pytest.raises(theirs.type):
        ours(x, torch.tensor([1, bad]))


@pytest.mark.parametrize(
    "function",
    [
        lambda b, i: b.relu(),
        lambda b, i: b.abs(),
        lambda b, i: i.softmax(0),
        lambda b, i: i**-1,
        lambda b, i: i.masked_fill(i, 2),
        lambda b, i: i.half().masked_fill(b, -1e9),
    ],
)
@pytest.mark.filterwarnings("ignore:tilery")
def test_what_only_the_kernels_of_pytorch_refuse_is_refused(function):
    for each in (function, compiled(function)):
        with pytest.raises(RuntimeError):
            each(torch.tensor([True, False]), torch.tensor([1, 2]))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: functional.conv2d(x, w, stride=2, padding=1, groups=2),
        lambda x, w: functional.conv_transpose2d(x, w, None, 2, 1, 1, dilation=(1, 2)),
        lambda x, w: functional.avg_pool2d(x, 3, 2, 1, True, False) + w.sum(),
        lambda x, w: (
            functional.adaptive_avg_pool2d(x, (3, 11)).sum((2, 3), True) * functional.max_pool2d(x, 3, 2, 1)
            + w.sum()
        ),
        lambda x, w: functional.scaled_dot_product_attention(
            x, x[:, :2] * 2, x[:, 2:] + w.sum(), is_causal=True, enable_gqa=True
        ),
    ],
)
def test_gradients(function, dynamic):
    def gradients(run):
        result = run(x, w)
        return result, torch.autograd.grad(result.sin().sum(), (x, w))

    x, w = (
        torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in [(2, 4, 7, 8), (4, 2, 3, 3)]
    )
    with no_fallback(), torch.enable_grad():
        torch.testing.assert_close(gradients(compiled(function, dynamic=dynamic)), gradients(function))


def test_ops_on_lists_of_tensors():
    def f(xs, ys):
        scaled = torch._foreach_addcdiv(torch._foreach_lerp(xs, ys, 0.1), xs, ys, [0.5, 2.0])
        return torch._foreach_add(scaled, ys, alpha=3), torch._foreach_norm(xs), torch._foreach_pow(2, ys)

    check(f, [[torch.randn(3), torch.randn(2, 2)] for _ in "xy"])


def test_a_slice_of_the_samples_of_op_db():
    optional_package("expecttest")
    from conformance.pytorch.cases import DTYPES, cases_of, operators
    from conformance.pytorch.verdicts import Kind, judge

    draws, verdicts = random.Random(0), {}
    for name in draws.sample(sorted(operators()), 100):
        if cases := list(cases_of(name, DTYPES, ["static", "dynamic"], 1, seed=0)):
            case = draws.choice(cases)
            verdicts[str(case)] = judge(case)
    assert {case: each for case, each in verdicts.items() if each.kind in (Kind.WRONG, Kind.RAISED)} == {}
    assert sum(each.kind is Kind.FELL_BACK for each in verdicts.values()) <= 0.08 * len(verdicts)
