"""Runs IR in the reference interpreter, and compares what it computes."""

import numpy as np

from tilery import interpreter
from tilery.arrays import random
from tilery.arrays.dtypes import float_info, is_float
from tilery.arrays.functions import defined_functions
from tilery.dialects.reader import read_module
from tilery.ir import verify


def _module(source):
    return read_module(source) if isinstance(source, str) else source


def _entry(module, entry):
    """The function named, or else @main, or else the first public one."""
    functions = defined_functions(module)
    default = next((f for f in functions.values() if f.is_public), next(iter(functions.values())))
    return functions[entry] if entry else functions.get("main", default)


def run(source, *args, entry=None, **options):
    """Interprets a module or its text. `options` are those of `interpreter.Options`."""
    module = _module(source)
    return interpreter.load(module, interpreter.Options(**options))[_entry(module, entry).sym_name](*args)


def random_arguments(source, seed=0, entry=None, **options):
    """Seeded arguments. `options` are `flavour` and `sizes`, as in `tilery.arrays.random`."""
    return random.random_arguments(_entry(_module(source), entry), seed, **options)


def assert_same_results(actual, expected):
    """Integers must be equal, and floats as close as another order of summing leaves them."""
    if isinstance(expected, tuple | list):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected):
            assert_same_results(*pair)
        return
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if not is_float(expected.dtype):
        np.testing.assert_array_equal(actual, expected)
        return
    eps = float(float_info(expected.dtype).eps)
    tolerance, expected = min(256 * eps, 0.03), expected.astype(np.float64)
    scale = np.abs(expected[np.isfinite(expected)])
    atol = tolerance * max(np.median(scale) if scale.size else 0, 0.1)
    np.testing.assert_allclose(actual.astype(np.float64), expected, rtol=tolerance, atol=atol)


def outcome(source, args, entry=None, **options):
    """The results of a call on copies of the arguments, followed by those copies, as the call left them."""
    copies = [arg.copy() if isinstance(arg, np.ndarray) else arg for arg in args]
    results = run(source, *copies, entry=entry, **options)
    return (*(results if isinstance(results, tuple) else () if results is None else (results,)), *copies)


def assert_preserves(text, change, *, entry=None, seeds=(0, 1), args=None, **options):
    """Applies `change(module)` and returns the module, once it verifies and computes what it did before.

    The inputs are `args`, or else seeded ones (`options` go to `random_arguments`). Where the original's
    results don't depend on undefined values, those of the changed module must not either.
    """
    original, module = read_module(text), read_module(text)
    change(module)
    verify(module)
    entry = _entry(original, entry).sym_name
    for inputs in (
        [args] if args is not None else [random_arguments(original, s, entry, **options) for s in seeds]
    ):
        expected = outcome(original, inputs, entry)
        assert_same_results(outcome(module, inputs, entry), expected)
        for pattern in (1, 2):
            if _identical(outcome(original, inputs, entry, undefined=pattern), expected):
                assert_same_results(outcome(module, inputs, entry, undefined=pattern), expected)
    return module


def _identical(first, second):
    return all(np.asarray(a).tobytes() == np.asarray(b).tobytes() for a, b in zip(first, second))
