"""Transfers and gathers."""

import random
import re

import numpy as np
import pytest
from helpers.oracle import mlir_opt, needs_mlir
from helpers.running import assert_same_results, outcome
from helpers.scheduling import assert_compiles, assert_refused, preserved_by, scheduled
from helpers.vector_lowering import counts, function, lowered, random_transfer, steps_for, types_of_op, vec

import tilery
from tilery.dialects import memref, scf, vector
from tilery.driver.pipeline import passes_for, run_passes
from tilery.passes.context import Context

SPLIT = 'split_transfer_full_partial split_transfer_strategy = "{}"'
PIPELINES = [
    ["transfer_to_scf"],
    ["transfer_to_scf full_unroll = true"],
    ["transfer_to_scf max_transfer_rank = 2"],
    ["transfer_to_scf full_unroll = true", "materialize_masks", "lower_transfer"],
    ["transfer_permutation_patterns", "lower_transfer max_transfer_rank = 3"],
    ["cast_away_vector_leading_one_dim", "lower_shape_cast", "lower_broadcast"],
    [SPLIT.format("vector-transfer")],
    [SPLIT.format("linalg-copy")],
]


def transfer_for(seed, sets):
    return random_transfer(random.Random(seed), simple="split" in sets[0])


@pytest.mark.parametrize("sets", PIPELINES, ids=" ".join)
def test_random_transfers(sets):
    changed = 0
    for seed in range(40):
        text, args = transfer_for(seed, sets)
        module = lowered(text, *sets, args=args)
        changed += counts(module) != counts(scheduled(text, steps_for()))
        if "transfer_to_scf" in sets[0]:
            assert all(op.vector_type.rank <= 1 + ("2" in sets[0]) for op in module.walk(vector.Transfer))
    assert changed


def test_a_mask_made_from_sizes_needs_no_buffer():
    tried = 0
    for seed in range(40):
        text, args = transfer_for(seed, ["transfer_to_scf"])
        if not re.search(r"%d\b(?!:)", text):
            continue
        rng, shape = random.Random(seed), args[3].shape
        sizes = "".join(
            f"%n{i} = arith.addi %e, %{'efg'[rng.randrange(len(args) - 4)]} : index\n"
            for i in range(len(shape))
        )
        box = f"%box = vector.create_mask {', '.join(f'%n{i}' for i in range(len(shape)))} : {vec(shape, 'i1')}\n"
        header, _, body = re.sub(r"%d\b(?!:)", "%box", text).partition("{\n")
        module = lowered(f"{header}{{\n{sizes}{box}{body}", "transfer_to_scf", args=args)
        assert not any("i1" in str(op.result.type) for op in module.walk(memref.Alloca))
        tried += 1
    assert tried > 15


def test_loops_of_transfers_leave_a_register_tile_in_registers():
    a, b, c = "tensor<8x6xf32>", "tensor<6x16xf32>", "tensor<8x16xf32>"
    text = function([a, b, c], c, f"%r = linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}")

    def write(s):
        s.match("linalg.matmul").tile(4, 8, 2).vectorize()
        s.match("func.func").hoist_vectors().apply_patterns("vector.transfer_to_scf")

    module = preserved_by(text, write)
    assert all(op.permutation_map.is_minor_identity for op in module.walk(vector.Transfer))
    assert len(module.walk(scf.For)) > 3
    run_passes(module, passes_for(auto=False), Context(schedule=False))
    assert len(module.walk(scf.For)) == 3
    assert_compiles(text, write, auto=False)


@pytest.mark.parametrize("sets", [PIPELINES[0], PIPELINES[3], PIPELINES[-1]], ids=" ".join)
@pytest.mark.parametrize("seed", range(3))
def test_lowered_transfers_compile(sets, seed):
    text, args = transfer_for(seed, sets)
    expected = outcome(text, args)
    result = tilery.compile(scheduled(text, steps_for(*sets)), auto=False).f(*args)
    assert_same_results([*([] if result is None else [result]), *args], expected)


@needs_mlir
def test_mlir_accepts_the_results():
    modules = [
        scheduled(transfer_for(seed, sets)[0], steps_for(*sets)) for sets in PIPELINES for seed in range(8)
    ]
    mlir_opt("\n// -----\n".join(map(str, modules)), "--split-input-file")


def read(base, shape, in_bounds):
    flags = ", ".join([str(in_bounds).lower()] * len(shape))
    body = f"%r = vector.transfer_read %a[%c, %c], %b {{in_bounds = [{flags}]}} : {base}, {vec(shape)}"
    return function([base, "f32", "index"], vec(shape), body)


@pytest.mark.parametrize(
    ("base", "shape", "in_bounds", "loads"),
    [
        ("memref<4x8xf32>", [4], True, 1),
        ("memref<4x8xf32>", [4], False, 0),
        ("memref<4x8xf32>", [2, 4], True, 0),
        ("memref<4x8xf32, strided<[16, 2]>>", [4], True, 0),
        ("memref<4x8xf32, strided<[?, ?]>>", [4], True, 0),
        ("tensor<4x8xf32>", [4], True, 0),
    ],
)
def test_only_a_contiguous_read_in_bounds_becomes_a_load(base, shape, in_bounds, loads):
    assert (
        counts(scheduled(read(base, shape, in_bounds), steps_for("lower_transfer")))["vector.load"] == loads
    )


@pytest.mark.parametrize(
    ("strategy", "ifs", "copies"), [("vector-transfer", 1, 0), ("linalg-copy", 1, 1), ("none", 0, 0)]
)
def test_a_transfer_is_split_once(strategy, ifs, copies):
    found = counts(
        scheduled(read("memref<?x?xf32>", [2, 4], False), steps_for(*[SPLIT.format(strategy)] * 2))
    )
    assert (found["scf.if"], found["memref.copy"]) == (ifs, copies)


def test_forcing_transfers_in_bounds_is_refused():
    assert_refused(read("memref<?x?xf32>", [4], False), steps_for(SPLIT.format("force-in-bounds")), "stray")


@pytest.mark.parametrize("base", ["tensor<?x?xf32>", "memref<3x4xf32>"])
def test_a_gather_carries_into_the_next_row_and_skips_lanes_that_are_off(base):
    types = [base, vec([2, 2], "i32"), vec([2, 2], "i1"), vec([2, 2])]
    body = f"""%one = arith.constant 1 : index
    %r = vector.gather %a[%one, %one] [%b], %c, %d : {", ".join(types)} into {types[3]}"""
    offsets = np.int32([[0, 5], [-3, 1000]])
    args = [
        np.arange(12, dtype=np.float32).reshape(3, 4),
        offsets,
        offsets < 9,
        np.full((2, 2), -1, np.float32),
    ]
    found = counts(lowered(function(types, types[3], body), "lower_gather", args=args))
    assert (found["vector.gather"], found["scf.if"]) == (0, 4)


@pytest.mark.parametrize(
    ("patterns", "type"),
    [
        ("rank_reducing_subview_patterns", "vector<3xf32>"),
        ("drop_inner_most_unit_dims_from_xfer_ops", "vector<1x3xf32>"),
        ("cast_away_vector_leading_one_dim", "vector<3x1xf32>"),
    ],
)
def test_unit_dimensions_leave_transfers(patterns, type):
    base, value = "memref<1x4x1xf32>", vec([1, 3, 1])
    body = f"""%z = arith.constant 0 : index
    %r = vector.transfer_read %a[%z, %z, %z], %b, %c : {base}, {value}
    vector.transfer_write %d, %a[%z, %z, %z], %c : {value}, {base}"""
    module = lowered(function([base, "f32", vec([1, 3, 1], "i1"), value], value, body), patterns)
    assert types_of_op(module, "vector.transfer_read") == {type}


def test_dropping_unit_dimensions_and_ordering_them_come_to_rest():
    base, value = "memref<?x3x5xf32>", vec([1, 1, 4])
    body = f"vector.transfer_write %b, %a[%c, %c, %c] {{in_bounds = [false, true, false]}} : {value}, {base}"
    sets = "cast_away_vector_leading_one_dim", "transfer_permutation_patterns"
    args = [np.zeros((2, 3, 5), np.float32), np.ones((1, 1, 4), np.float32), 1]
    (write,) = lowered(function([base, value, "index"], None, body), *sets, args=args).walk(vector.Transfer)
    assert write.permutation_map.is_minor_identity


def test_a_narrowed_load_stays_before_a_store():
    body = """%z = arith.constant 0 : index
    %row = vector.load %a[%z] : memref<4xf32>, vector<4xf32>
    %one = vector.broadcast %b : f32 to vector<1xf32>
    %two = arith.constant 2 : index
    vector.store %one, %a[%two] : memref<4xf32>, vector<1xf32>
    %r = vector.extract %row[2] : f32 from vector<4xf32>"""
    module = lowered(function(["memref<4xf32>", "f32"], "f32", body), "sink_mem_ops")
    assert "vector" not in str(module)
