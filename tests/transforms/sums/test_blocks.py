import numpy as np
import pytest
from helpers.sums import DTYPES, compiled_for, einsum_text, error_of_einsum

import tilery

LONG_SUMS = [
    ("k->", {"k": 3_000_001}),
    ("kn->n", {"k": 100_003, "n": 40}),
    ("kn->n", {"k": 6_001, "n": 600}),
    ("mk->m", {"m": 9, "k": 200_003}),
    ("jk->", {"j": 300_001, "k": 3}),
    ("jnk->n", {"j": 3_001, "n": 5, "k": 70}),
    ("k,k->", {"k": 1_000_003}),
    ("k,kn->n", {"k": 30_011, "n": 100}),
    ("mk,kn->mn", {"m": 7, "n": 20, "k": 40_009}),
    ("mk,nk->mn", {"m": 12, "n": 9, "k": 20_011}),
]
ROUTES = {
    "one thread": ("f32", {}, {"threads": 1}),
    "three threads": ("f64", {}, {"threads": 3}),
    "dynamic": ("f32", {"dynamic": True}, {}),
    "memrefs": ("f32", {"dynamic": True, "kind": "memref"}, {}),
    "static plain loops": ("f64", {}, {"auto": False}),
    "plain loops": ("f32", {"dynamic": True}, {"auto": False}),
}


def tenths(shape):
    """Equal terms round the same way again and again, which is the worst case."""
    return np.full(shape, 0.1)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("subscripts", "sizes"), LONG_SUMS, ids=str)
def test_the_error_does_not_grow_with_the_length(subscripts, sizes, route):
    element, form, options = ROUTES[route]
    if np.finfo(np.longdouble).eps == np.finfo(DTYPES[element]).eps:
        pytest.skip("there is no wider type for the exact answer")
    f = compiled_for(einsum_text(subscripts, sizes, element, **form), **options)
    error = error_of_einsum(f, subscripts, sizes, element, tenths)
    reference_error = 0 if element == "f32" else 3e-14
    assert error <= 12 * np.finfo(DTYPES[element]).eps + reference_error


@pytest.mark.parametrize("auto", [True, False])
@pytest.mark.parametrize("subscripts", ["jk->", "kj->j", "jk->j"])
def test_every_term_counts_once_at_every_size(subscripts, auto):
    f = compiled_for(einsum_text(subscripts, {"j": 0, "k": 0}, "f32", dynamic=True), auto=auto)
    random = np.random.default_rng(0)
    for j in (0, 1, 3, 70, 300):
        for k in (0, 1, 127, 128, 129, 511, 513, 4096, 4097, 9000):
            x = random.integers(-9, 10, (j, k) if subscripts[0] == "j" else (k, j)).astype(np.float32)
            expected = np.einsum(subscripts, x)
            assert np.array_equal(f(x, np.ones(expected.shape, np.float32)), expected + 1), (j, k)


@pytest.mark.parametrize("auto", [True, False])
def test_infinities_and_nans_keep_their_meaning(auto):
    f = compiled_for(einsum_text("kn->n", {"k": 0, "n": 0}, "f32", dynamic=True), auto=auto)
    for columns in (5, 2000):
        x = np.ones((3000, columns), np.float32)
        x[5, :4], x[2000, 2], x[:, 4] = [np.inf, -np.inf, np.inf, np.nan], -np.inf, 3e38
        sums = f(x, np.zeros(columns, np.float32))
        assert np.array_equal(sums[:5], [np.inf, -np.inf, np.nan, np.nan, np.inf], equal_nan=True)


def test_strict_adds_in_order():
    x = np.full(100_000, 0.1, np.float32)
    f = compiled_for(einsum_text("k->", {"k": x.size}, "f32"), strict=True)
    assert f(x, np.zeros((), np.float32)) == np.cumsum(x)[-1]


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_a_matrix_product_of_equal_terms_is_within_the_bound(dtype):
    a, b, c = (f"tensor<{shape}x{dtype}>" for shape in ("12x3334", "3334x40", "12x40"))
    program = tilery.compile(f"""func.func @f(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %d = linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
      return %d : {c} }}""")
    kind = np.dtype(dtype.replace("f", "float"))
    terms = np.repeat(np.arange(1, 13, dtype=kind)[:, None] / 10, 3334, 1)
    got = program.f(terms, np.ones((3334, 40), kind), np.zeros((12, 40), kind))
    np.testing.assert_allclose(got[:, 0], terms[:, 0] * 3334, rtol=8 * np.finfo(kind).eps)
