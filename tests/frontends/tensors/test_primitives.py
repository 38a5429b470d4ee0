"""Each primitive gives NumPy's answer, interpreted and compiled, with static and with symbolic sizes."""

import numpy as np
import pytest

import tilery
from tilery.dialects import linalg
from tilery.driver.options import Options
from tilery.frontends import tensors as t
from tilery.tools.report.explanation import Explanation

NAN, INF = np.nan, np.inf
rng = np.random.default_rng(0)


def floats(*shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def module_of(build, arrays, is_dynamic=False):
    with t.Function() as function:
        shapes = [[None if is_dynamic and n != 1 else n for n in array.shape] for array in arrays]
        results = build(*(function.argument(shape, array.dtype) for shape, array in zip(shapes, arrays)))
    return function.module(results if isinstance(results, list | tuple) else [results])


def as_tuple(results):
    return tuple(results) if isinstance(results, list | tuple) else (results,)


def windows(x, size, step):
    return np.lib.stride_tricks.sliding_window_view(x, size, (-2, -1))[..., ::step, ::step, :, :]


def grouped_convolution(x, w):
    patches = windows(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), 2).reshape(2, 2, 2, 3, 3, 3, 3)
    return np.einsum("ngchwij,gfcij->ngfhw", patches, w.reshape(2, 3, 2, 3, 3)).reshape(2, 6, 3, 3)


def transposed_convolution(x, w):
    result = np.zeros((2, 4, 2 * 4 + 3), np.float32)
    for i in range(5):
        result[:, :, 2 * i : 2 * i + 3] += np.einsum("nc,cfk->nfk", x[:, :, i], w)
    return result[:, :, 1:-1]


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def causal_attention(q, k, v):
    scores = q @ k.repeat(2, 1).swapaxes(-1, -2) / 2
    return softmax(np.where(np.tri(5, 7, dtype=bool), scores, -INF)) @ v.repeat(2, 1)


def added_at(x, key, updates):
    result = x.copy()
    np.add.at(result, key, updates)
    return result


def assigned(x, key, updates):
    result = x.copy()
    result[key] = updates
    return result


ODD = np.array([1, NAN, -2, 5, INF, NAN, 5, -0.0] * 5, np.float32)
TIES = rng.integers(0, 3, (3, 70)).astype(np.float32)
BYTES = np.array([0, 5, 127, 128, 200, 255], np.uint8)
SIGNED = np.array([2**62 + 1, -(2**60) - 7, -7, 7, -(2**63)])
PLACES = np.array([[2, 0], [2, 1], [0, 0]])

CASES = {
    "broadcast": (
        lambda a, b: t.exp(a) * b + 2,
        lambda a, b: np.exp(a) * b + 2,
        floats(3, 1, 5),
        floats(4, 5),
    ),
    "unsigned": (
        lambda u: (u.cast(t.F32) / 255, u > 200, t.maximum(u, 130), t.shift_right(u, 1), t.power(u, u)),
        lambda u: (u / np.float32(255), u > 200, np.maximum(u, 130), u >> 1, u**u),
        BYTES,
    ),
    "integer division": (
        lambda x: (t.floor_divide(x, 3), t.remainder(x, -3), t.floor_divide(x, -1), t.shift_left(x, 64)),
        lambda x: (x // 3, x % -3, 0 - x, x << 64),
        SIGNED,
    ),
    "float division": (
        lambda a, b: (t.floor_divide(a, b), t.remainder(a, b), t.fmod(a, b)),
        lambda a, b: (a // b, a % b, np.fmod(a, b)),
        np.array([-7, 7, 1e10, 5.5, 1], np.float32),
        np.array([3, -3, 7, INF, 0.1], np.float32),
    ),
    "classes": (
        lambda x: (t.isnan(x), t.isinf(x), t.isfinite(x), t.signbit(x), t.saturating_cast(x, t.I8)),
        lambda x: (
            np.isnan(x),
            np.isinf(x),
            np.isfinite(x),
            np.signbit(x),
            np.nan_to_num(x).clip(-128, 127).astype("i1"),
        ),
        ODD,
    ),
    "reshape": (
        lambda x: t.reshape(t.transpose(x, [1, 0, 2]), [-1, 2, 2]) + 1,
        lambda x: x.transpose(1, 0, 2).reshape(-1, 2, 2) + 1,
        floats(3, 5, 4),
    ),
    "parts": (
        lambda x: t.concatenate(
            [t.narrow(x, 1, *t.slice_bounds(x.shape[1], 1, -1, 2), 2), t.flip(x, [0, 1])], 1
        ),
        lambda x: np.concatenate([x[:, 1:-1:2], x[::-1, ::-1]], 1),
        floats(3, 8),
    ),
    "pad": (
        lambda x: t.pad(x, [(1, -1), (0, 2)], 7, between=[0, 1]),
        lambda x: assigned(np.full((3, 9), 7, np.float32), np.s_[1:, :7:2], x[:2]),
        floats(3, 4),
    ),
    "reductions": (
        lambda x: (
            t.reduce_sum(x, 0),
            t.mean(x),
            t.reduce_max(x, -1, True),
            t.reduce_any(x > 1, 1),
            t.moments(x, 1)[1],
        ),
        lambda x: (x.sum(0), x.mean(), x.max(-1, keepdims=True), (x > 1).any(1), x.var(1) * 9),
        floats(4, 9),
    ),
    "half mean": (t.mean, lambda x: np.float16(30), np.full(4096, 30, np.float16)),
    "sum of positions": (
        lambda x: t.reduce_sum(t.iota(x.shape, 1), 1),
        lambda x: np.full(2, 10),
        floats(2, 5),
    ),
    "argmax of NaN": (lambda x: t.argmax(x, 0)[1], np.argmax, ODD),
    "argmin of ties": (lambda x: t.argmin(x, 1), lambda x: (x.min(1), x.argmin(1)), TIES),
    "matmul": (t.matmul, np.matmul, floats(2, 1, 4, 5), floats(3, 5, 6)),
    "dot": (t.matmul, np.matmul, floats(7), floats(7)),
    "index": (
        lambda x, p: (
            t.take(x, p, 1),
            t.index(x, [p, None, p]),
            t.gather(t.select(x, 2, -1), t.positions_along(p, 1)),
        ),
        lambda x, p: (x[:, p], x[p, :, p], np.take_along_axis(x[..., -1], p, 1)),
        floats(3, 4, 5),
        PLACES,
    ),
    "scatter": (
        lambda x, p, u: (
            t.scatter(x, [None, p], u, lambda a, b: a + b),
            t.scatter(x, [p, p, p], t.select(u, 0, 0), enabled=p > 0),
        ),
        lambda x, p, u: (added_at(x, np.s_[:, p], u), assigned(x, (p[p > 0],) * 3, u[0])),
        floats(3, 4, 5),
        PLACES,
        floats(1),
    ),
    "pool": (
        lambda x: t.reduce_max(t.sliding_windows(x, [3, 2], [2, 2]), [-2, -1]),
        lambda x: windows(x, (3, 2), 2).max((-2, -1)),
        floats(2, 3, 7, 8),
    ),
    "convolve": (
        lambda x, w: t.convolve(x, w, [2, 2], [(1, 1)] * 2, [1, 1], 2),
        grouped_convolution,
        floats(2, 4, 6, 5),
        floats(6, 2, 3, 3),
    ),
    "convolve transposed": (
        lambda x, w: t.convolve_transposed(x, w, [2], [(1, 1)], [1]),
        transposed_convolution,
        floats(2, 3, 5),
        floats(3, 4, 3),
    ),
    "sort": (lambda x: t.sort(x, 0), lambda x: (np.sort(x), np.argsort(x, kind="stable")), ODD),
    "top k": (lambda x: t.top_k(x, 4, 1)[1], lambda x: np.argsort(-x, kind="stable")[:, :4], TIES),
    "cumsum": (lambda x: t.cumsum(x, 1), lambda x: x.cumsum(1), floats(3, 6)),
    "softmax": (
        lambda x: (t.softmax(x, -1), t.log_softmax(x, -1)),
        lambda x: (softmax(x), np.log(softmax(x))),
        floats(3, 6),
    ),
    "attention": (
        lambda q, k, v: t.attend(q, k, v, 0.5, is_causal=True)[0],
        causal_attention,
        floats(1, 4, 5, 3),
        floats(1, 2, 7, 3),
        floats(1, 2, 7, 6),
    ),
    "loop": (
        lambda x: t.loop(
            x.shape[0], [t.select(x, 0, 0)], lambda i, total: [total * 2 + t.select(x, 0, t.as_size(i))]
        ),
        lambda x: x[0] * 12 + x[1] * 2 + x[2],
        floats(3, 4),
    ),
    "while": (
        lambda x: t.loop_while([x], lambda y: t.reduce_max(y) < 100, lambda y: [y * 2]),
        lambda x: x * 64,
        np.float32([1, 2, 3]),
    ),
    "branch": (
        lambda x: t.branch(t.reduce_sum(x) > 0, lambda: [t.narrow(x, 0, 0, 2)], lambda: [-x]),
        lambda x: x[:2],
        np.float32([1, 2, 3]),
    ),
    "constants": (lambda x: x + t.constant(TIES.repeat(9, 0)), lambda x: x + TIES.repeat(9, 0), floats(70)),
    "empty": (lambda x: t.reduce_sum(t.exp(x), 0), lambda x: np.zeros(3, np.float32), floats(0, 3)),
}


@pytest.mark.parametrize("is_dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("name", CASES)
def test_a_primitive_agrees_with_numpy(name, is_dynamic):
    build, reference, *arrays = CASES[name]
    module = module_of(build, arrays, is_dynamic)
    with np.errstate(all="ignore"):
        expected = as_tuple(reference(*arrays))
    for load in (tilery.interpret, tilery.compile):
        for got, wanted in zip(as_tuple(load(module).main(*arrays)), expected, strict=True):
            got = np.asarray(got).view(wanted.dtype) if wanted.dtype.kind == "u" else got
            np.testing.assert_allclose(
                got, wanted, rtol=1e-5 * (wanted.dtype.kind == "f"), atol=1e-5, strict=True
            )


def test_a_chain_of_elementwise_steps_and_views_is_one_op():
    def build(x, bias):
        y = t.swap_axes(x, 0, 1) + bias
        return y * t.sigmoid(y)

    assert len(module_of(build, [floats(3, 4), floats(3)]).walk(linalg.StructuredOp)) == 1


def test_what_two_ops_read_is_computed_once():
    def build(x):
        y = t.exp(x)
        return t.reduce_sum(y, 0), t.reduce_sum(y, 1)

    assert str(module_of(build, [floats(3, 4)])).count("math.exp") == 1


def test_a_position_out_of_bounds_is_a_fault_at_the_users_line():
    def build(x, positions):
        with t.located(t.python_line(__file__, 1)):
            return t.take(x, positions, 0)

    main = tilery.compile(module_of(build, [floats(2, 4), PLACES])).main
    with pytest.raises(tilery.Error, match=r"test_primitives\.py:1:1: error: .*out of bounds"):
        main(floats(2, 4), PLACES)


def test_a_mutable_argument_is_updated_where_it_lies():
    with t.Function() as function:
        cache, row = function.mutable_argument([5, 4], t.F32), function.argument([1, 4], t.F32)
        new = t.insert_slice(cache, row, [function.size_argument(), 0])
        total = t.reduce_sum(new)
        function.update(cache, new)
    array = np.zeros((5, 4), np.float32)
    assert tilery.compile(function.module([total])).main(array, np.ones((1, 4), np.float32), 3) == 4
    assert array.sum(1).tolist() == [0, 0, 0, 4, 0]


def test_several_arguments_are_updated_with_no_copy():
    with t.Function() as function:
        keys, values, weights = (function.mutable_argument([5, 4], t.F32) for _ in range(3))
        row, place = function.argument([2, 4], t.F32), function.argument([2], t.I64)
        new = [t.scatter(keys, [place], row), t.insert_slice(values, row, [1, 0])]
        new.append(weights * 2 + new[0] * new[1])
        for pair in zip((keys, values, weights), new):
            function.update(*pair)
    module = function.module([])
    assert [each.type.shape for each in Explanation(module, Options.for_host()).copies] == [(4,), (2, 4)]
    arrays = [np.ones((5, 4), np.float32) for _ in range(3)]
    tilery.compile(module).main(*arrays, np.full((2, 4), 3, np.float32), np.array([2, 4]))
    assert [each[:, 0].tolist() for each in arrays] == [[1, 1, 3, 1, 3], [1, 3, 3, 1, 1], [3, 5, 11, 3, 5]]


def test_sizes_have_a_normal_form():
    with t.Function() as function:
        m, n = function.argument([None, None], t.F32).shape
    assert (m + 1) * (n - 2) == m * n - 2 * m + n - 2
    assert (m + 1) * n * 6 // (2 * m + 2) == 3 * n
    assert (4 * m + n + 5) // 2 == 2 * m + 2 + (n + 1) // 2
    assert t.max_size(m - m * 1, n) == n != m
    assert t.min_size(m, n) == t.min_size(n, m)
