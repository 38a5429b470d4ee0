"""Each TOSA operator on seeded cases. TILERY_TOSA_SEEDS asks for more of them."""

import os
from functools import cache

import numpy as np
import pytest
from helpers.oracle import mlir_opt, needs_mlir
from helpers.running import assert_same_results, run
from helpers.tosa import DRAWERS, Case

import tilery
from tilery.passes.context import Context
from tilery.passes.runner import parse_pass, run_pass

SEEDS = range(int(os.environ.get("TILERY_TOSA_SEEDS", "2")))
PASSES = ["tosa-to-scf", "tosa-to-linalg-named", "tosa-to-linalg", "tosa-to-tensor", "tosa-to-arith"]
SEPARATOR = "\n// -----\n"


def through_mlir(texts, *flags):
    return mlir_opt(SEPARATOR.join(texts), "--split-input-file", *flags).split(SEPARATOR)


@cache
def lowered_by_mlir():
    keys = [(name, seed) for name in DRAWERS for seed in SEEDS]
    passes = f"tosa-optional-decompositions,{','.join(PASSES)}{{include-apply-rescale}}"
    texts = [Case(*key).text for key in keys]
    return dict(zip(keys, through_mlir(texts, f"--pass-pipeline=builtin.module(func.func({passes}))")))


def lowered_by_flags(text):
    module = tilery.parse(text)
    for name in PASSES:
        run_pass(module, parse_pass(name), Context())
    return str(module)


@needs_mlir
@pytest.mark.parametrize("name", DRAWERS)
def test_it_computes_what_mlirs_lowering_does(name):
    for seed in SEEDS:
        case = Case(name, seed)
        expected = tilery.interpret(lowered_by_mlir()[name, seed]).main(*case.args)
        assert_same_results(tilery.interpret(case.text).main(*case.args), expected)


@pytest.mark.parametrize("name", DRAWERS)
def test_the_flags_and_open_sizes_change_no_result(name):
    for seed in SEEDS[1::2]:
        case, dynamic = Case(name, seed), Case(name, seed, is_dynamic=True)
        expected = tilery.interpret(case.text).main(*case.args)
        assert_same_results(tilery.interpret(dynamic.text).main(*case.args), expected)
        assert_same_results(run(lowered_by_flags(case.text), *case.args), expected)


@needs_mlir
def test_mlir_and_tilery_read_what_the_other_prints():
    texts = [Case(name, 0).text for name in DRAWERS]
    ours = [str(tilery.parse(text)) for text in texts]
    assert through_mlir(ours) == through_mlir(texts)
    assert [str(tilery.parse(text)) for text in through_mlir(texts, "--mlir-print-op-generic")] == ours
    assert not any("tosa" in text for text in through_mlir(map(lowered_by_flags, texts)))


def test_compiled_code_agrees_with_the_interpreter():
    names = np.random.default_rng(0).permutation(list(DRAWERS))[: 3 * len(SEEDS) ** 2]
    for seed, name in enumerate(names):
        case = Case(name, seed, is_dynamic=seed % 3 == 0)
        expected = tilery.interpret(case.text).main(*case.args)
        assert_same_results(tilery.compile(case.text).main(*case.args), expected)
