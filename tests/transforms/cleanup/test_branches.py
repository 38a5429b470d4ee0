"""The levels of `--canonicalize=region-simplify`, and its other options."""

import random

import pytest
from helpers.running import assert_preserves
from helpers.text import op_names

from tilery.dialects import func
from tilery.dialects.reader import read_module
from tilery.ir import Error, verify
from tilery.passes.cleanup import canonicalize
from tilery.transforms.cleanup.branches import REGION_SIMPLIFICATIONS

LOOP = """func.func @f(%a: i32, %b: i32) -> i32 {
  cf.br ^loop(%a, %b, %b : i32, i32, i32)
^loop(%x: i32, %dead: i32, %same: i32):
  %n = arith.muli %dead, %x : i32
  %y = arith.addi %x, %same : i32
  %again = arith.cmpi slt, %y, %b : i32
  cf.cond_br %again, ^loop(%y, %n, %b : i32, i32, i32), ^exit
^exit:
  return %y : i32
^unreachable:
  return %a : i32
}"""

TWINS = """func.func @f(%c: i1, %a: i32, %b: i32) -> i32 {
  cf.cond_br %c, ^left, ^right
^left:
  %l = arith.muli %a, %a : i32
  return %l : i32
^right:
  %r = arith.muli %b, %b : i32
  return %r : i32
}"""


def blocks_of(module):
    return module.walk(func.Func)[0].body.blocks


def simplified(text, level, args):
    return assert_preserves(
        text, lambda module: canonicalize(module, region_simplify=level, test_convergence=True), args=args
    )


@pytest.mark.parametrize(("level", "arguments"), [("disabled", 3), ("normal", 2), ("aggressive", 1)])
def test_each_level_drops_more_arguments(level, arguments):
    module = simplified(LOOP, level, [-20, 3])
    assert [len(block.args) for block in blocks_of(module)] == [2, arguments, 0]
    assert ("arith.muli" in op_names(module)) == (level == "disabled")


@pytest.mark.parametrize("condition", [False, True])
def test_only_the_aggressive_level_merges_blocks(condition):
    assert len(blocks_of(simplified(TWINS, "normal", [condition, 2, 3]))) == 3
    assert op_names(simplified(TWINS, "aggressive", [condition, 2, 3])) == ["arith.select", "arith.muli"]


def test_a_block_that_an_unknown_op_branches_to_keeps_its_arguments():
    text = """func.func @f(%c: i1, %a: i32) {
      %b = arith.addi %a, %a : i32
      cf.cond_br %c, ^end(%b : i32), ^other
    ^other:
      "foreign.jump"(%a)[^end] : (i32) -> ()
    ^end(%unused: i32):
      return
    }"""
    module = read_module(text, allow_unregistered=True)
    canonicalize(module, region_simplify="aggressive")
    verify(module)
    assert str(module) == str(read_module(text, allow_unregistered=True))


def random_graph(rng):
    """Few kinds of block, so that some are equal. A step counter ends the loops."""
    count = rng.randint(2, 7)

    def edge(target, values):
        return (
            f"^b{target}(%fuel{values[0]}, {rng.choice(values[1:])}, {rng.choice(values[1:])} : i8, i8, i8)"
        )

    lines = ["func.func @f(%x: i8, %y: i8) -> i8 {", "%one = arith.constant 1 : i8"]
    lines += ["%fuel = arith.constant 9 : i8", f"cf.br {edge(0, ['', '%x', '%y'])}"]
    for i in range(count):
        lines.append(f"^b{i}(%f{i}: i8, %p{i}: i8, %q{i}: i8):")
        outside = ["%x", "%y", "%one", *(["%v0"] if i else [])]
        lines.append(
            f"%v{i} = arith.{rng.choice(['subi', 'subi', 'xori'])} %p{i}, {rng.choice(outside)} : i8"
        )
        lines.append(f"%fuel{i} = arith.subi %f{i}, %one : i8")
        values, later = [i, f"%v{i}", rng.choice([f"%q{i}", *outside])], range(i + 1, count)
        kind = rng.choice(["return", "jump", "loop", "branch", "switch"] if i else ["branch"])
        edges = [edge(rng.choice(later), values) for _ in range(3)] if later else []
        if kind == "return" or not later:
            lines.append(f"return {rng.choice(values[1:])} : i8")
        elif kind == "jump":
            lines.append(f"cf.br {edges[0]}")
        elif kind == "switch":
            lines.append(f"cf.switch %v{i} : i8, [default: {edges[0]}, 0: {edges[1]}, 1: {edges[2]}]")
        else:
            tested, target = (
                (f"%f{i}", edge(rng.randint(0, i), values)) if kind == "loop" else ("%x", edges[1])
            )
            lines.append(
                f"%c{i} = arith.cmpi sgt, {tested}, %one : i8\ncf.cond_br %c{i}, {target}, {edges[0]}"
            )
    return "\n".join([*lines, "}"])


@pytest.mark.parametrize("level", REGION_SIMPLIFICATIONS)
def test_random_graphs_compute_the_same(level):
    for seed in range(25):
        rng = random.Random(seed)
        simplified(random_graph(rng), level, [rng.randint(-1, 4), rng.randint(-1, 4)])


def test_bottom_up_folds_the_last_op_first():
    text = """func.func @f(%x: i32) -> i32 {
      %a = arith.constant 2 : i32
      %b = arith.constant 3 : i32
      %y = arith.addi %x, %a : i32
      %z = arith.addi %y, %b : i32
      %r = arith.subi %z, %b : i32
      return %r : i32
    }"""
    for top_down, line in ((True, 6), (False, 4)):
        module = assert_preserves(text, lambda module: canonicalize(module, top_down=top_down))  # noqa: B023
        assert op_names(module) == ["arith.constant", "arith.addi"]
        assert blocks_of(module)[0].terminator.operands[0].op.loc.line == line


@pytest.mark.parametrize(("iterations", "blocks"), [(0, 4), (1, 3), (-1, 3)])
def test_iterations_are_bounded(iterations, blocks):
    module = read_module(LOOP)
    canonicalize(module, max_iterations=iterations)
    assert len(blocks_of(module)) == blocks


def test_an_unknown_level_is_refused():
    with pytest.raises(Error, match="one of disabled, normal, aggressive, not 'false'"):
        canonicalize(read_module(LOOP), region_simplify="false")
