import itertools
import random
from functools import partial

import numpy as np
import pytest
from helpers.oracle import SHARED, filecheck, mlir_opt, needs_mlir, needs_shared
from helpers.running import assert_preserves
from helpers.scheduling import apply_steps, assert_refused
from helpers.structured import generic, random_program, refusal_of, share_applied, transformed

from tilery.dialects import linalg
from tilery.dialects.reader import read_module
from tilery.ir import Refusal
from tilery.schedule import apply_schedule
from tilery.transforms.split_reduction import split_reduction, split_reductions

MODES = [{}, {"inner_parallel": True}, {"scaling": True}]
MATMUL = """func.func @f(%a: tensor<3x12xf32>, %b: tensor<12x5xf32>, %c: tensor<3x5xf32>) -> tensor<3x5xf32> {
  %0 = linalg.matmul ins(%a, %b : tensor<3x12xf32>, tensor<12x5xf32>) outs(%c : tensor<3x5xf32>) -> tensor<3x5xf32>
  return %0 : tensor<3x5xf32>
}"""


def splitting(factor, **options):
    return partial(split_reduction, factor=factor, **options)


def row_reduction(body, element="f32", size=12):
    return generic("ik", [("i, k", f"3x{size}x{element}")], [("i", f"3x{element}")], body, "k")


@pytest.mark.parametrize(
    ("options", "inputs", "shape"),
    [
        ({"position": 0}, [(3, 4, 3), (4, 3, 5)], (4, 3, 5)),
        ({"position": 1}, [(3, 4, 3), (4, 3, 5)], (3, 4, 5)),
        ({"position": 2, "inner_parallel": True}, [(3, 3, 4), (3, 4, 5)], (3, 5, 4)),
        ({"position": 1, "scaling": True}, [(3, 12), (12, 5), (3, 4)], (3, 3, 5)),
    ],
)
def test_shapes_of_the_partial_op(options, inputs, shape):
    _, split = transformed(MATMUL, splitting(4, **options))
    assert [value.type.shape for value in split.partial.inputs] == inputs
    assert split.partial.result.type.shape == shape
    assert split.partial.inits == (split.fills[0].result,)
    assert split.combines[0].inputs == split.partial.results
    assert split.tail is None


def test_use_alloc():
    _, split = transformed(MATMUL, splitting(2, use_alloc=True))
    assert split.inits[0].name == "bufferization.alloc_tensor"


def test_a_tail_takes_what_the_factor_leaves():
    _, split = transformed(MATMUL, splitting(5))
    assert split.tail.name == "linalg.matmul"
    assert split.tail.static_loop_sizes == [3, 5, 2]


@pytest.mark.parametrize("seed", range(4))
def test_random_programs(seed):
    rng = random.Random(seed)

    def case():
        program = random_program(rng)
        position = rng.randint(0, len(program.loops) - len(program.reductions))
        return program, splitting(rng.randint(2, 4), position=position, **rng.choice(MODES))

    assert share_applied(case() for _ in range(20)) == 1


@pytest.mark.parametrize("combiner", ["addf", "subf", "mulf", "maximumf", "minimumf", "maxnumf", "minnumf"])
def test_float_combiners_keep_nans_and_infinities(combiner):
    text = row_reduction(f"%y0 = arith.{combiner} %a0, %x0 : f32", size=4)
    for special in (np.nan, np.inf, -np.inf):
        rows = np.array([[special] * 4, [-1, -2, special, -3], [1, 2, 3, 4]], np.float32)
        transformed(text, splitting(2), args=[rows, np.array([special, -5, 7], np.float32)])


@pytest.mark.parametrize(
    "body",
    [
        "%y0 = math.fma %x0, %x0, %a0 : f32",
        "%s = arith.addf %a0, %x0 : f32\n%q = arith.mulf %x0, %x0 : f32\n%y0 = arith.subf %s, %q : f32",
        "%z = arith.constant 0.0 : f32\n%c = arith.cmpf ogt, %x0, %z : f32\n"
        "%s = arith.addf %a0, %x0 : f32\n%y0 = arith.select %c, %s, %a0 : f32",
        "%c = arith.cmpf olt, %a0, %x0 : f32\n%y0 = arith.select %c, %x0, %a0 : f32",
    ],
)
def test_accumulations_of_several_ops(body):
    transformed(row_reduction(body), splitting(3))


def test_overflow_flags_are_dropped():
    text = row_reduction("%y0 = arith.addi %a0, %x0 overflow<nsw> : i8", "i8", size=6)
    args = [np.array([[90, -90, 80, -80, 70, -70]] * 3, np.int8), np.zeros(3, np.int8)]
    module, _ = transformed(text, splitting(2, inner_parallel=True), args=args)
    assert "nsw" not in str(module)


def arg_reduction(element, decision, size="7"):
    body = f"%k = linalg.index 1 : index\n%n = arith.index_cast %k : index to i32\n{decision}"
    return generic(
        "ik", [("i, k", f"?x{size}x{element}")], [("i", f"?x{element}"), ("i", "?xi32")], body, "k"
    )


def selections():
    take = "%y0 = arith.select %c, %x0, %a0 : {0}\n%y1 = arith.select %c, %n, %a1 : i32"
    keep = "%y0 = arith.select %c, %a0, %x0 : {0}\n%y1 = arith.select %c, %a1, %n : i32"
    for predicate in ("ogt", "ole", "ugt", "uge"):
        yield "f32", f"%c = arith.cmpf {predicate}, %x0, %a0 : f32\n{take.format('f32')}"
    yield "f32", f"%c = arith.cmpf oge, %a0, %x0 : f32\n{keep.format('f32')}"
    for predicate in ("slt", "sge", "ugt"):
        yield "i32", f"%c = arith.cmpi {predicate}, %x0, %a0 : i32\n{take.format('i32')}"
    index = "%y1 = arith.select %c, %n, %a1 : i32"
    yield "f32", f"%y0 = arith.maximumf %x0, %a0 : f32\n%c = arith.cmpf ogt, %x0, %a0 : f32\n{index}"
    yield "i32", f"%y0 = arith.minsi %x0, %a0 : i32\n%c = arith.cmpi sgt, %a0, %x0 : i32\n{index}"
    tie = (
        "%e = arith.cmpf oeq, %x0, %a0 : f32\n%l = arith.cmpi slt, %n, %a1 : i32\n%t = arith.andi %e, %l : i1"
    )
    yield (
        "f32",
        f"%g = arith.cmpf ogt, %x0, %a0 : f32\n{tie}\n%c = arith.ori %g, %t : i1\n{take.format('f32')}",
    )
    for key in ("select %g, %x0, %a0", "maximumf %x0, %a0"):
        decision = f"%g = arith.cmpf ogt, %x0, %a0 : f32\n{tie}\n%c = arith.ori %g, %t : i1"
        yield "f32", f"{decision}\n%y0 = arith.{key} : f32\n{index}"
    for (a, i, b, j), order in zip([("%a0", "%a1", "%x0", "%n"), ("%x0", "%n", "%a0", "%a1")], "gl"):
        choice = f"""%l = arith.cmpi slt, {i}, {j} : i32\n%t = arith.andi %e, %l : i1\n%c = arith.ori %p, %t : i1
        %y1 = arith.select %c, {i}, {j} : i32\n%y0 = arith.select %p, {a}, {b}"""
        floats = f"""%g = arith.cmpf o{order}t, {a}, {b} : f32\n%u = arith.cmpf une, {a}, {a} : f32
        %p = arith.ori %g, %u : i1\n%e = arith.cmpf oeq, {a}, {b} : f32"""
        yield "f32", f"{floats}\n{choice} : f32"
        yield (
            "i32",
            f"%p = arith.cmpi s{order}t, {a}, {b} : i32\n%e = arith.cmpi eq, {a}, {b} : i32\n{choice} : i32",
        )


@pytest.mark.parametrize(("element", "decision"), list(selections()))
def test_argmax_and_its_kin_keep_ties_and_nans(element, decision):
    rng = np.random.default_rng(0)
    pool = np.float32([np.nan, -np.inf, np.inf, 1, 2]) if element == "f32" else np.int32([-(2**31), 0, 1, -1])
    for mode, (size, length) in itertools.product(MODES, [("7", 7), ("?", 2)]):
        rows = np.concatenate([rng.choice(pool, (200, length)), rng.choice(pool[:2], (50, length))])
        args = [rows, rng.choice(pool, len(rows)), np.full(len(rows), 4, np.int32)]
        transformed(arg_reduction(element, decision, size), splitting(3, **mode), args=args)


def test_argmax_over_two_loops_splits_the_outer():
    body = "%c = arith.cmpi sgt, %x0, %a0 : i32\n%y0 = arith.select %c, %x0, %a0 : i32\n"
    body += "%y1 = arith.select %c, %x1, %a1 : i32"
    text = generic("jk", [("j, k", "2x8xi32")] * 2, [("", "i32")] * 2, body, "jk")
    keys = np.int32([[0] * 7 + [5], [5] + [0] * 7])
    args = [keys, np.arange(16, dtype=np.int32).reshape(2, 8), np.array(0, np.int32), np.array(-1, np.int32)]
    _, split = transformed(text, splitting(4), args=args)
    assert split.partial.results[0].type.shape == (2,)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("%y0 = arith.subf %x0, %a0 : f32", "not used associatively by arith.subf"),
        ("%y0 = arith.divf %a0, %x0 : f32", "goes through arith.divf"),
        ("%m = arith.mulf %a0, %x0 : f32\n%y0 = arith.addf %m, %x0 : f32", "both arith.mulf and arith.addf"),
        ("%y0 = arith.negf %x0 : f32", "keeps only the last value"),
        ("%y0 = arith.addf %a0, %x0 : f32\nvector.print %x0 : f32", "side effects"),
    ],
)
def test_refuses_what_is_not_associative(body, reason):
    assert reason in refusal_of(row_reduction(body), splitting(2))


def test_refuses_a_scan():
    body = "%y0 = arith.addf %a0, %x0 : f32\n%y1 = arith.negf %y0 : f32"
    text = generic("k", [("k", "8xf32")], [("", "f32"), ("k", "8xf32")], body, "k")
    assert refusal_of(text, splitting(2))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (splitting(1), "at least 2"),
        (splitting(2, position=3), "from 0 to 2, not 3"),
        (splitting(2, scaling=True, inner_parallel=True), "no inner_parallel form"),
    ],
)
def test_refuses_bad_options(change, reason):
    assert reason in refusal_of(MATMUL, change)


def test_the_control_function_decides_and_the_marker_stops_a_second_split():
    module = read_module(MATMUL)
    assert split_reductions(module, lambda op: (1, 0)) == []
    (refusal,) = split_reductions(module, lambda op: (2, 9))
    assert isinstance(refusal, Refusal)
    (split,) = split_reductions(module, lambda op: (5, 2))
    assert split.partial.result.type.shape == (3, 5, 5)
    assert split_reductions(module, lambda op: (2, 0)) == []
    assert len(split_reductions(module, lambda op: (2, 0), marker="again")) == 3


STEP = """%op = transform.structured.match interface{{LinalgOp}} in %root : (!transform.any_op) -> !transform.any_op
%r:4 = transform.structured.split_reduction %op {{split_factor = {}}}
  : (!transform.any_op) -> (!transform.op<"tensor.empty">, !transform.op<"linalg.fill">,
                            !transform.any_op, !transform.any_op)
transform.annotate %r#3 "combines" : !transform.any_op"""


def test_the_step():
    module = assert_preserves(MATMUL, lambda m: apply_steps(m, STEP.format(3)))
    assert ["combines" in op.attrs for op in module.walk(linalg.Generic)] == [False, True]
    assert_refused(MATMUL, STEP.format(0), "must be at least 2")


@needs_mlir
@pytest.mark.parametrize("mode", MODES)
def test_mlir_accepts_the_result(mode):
    text = arg_reduction(*next(selections()), size="?")
    assert "linalg.generic" in mlir_opt(transformed(text, splitting(3, **mode))[0])


@needs_mlir
@needs_shared
@pytest.mark.parametrize("name", ["split-reduction", "split-reduction-by-scaling"])
def test_llvms_checks_pass(name):
    path = SHARED / f"corpus/upstream/Linalg/transform-op-{name}.mlir"
    modules = [read_module(chunk) for chunk in path.read_text().split("// -----")]
    for module in modules:
        apply_schedule(module)
    filecheck("\n".join(map(str, modules)), path)


@needs_mlir
@needs_shared
def test_the_checks_in_the_review_pass_as_written(tmp_path):
    review = (SHARED / "patches/split-reduction.txt").read_text()
    added = review[review.index("+// RUN:") :].partition("\nmlir/test/")[0]
    path = tmp_path / "review.mlir"
    path.write_text("\n".join(line[1:] for line in added.splitlines()))
    module = read_module(path.read_text())
    apply_schedule(module)
    filecheck(str(module), path)


@pytest.mark.parametrize("start", ["0xFF800000", "1.5", "0x7FC00000"])
def test_an_argmax_by_maxnumf_is_split_only_if_it_starts_from_a_number(start):
    decision = "%c = arith.cmpf ogt, %x0, %a0 : f32\n%y0 = arith.maxnumf %x0, %a0 : f32\n"
    body = decision + "%k = linalg.index 1 : index\n%y1 = arith.select %c, %k, %a1 : index"
    text = generic("ik", [("i, k", "50x7xf32")], [("i", "50xf32"), ("i", "50xindex")], body, "k")
    text = text.replace("%r:2", f"%start = arith.constant dense<{start}> : tensor<50xf32>\n%r:2")
    text = text.replace("outs(%ta0", "outs(%start")
    if start == "0x7FC00000":
        assert refusal_of(text, splitting(3))
        return
    rows = np.random.default_rng(0).choice(np.float32([np.nan, -np.inf, 1, 2]), (50, 7))
    transformed(text, splitting(3), args=[rows, rows[:, 0], np.full(50, -1)])
