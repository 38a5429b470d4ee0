import numpy as np
import pytest
from helpers.kernels import whole_numbers
from helpers.sums import einsum_text, error_of_einsum

import tilery
from tilery import runtime
from tilery.dialects import linalg, scf
from tilery.schedule import apply_schedule

SIZES = {"m": 13, "n": 37, "k": 50}
PLAN = {
    "order": [0, 1, 2],
    "registers": [3, 8, 1],
    "lanes": 1,
    "threads": [6, 0, 0],
    "cache": [0, 16, 20],
    "packed": [1],
}


def assert_multiplies(text, schedule):
    a, b, c = whole_numbers((13, 50), (50, 37), (13, 37))
    out, f = c.copy(), tilery.compile(text, schedule=schedule).f
    blocks = runtime.live_blocks()
    returned = f(a, b, out)
    assert np.array_equal(out if returned is None else returned, c + a @ b)
    assert returned is None or np.array_equal(out, c)
    del returned
    assert runtime.live_blocks() == blocks


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("kind", ["tensor", "memref"])
def test_the_kernel_exists_as_soon_as_its_step_has_run(kind, dynamic):
    text, schedule = einsum_text("mk,kn->mn", SIZES, "f32", kind=kind, dynamic=dynamic), tilery.Schedule()
    schedule.match("linalg.generic").build_kernel(**PLAN)
    module = tilery.parse(text)
    apply_schedule(module, tilery.parse(str(schedule)))
    assert len(module.walk(scf.Forall)) == 1 and not module.walk(linalg.StructuredOp)
    assert_multiplies(text, schedule)
    assert tilery.check(text, schedule, trials=1)


def test_a_later_step_changes_the_kernel():
    text = einsum_text("mk,kn->mn", {"m": 3, "n": 8, "k": 50}, "f32", kind="memref")
    schedule = tilery.Schedule()
    schedule.match("linalg.generic").build_kernel(order=[0, 1, 2], registers=[3, 8, 1], lanes=1).unroll(5)
    module = tilery.parse(text)
    apply_schedule(module, tilery.parse(str(schedule)))
    assert str(module).count("arith.mulf") == 5
    assert tilery.check(text, schedule, trials=1)


def test_a_kernel_on_tensors_starts_from_a_fill_that_others_use_too():
    text, schedule = (
        """
    func.func @f(%a: tensor<13x50xf32>, %b: tensor<50x37xf32>, %c: tensor<13x37xf32>) -> (tensor<13x37xf32>, tensor<13x37xf32>) {
      %two = arith.constant 2.0 : f32
      %start = linalg.fill ins(%two : f32) outs(%c : tensor<13x37xf32>) -> tensor<13x37xf32>
      %r = linalg.matmul ins(%a, %b : tensor<13x50xf32>, tensor<50x37xf32>) outs(%start : tensor<13x37xf32>) -> tensor<13x37xf32>
      return %r, %start : tensor<13x37xf32>, tensor<13x37xf32>
    }""",
        tilery.Schedule(),
    )
    schedule.match("linalg.matmul").build_kernel(**PLAN)
    assert tilery.check(text, schedule, trials=1)


def test_a_narrow_kernel_rounds_once():
    sizes, schedule = SIZES | {"k": 3000}, tilery.Schedule()
    schedule.match("linalg.generic").build_kernel(**PLAN)
    f = tilery.compile(einsum_text("mk,kn->mn", sizes, "bf16"), schedule=schedule).f
    assert error_of_einsum(f, "mk,kn->mn", sizes, "bf16", np.random.default_rng(0).random) <= 2**-8


@pytest.mark.parametrize("width", [1, 5, 8])
@pytest.mark.parametrize("dynamic", [False, True])
def test_panels_can_be_packed_by_themselves(dynamic, width):
    text = einsum_text(
        "mk,kn->mn", {name: SIZES[name] for name in "mkn"}, "f32", kind="memref", dynamic=dynamic
    )
    schedule = tilery.Schedule()
    packed = schedule.match("linalg.generic").apply("tilery.pack_panels", input=1, width=width)
    assert_multiplies(text, schedule)
    packed.build_kernel(order=[0, 2, 1], registers=[2, 1, 8], lanes=2, cache=[0, 0, 16])
    assert_multiplies(text, schedule)


@pytest.mark.parametrize(
    ("kind", "step", "reason"),
    [
        (
            "tensor",
            lambda op: op.build_kernel(**PLAN | {"threads": [0, 0, 5]}),
            "gives a reduced loop to the threads",
        ),
        ("tensor", lambda op: op.build_kernel(order=[0, 1, 2], lanes=1), "has been given a plan that is not"),
        ("tensor", lambda op: op.apply("tilery.pack_panels", input=1, width=8), "bufferize it first"),
        ("memref", lambda op: op.apply("tilery.pack_panels", input=2, width=8), "must run along input #2"),
    ],
)
def test_refusals(kind, step, reason):
    schedule = tilery.Schedule()
    step(schedule.match("linalg.generic"))
    with pytest.raises(tilery.Error, match=reason):
        tilery.compile(einsum_text("mk,kn->mn", SIZES, "f32", kind=kind), schedule=schedule)
