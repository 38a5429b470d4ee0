import itertools
import random

import numpy as np
import pytest
from helpers.running import assert_preserves, run
from helpers.scheduling import apply_steps, assert_refused, scheduled
from helpers.text import op_names

from tilery.dialects import affine, scf
from tilery.dialects.reader import read_module
from tilery.ir import Error

ANY, FOR = "!transform.any_op", '!transform.op<"scf.for">'


def match(name, attribute="it", type=ANY):
    return f"%{name} = transform.structured.match attributes {{{attribute}}} in %root : ({ANY}) -> {type}\n"


def peel(options=""):
    return match("l", type=FOR) + f"%a, %b = transform.loop.peel %l {options} : ({FOR}) -> ({ANY}, {ANY})"


def unroll(factor, step="unroll"):
    return match("l") + f"transform.loop.{step} %l {{factor = {factor}}} : {ANY}"


def convert(step, count=1, options=""):
    return (
        match("l")
        + f"%r:{count} = transform.loop.{step} %l {options} : ({ANY}) -> ({', '.join([ANY] * count)})"
    )


FUSE = (
    match("l")
    + match("s", "other")
    + f"%f = transform.loop.fuse_sibling %l into %s : ({ANY}, {ANY}) -> {ANY}"
)


def preserved(text, steps, *args):
    return assert_preserves(text, lambda module: apply_steps(module, steps), args=list(args))


def hashing(bounds, type="index", unsigned=""):
    """A loop whose result depends on each induction value and on their order. None is an argument."""
    names = [f"%p{i}" if bound is None else f"%c{i}" for i, bound in enumerate(bounds)]
    constants = "".join(f"%c{i} = arith.constant {b or 0} : {type}\n" for i, b in enumerate(bounds))
    return f"""func.func @f(%p0: {type}, %p1: {type}, %p2: {type}) -> {type} {{
      {constants} %k = arith.constant 31 : {type}
      %r = scf.for {unsigned} %i = {names[0]} to {names[1]} step {names[2]} iter_args(%a = %k) -> {type} : {type} {{
        %m = arith.muli %a, %k : {type}
        %s = arith.addi %m, %i : {type}
        scf.yield %s : {type}
      }} {{it}}
      return %r : {type}
    }}"""


@pytest.mark.parametrize(("type", "unsigned"), [("index", ""), ("i32", ""), ("i32", "unsigned")])
def test_peeling_and_unrolling_keep_the_iterations(type, unsigned):
    rng = random.Random(type + unsigned)
    for _ in range(25):
        values = [
            rng.randint(0 if unsigned else -9, 9),
            rng.randint(0 if unsigned else -9, 30),
            rng.randint(1, 5),
        ]
        bounds = [rng.choice([value, None]) for value in values]
        steps = [peel(), peel("{peel_front = true}")][: 2 if None in bounds[:2] else 1]
        steps += [unroll(rng.randint(1, 5))] if type == "index" or bounds[2] else []
        for step in steps:
            preserved(hashing(bounds, type, unsigned), step, *values)


def test_a_full_unroll_leaves_no_loop():
    assert op_names(preserved(hashing([1, 9, 3]), unroll(7), 0, 0, 0)).count("arith.muli") == 3


TILES = """func.func @f(%lb: index, %n: index, %step: index) -> index {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %r = scf.for %i = %lb to %n step STEP iter_args(%a = %c0) -> index {
    %t = scf.for %j = %c0 to %c8 step %c8 iter_args(%b = %a) -> index {
      %m = affine.min affine_map<(i)[n, s] -> (s, n - i)>(%i)[%n, STEP]
      %s = arith.addi %b, %m : index
      scf.yield %s : index
    }
    scf.yield %t : index
  } {it}
  return %r : index
}"""


@pytest.mark.parametrize("step", ["%c8", "%step"])
@pytest.mark.parametrize(("lower", "upper"), [(0, 21), (3, 19), (9, 2)])
def test_the_peeled_loop_has_full_tiles(step, lower, upper):
    text = TILES.replace("STEP", step)
    assert not preserved(text, peel(), lower, upper, 5).walk(scf.For)[0].walk(affine.Min)


def test_a_divisible_loop_is_left_or_refused():
    assert len(scheduled(hashing([0, 12, 4]), peel()).walk(scf.For)) == 1
    assert_refused(hashing([0, 12, 4]), peel("{fail_if_already_divisible = true}"), "divides the range")


def test_unrolling_refuses_what_is_too_large():
    assert_refused(hashing([0, None, 1]), unroll(10**9), "more than")
    assert_refused(hashing([0, None, 50], "i8"), unroll(3), "may not fit in i8")


def nest(store="%i, %j"):
    return f"""func.func @f(%m: memref<9x9xindex>, %n: index) {{
      affine.for %i = 1 to %n {{
        affine.for %j = 2 to 8 step 2 {{
          %v = affine.load %m[%i, %j] : memref<9x9xindex>
          %s = arith.addi %v, %i : index
          affine.store %s, %m[{store}] : memref<9x9xindex>
        }}
      }} {{it}}
      return
    }}"""


@pytest.mark.parametrize("n", [-2, 3, 8])
@pytest.mark.parametrize(
    ("steps", "loops"), [(unroll(3, "unroll_and_jam"), 4), (convert("coalesce"), 1), (unroll(3), 6)]
)
def test_nests(steps, loops, n):
    assert len(preserved(nest(), steps, np.arange(81).reshape(9, 9), n).walk(scf.For)) == loops


def test_jamming_refuses_dependences():
    preserved(nest("%i + 1, %j"), unroll(2, "unroll_and_jam"), np.arange(81).reshape(9, 9), 8)
    assert_refused(nest("%i + 1, %j - 2"), unroll(2, "unroll_and_jam"), "same memory")
    assert_refused(TILES.replace("STEP", "%c8"), unroll(2, "unroll_and_jam"), "previous iteration")


def test_coalescing_carries_values():
    assert len(preserved(TILES.replace("STEP", "%step"), convert("coalesce"), -4, 21, 3).walk(scf.For)) == 1
    assert_refused(hashing([0, 9, 1]), convert("coalesce"), "perfect nest")


@pytest.mark.parametrize("unsigned", ["", "unsigned"])
def test_coalescing_loops_that_count_in_narrow_integers(unsigned):
    text = f"""func.func @f(%low: i8, %high: i8, %step: i8, %n: i32) -> i32 {{
      %k = arith.constant 31 : i32
      %r = scf.for {unsigned} %i = %low to %high step %step iter_args(%a = %k) -> i32 : i8 {{
        %inner = scf.for %j = %k to %n step %k iter_args(%b = %a) -> i32 : i32 {{
          %wide = arith.extsi %i : i8 to i32
          %scaled = arith.muli %b, %j : i32
          %sum = arith.addi %scaled, %wide : i32
          scf.yield %sum : i32
        }}
        scf.yield %inner : i32
      }} {{it}}
      return %r : i32
    }}"""
    for args in [(-128, 127, 50, 100), (100, -3, 60, 70), (5, 5, 1, 99), (0, 9, 2, -7), (-9, -1, 3, 64)]:
        assert len(preserved(text, convert("coalesce"), *args).walk(scf.For)) == 1


def test_a_handle_type_can_keep_a_coalesced_loop_affine():
    steps = match("l") + f'%r = transform.loop.coalesce %l : ({ANY}) -> !transform.op<"affine.for">'
    module = preserved(nest(), steps, np.arange(81).reshape(9, 9), 8)
    assert (len(module.walk(affine.For)), len(module.walk(scf.For))) == (1, 0)


def siblings(index):
    return f"""func.func @f(%m: memref<9xindex>) -> index {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c8 = arith.constant 8 : index
      scf.for %i = %c0 to %c8 step %c1 {{ memref.store %i, %m[%i] : memref<9xindex> }} {{other}}
      %r = scf.for %i = %c0 to %c8 step %c1 iter_args(%a = %c0) -> index {{
        %next = arith.addi %i, %c1 : index
        %v = memref.load %m[{index}] : memref<9xindex>
        %s = arith.addi %a, %v : index
        scf.yield %s : index
      }} {{it}}
      return %r : index
    }}"""


def test_sibling_fusion_checks_memory():
    assert len(preserved(siblings("%i"), FUSE, np.full(9, 100)).walk(scf.For)) == 1
    assert_refused(siblings("%next"), FUSE, "same memory")
    assert_refused(siblings("%i").replace("%c8 step %c1 iter", "%c1 step %c1 iter"), FUSE, "same bounds")


def forall(result, init, attribute):
    return f"""{result} = scf.forall (%i, %j) = (1, 0) to (4, %n) step (2, 1) shared_outs(%o = {init}) -> tensor<4x4xindex> {{
      %e = tensor.from_elements %j : tensor<1x1xindex>
      scf.forall.in_parallel {{
        tensor.parallel_insert_slice %e into %o[%i, %j] [1, 1] [1, 1] : tensor<1x1xindex> into tensor<4x4xindex>
      }}
    }} {{{attribute}}}"""


FORALLS = f"""func.func @f(%t: tensor<4x4xindex>, %u: tensor<4x4xindex>, %n: index) -> (tensor<4x4xindex>, tensor<4x4xindex>) {{
  {forall("%x", "%t", "it")} {forall("%y", "%u", "other")}
  return %x, %y : tensor<4x4xindex>, tensor<4x4xindex>
}}"""


@pytest.mark.parametrize(
    ("steps", "name", "count"),
    [
        (FUSE, "scf.forall", 1),
        (convert("forall_to_for", 2), "scf.for", 2),
        (convert("outline", 2, '{func_name = "f"}'), "func.call", 1),
    ],
)
def test_foralls_with_shared_outputs(steps, name, count):
    module = assert_preserves(
        FORALLS, lambda m: apply_steps(m, steps), args=[np.full((4, 4), 7), np.full((4, 4), 9), 3]
    )
    assert op_names(module).count(name) == count


def test_forall_refusals():
    assert_refused(FORALLS, convert("forall_to_parallel"), "no shared outputs")
    assert_refused(FORALLS, convert("forall_to_for"), "would give 2 loops")
    assert_refused(FORALLS.replace("%o = %u", "%o = %x"), FUSE, "needs a result of the target")


def test_forall_to_parallel_to_fors():
    text = """func.func @f(%m: memref<3x4xindex>) {
      scf.forall (%i, %j) in (3, 2) { memref.store %j, %m[%i, %j] : memref<3x4xindex> } {it}
      return
    }"""
    steps = (
        convert("forall_to_parallel")
        + f"\n%n = transform.loop.parallel_for_to_nested_fors %r : ({ANY}) -> {ANY}"
    )
    assert len(preserved(text, steps, np.full((3, 4), 5)).walk(scf.For)) == 2


@pytest.mark.parametrize(("upper", "loops"), [(4, 0), (5, 1)])
def test_promotion(upper, loops):
    steps = match("l") + f"transform.loop.promote_if_one_iteration %l : {ANY}"
    assert len(preserved(hashing([1, upper, 3]), steps, 0, 0, 0).walk(scf.For)) == loops


def test_licm_leaves_what_may_fault():
    text = hashing([0, None, 1]).replace(
        "%m = arith.muli %a, %k",
        "%x = arith.subi %p0, %k : index %d = arith.divsi %x, %p2 : index %m = arith.muli %a, %d",
    )
    module = preserved(text, match("l") + f"transform.apply_licm to %l : {ANY}", 1, 0, 0)
    assert op_names(module.walk(scf.For)[0]) == ["scf.for", "arith.divsi", "arith.muli", "arith.addi"]


@pytest.mark.parametrize(("below", "minima"), [(8, 0), (9, 1)])
def test_assumed_bounds_and_branches(below, minima):
    text = """func.func @f(%n: i64, %p: i1) -> index {
      %i = arith.index_cast %n {other} : i64 to index
      %m = affine.min affine_map<()[s0] -> (s0, 7)>()[%i] {it}
      %r = scf.if %p -> index { scf.yield %i : index } else { scf.yield %m : index } {branch}
      return %r : index
    }"""
    steps = f"""{match("l")}{match("s", "other")}{match("b", "branch")}
      transform.affine.simplify_bounded_affine_ops %l with [%s : {ANY}] within [0] and [{below}] : {ANY}
      transform.scf.take_assumed_branch %b take_else_branch : ({ANY}) -> ()"""
    assert op_names(preserved(text, steps, 7, False)) == ["arith.index_cast", *["affine.min"] * minima]


CONSTANTS = "".join(f"%c{i} = arith.constant {i} : index\n" for i in (0, 1, 4, 9))


def on_memory(body):
    return f"func.func @f(%m: memref<9xindex>, %n: index) {{\n{CONSTANTS}{body}\nreturn\n}}"


@pytest.mark.parametrize("steps", [peel(), unroll(2)])
def test_a_step_that_is_an_affine_loops_variable(steps):
    text = on_memory("""affine.for %s = 1 to 4 {
      scf.for %i = %c0 to %c9 step %s { memref.store %s, %m[%i] : memref<9xindex> } {it}
    }""")
    assert len(preserved(text, steps, np.arange(9), 0).walk(scf.For)) == 2


def test_jamming_refuses_a_view_that_moves_with_the_loop():
    view = "memref<5xindex, strided<[1], offset: ?>>"
    text = on_memory(f"""scf.for %i = %c0 to %c4 step %c1 {{
      %offset = arith.subi %c4, %i : index
      %view = memref.subview %m[%offset] [5] [1] : memref<9xindex> to {view}
      scf.for %j = %c0 to %c4 step %c1 {{
        %x = memref.load %view[%i] : {view}
        %y = arith.muli %x, %c4 : index
        %z = arith.addi %y, %i : index
        memref.store %z, %view[%i] : {view}
      }}
    }} {{it}}""")
    assert_refused(text, unroll(2, "unroll_and_jam"), "same memory")


def test_coalescing_faults_on_a_bad_step_only_where_the_nest_did():
    def text(rows):
        return on_memory(f"""scf.for %i = %c0 to {rows} step %c1 {{
          scf.for %j = %c0 to %c4 step %n {{ memref.store %i, %m[%j] : memref<9xindex> }}
        }} {{it}}""")

    for step in (0, -2):
        preserved(text("%n"), convert("coalesce"), np.arange(9), step)
        with pytest.raises(Error, match="not positive"):
            run(scheduled(text("%c4"), convert("coalesce")), np.arange(9), step)


def test_a_parallel_loop_cannot_have_a_constant_step_of_zero():
    text = on_memory("scf.forall (%i) = (0) to (4) step (%c0) { } {it}")
    assert_refused(text, convert("forall_to_parallel"), "positive steps")


CHECK = 'cf.assert %p, "too long"'


def checked_siblings(inside, between):
    loop = f"scf.for %i = %c0 to %n step %c1 {{ {inside} %x = tensor.extract %t[%i] : tensor<9xindex> }}"
    return f"""func.func @f(%t: tensor<9xindex>, %n: index) {{
      {CONSTANTS} %p = arith.cmpi sle, %n, %c9 : index
      {loop} {{other}} {between} {loop} {{it}}
      return
    }}"""


def test_fusion_keeps_a_loop_behind_its_check():
    assert_refused(checked_siblings("", CHECK), FUSE, "before this check")


def test_checks_may_change_places_with_each_other():
    assert len(preserved(checked_siblings(CHECK, ""), FUSE, np.arange(9), 5).walk(scf.For)) == 1


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (
            """affine.for %i = 0 to 4 {
              %j = affine.apply affine_map<(d) -> (d + 1)>(%i) {it}
              %k = affine.apply affine_map<(d) -> (d * 2)>(%j)
              affine.store %i, %m[%k] : memref<9xindex>
            }""",
            "an affine op depends on this result",
        ),
        (
            """linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
              outs(%m : memref<9xindex>) {
              ^bb0(%old: index): %i = linalg.index 0 {it} : index linalg.yield %i : index
            }""",
            "can't leave the op that holds it",
        ),
        (
            """%cell = scf.execute_region -> memref<index> {
              %a = memref.alloca() : memref<index> scf.yield %a : memref<index>
            } {it}""",
            "stack memory",
        ),
    ],
    ids=["subscript", "linalg.index", "alloca"],
)
def test_outlining_refuses_what_depends_on_its_place(body, reason):
    assert_refused(on_memory(body), convert("outline", 2, '{func_name = "g"}'), reason)


@pytest.mark.parametrize("unsigned", ["", "unsigned"])
@pytest.mark.parametrize(
    "steps", [peel(), peel("{peel_front = true}"), unroll(2)], ids=["peel", "front", "unroll"]
)
def test_ranges_that_reach_the_ends_of_a_narrow_type(steps, unsigned):
    text = hashing([None, None, 50], "i8", unsigned)
    original, module = read_module(text), scheduled(text, steps)
    for lower, upper in itertools.product((-128, -100, -1, 0, 100, 127), repeat=2):
        assert run(module, lower, upper, 0) == run(original, lower, upper, 0)
