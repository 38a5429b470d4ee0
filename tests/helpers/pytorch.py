"""Runs functions through torch.compile, and compares them with eager mode."""

import warnings
from contextlib import contextmanager

import pytest

from helpers.optional import optional_package
from tilery import api

torch = optional_package("torch")


@pytest.fixture
def fresh_dynamo():
    torch._dynamo.reset()
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture
def programs(monkeypatch):
    """The source of each program that is compiled."""
    sources, compile = [], api.compile
    monkeypatch.setattr(
        api, "compile", lambda source, **options: sources.append(source) or compile(source, **options)
    )
    return sources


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
