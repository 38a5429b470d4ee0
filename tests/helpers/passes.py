"""Runs passes by name, and compares what a program computes before and after."""

from helpers.running import assert_preserves
from tilery.dialects.reader import read_module
from tilery.passes.context import Context
from tilery.passes.runner import run_items


def _run(module, passes):
    run_items(module, passes, Context(remarks_on_conversions=False))


def after(text, passes):
    module = read_module(text)
    _run(module, passes)
    return module


def assert_passes_preserve(text, passes, **options):
    return assert_preserves(text, lambda module: _run(module, passes), **options)
