"""What surrounds the operators: arguments, results, sizes, staleness, errors and the tools."""

import dataclasses
import math
import pickle
import subprocess
import sys
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from helpers.jitting import assert_agrees, assert_same, random_array

import tilery
from tilery.frontends.numpy import function as calls
from tilery.frontends.numpy import programs as versions

X = np.arange(12.0).reshape(3, 4)
Pair = namedtuple("Pair", "left right")
SCALE, WEIGHTS = 2.0, np.ones(4)


@dataclasses.dataclass(frozen=True)
class Boxed:
    item: object


@tilery.jit
def decorated(x):
    return np.tanh(x).sum(0)


def test_trees_of_arguments_and_results(programs):
    def f(pair, rest, *, scale=1, name="sum"):
        total = getattr(np, name)(pair.left * scale + rest["b"][0], axis=pair.right)
        return {"total": total, "more": [Pair(total + 1, 3), np.arange(2)]}

    jitted = tilery.jit(f)
    for options in ({}, {"scale": -0.5}, {"scale": np.float32(3), "name": "max"}):
        for axis in (0, 1, None):
            given = Pair(X.astype("f4"), axis), {"b": [X.astype("i1")]}
            assert_same(jitted(*given, **options), f(*given, **options))
    assert_same(tilery.jit(lambda x: Boxed(x + 1))(X).item, X + 1)


def test_numbers_that_python_calls_equal_stay_apart(programs):
    jitted = tilery.jit(lambda x, n: 1 / (x * n))
    for n in (1, 1.0, True, np.float64(1), 0.0, -0.0, math.nan):
        assert_agrees(jitted.function, np.ones(2, "i1"), n, jitted=jitted)


def test_results_are_new_unless_they_are_arguments(programs):
    f = tilery.jit(lambda x: (x, x.copy(), x[0], np.zeros(2), y := x + 1, y, y.copy()))
    for _ in range(3):
        same, copy, row, zeros, y, y_again, y_copy = f(X)
        assert same is X and y is y_again and not zeros.any()
        assert not any(np.shares_memory(*pair) for pair in [(copy, X), (row, X), (y, y_copy)])
        zeros[0] = 1


def test_any_strides_and_updates_in_place(compiled_programs):
    def f(x, y):
        before = x.sum(0)
        x[1:] += y[:-1]
        return before, x * y

    jitted = tilery.jit(f)
    layouts = [np.copy, np.asfortranarray, lambda x: x.repeat(2, 1)[::-1, ::2], lambda x: x.astype(">f8")]
    for layout in layouts:
        ours, theirs, y = layout(X), layout(X), np.broadcast_to(X[0], X.shape)
        assert_same(jitted(ours, y), f(theirs, y))
        np.testing.assert_array_equal(ours, theirs)
    with pytest.raises(ValueError, match="read-only"):
        jitted(y, X)


def test_arguments_that_share_memory(compiled_programs):
    def f(x, out):
        np.add(x, 1, out=out)

    def g(x, out):
        out += 1
        return x * 2

    ours, theirs = np.arange(6.0), np.arange(6.0)
    for function in (f, g):
        assert_same(tilery.jit(function)(ours, ours), function(theirs, theirs))
    tilery.jit(f)(ours[:-1], ours[1:])
    f(theirs[:-1], theirs[1:])
    assert_same(ours, theirs)
    jitted = tilery.jit(g)
    jitted(np.ones(5), np.ones(5))
    with pytest.raises(tilery.Error, match="shares its memory"):
        jitted(ours[:-1], ours[1:])


def mixed(x, y, k):
    n, m = x.shape
    inner = (x[2:, 1:] - x[:-2, :-1]) / math.sqrt(m) * k
    flat = np.roll(x, n // 2, 0).reshape(n * m)[::-2] + np.arange((n * m + 1) // 2)
    out = np.zeros_like(x)
    out[1:-1, 1:] = inner
    return out, flat, np.pad(x @ y, 1, "edge").std(0), np.concatenate([x, y.T]).argmax(0)


@pytest.mark.parametrize("fixture", ["programs", "compiled_programs"])
def test_new_sizes_and_numbers_need_few_programs(request, monkeypatch, fixture):
    built, rng, jitted = request.getfixturevalue(fixture), np.random.default_rng(0), tilery.jit(mixed)
    if fixture == "compiled_programs":
        monkeypatch.setattr(versions, "_STATIC_SHAPES", 1)
    for _ in range(25):
        n, m, p = rng.integers(5, 30, 3)
        arrays = random_array(rng, (n, m), "f8"), random_array(rng, (m, p), "f8")
        assert_agrees(mixed, *arrays, rng.random(), jitted=jitted)
    assert len(built) <= 10  # the parity of a size makes two structures


def test_a_number_that_changes_is_compiled_for_once(programs):
    f = tilery.jit(lambda x, rate: x * (1 - rate) + math.exp(rate))
    for rate in np.linspace(0.1, 1, 20).tolist():
        assert_same(f(X, rate), f.function(X, rate))
    assert len(programs) == 2


def test_a_hot_shape_gets_its_own_program(programs, monkeypatch):
    monkeypatch.setattr(versions, "_COMPILATION", 0)
    f = tilery.jit(lambda x: x + 1)
    for n in (2, 3, 4, 5, 6):
        f(np.ones(n))
    assert len(programs) == 4 and "?" in programs[-1]
    for _ in range(9):
        assert_same(f(np.ones(6)), np.full(6, 2.0))
    assert len(programs) == 5 and "?" not in programs[-1]


def test_loops_over_sizes_do_not_compile_for_ever(programs, monkeypatch):
    monkeypatch.setattr(calls, "_FREELY_COMPILED", 3)
    f = tilery.jit(lambda x: sum(row * i for i, row in enumerate(x)))
    with pytest.warns(UserWarning, match="run in NumPy"):
        for n in range(2, 12):
            assert_same(f(np.ones((n, 2))), f.function(np.ones((n, 2))))
    count = len(programs)
    for _ in range(20):
        f(np.ones((11, 2)))
    assert count <= 4 and len(programs) == count + 1


def test_plain_functions_are_traced_once(programs, monkeypatch):
    runs, real = [], calls.Run
    monkeypatch.setattr(calls, "Run", lambda *args, **kwargs: runs.append(1) or real(*args, **kwargs))
    large = np.ones((4, 9000))
    f = tilery.jit(lambda x, g: g(x) * math.pi + scaled(x) @ large @ large.T + np.linalg.norm(decorated(x)))
    for _ in range(3):
        f(X, np.exp)
    assert len(runs) == 1


def scaled(x):
    return x * SCALE + WEIGHTS.sum() * WEIGHTS


def changing_functions(monkeypatch):
    """Each with something that changes what it gives."""
    small, large, items, table = np.ones(4), np.ones((4, 9000)), [1], {"deep": ([1.0],)}
    holder, number = SimpleNamespace(n=1), 1

    def rebind():
        nonlocal number
        number += 1

    def with_default(x, n=1):
        return x * n

    class Model:
        n = 1

        def forward(self, x):
            return x * self.n

    module = sys.modules[__name__]
    monkeypatch.setattr(module, "WEIGHTS", np.ones(4))
    yield lambda x: scaled(x), lambda: monkeypatch.setattr(module, "SCALE", 3.0)
    yield scaled, lambda: WEIGHTS.fill(2)
    yield lambda x: scaled(x), lambda: monkeypatch.setattr(module, "scaled", np.negative)
    yield lambda x: x * small[0], lambda: small.fill(2)
    yield lambda x: x @ large, lambda: large.__setitem__((1, 8000), 5)
    yield lambda x: x * large.max(), lambda: large.fill(7)
    yield lambda x: x * float(large[0, 0]), lambda: large.fill(8)
    yield lambda x, held=(large,): x * held[0][0, 0], lambda: large.fill(9)
    yield lambda x: x * large.shape[1], lambda: setattr(large, "shape", (9000, 4))
    yield lambda x: x * len(items), lambda: items.append(1)
    yield lambda x: x * table["deep"][0][0], lambda: table["deep"][0].insert(0, 2.0)
    yield lambda x: x * holder.n, lambda: setattr(holder, "n", 2)
    yield lambda x: x * number, rebind
    yield with_default, lambda: setattr(with_default, "__defaults__", (2,))
    yield partial(with_default, n=small), lambda: small.fill(3)
    yield Model().forward, lambda: setattr(Model, "n", 2)
    yield lambda x: x * module.SCALE, lambda: monkeypatch.setattr(module, "SCALE", 4.0)
    yield lambda x: x * globals()["SCALE"], lambda: monkeypatch.setattr(module, "SCALE", 5.0)


def test_nothing_is_stale(programs, monkeypatch):
    for function, change in changing_functions(monkeypatch):
        jitted = tilery.jit(function)
        before = jitted(X), jitted(X)
        change()
        assert not np.array_equal(before[1], function(X))
        assert_same(jitted(X), function(X))


def test_random_numbers_and_side_effects_happen_in_each_call(programs, capsys):
    rng, log = np.random.default_rng(0), []
    for function in (lambda x: x + np.random.rand(4), lambda x: x + rng.random()):
        jitted = tilery.jit(function)
        assert len({jitted(X).tobytes() for _ in range(3)}) == 3
    for function in (lambda x: log.append(1) or -x, lambda x: print("hello") or -x):
        jitted = tilery.jit(function)
        jitted(X), jitted(X), jitted(X)
    assert len(log) == capsys.readouterr().out.count("hello") == 3


def test_an_ordinary_array_counts_as_it_was_when_it_was_read(programs):
    def f(x):
        k = np.ones(len(x))
        first = x * k
        k += 1
        return first + x * k

    assert_agrees(f, np.ones(5))
    assert_agrees(f, np.ones(50_000))


def test_a_large_global_that_is_also_an_argument(programs):
    large = np.ones(5000)

    def f(x):
        x += 1
        return x + large

    jitted = tilery.jit(f)
    assert_same(jitted(np.ones(5000)), np.full(5000, 3.0))
    with pytest.raises(tilery.Error, match="shares"):
        jitted(large)
    assert_same(large, np.ones(5000))


def test_arrays_that_the_function_makes_or_finds(programs):
    table = np.arange(256) ** 2

    def blurred(image):
        image = np.asarray(image, dtype=np.float32)
        out = np.zeros(image.shape, np.float32)
        for shift in range(3):
            out[:, 1:-1] += image[:, shift : shift + 2]
        return out

    assert_agrees(lambda x: (blurred(x), table[x], np.eye(12)[x[0]]), X.astype("u1"))
    assert type(np.zeros(1)) is np.ndarray


def branching(x):
    if x.sum() > 0:
        return x


def swallowing(x):
    try:
        return x * float(x[0, 0])
    except TypeError:
        return x


def trapping(x):
    with np.errstate(divide="raise"):
        return 1 / x


def unsure(x):
    y = x.T * 2
    flat = y.reshape(-1)
    y[0] = 0
    return flat


@pytest.mark.parametrize(
    ("function", "line", "message"),
    [
        (branching, 1, "can't branch on this.*use np.where"),
        (trapping, 2, "no FloatingPointError"),
        (swallowing, 2, "needs a number"),
        (lambda x: np.fft.fft(x), 0, "has no numpy.fft.fft; call it outside"),
        (lambda x: np.spacing(x), 0, "has no ufunc spacing"),
        (lambda x: x.nonzero(), 0, "has no ndarray.nonzero"),
        (lambda x: np.sort(x, order="a"), 0, "numpy.sort doesn't take these arguments.*'order'"),
        (lambda x: math.exp(x[0, 0]), 0, "needs a number"),
        (lambda x: len(x[x > 0]), 0, "what a mask selects"),
        (lambda x: x * 1j, 0, "not with complex128"),
        (lambda x: np.add(x[0], 1, out=WEIGHTS), 0, "can't be stored in an ordinary array"),
        (lambda x: x + x.T, 0, "don't broadcast"),
        (lambda x: x[x.argmax(0) + 1], 0, "out of bounds for axis 0"),
    ],
)
def test_errors_point_at_the_users_line(programs, function, line, message):
    with pytest.raises(tilery.Error, match=message) as caught:
        tilery.jit(function)(X)
    assert str(caught.value).startswith(f"{__file__}:{function.__code__.co_firstlineno + line}:")


def test_what_cannot_be_passed_on_is_an_error(programs):
    kept = []
    tilery.jit(lambda x: kept.append(x + 1))(X)
    for attempt, message in [
        (lambda: kept[0] + 1, "kept beyond the call"),
        (lambda: tilery.jit(lambda x: x + kept[0])(X), "kept beyond the call"),
        (lambda: tilery.jit(lambda state: state.update(x=state["x"] + 1))({"x": X}), "list or dict"),
        (lambda: tilery.jit(np.sum)(np.ma.array(X)), "not a MaskedArray"),
        (lambda: tilery.jit(unsure)(X), "a view or a copy"),
        (lambda: tilery.jit(lambda x: x[x > 0])(X), "what a mask selects"),
        (lambda: tilery.jit(3), "needs a function"),
        (lambda: tilery.jit(fast=True), "no option 'fast'"),
    ]:
        with pytest.raises(tilery.Error, match=message):
            attempt()


def test_a_compiled_fault_is_numpys_exception(compiled_programs):
    take = tilery.jit(lambda x, i: x[i])
    assert_same(take(X, np.array([-3, 2])), X[[0, 2]])
    with pytest.raises(IndexError):
        take(X, np.array([0, 3]))


def test_methods_threads_and_pickles(programs):
    class Model:
        @tilery.jit(threads=1)
        def forward(self, x):
            return x @ self.weights

    model = Model()
    model.weights = X.T
    with ThreadPoolExecutor(4) as pool:
        for n, result in enumerate(pool.map(model.forward, [np.ones((n, 4)) for n in range(12)])):
            assert_same(result, np.ones((n, 4)) @ X.T)
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    copy = pickle.loads(pickle.dumps(tilery.jit(scaled, strict=True)))
    assert copy.options == {"strict": True}
    assert_same(copy(X), scaled(X))


def test_the_tools_take_a_traced_function(tmp_path):
    weights = random_array(np.random.default_rng(0), (4, 200), "f8")

    def f(x):
        return np.maximum(x @ weights, 0)

    module = tilery.jit(f).trace(X)
    assert tilery.check(module)
    tilery.compile(module).save(tmp_path / "f.tilery")
    assert_same(tilery.load(tmp_path / "f.tilery").main(X), f(X))
    (tmp_path / "f.mlir").write_text(str(module))
    command = [sys.executable, "-m", "tilery", "tune", "f.mlir", "--budget", "100ms", "-o", "best.mlir"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    scheduled = tilery.jit(f, schedule=tmp_path / "best.mlir", auto=False)
    for _ in range(2):
        assert_same(scheduled(np.asfortranarray(X)), f(X))
        weights += 1
    assert f"test_calls.py:{f.__code__.co_firstlineno + 1}" in tilery.explain(tilery.jit(f), X)
