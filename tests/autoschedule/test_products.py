"""Products in every layout and type, as the automatic scheduler plans them."""

import math
from dataclasses import replace
from functools import partial
from random import Random

import numpy as np
import pytest
from helpers.kernels import automatic_schedule, compile_like
from helpers.products import DOT_PRODUCT_PROCESSORS, Product, with_small_caches

import tilery
from tilery.autoschedule.registers import ranked_tiles
from tilery.autoschedule.variants import another_plan
from tilery.autoschedule.workload import Workload
from tilery.dialects import linalg
from tilery.driver.pipeline import PIPELINE, run_passes
from tilery.passes.context import Context
from tilery.target.catalog import PROCESSORS
from tilery.transforms.structured.kernel import PLAN, Plan


def assert_right(product, target, threads=2):
    result = compile_like(product.text(), target, threads).main(*product.arguments())
    np.testing.assert_array_equal(result, product.expected(), err_msg=str(product))


def planned(product, target, threads=2):
    """The op that multiplies, and its plan."""
    _, op = planned_module(product, target, threads)
    return op, Plan.of(op)


def planned_module(product, target, threads=2):
    module = tilery.parse(product.text())
    passes = PIPELINE[: PIPELINE.index("tilery-auto-schedule") + 1]
    run_passes(module, passes, Context(target=target, threads=threads))
    op = next(op for op in module.walk(linalg.StructuredOp) if op.reduction_dims and len(op.inputs) > 1)
    return module, op


@pytest.mark.parametrize("seed", range(16))
def test_random_products_are_exact(seed):
    random = Random(seed)
    target = with_small_caches(random.choice(DOT_PRODUCT_PROCESSORS))
    assert_right(Product.drawn(random), target, random.choice([1, 2, 5]))


@pytest.mark.parametrize(
    ("processor", "types", "terms"),
    [
        ("znver3", "i8", 2),
        ("znver3", "bf16", 1),
        ("alderlake", "u8 by i8", 4),
        ("icelake-server", "i8", 4),
        ("icelake-server", "i16", 2),
        ("sapphirerapids", "bf16", 2),
        ("neoverse-n1", "u8", 4),
        ("cortex-a72", "i8", 1),
    ],
)
def test_narrow_factors_use_the_dot_products_that_the_processor_has(processor, types, terms):
    product = Product(35, 70, 67, types)
    assert planned(product, PROCESSORS[processor])[1].dot == terms
    assert_right(product, PROCESSORS[processor])


def test_strict_mode_takes_no_dot_products_of_floats():
    text, target = Product(64, 64, 64, "bf16").text(), PROCESSORS["sapphirerapids"]
    assert "dot = 2" in automatic_schedule(text, target)
    assert "dot = 2" not in automatic_schedule(text, target, strict=True)


@pytest.mark.parametrize("right", ["kn", "nk"])
@pytest.mark.parametrize("types", ["f32", "i8 weights", "bf16 weights"])
@pytest.mark.parametrize("rows", [1, 4])
def test_a_weight_that_few_rows_read_is_not_copied(right, types, rows):
    product = Product(rows, 3000, 2000, types, right=right, is_scaled=types != "f32")
    op, plan = planned(product, PROCESSORS["icelake-server"])
    weight = max(op.inputs, key=lambda value: value.type.num_elements)
    assert not plan.packed and not weight.defined_by(linalg.StructuredOp)
    assert weight.type.bits == {"f32": 32, "i8 weights": 8, "bf16 weights": 16}[types]


@pytest.mark.parametrize(
    ("product", "has_it"),
    [
        (Product(3, 100, 200), lambda plan: plan.cache and not plan.packed and plan.threads[0] == 1),
        (Product(40, 128, 64, is_constant=True), lambda plan: plan.prefetched == (1,)),
        (Product(50, 96, 40, "bf16"), lambda plan: plan.converted == (0, 1)),
        (Product(50, 96, 40, has_epilogue=True), lambda plan: plan.epilogue and plan.prefetch_output),
        (Product(16, 32, 2048), lambda plan: plan.packed == (0,) and plan.prefetched == (1,)),
    ],
    ids=["wide rows", "weights", "converted", "epilogue", "rows in one set"],
)
def test_each_kind_of_plan_is_chosen_and_right(product, has_it):
    target = with_small_caches("icelake-server")
    assert has_it(planned(product, target)[1])
    assert_right(product, target)


def test_a_transposed_left_factor_is_packed_too():
    product, target = Product(100, 640, 300, left="km"), PROCESSORS["icelake-server"]
    assert planned(product, target)[1].packed == (0, 1)
    assert_right(product, target)


@pytest.mark.parametrize("seed", range(12))
def test_a_large_product_shares_its_work_evenly_between_many_threads(seed):
    random, threads = Random(seed), 32
    sizes = random.choice(
        [(1, 2000, 2000), (8, 2000, 1500), (60, 60, 90000), (250, 250, 16000), (700, 900, 800)]
    )
    m, n, k = (round(size * random.uniform(0.8, 1.3)) for size in sizes)
    product = Product(m, n, k, left=random.choice(["mk", "km"]), right=random.choice(["kn", "nk"]))
    op, plan = planned(product, PROCESSORS[random.choice(["znver3", "icelake-server"])], threads)
    extents = op.static_loop_sizes
    task = [min(size or extent, extent) for size, extent in zip(plan.threads, extents, strict=True)]
    count = math.prod(-(-extent // size) for size, extent in zip(task, extents))
    busiest = -(-count // threads) * math.prod(task)
    assert busiest * threads <= 1.5 * m * n * k, (product, plan)


@pytest.mark.parametrize("seed", range(6))
def test_the_plans_that_the_tuner_draws_are_exact(seed):
    random = Random(seed)
    product, target = Product.drawn(random, sizes=(9, 20, 37)), PROCESSORS["icelake-server"]
    module, op = planned_module(product, target)
    workload, plan = Workload(op, target, strict=False), Plan.of(op)
    for _ in range(8):
        plan = another_plan(workload, 2, partial(ranked_tiles, workload), plan, random)
    op.attrs[PLAN] = plan.attribute()
    result = tilery.compile(module, auto=False).main(*product.arguments())
    np.testing.assert_array_equal(result, product.expected(), err_msg=f"{product}, {plan}")


def test_a_printed_schedule_replays_the_steps_for_narrow_factors():
    target = PROCESSORS["icelake-server"]
    bytes, scaled = Product(33, 40, 50, "i8"), Product(9, 40, 50, "i8 weights", is_scaled=True)
    for product, step in ((bytes, "offset_factor"), (replace(scaled, right="nk"), "fuse_input")):
        schedule = automatic_schedule(product.text(), target)
        assert step in schedule
        result = tilery.compile(product.text(), schedule=schedule, auto=False).main(*product.arguments())
        np.testing.assert_array_equal(result, product.expected())
