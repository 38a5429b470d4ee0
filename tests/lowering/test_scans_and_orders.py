import random

import numpy as np
import pytest

import tilery
from tilery.dialects import scf
from tilery.dialects.reader import read_module
from tilery.frontends import tensors as t
from tilery.lowering.tm_tensor import lower_tm_tensor
from tilery.transforms.sums.policy import require_accurate_sums


def lowered(module, vector_bytes, threads):
    require_accurate_sums(module)
    lower_tm_tensor(module, vector_bytes, threads)
    return module


def module_of(function, x, dynamic=()):
    with t.Function() as built:
        results = function(
            built.argument([None if d in dynamic else n for d, n in enumerate(x.shape)], x.dtype)
        )
    return built.module(results)


def hard_rows(rng, dtype, length):
    """Random, with many ties, all equal, in order, in reverse, and with the dtype's extremes."""
    if np.dtype(dtype).kind in "iu":
        limits = np.iinfo(dtype)
        noise, extremes = rng.integers(limits.min, limits.max, length, dtype), [limits.min, limits.max, 0]
    else:
        noise, extremes = rng.normal(size=length).astype(dtype), [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0]
    extremes = np.array(extremes, dtype)
    rows = [
        noise,
        rng.choice(noise[:3], length),
        np.sort(noise),
        np.sort(noise)[::-1],
        rng.choice(extremes, length),
    ]
    return np.array([*rows, *(np.full(length, each) for each in extremes[:2])], dtype)


def stable_order(x, descending):
    if not descending:
        return np.argsort(x, kind="stable")
    return x.shape[-1] - 1 - np.argsort(x[:, ::-1], kind="stable")[:, ::-1]


@pytest.mark.parametrize(
    ("dtype", "vector_bytes", "threads", "largest"),
    [
        (np.float32, 64, 32, True),
        (np.float64, 32, 3, False),
        (np.uint32, 16, 1, True),
    ],
)
def test_the_best_few_are_the_start_of_a_stable_sort(dtype, vector_bytes, threads, largest):
    with t.Function() as built:
        results = t.top_k(built.argument([None, None], np.dtype(dtype)), built.size_argument(), 1, largest)
    function = tilery.compile(lowered(built.module(results), vector_bytes, threads)).main
    rng = np.random.default_rng(0)
    for length in (1, 17, 255, 256, 1000, 16384, 41003):
        x = hard_rows(rng, dtype, length)
        order = stable_order(x, largest)
        for count in {0, 1, min(50, length), length // 3, length}:
            for rows in (slice(0), slice(1), slice(None)):
                values, positions = function(x[rows], count)
                np.testing.assert_array_equal(positions, order[rows, :count])
                assert values.tobytes() == np.take_along_axis(x[rows], positions, 1).tobytes()
    with pytest.raises(tilery.Error, match="can't take more elements than a row has"):
        function(x, length + 1)


@pytest.mark.parametrize(("dtype", "vector_bytes", "threads"), [(np.float64, 64, 3), (np.uint32, 32, 1)])
def test_values_are_sorted_without_their_positions(dtype, vector_bytes, threads):
    with t.Function() as built:
        result = t.sorted_values(built.argument([None, None], np.dtype(dtype)), built.size_argument(), 1)
    function = tilery.compile(lowered(built.module([result]), vector_bytes, threads)).main
    for length in (1, 17, 1000, 41003):
        x = hard_rows(np.random.default_rng(length), dtype, length)
        for count in (1, length // 3, length):
            for rows in (slice(1), slice(None)):
                np.testing.assert_array_equal(function(x[rows], count), np.sort(x[rows])[:, :count])


@pytest.mark.parametrize("runner", [tilery.interpret, tilery.compile])
@pytest.mark.parametrize("dtype", [np.uint64, bool])
def test_sorting_along_an_inner_axis(runner, dtype):
    x = np.random.default_rng(0).integers(-3, 3, (3, 37, 2)).astype(dtype)
    values, positions = runner(module_of(lambda y: t.sort(y, 1), x)).main(x)
    np.testing.assert_array_equal(positions, np.argsort(x, 1, kind="stable"))
    np.testing.assert_array_equal(values, np.sort(x, 1))


def test_argsort_round_trips_and_checks_its_count():
    text = str(module_of(lambda y: t.top_k(y, 3, 1), np.zeros((2, 5), np.float32)))
    assert "tilery.argsort" in text and str(read_module(text)) == text
    with pytest.raises(tilery.Error, match="can't take 7 of the 5 elements of a row"):
        read_module(text.replace("2x3x", "2x7x"))


@pytest.mark.parametrize("seed", range(5))
def test_running_sums_are_those_of_doubles_in_order(seed):
    rng = random.Random(seed)
    shape = [rng.choice([1, 3, 9, 37, 70]) for _ in range(rng.randint(1, 3))]
    axis, dynamic = rng.randrange(len(shape)), [d for d in range(len(shape)) if rng.random() < 0.5]
    x = np.random.default_rng(seed).normal(size=shape).astype(np.float32)
    function = tilery.compile(module_of(lambda y: [t.cumsum(y, axis)], x, dynamic)).main
    for cut in (None, 1, 0):
        part = x[tuple(slice(cut if d in dynamic else None) for d in range(x.ndim))]
        np.testing.assert_array_equal(function(part), np.cumsum(part, axis, np.float64).astype(np.float32))


@pytest.mark.parametrize(
    ("dtype", "combine", "oracle"),
    [(np.float64, lambda a, b: a + b, np.add), (np.int32, t.maximum, np.maximum)],
)
def test_a_few_long_lines_are_split(dtype, combine, oracle):
    rng = np.random.default_rng(0)
    x = (rng.random((2, 30011)) * np.arange(30011) * (rng.random(30011) < 0.5)).astype(dtype)
    module = lowered(module_of(lambda y: [t.scan(y, 1, combine)], x, [1]), 32, 8)
    assert len(module.walk(scf.Forall)) == 2
    function = tilery.compile(module).main
    for length in (0, 1, 4224, 30011):
        totals = function(x[:, :length])
        np.testing.assert_allclose(totals, oracle.accumulate(x[:, :length], 1), rtol=1e-13)
        assert (np.diff(totals) >= 0).all()


def test_a_scan_that_can_fault_sees_only_real_elements():
    x = np.full((3, 20), 2, np.int32)
    x[:, 0] = 2**20
    totals = tilery.compile(module_of(lambda y: [t.scan(y, 1, t.floor_divide)], x)).main(x)
    np.testing.assert_array_equal(totals, np.floor_divide.accumulate(x, 1))


def test_a_product_is_never_split():
    """The second half's would overflow by itself."""
    x = np.concatenate([np.zeros(10000), np.full(10000, 1e30)]).astype(np.float32)
    assert not tilery.compile(module_of(lambda y: [t.cumprod(y, 0)], x)).main(x).any()
