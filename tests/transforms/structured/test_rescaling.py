import random

import numpy as np
import pytest
from helpers.attention import Attention, random_attention, spoiled
from helpers.running import assert_preserves, assert_same_results, run
from helpers.scheduling import apply_steps, assert_refused, scheduled

from tilery.dialects import linalg, scf
from tilery.ir import verify

ONE = "(!transform.any_op) -> !transform.any_op"


def match(name):
    return f"%{name} = transform.structured.match attributes {{{name}}} in %root : {ONE}\n"


def step(name, options="", target="maximum"):
    return f"transform.tilery.{name} %{target} {options} : {ONE}\n"


def steps_for(attention, tiling):
    return match("maximum") + (step("defer_division") if attention.divides_first else "") + tiling


def in_turn(attention, size):
    options = f"{{tile_size = {size}, skip_masked}}" if attention.mask else f"{{tile_size = {size}}}"
    return steps_for(attention, step("tile_rescaled_using_for", options))


def in_parts(attention, sizes):
    return steps_for(attention, step("tile_rescaled_using_forall", f"{{tile_sizes = {sizes}}}"))


@pytest.mark.parametrize("seed", range(24))
def test_attention_in_parts_keeps_its_answer_and_its_nans(seed):
    rng = random.Random(seed)
    attention, size = random_attention(rng, 14), rng.randint(2, 5)
    steps = in_turn(attention, size) if seed % 3 else in_parts(attention, [1, 0, rng.randint(0, 5), size])
    module = scheduled(attention.text, steps)
    verify(module)
    arguments = attention.arguments(np.random.default_rng(seed))
    for each in (arguments, spoiled(arguments, rng), spoiled(arguments, rng)):
        assert_same_results(run(module, *each), run(attention.text, *each))


def test_no_op_is_left_that_has_all_the_scores():
    attention = Attention(queries=20, keys=30, divides_first=True)
    module = scheduled(attention.text, in_turn(attention, 6))
    shapes = {result.type.shape for op in module.walk(linalg.StructuredOp) for result in op.results}
    assert (2, 1, 20, 6) in shapes and (2, 1, 20, 30) not in shapes


@pytest.mark.parametrize("divides_first", [False, True])
@pytest.mark.parametrize("is_guarded", [False, True])
def test_no_keys_give_what_the_program_gives(divides_first, is_guarded):
    attention = Attention(keys=0, is_dynamic=True, divides_first=divides_first, is_guarded=is_guarded)
    arguments = attention.arguments(np.random.default_rng(0))
    for steps in (in_turn(attention, 4), in_parts(attention, [0, 0, 0, 4])):
        assert_same_results(
            run(scheduled(attention.text, steps), *arguments), run(attention.text, *arguments)
        )


@pytest.mark.parametrize("mask", ["causal", "flags", "bias"])
@pytest.mark.parametrize("level", ["0xFF800000", "-1.0e4"])
def test_hidden_blocks_are_skipped(mask, level, capfd):
    """The branch that computes a block is made to say so."""
    attention = Attention(queries=4, keys=12, mask=mask, level=level)
    module = scheduled(attention.text, in_turn(attention, 4))
    (loop,) = module.walk(scf.For)
    branch = loop.body.block.terminator.prev
    arguments = attention.arguments(np.random.default_rng(0))
    expected = run(module, *arguments)
    marker = scheduled('func.func @f() { vector.print str "block\\n"\n return }', "").walk()[2]
    branch.else_region.block.insert(marker, branch.else_region.block.first)
    assert_same_results(run(module, *arguments), expected)
    assert capfd.readouterr().out == "block\n"


def test_a_block_with_low_scores_counts_while_the_maximum_is_as_low():
    attention = Attention(queries=4, keys=12, mask="flags", level="-1.0e4")
    *operands, mask = attention.arguments(np.random.default_rng(0))
    mask[0] = False
    result = run(scheduled(attention.text, in_turn(attention, 4)), *operands, mask)
    np.testing.assert_allclose(result[:, 0, 0], operands[2].mean(1), atol=1e-6)


LOGSUMEXP = """
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
func.func @main(%x: tensor<3x11xf32>, %y: tensor<3x11xf32>, %start: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
  %least = arith.constant dense<0xFF800000> : tensor<3xf32>
  %top = linalg.reduce { arith.maximumf } ins(%x : tensor<3x11xf32>) outs(%least : tensor<3xf32>) dimensions = [1] {maximum}
  %early = linalg.negf ins(%top : tensor<3xf32>) outs(%least : tensor<3xf32>) -> tensor<3xf32>
  %total = linalg.generic {indexing_maps = [#all, #all, #row, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x, %y, %top : tensor<3x11xf32>, tensor<3x11xf32>, tensor<3xf32>) outs(%start : tensor<3xf32>) {
  ^bb0(%a: f32, %b: f32, %m: f32, %acc: f32):
    %d = arith.subf %a, %m : f32
    %e = math.exp %d : f32
    %t = arith.mulf %e, %b : f32
    %s = arith.addf %acc, %t : f32
    linalg.yield %s : f32
  } -> tensor<3xf32>
  return %early, %total : tensor<3xf32>, tensor<3xf32>
}"""


@pytest.mark.parametrize(
    "tiling",
    [
        step("tile_rescaled_using_for", "{tile_size = 4}"),
        step("tile_rescaled_using_forall", "{tile_sizes = [2, 4]}"),
    ],
)
def test_a_sum_may_have_an_init_and_the_maximum_other_users(tiling):
    module = assert_preserves(LOGSUMEXP, lambda module: apply_steps(module, match("maximum") + tiling))
    assert len(module.walk(scf.Loop)) == 1


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("subf %a, %m", "subf %b, %m", "no op sums the exponentials"),
        ("mulf %e, %b", "mulf %e, %e", "no op sums the exponentials"),
        ("mulf %e, %b", "mulf %e, %m", "no op sums the exponentials"),
        ("mulf %e, %b", "addf %e, %b", "no op sums the exponentials"),
        ("mulf %e, %b", "divf %e, %b", "no op sums the exponentials"),
        ("arith.maximumf", "arith.minimumf", "doesn't take a maximum"),
    ],
)
def test_a_sum_that_no_factor_rescales_is_refused(old, new, reason):
    steps = match("maximum") + step("tile_rescaled_using_for", "{tile_size = 4}")
    assert_refused(LOGSUMEXP.replace(old, new), steps, reason)


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        (step("defer_division"), "after they are divided"),
        (step("tile_rescaled_using_for", "{tile_size = 4, skip_masked}"), "no mask"),
        (step("tile_rescaled_using_forall", "{tile_sizes = [1]}"), "there would be no parts"),
        (step("transpose_result", "{permutation = [1, 0]}"), "has 3 dimensions"),
    ],
)
def test_a_step_with_nothing_to_work_on_is_refused(steps, reason):
    assert_refused(Attention().text, match("maximum") + steps, reason)


@pytest.mark.parametrize("name", ["products", "weights", "sums", "result"])
@pytest.mark.parametrize("is_dynamic", [False, True])
def test_a_transposed_result_keeps_the_answer(name, is_dynamic):
    attention = Attention(is_dynamic=is_dynamic)
    steps = match(name) + step("transpose_result", "{permutation = [0, 3, 1, 2]}", name)
    arguments = attention.arguments(np.random.default_rng(0))
    module = assert_preserves(attention.text, lambda module: apply_steps(module, steps), args=arguments)
    (op,) = (op for op in module.walk(linalg.Generic) if name in op.attrs)
    assert op.init_maps[0].positions == (0, 3, 1, 2)


def test_a_copy_of_an_input_takes_over_its_widening():
    attention = Attention(element="bf16")
    steps = match("products") + (
        "transform.tilery.copy_input %products {input = 0, permutation = [0, 3, 1, 2]}"
        " : (!transform.any_op) -> (!transform.any_op, !transform.any_op)"
    )
    arguments = attention.arguments(np.random.default_rng(0))
    module = assert_preserves(attention.text, lambda module: apply_steps(module, steps), args=arguments)
    (op,) = (op for op in module.walk(linalg.Generic) if "products" in op.attrs)
    assert str(op.inputs[0].type) == "tensor<2x8x1x20xf32>"
