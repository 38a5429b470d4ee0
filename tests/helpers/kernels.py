"""Compiles for a chosen target and number of threads, whatever the host's."""

from dataclasses import replace

import numpy as np

import tilery
from tilery import runtime
from tilery.driver import compiler
from tilery.driver.options import Options


def compile_like(text, target=None, threads=4, **options):
    """Plans as for `target` and `threads`, and runs here."""
    host = runtime.host_target()
    planned = replace(target or host, triple=host.triple, cpu=host.cpu, features=host.features)
    settings = Options(planned, threads, **options)
    generated = compiler.lower(tilery.parse(text), settings)
    return compiler.load(generated, settings)


def automatic_schedule(text, target=None, threads=4, **options):
    settings = Options(target or runtime.host_target(), threads, **options)
    return str(compiler.whole_schedule(tilery.parse(text), settings))


def whole_numbers(*shapes, dtype=np.float32):
    """Small enough that their sums are exact in any order."""
    random = np.random.default_rng(0)
    return [random.integers(-3, 4, shape).astype(dtype) for shape in shapes]
