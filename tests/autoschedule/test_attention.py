import math
import random
from dataclasses import replace

import numpy as np
import pytest
from helpers.attention import Attention, random_attention, spoiled

import tilery
from tilery.analysis.contractions import is_contraction
from tilery.autoschedule import schedule_automatically
from tilery.autoschedule.listing import joined_schedule
from tilery.autoschedule.script import SavedScript
from tilery.dialects import linalg, scf
from tilery.dialects.reader import read_module
from tilery.frontends import tensors as t
from tilery.lowering.guards import insert_guards
from tilery.schedule.entry import apply_schedule
from tilery.target.processor import AVX2, AVX512
from tilery.transforms.sums.policy import require_accurate_sums


def accurate_module(text):
    module = read_module(text)
    require_accurate_sums(module)
    return module


def auto_scheduled(text, threads=2, target=AVX2):
    script = SavedScript(accurate_module(text))
    schedule_automatically(script, target, threads)
    return script


def largest_result(module):
    return max(result.type.num_elements for op in module.walk(linalg.StructuredOp) for result in op.results)


@pytest.mark.parametrize("seed", range(10))
def test_attention_is_right_with_nans_too(seed):
    rng = random.Random(seed)
    attention = random_attention(rng, 400)
    function = tilery.compile(attention.text).main
    arguments = attention.arguments(np.random.default_rng(seed))
    for each in (arguments, spoiled(arguments, rng), spoiled(arguments, rng)):
        np.testing.assert_allclose(function(*each), attention.answer(*each), atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("mask", ["", "causal"])
@pytest.mark.parametrize("divides_first", [False, True])
def test_no_result_grows_with_the_square_of_the_sequence(mask, divides_first):
    attention = Attention(heads=1, queries=8192, keys=8192, depth=64, mask=mask, divides_first=divides_first)
    module = auto_scheduled(attention.text).module
    assert largest_result(module) <= 64 * 64
    assert len(module.walk(scf.If)) == (2 if mask else 0)


@pytest.mark.parametrize(
    "attention",
    [
        Attention(heads=8, queries=1024, keys=1024, depth=64),
        Attention(heads=4, queries=2048, keys=2048, depth=64, mask="causal"),
        Attention(heads=12, queries=1, keys=2048, depth=64),
        Attention(heads=2, group=4, queries=1, keys=8192, depth=64, divides_first=True),
    ],
)
@pytest.mark.parametrize(("threads", "target"), [(32, AVX2), (64, AVX512)])
def test_all_the_products_are_shared_by_many_threads(attention, threads, target):
    module = auto_scheduled(attention.text, threads, target).module
    loop = module.walk(scf.Forall)[0]
    tasks = math.prod(loop.static_trip_counts)
    assert tasks >= threads and math.ceil(tasks / threads) * threads <= 1.34 * tasks
    outside = [op for op in module.walk(linalg.StructuredOp) if not loop.contains(op)]
    assert all(math.prod(op.static_loop_sizes) <= attention.heads * attention.keys * 4 for op in outside)


def test_one_query_on_one_head_is_split_over_its_keys():
    attention = Attention(heads=1, queries=1, keys=5000, depth=32, is_dynamic=False, divides_first=True)
    assert any("tile_rescaled_using_forall" in line for line in auto_scheduled(attention.text).lines)
    arguments = attention.arguments(np.random.default_rng(0))
    result = tilery.compile(attention.text, threads=2).main(*arguments)
    np.testing.assert_allclose(result, attention.answer(*arguments), atol=1e-6)


@pytest.mark.parametrize("changes", [{}, {"queries": 1, "heads": 1, "keys": 4000}, {"is_dynamic": True}])
def test_the_printed_steps_make_the_same_program(changes):
    attention = Attention(queries=200, keys=200, depth=32, mask="causal", divides_first=True, element="bf16")
    text = replace(attention, **changes).text
    script, module = auto_scheduled(text), accurate_module(text)
    apply_schedule(module, joined_schedule(None, script.lines))
    assert str(module.body.block.first) == str(script.module.body.block.first)


def test_strict_mode_keeps_the_order_as_written():
    script = SavedScript(read_module(Attention(queries=300, keys=300, divides_first=True).text))
    schedule_automatically(script, AVX2, 2)
    assert not any("transform.tilery." in line for line in script.lines)


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_the_builders_grouped_heads_store_no_scores(is_dynamic):
    """Its keys and values have sizes of their own, which only a guard finds equal."""
    with t.Function() as function:
        length = None if is_dynamic else 4096
        query, key, value = (function.argument([1, heads, length, 64], t.BF16) for heads in (6, 2, 2))
        result, _ = t.attend(query, key, value, 0.125, is_causal=True)
    module = function.module([result])
    insert_guards(module)
    module = auto_scheduled(str(module)).module
    (keys,) = module.walk(scf.For)
    products = [op for op in module.walk(linalg.StructuredOp) if is_contraction(op)]
    assert len(products) == 2 and all(map(keys.contains, products))
