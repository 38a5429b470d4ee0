"""Hoisting transfers, slices and broadcasts out of loops."""

import random

import numpy as np
import pytest
from helpers.scheduling import scheduled
from helpers.text import op_names
from helpers.vectorizing import (
    ANY,
    applying,
    checked,
    match,
    matmul,
    numbers,
    on_function,
    vectorizing,
)

import tilery
from tilery.dialects import scf, tensor, vector

HOISTING = on_function("hoist_redundant_vector_transfers")


def tiling(sizes, name="l"):
    count = sum(map(bool, sizes))
    step = f"transform.structured.tile_using_for %{name}_op tile_sizes {sizes} : ({ANY}) -> ({', '.join([ANY] * (count + 1))})"
    return match("linalg.generic", f"%{name}_op") + f"%{name}_tile, %{name}:{count} = {step}\n"


def depths(module, kind):
    """How many loops are around each op of that kind."""
    return [sum(isinstance(outer, scf.For) for outer in op.ancestors()) for op in module.walk(kind)]


@pytest.mark.parametrize("kind", ["tensor", "memref"])
@pytest.mark.parametrize("types", [(4, 8, 12), (5, 7, 11), ("?", "?", "?")])
@pytest.mark.parametrize("tidy", [False, True])
def test_an_accumulator_leaves_both_reduction_loops(kind, types, tidy):
    m, n, k = (5, 7, 11) if "?" in types else types
    steps = tiling([2, 4, 6]) + tiling([0, 0, 2], "inner") + vectorizing(sizes=[2, 4, 2])
    steps += applying("canonicalization") * tidy + HOISTING
    module = checked(matmul(*types, kind), steps, numbers((m, k)), numbers((k, n)), numbers((m, n)))
    assert depths(module, vector.TransferWrite) == [2]
    assert [[str(arg.type) for arg in loop.iter_args] for loop in module.walk(scf.For)[2:]] == [
        ["vector<2x4xi32>"]
    ] * 2


def test_slices_alone_are_hoisted_from_the_loop_that_is_named():
    steps = tiling([2, 0, 3]) + f"transform.loop.hoist_loop_invariant_subsets %l#1 : {ANY}"
    assert depths(checked(matmul(4, 3, 6), steps), tensor.InsertSlice) == [1]


def test_the_pass_hoists_slices_through_nested_loops():
    passing = (
        match("func.func")
        + f'transform.apply_registered_pass "loop-invariant-subset-hoisting" to %op : ({ANY}) -> {ANY}'
    )
    module = checked(matmul(4, 3, 6), tiling([2, 0, 3]) + tiling([1, 0, 1], "inner") + passing)
    assert depths(module, tensor.InsertSlice) == [3, 1]


def test_an_accumulator_stays_in_a_vector_once_the_slices_are_folded_away():
    steps = tiling([2, 4, 2]) + on_function("vectorize_children_and_apply_patterns") + HOISTING
    assert depths(checked(matmul(4, 8, 6), steps), vector.TransferWrite) == [2]


def looping(body, type="memref<?xi32>", others=""):
    """The body may use %m, %other, %at, %i, the constants %0, %2 and %4, and %pad. On tensors it defines %next."""
    carried, end = (
        ("", "") if "memref" in type else (f"iter_args(%m = %start) -> {type}", f"scf.yield %next : {type}")
    )
    return f"""func.func @f({"%start" if end else "%m"}: {type}, %other: {type}, %at: index, %n: index) -> ({type if end else ""}) {{
      %0 = arith.constant 0 : index %1 = arith.constant 1 : index %2 = arith.constant 2 : index
      %4 = arith.constant 4 : index %pad = arith.constant 9 : i32
      {"%r =" if end else ""} scf.for %i = %0 to %n step %1 {carried} {{
        {body.replace("TYPE", type)}
        {end}
      }}
      return {f"%r : {type}" if end else ""}
    }} {others}"""


def update(base="%m", at="%at", result="", name="", attrs=""):
    """Reverses four elements and doubles them, so that lanes which are out of bounds reach the others."""
    return f"""%v{name} = vector.transfer_read {base}[{at}], %pad {attrs} : TYPE, vector<4xi32>
      %u{name} = vector.shuffle %v{name}, %v{name} [3, 2, 1, 0] : vector<4xi32>, vector<4xi32>
      %w{name} = arith.addi %u{name}, %u{name} : vector<4xi32>
      {result and result + " ="} vector.transfer_write %w{name}, {base}[{at}] {attrs} : vector<4xi32>, TYPE
    """


def both_kinds(**options):
    return [looping(update(**options)), looping(update(result="%next", **options), "tensor<?xi32>")]


@pytest.mark.parametrize("text", both_kinds() + both_kinds(attrs=", %mask"))
@pytest.mark.parametrize("start", [6, -1])
def test_lanes_that_are_skipped_read_as_padding_in_every_iteration(text, start):
    text = text.replace("%v =", "%mask = vector.constant_mask [3] : vector<4xi1> %v =")
    module = checked(text, HOISTING, numbers(8), numbers(8), start, 3)
    assert depths(module, vector.Transfer) == [0, 0]


@pytest.mark.parametrize("text", both_kinds(attrs="{in_bounds = [true]}"))
def test_a_loop_that_does_not_run_touches_nothing(text):
    assert depths(checked(text, HOISTING, numbers(2), numbers(2), 50, 0), vector.Transfer) == [0, 0]
    steps = on_function("hoist_redundant_vector_transfers", "verify_non_zero_trip")
    assert depths(scheduled(text, steps), vector.Transfer) == [1, 1]


@pytest.mark.parametrize(
    ("body", "remaining"),
    [
        (update(at="%0") + update(at="%4", name="2"), 0),
        (update(at="%0") + update(at="%0", name="2"), 0),
        (update(at="%0") + update(at="%2", name="2"), 4),
        (update(at="%0") + update(at="%i", name="2"), 4),
        (update() + "memref.store %pad, %m[%2] : TYPE", 2),
        (update() + "%x = memref.load %m[%2] : TYPE memref.store %x, %other[%i] : TYPE", 2),
        (
            update()
            + "%s = memref.cast %m : TYPE to memref<8xi32> memref.store %pad, %s[%2] : memref<8xi32>",
            2,
        ),
        (update() + "func.call @g(%m) : (TYPE) -> ()", 2),
        (update() + "memref.store %pad, %other[%i] : TYPE", 0),
    ],
)
def test_other_accesses_to_a_memref(body, remaining):
    callee = """func.func private @g(%m: memref<?xi32>) {
      %1 = arith.constant 1 : index %x = arith.constant 5 : i32 memref.store %x, %m[%1] : memref<?xi32> return }"""
    module = checked(looping(body, others=callee), HOISTING, numbers(8), numbers(8, seed=1), 0, 3)
    assert sum(depths(module, vector.Transfer)) == remaining


def test_arguments_that_must_not_overlap_are_marked():
    body = update() + "memref.store %pad, %other[%i] : TYPE"
    assert "%arg0: memref<?xi32> {llvm.noalias}" in str(scheduled(looping(body), HOISTING))
    assert "llvm.noalias" not in str(scheduled(looping(update()), HOISTING))


def test_a_call_with_marked_arguments_that_overlap_is_an_error():
    module = scheduled(looping(update() + "memref.store %pad, %other[%i] : TYPE"), HOISTING)
    array = numbers(8)
    with pytest.raises(tilery.Error, match="overlap"):
        tilery.compile(module, auto=False).f(array, array[2:], 0, 3)


def test_arguments_that_a_caller_makes_overlap():
    caller = """func.func @main(%m: memref<?xi32>, %at: index, %n: index) {
      func.call @f(%m, %m, %at, %n) : (memref<?xi32>, memref<?xi32>, index, index) -> () return }"""
    text = looping(update() + "memref.store %pad, %other[%i] : TYPE", others=caller)
    assert depths(checked(text, HOISTING, numbers(8), 0, 3), vector.Transfer) == [1, 1]


@pytest.mark.parametrize(("written", "depth"), [("%other", 0), ("%m", 1)])
def test_a_read_is_hoisted_if_nothing_writes_there(written, depth):
    body = f"""%v = vector.transfer_read %m[%0], %pad : TYPE, vector<2xi32>
      vector.transfer_write %v, {written}[%i] : vector<2xi32>, TYPE"""
    module = checked(looping(body, "memref<8xi32>"), HOISTING, numbers(8), numbers(8), 0, 3)
    assert depths(module, vector.TransferRead) == [depth]


@pytest.mark.parametrize("seed", range(30))
def test_random_updates_of_a_tensor(seed):
    rng, versions, lines = random.Random(seed), ["%m"], []
    for i in range(rng.randint(1, 4)):
        source, at = rng.choice(versions[-2:]), rng.choice(["%0", "%0", "%4", "%4", "%2", "%at", "%i"])
        if rng.random() < 0.6:
            lines.append(
                update(versions[-1], at, f"%t{i}", i).replace(f"read {versions[-1]}", f"read {source}")
            )
        else:
            lines.append(f"""%s{i} = tensor.extract_slice {source}[{at}] [4] [1] : TYPE to tensor<4xi32>
              {update(f"%s{i}", "%0", f"%p{i}", i).replace("TYPE", "tensor<4xi32>")}
              %t{i} = tensor.insert_slice %p{i} into {versions[-1]}[{at}] [4] [1] : tensor<4xi32> into TYPE""")
        versions.append(f"%t{i}")
    text = looping("\n".join(lines).replace(versions[-1], "%next"), "tensor<?xi32>")
    for trips in (0, 3):
        checked(text, applying("canonicalization") * (seed % 2) + HOISTING, numbers(9), numbers(9), 5, trips)


@pytest.mark.parametrize("trips", [0, 2])
def test_a_broadcast_and_its_extract(trips):
    body = """%row = vector.extract %m[%at] : vector<2xi32> from TYPE
      %twice = arith.addi %row, %row : vector<2xi32>
      %next = vector.broadcast %twice : vector<2xi32> to TYPE"""
    rows = np.arange(6, dtype=np.int32).reshape(3, 2)
    module = checked(
        looping(body, "vector<3x2xi32>"),
        on_function("hoist_redundant_vector_broadcasts"),
        rows,
        rows,
        1,
        trips,
    )
    assert op_names(module.walk(scf.For)[0]) == ["scf.for", "arith.addi"]


@pytest.mark.parametrize(("at", "count"), [(2, 3), (0, 0)])
def test_an_index_that_may_fault_is_computed_in_order_and_only_if_the_loop_runs(at, count):
    index = "%q = arith.divui %4, %at : index %place = arith.addi %q, %1 : index "
    module = checked(looping(index + update(at="%place")), HOISTING, numbers(8), numbers(8), at, count)
    assert depths(module, vector.Transfer) == [0, 0]


@pytest.mark.parametrize(("upper", "is_hoisted"), [("3", True), ("%n", False)])
def test_an_accumulator_leaves_an_affine_loop_that_is_sure_to_run(upper, is_hoisted):
    text = looping(update()).replace("scf.for %i = %0 to %n step %1", f"affine.for %i = 0 to {upper}")
    module = checked(text, HOISTING, numbers(8), numbers(8), 2, 3)
    parents = [op.parent_op.name for op in module.walk(vector.Transfer)]
    assert parents == ["func.func" if is_hoisted else "affine.for"] * 2
