import numpy as np
import pytest
from helpers.compiling import assert_agrees
from helpers.running import assert_preserves

import tilery
from tilery.dialects import memref
from tilery.driver.pipeline import passes_for, run_passes
from tilery.passes.context import Context
from tilery.transforms.graph.arena import plan_arenas

UNIT = 10_000  # elements of f32: too many for the stack


def program(steps):
    """A step (name, units) makes a buffer and fills it; (name,) adds its elements to %total, and frees it."""
    lines, types = [], {}
    for name, *units in steps:
        if units:
            types[name] = f"memref<{units[0] * UNIT}xf32>"
            lines.append(f"%b{name} = memref.alloc() : {types[name]}")
            lines.append(f"%x{name} = arith.constant {name + 1}.0 : f32")
            lines.append(f"linalg.fill ins(%x{name} : f32) outs(%b{name} : {types[name]})")
        else:
            sums = f"ins(%b{name} : {types[name]}) outs(%total : memref<f32>) dimensions = [0]"
            lines.append(f"linalg.reduce {{ arith.addf }} {sums}")
            lines.append(f"memref.dealloc %b{name} : {types.pop(name)}")
    names, kept = ", ".join(f"%b{name}" for name in types), ", ".join(types.values())
    body = "\n".join([*lines, f"return {names} : {kept}" if types else "return"])
    return f"func.func @f(%total: memref<f32>) -> ({kept}) {{\n{body}\n}}"


def random_steps(seed):
    rng, steps, live = np.random.default_rng(seed), [], []
    for name in range(10):
        steps.append((name, int(rng.integers(1, 7))))
        live.append(name)
        while live and rng.random() < 0.5:
            steps.append((live.pop(rng.integers(len(live))),))
    return steps + [(name,) for name in live]


def units_allocated(module):
    sizes = (
        op.result.type.num_elements * op.result.type.element.bits // 32 for op in module.walk(memref.Alloc)
    )
    return [size // UNIT for size in sizes]


@pytest.mark.parametrize("seed", range(8))
def test_buffers_that_are_alive_together_keep_their_contents_in_little_room(seed):
    steps, live, peak = random_steps(seed), {}, 0
    for name, *units in steps:
        live[name] = sum(units)
        peak = max(peak, sum(live.values()))
    module = assert_preserves(program(steps), plan_arenas, args=[np.zeros((), np.float32)])
    (arena,) = units_allocated(module)
    assert peak <= arena <= 1.3 * peak


def test_a_result_stays_outside():
    text = program([(0, 4), (1, 2), (0,), (2, 3), (1,), (3, 1), (2,)])
    assert units_allocated(assert_preserves(text, plan_arenas, args=[np.zeros((), np.float32)])) == [6, 1]
    assert_agrees(text, [np.zeros((), np.float32)], auto=True)
    module = tilery.parse(text)
    run_passes(module, passes_for(), Context())
    assert units_allocated(module) == [6, 1]


def test_there_is_none_where_the_result_can_take_an_intermediates_block():
    module = tilery.parse(program([(0, 2), (1, 2), (0,), (2, 2), (1,)]))
    plan_arenas(module)
    assert units_allocated(module) == [2, 2, 2]
