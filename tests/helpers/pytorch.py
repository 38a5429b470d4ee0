"""Runs functions through torch.compile, and compares them with eager mode."""

import warnings
from contextlib import contextmanager

from helpers.optional import optional_package

torch = optional_package("torch")


@contextmanager
def tilery_warnings():
    said = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield said
    said += [str(each.message) for each in caught if str(each.message).startswith("tilery")]


@contextmanager
def no_fallback():
    with tilery_warnings() as said:
        yield
    assert not said, said


def compiled(function, **settings):
    return torch.compile(function, backend="tilery", **settings)


def assert_same(got, expected, **tolerances):
    torch.testing.assert_close(got, expected, equal_nan=True, check_stride=True, **tolerances)


def check(function, *calls, tolerance=None, **settings):
    """Each call is a list of arguments."""
    ours = compiled(function, **{"fullgraph": True} | settings)
    with no_fallback():
        for arguments in calls:
            assert_same(ours(*arguments), function(*arguments), rtol=tolerance, atol=tolerance)
