import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import ml_dtypes
import numpy as np
import pytest

import tilery
from tilery import api
from tilery.frontends import einsum as frontend
from tilery.frontends import tensors as t
from tilery.frontends.einsum import kernels
from tilery.frontends.einsum.building import build_einsum
from tilery.frontends.einsum.order import contraction_steps
from tilery.frontends.einsum.subscripts import read_equation

DTYPES = "f4 f4 f8 i4 i8 i1 u1 u2 u8 ? f2 c8 >f4 >u2".split()


@pytest.fixture(autouse=True)
def fresh_caches():
    yield
    frontend._plans.clear()
    kernels._versions.cache_clear()


@pytest.fixture
def compilations(monkeypatch):
    """The texts that were to be compiled. They are interpreted, which is quicker."""
    texts = []
    kernels._compiled.cache_clear()
    monkeypatch.setattr(api, "compile", lambda text: texts.append(text) or api.interpret(text))
    yield texts
    kernels._compiled.cache_clear()


def array(rng, shape, dtype="f4"):
    """Small integers, so that any order of summing is exact; in one of several layouts."""
    numbers = np.random.default_rng(rng.getrandbits(32))
    values = numbers.integers(-2, 3, shape) + 1j * numbers.integers(-2, 3, shape)
    result = np.asarray(values if np.dtype(dtype).kind == "c" else np.asarray(values.real, int)).astype(dtype)
    if np.dtype(dtype).kind == "u" and np.dtype(dtype).itemsize > 1:
        result = np.asarray(result % 5).astype(dtype)
    order = rng.sample(range(len(shape)), len(shape))
    layouts = [result, result.transpose(order).copy().transpose(np.argsort(order).tolist())]
    if shape:
        layouts += [result[::-1], np.repeat(result, 2, -1)[..., ::2], np.broadcast_to(result[:1], shape)]
    return rng.choice([result, *layouts])


def random_case(rng, sizes=(1, 2, 3, 4), dtypes=DTYPES):
    letters = {letter: rng.choice(sizes) for letter in rng.sample("abcijZA", rng.randint(1, 5))}
    batch = [rng.choice(sizes[:3]) for _ in range(rng.choice([0, 0, 1, 2]))]
    terms, arrays, dtype = [], [], rng.choice(dtypes)
    for _ in range(rng.choice([1, 2, 2, 2, 3, 4])):
        term = rng.choices(list(letters), k=rng.randint(0, 3))
        own = {letter: 1 if rng.random() < 0.1 else size for letter, size in letters.items()}
        shape = [own[letter] for letter in term]
        if batch and rng.random() < 0.7:
            place = rng.randint(0, len(term))
            term.insert(place, "...")
            shape[place:place] = [rng.choice([1, n, n]) for n in batch[rng.randint(0, len(batch)) :]]
        terms.append("".join(term))
        arrays.append(array(rng, shape, dtype if rng.random() < 0.8 else rng.choice(dtypes)))
    subscripts = rng.choice([",", ", "]).join(terms)
    if rng.random() < 0.7:
        output = [letter for letter in letters if letter in subscripts and rng.random() < 0.6]
        output += ["..."] * ("..." in subscripts)
        subscripts += "->" + "".join(rng.sample(output, len(output)))
    return subscripts, arrays


def assert_as_numpy(subscripts, *arrays):
    dtype = np.result_type(*map(np.asarray, arrays))
    wide = np.float32 if dtype == np.float16 else dtype
    with np.errstate(over="ignore"):
        expected = np.einsum(subscripts, *(np.asarray(each).astype(wide) for each in arrays)).astype(dtype)
        actual = tilery.einsum(subscripts, *arrays)
    assert type(actual) is (np.ndarray if expected.ndim else expected.dtype.type), subscripts
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), subscripts
    if dtype.kind in "fc":
        np.testing.assert_allclose(actual, expected, rtol=1e-3, err_msg=subscripts)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=subscripts)
    assert not any(np.shares_memory(actual, each) for each in arrays)


@pytest.mark.parametrize("seed", range(4))
def test_random_subscripts_mean_what_they_do_in_numpy(seed, compilations):
    rng = random.Random(seed)
    for _ in range(60):
        subscripts, arrays = random_case(rng, sizes=(1, 2, 3, 2, 3, 2, 3, 0)[: 7 + seed % 2])
        assert_as_numpy(subscripts, *arrays)


@pytest.mark.parametrize("seed", range(12))
def test_random_subscripts_compiled(seed):
    subscripts, arrays = random_case(random.Random(seed), sizes=(2, 3, 5, 9, 17))
    assert_as_numpy(subscripts, *arrays)


def test_random_text_is_refused_exactly_when_numpy_refuses_it():
    rng, accepted = random.Random(0), 0
    for _ in range(4000):
        subscripts = "".join(rng.choices([*"iijj,,. 1>", "...", "->", "->"], k=rng.randint(0, 6)))
        shapes = [tuple(rng.choices([1, 2, 2, 3], k=rng.randint(0, 2))) for _ in subscripts.split(",")]
        try:
            expected = np.einsum(subscripts, *map(np.ones, shapes)).shape
        except ValueError:
            with pytest.raises(tilery.Error):
                read_equation(subscripts, shapes)
        else:
            _, output, sizes = read_equation(subscripts, shapes)
            assert tuple(sizes[index] for index in output) == expected
            accepted += 1
    assert accepted > 200


def test_random_options_mean_what_they_do_in_numpy(compilations):
    rng, refused = random.Random(0), 0
    dtypes = "f4 f8 i1 i8 u2 ?".split()
    for _ in range(150):
        subscripts, arrays = random_case(rng, dtypes=dtypes)
        shape = np.einsum(subscripts, *arrays).shape
        if len(arrays) == 1:  # NumPy ignores the options where it can give a view
            subscripts, arrays = f",{subscripts}", [np.True_, *arrays]
        options = {"casting": rng.choice(["safe", "same_kind", "unsafe"]), "order": rng.choice("CFA")}
        has_out = rng.random() < 0.4
        wanted = rng.choice(dtypes)
        theirs, ours = ({"out": np.ones(shape, wanted)} if has_out else {"dtype": wanted} for _ in range(2))
        if not has_out and wanted == "u2":  # a negative float has no unsigned value
            arrays = [abs(each) for each in arrays]
        try:
            expected = np.einsum(subscripts, *arrays, **options, **theirs)
        except TypeError:
            with pytest.raises(TypeError, match="can't cast"):
                tilery.einsum(subscripts, *arrays, **options, **ours)
            refused += 1
            continue
        actual = tilery.einsum(subscripts, *arrays, **options, **ours)
        if has_out:
            assert actual is ours["out"]
        elif options["order"] == "F":
            assert actual.flags.f_contiguous
        np.testing.assert_array_equal(actual, expected, strict=True, err_msg=subscripts)
    assert 20 < refused < 100


def test_out_may_be_an_operand_and_labels_may_be_numbers(compilations):
    a = np.arange(9.0).reshape(3, 3)
    expected = a @ a
    path = np.einsum_path("ij,jk", a, a)[0]
    np.testing.assert_array_equal(tilery.einsum(a, [27, 1], a, [1, 0], optimize=path), expected.T)
    np.testing.assert_array_equal(tilery.einsum(a, [..., 1], a, [1, 0], [..., 0], optimize=True), expected)
    np.testing.assert_array_equal(tilery.einsum("ij,jk", a, a, out=a), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": [0]}, "out to be a NumPy array"),
        ({"out": np.ones(3)}, r"has the shape \(2,\), but out has \(3,\)"),
        ({"out": np.broadcast_to(1.0, 2)}, "read-only"),
        ({"dtype": "text"}, "can't choose a dtype"),
        ({"dtype": object}, "can't compute in object"),
        ({"casting": "any"}, "casting to be one of"),
        ({"order": "Z"}, "order to be"),
        ({"optimize": "best"}, "optimize to be"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(tilery.Error, match=message):
        tilery.einsum("i->i", np.ones(2), **options)


def test_an_einsum_within_a_program_of_symbolic_sizes():
    rng = random.Random(0)
    for _ in range(60):
        subscripts, arrays = random_case(rng, dtypes=["i4"])
        with t.Function() as function:
            shapes = [[n if n == 1 or rng.random() < 0.5 else None for n in x.shape] for x in arrays]
            result = build_einsum(subscripts, [function.argument(shape, t.I32) for shape in shapes])
        actual = tilery.interpret(function.module([result])).main(*arrays)
        np.testing.assert_array_equal(actual, np.einsum(subscripts, *arrays), strict=True, err_msg=subscripts)


def test_other_operands(compilations):
    class Exporter:
        def __dlpack__(self, **options):
            return np.arange(3).__dlpack__(**options)

    assert_as_numpy(",i,ij", 2.5, [1, 2], [[True, False], [True, True]])
    assert_as_numpy("i,->i", np.ones(2, np.float32), np.float32(3))
    assert_as_numpy("i,i", np.array([np.inf, 1]), np.array([0.0, 1]))
    assert tilery.einsum("i->", Exporter()) == 3
    total = tilery.einsum("i->", np.ones(4096, ml_dtypes.bfloat16))
    assert (total.dtype, total) == (ml_dtypes.bfloat16, 4096)


def test_a_stream_of_shapes_compiles_a_few_times(compilations):
    rng = random.Random(0)
    for rows in range(2, 12):
        assert_as_numpy("bij,jk->bik", np.ones((2, rows, 5)), np.ones((5, 3)))
    assert len(compilations) == 4 and "tensor<?x5xf64>" in compilations[-1]
    for _ in range(20):
        i, j, k = (rng.randint(2, 9) for _ in range(3))
        assert_as_numpy("ab,bc", np.ones((i, j)), np.ones((j, k)))
    assert len(compilations) == 5 and "tensor<?x?xf64>" in compilations[-1]


def test_threads_share_their_compilations(compilations, monkeypatch):
    compile = api.compile
    monkeypatch.setattr(api, "compile", lambda text: time.sleep(0.02) or compile(text))
    sizes = [size for size in range(2, 10) for _ in range(4)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda size: tilery.einsum("i->", np.ones(size)), sizes)) == sizes
    assert len(compilations) == 4


@pytest.mark.filterwarnings("error")
def test_overflow_is_as_quiet_as_in_numpy(compilations):
    large = np.full(4, 60000, np.float16)
    assert tilery.einsum("i,i", large, large) == np.einsum("i,i", large, large) == np.inf


def test_dynamic_code_is_right():
    rng = random.Random(0)
    for size in (2, 3, 4, 5, 70, 1001):
        assert_as_numpy("ij,ij->i", *(array(rng, (size + 3, size)).copy() for _ in range(2)))


def test_a_hot_shape_gets_its_own_code(compilations, monkeypatch):
    monkeypatch.setattr(kernels, "_COMPILATION", 10 * kernels._CALL)
    for size in (2, 3, 4, *[7] * 9):
        assert tilery.einsum("i->", np.ones(size)) == size
    assert len(compilations) == 4
    for _ in range(5):
        assert tilery.einsum("i->", np.ones(7)) == 7
    assert len(compilations) == 5 and "tensor<7xf64>" in compilations[-1]


def test_a_repeated_call_is_not_planned_again_but_another_layout_is(compilations, monkeypatch):
    plans, plan, square = [], frontend.plan, np.arange(9.0).reshape(3, 3)
    monkeypatch.setattr(frontend, "plan", lambda *given: plans.append(given) or plan(*given))
    for each in (square, square + 1, square.T, square.T):
        assert_as_numpy("ij->i", each)
    assert len(plans) == 2


@pytest.mark.parametrize(
    ("subscripts", "shapes", "operands"),
    [
        ("ij,jk,k", [(90, 90), (90, 90), (90,)], [(1, 2), (0, 3)]),
        ("i,ij,jk", [(90,), (90, 90), (90, 90)], [(0, 1), (2, 3)]),
        ("ij,jk->k", [(9, 9), (9, 9)], [(0,), (2, 1)]),
        ("i,i,i->", [(9,)] * 3, [(0, 1, 2)]),
    ],
)
def test_the_order_is_cheap(subscripts, shapes, operands):
    steps = contraction_steps(*read_equation(subscripts, shapes))
    assert [sorted(step.operands) for step in steps] == list(map(sorted, operands))


def test_a_much_read_operand_is_rearranged_first(compilations):
    rng = random.Random(0)
    assert_as_numpy("aebf,dfce->abcd", array(rng, (8, 2, 9, 3)).copy(), array(rng, (4, 3, 5, 2)).copy())
    assert len(compilations) == 2 and "tensor<2x3x20xf32>" in compilations[1]
    assert_as_numpy("ae,dx,xce->acd", array(rng, (70, 2)), array(rng, (4, 3)), array(rng, (3, 5, 2)))


def test_a_long_chain_shares_its_kernels(compilations):
    letters = "abcdefghijklmnopqrstuvwxyz"
    step = np.array([[1, 1], [1, 0]])
    result = tilery.einsum(",".join(map("".join, pairwise(letters))), *[step] * 25)
    np.testing.assert_array_equal(result, np.linalg.matrix_power(step, 25))
    assert len(compilations) <= 8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("ij,jk", np.ones((2, 3))), "for 2 operands, but it got 1"),
        (("",), "for 1 operand, but it got 0"),
        (("ij,jk", np.ones((2, 3)), np.ones((4, 5))), "'j' has the size 3 in operand 1, but 4 in operand 2"),
        (("...,...", np.ones(2), np.ones(3)), "dimension -1 of '...' has the size 2"),
        (("ii", np.ones((1, 3))), "'i' has the sizes 1 and 3 in operand 1"),
        (("ijk", np.ones((2, 3))), r"'ijk' names 3 dimensions, but operand 1 has the shape \(2, 3\)"),
        (("i->j", np.ones(2)), "'j' is in the output, but in no input"),
        (("i->ii", np.ones(2)), "more than once"),
        (("...i->i", np.ones((2, 2))), "the output needs a '...'"),
        (("i..", np.ones(2)), "must be part of the only '...'"),
        (("i-j", np.ones(2)), "but got '-'"),
        (("é", np.ones(2)), "but got 'é'"),
        ((np.ones(2), [52]), "needs subscripts"),
        ((np.ones(2),), "needs subscripts"),
        (("i", ["a"]), "operand 1, whose dtype is <U1"),
        (("i,", [1], None), "operand 2, whose dtype is object"),
        (("ij", [[1], [1, 2]]), "operand 1 can't be read"),
        (("i", np.ma.ones(2)), "masked"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(tilery.Error, match=message) as caught:
        tilery.einsum(*arguments)
    assert isinstance(caught.value, ValueError)


def test_importing_tilery_loads_none_of_this():
    code = (
        "import sys, tilery; print({'numpy', 'opt_einsum', 'tilery.dialects.transform'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
