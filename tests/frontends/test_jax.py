"""`tilery.jit(jax.jit(f))` against `jax.jit(f)`."""

import pickle
import random
from functools import partial

import numpy as np
import pytest
from helpers.jitting import assert_same, count_programs, random_array
from helpers.optional import optional_package

import tilery

jax = optional_package("jax")
jnp, lax = jax.numpy, jax.lax


@pytest.fixture
def programs(monkeypatch):
    return count_programs(monkeypatch)


def assert_matches(function, *args, note=""):
    theirs = jax.jit(function)
    (actual, tree), (expected, expected_tree) = (
        jax.tree.flatten(f(*args)) for f in (tilery.jit(theirs), theirs)
    )
    assert tree == expected_tree
    for number, (ours, each) in enumerate(zip(actual, expected)):
        assert_same(ours, np.asarray(each), f"{note} result {number}")


def arrays(*shapes, dtype="f4", special=False):
    rng = np.random.default_rng(0)
    return [random_array(rng, shape, dtype, special) for shape in shapes]


@pytest.mark.parametrize("dtype", ["f4", jnp.bfloat16])
def test_floats(programs, dtype):
    unary = """abs acos asinh atan cbrt ceil cos erf erfc erf_inv exp exp2 expm1 floor is_finite log log1p logistic
        neg round rsqrt sign sin sqrt square tanh"""
    binary = "add atan2 div eq ge lt max min mul ne nextafter pow rem sub"

    def f(x, y):
        return [
            *(getattr(lax, name)(x) for name in unary.split()),
            *(getattr(lax, name)(x, y) for name in binary.split()),
            *(x.astype(each) for each in ("i1", "u1", "i4", "u4", bool, "f2")),
            *(x**3, x**-2, x**0, jnp.round(x), jnp.clip(x, -1, y), jax.nn.softplus(x), x % y),
            lax.reduce_precision(x / 3, 4, 2),
        ]

    x, y = arrays(30, 30, special=True)
    assert_matches(f, x.astype(dtype), np.where(y == 0, 2, y).astype(dtype))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "u4"])
def test_integers(programs, dtype):
    binary = "add div rem mul max lt bitwise_xor shift_left shift_right_logical shift_right_arithmetic"

    def f(x, y):
        bits = lax.bitcast_convert_type(x.reshape(-1, 4).astype("u1"), "i4")
        return [
            *(getattr(lax, name)(x, y) for name in binary.split()),
            *(~x, -x, x // y, x % y, jnp.sign(x), x**2, lax.clz(x), lax.population_count(x), x.astype("f4")),
            *(x.sum(), x.max(), x.argmin(), jnp.bitwise_and.reduce(x), jnp.sort(x), lax.top_k(x, 5)),
            *(
                bits,
                lax.bitcast_convert_type(bits * 3, "u2"),
                lax.select_n((x % 3).astype("i4"), x, y, x + y),
            ),
        ]

    assert_matches(f, *arrays(40, 40, dtype=dtype, special=True))


FUNCTIONS = {
    "shapes": lambda x, i: (
        (x.T, x[::-1, 1::2], x[:, None] + x, x.reshape(3, -1, order="F"), jnp.tile(x, (2, 1, 2)), jnp.eye(3)),
        (jnp.stack([x, -x], 1), jnp.unstack(x), jnp.split(x, [1, 3], 1), jnp.roll(x, i[0], 0), jnp.tril(x)),
        (lax.pad(x, 7.0, [(-1, 2, 1), (1, -2, 0)]), jnp.pad(x, 2, "reflect"), x[:0].sum(), x.repeat(2, 1)),
        (lax.dynamic_slice(x, i[:2], (2, 3)), lax.dynamic_update_slice(x, x[:2, :2], i[2:4])),
    ),
    "reductions": lambda x, i: (
        (x.mean(0), x.prod(1), x.min(), x.argmax(1), (x > 0).any(0), x.std(), jax.nn.logsumexp(x, 1)),
        (x.cumsum(0), lax.cummax(x, 1, reverse=True), lax.cumlogsumexp(x), lax.associative_scan(jnp.add, x)),
        lax.reduce((x, x > 0), (0.0, False), lambda a, b: (a[0] + b[0], a[1] | b[1]), [1]),
        (
            x @ x.T,
            jnp.einsum("ij,ik->ikj", x, x),
            jnp.dot(i.astype("i1"), i.astype("i1"), preferred_element_type="i4"),
        ),
    ),
    "sorting": lambda x, i: (
        (
            jnp.sort(x / x[0], 0),
            jnp.argsort(x, descending=True),
            lax.top_k(x * jnp.sign(x[0]), 4),
            jnp.median(x),
        ),
        (jnp.lexsort(x > 0), jnp.searchsorted(jnp.sort(x[0]), x), jnp.unique(i, size=4), jnp.histogram(x, 3)),
    ),
    "indexing": lambda x, i: (
        (
            x[i],
            x[:, i],
            x[i, i],
            jnp.take(x, i, 1),
            jnp.take_along_axis(x, i[None], 0),
            jax.vmap(jnp.take)(x, i[:4]),
        ),
        (
            x.at[i].add(1),
            x.at[1:, ::2].set(0),
            x.at[i[0]].set(1),
            x.at[9].mul(2),
            x.at[i, 1:3].max(0.5, mode="clip"),
        ),
        (x.at[i].apply(jnp.sin), jax.ops.segment_sum(x.T, i, 3), jnp.bincount(i, length=4), jnp.diag(x[0])),
        (jax.grad(lambda x: x[i, 1:].sum())(x), jax.vmap(lambda row, j: row.at[j].set(9))(x, i[:4])),
    ),
    "control": lambda x, i: (
        lax.scan(lambda c, row: (c * 0.5 + row, (c, row.sum())), x[0], x, reverse=True),
        lax.scan(lambda c, _: (c + 1, c), 0, length=0),
        lax.while_loop(lambda s: s[0] < 50, lambda s: (s[0] * 2, s[1] + x), (1, x)),
        jax.vmap(lambda n: lax.fori_loop(0, n, lambda j, a: a + j, x[0]))(i),
        [lax.switch(j, [jnp.sin, jnp.cos, jnp.negative], x) for j in i[:4]],
        lax.cond(x.sum() > 0, lambda: x[0], lambda: x[1]),
        lax.platform_dependent(x, cpu=jnp.sin, default=jnp.cos),
        jax.grad(
            lambda x: lax.scan(jax.checkpoint(lambda c, r: (jax.nn.relu(c * r + 1), c)), x[0], x)[1].sum()
        )(x),
    ),
    "windows": lambda x, i: (
        (
            jnp.convolve(x[0], x[1, :3]),
            lax.reduce_window(x, 0.0, lax.add, (2, 1), (1, 2), "SAME", (2, 1), (1, 2)),
        ),
        lax.reduce_window(x, 1.0, lax.mul, (2, 2), (1, 1), "SAME"),
        jax.value_and_grad(lambda x: (max_pool(x) ** 2).sum())(x),
        jax.jvp(max_pool, [x + jnp.arange(6) / 50], [x.cumsum(0)])[0],
    ),
}


def max_pool(x):
    return lax.reduce_window(x, -np.inf, lax.max, (2, 3), (2, 2), "SAME")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(programs, name):
    assert_matches(FUNCTIONS[name], *arrays((4, 6)), np.array([1, -1, 9, -20, 0, 1], "i4"))


def test_random_gathers_and_their_transposes(programs):
    rng, cases = random.Random(0), []
    for _ in range(12):
        sizes = [rng.choice([1, 1, 2, whole]) for whole in (3, 4, 2)]
        collapsed = tuple(axis for axis in range(3) if sizes[axis] == 1 and rng.random() < 0.7)
        batch = rng.choice([(), (3,), (2, 2)])
        places = tuple(sorted(rng.sample(range(len(batch) + 3 - len(collapsed)), 3 - len(collapsed))))
        indexed = tuple(rng.sample(range(3), rng.randint(1, 3)))
        indices = np.random.default_rng(len(cases)).integers(-1, 4, (*batch, len(indexed)), "i4")
        cases.append((indices, lax.GatherDimensionNumbers(places, collapsed, indexed), sizes))

    def f(x):
        for indices, numbers, sizes in cases:
            for mode in ("clip", "fill"):
                given = {"dimension_numbers": numbers, "slice_sizes": sizes, "mode": mode, "fill_value": 7}
                result, transposed = jax.vjp(partial(lax.gather, start_indices=indices, **given), x)
                yield result, transposed(result)

    assert_matches(lambda x: list(f(x)), *arrays((3, 4, 2)))


@pytest.mark.parametrize(("groups", "spread"), [(1, (1, 1)), (2, (2, 1)), (4, (1, 1))])
def test_convolutions_and_their_gradients(programs, groups, spread):
    def convolve(x, w):
        layouts = ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(x, w, (2, 1), [(1, 2), (-1, 1)], spread, (1, 2), layouts, groups)

    def f(x, w):
        result, transposed = jax.vjp(convolve, x, w)
        return result, transposed(result)

    assert_matches(f, *arrays((2, 4, 5, 4), (3, 2, 4 // groups, 4)))


@pytest.mark.parametrize("is_partitionable", [True, False])
def test_random_bits_are_exactly_jaxs(programs, is_partitionable):
    def f(key, old_key, seed):
        keys = jax.random.split(jax.random.fold_in(key, seed), 3)
        return [
            jax.random.key_data(keys[::-1]),
            jax.vmap(lambda each: jax.random.bits(each, (3,), "u1"))(keys),
            lax.bitcast_convert_type(jax.random.uniform(old_key, (2, 3)), "u4"),
            jax.random.normal(jax.random.key(seed), (5,)),
            jax.random.permutation(keys[1], 6),
        ]

    with jax.threefry_partitionable(is_partitionable):
        assert_matches(f, jax.random.key(7), jax.random.PRNGKey(8), -3)
    key = jax.random.key(1)
    assert (tilery.jit(jax.jit(jax.random.split))(key) == jax.random.split(key)).all()


def test_the_inverse_of_erf_is_accurate_in_its_tails(programs):
    x = np.concatenate([np.linspace(-1, 1, 201), 1 - 0.7 ** np.arange(46), 0.1 ** np.arange(30)]).astype("f4")
    with jax.enable_x64():
        np.testing.assert_allclose(tilery.jit(jax.jit(lax.erf_inv))(x), lax.erf_inv(x.astype("f8")), 4e-7)


def transformer_loss(parameters, tokens):
    def normalized(x):
        return (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)

    def layer(x, weights):
        q, k, v = jnp.einsum("btd,pdhe->pbthe", normalized(x), weights["attention"])
        scores = jnp.where(jnp.tri(x.shape[1], dtype=bool), jnp.einsum("bqhe,bkhe->bhqk", q, k) / 2, -jnp.inf)
        x += jnp.einsum("bhqk,bkhe->bqhe", jax.nn.softmax(scores), v).reshape(x.shape)
        return x + jax.nn.gelu(normalized(x) @ weights["up"]) @ weights["down"], None

    x, _ = lax.scan(layer, parameters["embedding"][tokens[:, :-1]], parameters["layers"])
    logs = jax.nn.log_softmax(normalized(x) @ parameters["embedding"].T)
    return -jnp.take_along_axis(logs, tokens[:, 1:, None], -1).mean()


def test_a_transformer_and_its_gradient():
    embedding, *weights = (x / 8 for x in arrays((11, 8), (2, 3, 8, 2, 4), (2, 8, 16), (2, 16, 8)))
    parameters = {"embedding": embedding, "layers": dict(zip(("attention", "up", "down"), weights))}
    tokens = np.random.default_rng(0).integers(0, 11, (2, 7))
    assert_matches(jax.value_and_grad(transformer_loss), parameters, tokens)


def test_each_signature_is_compiled_once(programs):
    theirs = jax.jit(lambda x, power, *, shift=0: (x + shift) ** power, static_argnames="power")
    ours, x = tilery.jit(theirs), np.arange(3)
    for _ in range(2):
        for args, kwargs in [((x, 2), {}), ((x, 2.0), {}), ((x,), {"power": 3, "shift": 0.5}), ((2, 2), {})]:
            assert_same(ours(*args, **kwargs), np.asarray(theirs(*args, **kwargs)))
    assert len(programs) == 4
    with jax.enable_x64():
        assert ours(x, 2).dtype == np.int64
    assert jax.grad(ours)(3.0, 2) == 6


def test_errors_name_what_is_lacking_at_the_users_line(programs):
    def f(x):
        y = jnp.fft.fft(x)
        return y, jnp.linalg.cholesky(x)

    with pytest.raises(tilery.Error, match=r"(?s)primitive 'fft'.*nor has it 'cholesky'"):
        tilery.jit(jax.jit(f))(np.eye(2))
    with pytest.raises(tilery.Error, match="complex64") as caught:
        tilery.jit(jax.jit(lambda x: x * 1j))(1.0)
    assert str(caught.value).startswith(__file__)
    with pytest.raises(tilery.Error, match="not rbg"):
        tilery.jit(jax.jit(jax.random.split))(jax.random.key(0, impl="rbg"))
    with pytest.raises(TypeError):
        tilery.jit(jax.jit(jnp.sin))("text")


def test_the_tools_take_a_jax_function(tmp_path):
    (x,), f = arrays((5, 7)), tilery.jit(jax.jit(max_pool), threads=1)
    expected = np.asarray(max_pool(x))
    assert tilery.check(f.trace(x))
    tilery.compile(f.trace(x)).save(tmp_path / "f.tilery")
    assert_same(tilery.load(tmp_path / "f.tilery").main(x), expected)
    assert_same(pickle.loads(pickle.dumps(f))(x), expected)
    assert "test_jax.py" in tilery.explain(f, x)
