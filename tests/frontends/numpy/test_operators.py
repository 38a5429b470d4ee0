"""Each row of the tables against NumPy, on seeded dtypes, shapes and values. TILERY_TEST_ROUNDS asks for more."""

import os
import zlib

import numpy as np
import pytest
from helpers.jitting import assert_agrees, random_array
from numpy.lib.stride_tricks import sliding_window_view

import tilery
from tilery.frontends.numpy import programs as versions
from tilery.frontends.numpy.operators import formulas

ROUNDS = int(os.environ.get("TILERY_TEST_ROUNDS", 1))
SIZES = [0, 1, 2, 3, 17]
DTYPES = "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8".split()

# a and b are matrices of one shape, v is a vector as long as a row, c has three axes, and i holds columns.
# NumPy refuses the lines that start with "!".
EXPRESSIONS = """
a + 1, a * 2.5, 3 - a, a / b, 2 // a, a % 3, a * np.float32(2), np.int16(3) + a, a + True
-a, +a, abs(a), a + [1] * len(v), divmod(a, b)
~i, i & i[0], i | 1, (a > 0) ^ (b > 0), i << 2, i >> i[::-1]
! a & b / 2
a + 300
a < 300, a == -1, 2**70 > a, a >= 0.5, a != b
a**2, a**3, a**0, a**0.5, a**1.5, a**-1.5, a**-1.0, 2.0**a, a**2.25
! i**-1
! i ** -(abs(i) + 1)
a ** abs(b)
np.add(a, b, dtype="f4"), np.multiply.outer(v, a), np.add(a, 1, where=b > 0, out=np.zeros_like(a + 1))
np.add(a, b, out=b)
np.multiply(v > 0, 2.5, out=b, casting="unsafe")
a.sum(), a.sum(0), np.sum(c, (0, -1), keepdims=True), a.prod(1), a.sum(1, dtype="f8"), np.sum(a, initial=2)
a.max(), a.min(0), np.amax(c, (1, 2), keepdims=True), np.ptp(a.astype("f4"), 1)
np.max(a, 1, where=b > 0, initial=1), np.sum(a, where=v > 0), np.mean(a, 0, where=b > 0)
a.any(), a.all(0), np.count_nonzero(a, axis=1), np.logical_xor.reduce(a), np.maximum.reduce(a)
np.bitwise_and.reduce(a > 0, 1), np.bitwise_and.reduce(i), np.bitwise_or.reduce(i, None)
a.mean(), a.mean(1, keepdims=True), a.var(0), c.std((0, 1), ddof=1), np.mean(a, dtype="f4")
np.nansum(a, 0), np.nanmean(a, 1), np.nanstd(a), np.nanmax(a, 1), np.nanmin(a), np.nanprod(v)
a.argmax(), a.argmin(0), np.argmax(c, -1, keepdims=True), c.argmin(keepdims=True)
! a.sum(2)
! a.mean((0, 0))
np.average(a, 1, abs(v.astype("f4").clip(1, 2))), np.average(a)
np.linalg.norm(a), np.linalg.norm(a, axis=1, keepdims=True), np.linalg.norm(v, 1), np.linalg.norm(a, 1)
np.linalg.norm(v, np.inf), np.linalg.norm(a, -np.inf), np.linalg.norm(v, 0), np.linalg.norm(v, 3)
a.cumsum(), np.cumsum(a, 1), np.cumprod(v), np.maximum.accumulate(a), np.trace(a), c.trace(1, 2, 0)
np.where(a > 0, a, b), np.where(a, 1, 0), np.where(v, a, 0.5), np.select([a > 1, b > 0], [a, b], 0.5)
a.clip(0, 1), np.clip(a, b, 1.5), np.clip(a, None, v), a.clip(max=1)
np.round(a / 3, 1), a.round(), np.nan_to_num(a, posinf=9), np.isposinf(a), a.real, a.imag
np.isclose(a, b), np.isclose(a, a, equal_nan=True), np.sinc(a.astype("f8")), np.polyval([2, 0, 1], a)
a.astype(bool), a.astype("f2"), abs(a.clip(0, 9) > 1).astype("u1"), a.copy(), a.flatten()
a.T, c.transpose(1, 2, 0), c.swapaxes(0, -1), np.moveaxis(c, 0, -1), c.mT, np.transpose(c, (0, 2, 1))
a.reshape(-1), c.reshape(len(c), 1, -1), a.T.ravel(), a.reshape(a.shape[::-1], order="F"), a.ravel("F")
! a.reshape(13, -1)
a[None].squeeze(0), np.expand_dims(a, (0, -1)), np.atleast_2d(v), np.broadcast_to(v, (2, *a.shape))
np.broadcast_arrays(a, v), np.meshgrid(v, v[1:]), np.meshgrid(v, a[:, 0], indexing="ij", sparse=True)
np.flip(c), np.fliplr(a), np.flipud(a), np.rot90(a), np.rot90(c, 3, (1, 2)), np.array_split(a, 2, 1)
np.diag(v), np.diag(v, -1), np.diag(a, 1), c.diagonal(-1, 0, 2), np.tril(a), np.triu(c, 1)
sliding_window_view(a, (2, 2)).max((2, 3)), sliding_window_view(c, 2, axis=1)
a[1:, ::-1], a[::2, None, -2::-2], c[..., 1:-1], a[-1], a[0, 0], a[0, 0, ...], a[9:], v[::-3], a[np.int8(0)]
! a[99]
! a[0, 0, 0]
a[:, i], a[0, i], c[:, :, i], c[[0], :, i], c[0, :, i], v[i[:, None]], a[[0, -1], [[0], [0]]], v[i[0]]
a[:, np.arange(len(v)) % 2 == 0], a[np.ones(a.shape, bool)], a[None, :, i], v[[]]
! v[i + 99]
! v[v / 2]
np.take(a, i), a.take(i, 1), np.take(v, i * 3, mode="wrap"), np.take(v, i * 3, mode="clip")
np.take_along_axis(a, np.argsort(b, 1, kind="stable"), 1), np.bincount(abs(i), minlength=18)
np.bincount(abs(i), i / 2, 18)
a[b > 0].sum(), (a[b > 0] * b[b > 0]).sum(), c[c[:, 0, 0] > 0].mean(0), np.any(v[v > 0] > 1)
a[b == b.max()].min()
! a[b < b].max()
np.concatenate([a, b]), np.concatenate((a, v), None), np.stack([a, b, a], -1), np.vstack([a, v])
np.hstack([a, b]), np.column_stack([v, v]), np.dstack([a, b]), np.append(v, 1), np.concatenate(c, 0)
! np.concatenate([a, v])
np.tile(a, 2), np.tile(v, (2, 3)), a.repeat(2, 0), np.repeat(a, 3), np.repeat(v, np.arange(len(v)))
np.roll(a, 1), np.roll(a, -2, 1), np.roll(c, (1, 7), (0, 2)), np.roll(v, 0)
np.pad(a, 1), np.pad(a, ((0, 2), (1, 0)), constant_values=1), np.pad(v, 2, constant_values=(1, 2))
[np.pad(a, (1, n), mode) for mode in ("edge", "reflect", "symmetric", "wrap") for n in (0, 5)]
np.diff(a), np.diff(a, 2, 0), np.diff(a, prepend=0, append=b)
np.gradient(a), np.gradient(v, 0.5), np.trapezoid(a), np.trapezoid(a, v)
np.sort(a), np.sort(c, 0), np.sort(a, None), np.argsort(a, 0, kind="stable"), np.partition(v, 0)[0]
np.median(a), np.median(c, (0, 2), keepdims=True), np.median(a, 1)
np.quantile(a.astype("f4"), 0.3, 1), np.percentile(np.nan_to_num(a / 1, False, 0, 0, 0), [25, 100])
np.searchsorted(np.sort(v), a), np.searchsorted(np.sort(v), a, "right")
np.interp(a, [-1, 0, 2], [3, 1, 2]), np.interp(a, np.arange(len(v)), v > 0, -1, 7)
a @ b.T, a @ v, v @ v, c @ v, b.T.dot(a), np.dot(c, a.T), np.dot(a, 2), np.inner(a, b), np.vdot(a, b)
! a @ np.concatenate([b.T, b.T])
np.outer(v, a), np.tensordot(c, a, (2, 1)), np.tensordot(a, b), np.vecdot(a, v), np.kron(a, v)
np.einsum("ij,kj,j->ik", a, b, v), np.einsum("...i->...", c), np.einsum("ij->ji", a), np.einsum("i,i", v, v)
np.cross(c[0, :, :1].T, np.arange(3)), np.cov(a), np.cov(a, b, rowvar=False, bias=True)
[f(v, [1, 2, 3, 4], mode) for f in (np.convolve, np.correlate) for mode in ("full", "same", "valid")]
np.linspace(a.min(), 9, 4), np.linspace(0, v, 3, False), np.delete(a, [0, -1], 1), np.delete(a, 1)
np.unravel_index(c.argmax(), c.shape), np.digitize(a, [0, 1, 1.5]), np.digitize(a, [2, 0], True), np.isin(a, v)
np.histogram(a, 4, (-1, 2)), np.histogram(a, [0, 1, 3], weights=np.ones_like(a, "f4"))
np.r_[0, v, 1:3], np.c_[np.ones(len(a)), a], [np.linalg.matrix_power(c[:, :2, :2], n) for n in (0, 3)]
np.zeros_like(a), np.ones_like(a, "f4"), np.full_like(a, 3, shape=(2,)), np.full_like(a, v > 0)
np.shape(a), np.ndim(a), np.size(a), len(a), a.nbytes, isinstance(a, np.ndarray), np.isscalar(a.sum())
np.array([v, v * 2]), np.asarray(a, "f8"), np.array([a.sum(), 1]), np.eye(18)[abs(i)], np.zeros(2) + 1
"""

STATEMENTS = """
a[0] = 1; a[:, ::-2] = b[:, :1] > 0; a[-1, -1] = v[0] > 0; a[None, 1:] = 0
a += b
a[1:] *= 2; b[:, 1:] = b[:, :-1]; r = a
w = a[1:, 1:]; w[...] = 1; r = a.sum(); a[...] = 0; r = r, w + 1
w = a.T; w[0] = 1; b.reshape(-1)[::2] = 0; r = w.copy()
w = a.copy(); w[0] = 1; s = a[0, 0]; a[0] = 0; r = w, s
s = a.sum(); q = s; s += 1; r = s, q
a[0], a[-1] = a[-1].copy(), a[0].copy(); b[0], b[-1] = b[-1], b[0]
a[:, i] = 1; v[i] = i > 0; c[0, :, i] = 1; b[[0], i] += b[0, 0]
np.add.at(v, i, v[0]); np.maximum.at(a, (0, i), a[-1, i])
a[b > 0] = 1; v[v > 0] *= v[0]; c[c[:, 0, 0] > 0] = v > 0
m = b > 0; r = np.zeros_like(a, "f8"); r[m] = np.sqrt(a[m] * 1.0) + b[m]
a.sort(0); v.fill(1); np.fill_diagonal(b, 1); np.copyto(c, c[0], where=v > 0)
np.put_along_axis(a, b.argmax(1, keepdims=True), 1, 1)
r = np.sum(a, 0, out=np.zeros_like(v, "f8")), np.clip(a, a.min(), a.max(), out=a)
r = np.zeros((len(a), 2)); r[:, 0] = a[:, 0]; q = np.ones(len(v)); q += v; r = r, q
! a[0] = np.ones((2, len(v)))
! np.broadcast_to(v, a.shape)[...] = 1
"""


def function_of(statements):
    namespace = {"np": np, "sliding_window_view": sliding_window_view}
    exec(f"def f(a, b, c, v, i): r = None; {statements}; return r", namespace)
    return namespace["f"]


def random_arguments(rng, rows, columns, first=None):
    """With a dtype they are plain: all have it, and hold ordinary values."""
    is_plain, first = first is not None, first or rng.choice(DTYPES)
    dtypes = [first if is_plain or rng.random() < 0.5 else rng.choice(DTYPES) for _ in range(4)]
    shapes = [(rows, columns), (rows, columns), (2, 3, columns), (columns,)]
    special = not is_plain and rng.random() < 0.5
    a, *rest = (random_array(rng, *each, special and each[1][0] == "f") for each in zip(shapes, dtypes))
    return (
        np.asfortranarray(a) if rng.random() < 0.3 and not is_plain else a,
        *rest,
        rng.integers(-columns, columns or 1, 3),
    )


@pytest.mark.parametrize(
    "text", [*EXPRESSIONS.strip().splitlines(), *STATEMENTS.strip().splitlines()], ids=str
)
def test_functions(programs, monkeypatch, text):
    monkeypatch.setattr(versions, "_STATIC_SHAPES", 1)  # so that the second sizes are symbolic
    rng = np.random.default_rng(zlib.crc32(text.encode()))
    code = text.removeprefix("! ")
    function = function_of(f"r = {code}" if text in EXPRESSIONS.splitlines() else code)
    for _ in range(ROUNDS):
        jitted, plain = tilery.jit(function), rng.choice(["f4", "f8", "i4"])
        for *sizes, dtype in [(6, 7, plain), (*rng.integers(7, 12, 2), plain), (*rng.choice(SIZES, 2), None)]:
            arguments = random_arguments(rng, *sizes, dtype)
            note = str([(x.dtype.name, x.shape) for x in arguments])
            is_accepted = assert_agrees(function, *arguments, note=note, jitted=jitted)
            assert dtype is None or is_accepted == (code == text)


@pytest.mark.parametrize("name", formulas.NUMPY)
def test_ufuncs(programs, name):
    ufunc, rng = getattr(np, name), np.random.default_rng(zlib.crc32(name.encode()))
    agreed = 0
    for first in ["f4", "i2", *rng.choice(DTYPES, 2 * ROUNDS)]:
        dtypes = [first, "i2" if name == "ldexp" else first if agreed == 0 else rng.choice(DTYPES)][
            : ufunc.nin
        ]
        arrays = [random_array(rng, 12, dtype, special=True) for dtype in dtypes]
        agreed += assert_agrees(ufunc, *arrays, note=str(arrays))
    assert agreed


def test_special_functions(programs):
    special = pytest.importorskip("scipy.special")
    x = np.linspace(-6, 6, 13)
    assert_agrees(lambda x: [getattr(special, name)(x) for name in formulas.SCIPY_SPECIAL], x)


def test_hypot_of_huge_and_tiny_numbers(programs):
    for dtype in (np.float32, np.float64):
        limits = np.finfo(dtype)
        x = np.array([limits.max / 2, limits.tiny, limits.max**0.5, limits.tiny**0.5, 1], dtype)
        np.testing.assert_allclose(
            tilery.jit(np.hypot)(x[:, None], x), np.hypot(x[:, None], x), 4 * limits.eps
        )
