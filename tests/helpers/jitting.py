"""Compares `tilery.jit` functions with NumPy."""

import functools
import os
import warnings

import numpy as np

import tilery
from tilery import api

_TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 2e-5, "float64": 1e-12}


def count_programs(monkeypatch, *, interpreted=True):
    """The list of the modules that get built. Interpreting them is quicker, unless TILERY_TEST_COMPILED is set."""
    built, real = [], api.compile

    @functools.wraps(real)
    def build(source, **options):
        built.append(source)
        is_quick = interpreted and not os.environ.get("TILERY_TEST_COMPILED")
        return api.interpret(source) if is_quick else real(source, **options)

    monkeypatch.setattr(api, "compile", build)
    return built


def random_array(rng, shape, dtype, special=False):
    """Floats are multiples of a quarter, so that ties occur. `special` adds each dtype's awkward values."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    is_integer = dtype.kind in "iu"
    array = np.asarray(rng.integers(0 if dtype.kind == "u" else -9, 10, shape) * (1 if is_integer else 0.25))
    array = array.astype(dtype)
    if special:
        awkward = (
            [np.iinfo(dtype).min, np.iinfo(dtype).max] if is_integer else [np.nan, np.inf, -np.inf, -0.0]
        )
        np.copyto(array, rng.choice(np.array([*awkward, 0, 1], dtype), shape), where=rng.random(shape) < 0.4)
    return array


def assert_same(actual, expected, note=""):
    if isinstance(expected, tuple | list | dict):
        assert type(actual) is type(expected) and len(actual) == len(expected), note
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_same(actual[key], expected[key], note)
        return
    assert isinstance(actual, np.ndarray) == isinstance(expected, np.ndarray), note
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), note
    if tolerance := _TOLERANCES.get(expected.dtype.name):
        np.testing.assert_allclose(
            actual.astype(float), expected.astype(float), tolerance, tolerance, err_msg=note
        )
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=note)


def assert_agrees(function, *arrays, note="", jitted=None):
    """In results, in what becomes of the arguments, and in the kind of exception. False if NumPy raises one."""
    theirs, ours = ([x.copy("K") if isinstance(x, np.ndarray) else x for x in arrays] for _ in range(2))
    jitted = jitted or tilery.jit(function)
    with warnings.catch_warnings(action="ignore"):
        try:
            expected = function(*theirs)
        except (ArithmeticError, IndexError, TypeError, ValueError) as error:
            kind = next(each for each in type(error).__mro__ if each.__module__ == "builtins")
            try:
                jitted(*ours)
            except kind:
                return False
            raise AssertionError(f"{note}: NumPy raises {error!r}") from None
        try:
            actual = jitted(*ours)
        except Exception as error:
            error.add_note(note)
            raise
    assert_same(actual, expected, note)
    assert_same(ours, theirs, note)
    return True
