"""Compiled code against the interpreter."""

from dataclasses import replace

import numpy as np

import tilery
from helpers.running import assert_same_results, random_arguments
from tilery import runtime
from tilery.driver import compiler
from tilery.driver.options import Options
from tilery.interpreter.comparison import observe
from tilery.target.processor import AVX2, AVX512, NEON

TARGETS = {"avx2": AVX2, "avx512": AVX512, "neon": NEON}


def generated(text, target=None, auto=False, strict=False):
    options = Options(target or runtime.host_target(), 2, auto=auto, strict=strict)
    return compiler.lower(tilery.parse(text), options)


def compiled(text, registers=None, *, optimize=True, **options):
    """`registers` names a target whose vector width the code gets, though it runs on this processor."""
    target = runtime.host_target()
    if registers:
        target = replace(TARGETS[registers], triple=target.triple, cpu=target.cpu, features=target.features)
    code = generated(text, target, **options)
    return compiler.load(code, Options(target, 2), optimize=optimize)


def assert_agrees(text, *argument_lists, entry="f", **options):
    """On each list of arguments, or on seeded ones: the same results, memrefs and printed text."""
    function, reference = compiled(text, **options)[entry], tilery.interpret(text)[entry]
    for arguments in argument_lists or [random_arguments(text, seed, entry) for seed in (0, 1)]:
        assert_same_outcome(function, reference, arguments)


def assert_same_outcome(function, reference, arguments):
    actual, expected = observe(function, arguments), observe(reference, arguments)
    assert actual.keys() == expected.keys()
    for part in expected:
        assert_same_results(actual[part], expected[part])


def error_of(function, *arguments):
    """The Error of a call that must fail, leave its arguments alone and free what it allocated."""
    before, blocks = [np.copy(argument) for argument in arguments], runtime.live_blocks()
    try:
        function(*arguments)
    except tilery.Error as error:
        assert runtime.live_blocks() <= blocks
        assert all(np.array_equal(old, new) for old, new in zip(before, arguments))
        return error
    raise AssertionError("the call didn't fail")
