"""Ops that move lanes, masks, and the patterns that tidy them."""

import random

import pytest
from helpers.oracle import mlir_opt, needs_mlir
from helpers.scheduling import scheduled
from helpers.vector_lowering import counts, function, lowered, random_contraction, steps_for, types_of_op, vec


def unary(op, source, result):
    return function([source], result, f"%r = {op} : {source} to {result}")


def transpose(shape, permutation):
    return unary(f"vector.transpose %a, {permutation}", vec(shape), vec([shape[d] for d in permutation]))


@pytest.mark.parametrize("strategy", ["eltwise", "shuffle_1d", "shuffle_16x16", "llvmintr"])
@pytest.mark.parametrize(
    ("shape", "permutation"),
    [([2, 3, 4], [1, 2, 0]), ([2, 3, 4], [1, 0, 2]), ([1, 3, 2], [2, 0, 1]), ([3, 1], [1, 0])],
)
def test_transposes(shape, permutation, strategy):
    module = lowered(transpose(shape, permutation), f"lower_transpose lowering_strategy = {strategy}")
    assert not counts(module)["vector.transpose"]


@pytest.mark.parametrize(
    ("shape", "options", "shuffles"),
    [
        ([16, 16], "lowering_strategy = shuffle_16x16", 64),
        ([16, 16], "lowering_strategy = shuffle_1d", 1),
        ([4, 8], "avx2_lowering_strategy = true", 8),
        ([8, 8], "avx2_lowering_strategy = true", 24),
        ([8, 8], "", 0),
    ],
)
def test_networks_of_shuffles(shape, options, shuffles):
    assert (
        counts(lowered(transpose(shape, [1, 0]), f"lower_transpose {options}"))["vector.shuffle"] == shuffles
    )


CASTS = [
    ([2, 6], [3, 4]),
    ([12], [2, 3, 2]),
    ([2, 3, 4], [6, 4]),
    ([], [1, 1]),
    ([1], []),
    ([4], [1, 4]),
    ([3, 1], [3]),
]


@pytest.mark.parametrize(("first", "second"), CASTS + [pair[::-1] for pair in CASTS])
def test_shape_casts(first, second):
    module = lowered(unary("vector.shape_cast %a", vec(first), vec(second)), "lower_shape_cast")
    assert not counts(module)["vector.shape_cast"]


@pytest.mark.parametrize("source", [[], [1], [4], [3, 1], [2, 1, 4], [1, 3, 1]])
def test_only_scalars_are_still_broadcast(source):
    module = lowered(unary("vector.broadcast %a", vec(source), vec([2, 3, 4])), "lower_broadcast")
    assert all(str(op.source.type) == "f32" for op in module.walk() if op.name == "vector.broadcast")


@pytest.mark.parametrize("sizes", [(2, 1, 3), (9, 9, 9), (1, -1, 2), (0, 2, 2), (2, 2**40, 1)])
@pytest.mark.parametrize("sets", [["lower_masks"], ["lower_create_mask", "materialize_masks"]])
def test_masks(sizes, sets):
    mask = vec([3, 2, 4], "i1")
    module = lowered(
        function(["index"] * 3, mask, f"%r = vector.create_mask %a, %b, %c : {mask}"), *sets, args=sizes
    )
    assert types_of_op(module, "vector.create_mask") == ({"vector<4xi1>"} if len(sets) == 1 else set())


def product_of(first, second):
    body = f"{first}\n{second}\n%r = arith.mulf %x, %y : vector<3x4xf32>"
    return function([vec([3]), vec([4]), vec([4, 3])], vec([3, 4]), body)


ROWS = "%y = vector.broadcast %b : vector<4xf32> to vector<3x4xf32>"
COLUMNS = """%w = vector.broadcast %a : vector<3xf32> to vector<4x3xf32>
%x = vector.transpose %w, [1, 0] : vector<4x3xf32> to vector<3x4xf32>"""
TWOS = "%x = arith.constant dense<2.0> : vector<3x4xf32>"
TRANSPOSED = "%y = vector.transpose %c, [1, 0] : vector<4x3xf32> to vector<3x4xf32>"
UNITS, MATRIX = vec([1, 3, 1]), vec([2, 4])
SUM = function([UNITS], UNITS, f"%r = arith.addf %a, %a : {UNITS}")
INTERLEAVE = function([MATRIX] * 2, vec([2, 8]), f"%r = vector.interleave %a, %b : {MATRIX} -> {vec([2, 8])}")
SLICES = f"""%x = vector.extract_strided_slice %a {{offsets = [0, 1], sizes = [1, 2], strides = [1, 1]}}
    : {UNITS} to vector<1x2x1xf32>
%r = vector.insert_strided_slice %x, %a {{offsets = [0, 0, 0], strides = [1, 1, 1]}} : vector<1x2x1xf32> into {UNITS}"""

# Each has a function, the set to apply, and an op with the result types that it has afterwards.
CASES = [
    (
        unary("vector.bitcast %a", vec([2, 3, 4], "i8"), vec([2, 3, 1], "i32")),
        "lower_bitcast",
        "vector.bitcast",
        [vec([1], "i32")],
    ),
    (INTERLEAVE, "lower_interleave", "vector.interleave", [vec([8])]),
    (INTERLEAVE, "lower_interleave interleave_to_shuffle", "vector.shuffle", [vec([8])]),
    (
        function([MATRIX], vec([2, 2]), f"%s, %r = vector.deinterleave %a : {MATRIX} -> {vec([2, 2])}"),
        "lower_interleave",
        "vector.deinterleave",
        [vec([2])],
    ),
    (
        function(["f32"] * 3, vec([2, 2]), "%r = vector.from_elements %a, %b, %c, %a : vector<2x2xf32>"),
        "unroll_from_elements",
        "vector.from_elements",
        [vec([2])],
    ),
    (
        function([vec([2, 2])], "f32", "%p, %q, %r, %s = vector.to_elements %a : vector<2x2xf32>"),
        "unroll_to_elements",
        "vector.extract",
        [vec([2])],
    ),
    (
        function([], vec([3, 4], "i1"), "%r = vector.constant_mask [2, 3] : vector<3x4xi1>"),
        "lower_masks",
        "vector.constant_mask",
        [],
    ),
    (
        function(["index"], vec([], "i1"), "%r = vector.create_mask %a : vector<i1>"),
        "materialize_masks",
        "arith.cmpi",
        [vec([], "i1")],
    ),
    (product_of(COLUMNS, ROWS), "elementwise_to_vector", "vector.outerproduct", [vec([3, 4])]),
    (product_of(TWOS, ROWS), "elementwise_to_vector", "vector.outerproduct", []),
    (product_of(TWOS, ROWS), "sink_ops", "arith.mulf", [vec([4])]),
    (product_of(COLUMNS, TRANSPOSED), "sink_ops", "arith.mulf", [vec([4, 3])]),
    (product_of(COLUMNS, ROWS), "sink_ops", "arith.mulf", [vec([3, 4])]),
    (
        function(
            [MATRIX], "f32", f"%x = math.absf %a : {MATRIX}\n%r = vector.extract %x[1, 2] : f32 from {MATRIX}"
        ),
        "sink_ops",
        "math.absf",
        ["f32"],
    ),
    (SUM, "cast_away_vector_leading_one_dim", "arith.addf", [vec([3, 1])]),
    (SUM, "drop_unit_dims_with_shape_cast", "arith.addf", [vec([3])]),
    (
        transpose([2, 1, 3, 4], [2, 3, 1, 0]),
        "drop_unit_dims_with_shape_cast",
        "vector.transpose",
        [vec([3, 4, 2])],
    ),
    (
        function([UNITS], UNITS, SLICES),
        "cast_away_vector_leading_one_dim",
        "vector.insert_strided_slice",
        [vec([3, 1])],
    ),
    (
        function([UNITS, "f32"], UNITS, f"%r = vector.insert %b, %a[0, 2, 0] : f32 into {UNITS}"),
        "cast_away_vector_leading_one_dim",
        "vector.insert",
        [vec([3, 1])],
    ),
    (
        unary("arith.extsi %a", vec([2, 8], "i2"), vec([2, 8], "i32")),
        "rewrite_narrow_types",
        "arith.shrsi",
        [vec([2, 2], "i8")],
    ),
    (
        unary("arith.uitofp %a", vec([8], "i4"), vec([8])),
        "rewrite_narrow_types",
        "arith.shrui",
        [vec([4], "i8")],
    ),
    (unary("arith.extui %a", vec([3], "i4"), vec([3], "i8")), "rewrite_narrow_types", "arith.shrui", []),
    (
        unary("arith.trunci %a", vec([8], "i32"), vec([8], "i4")),
        "rewrite_narrow_types",
        "arith.ori",
        [vec([4], "i8")],
    ),
]


@pytest.mark.parametrize(("text", "sets", "op", "types"), CASES, ids=[case[1] for case in CASES])
def test_the_ops_that_are_left(text, sets, op, types):
    assert types_of_op(lowered(text, *sets.split()), op) == set(types)


@pytest.mark.parametrize("seed", range(30))
def test_the_sets_work_together(seed):
    sets = "cast_away_vector_leading_one_dim sink_ops lower_contraction lower_outerproduct lower_transpose"
    sets += " lower_shape_cast lower_broadcast drop_unit_dims_with_shape_cast fold_arith_extension"
    found = counts(lowered(random_contraction(random.Random(seed)), *sets.split()))
    assert not any(
        found[f"vector.{name}"] for name in ("contract", "outerproduct", "transpose", "shape_cast")
    )


@needs_mlir
def test_mlir_accepts_the_results():
    modules = [scheduled(text, steps_for(*sets.split())) for text, sets, *_ in CASES]
    mlir_opt("\n// -----\n".join(map(str, modules)), "--split-input-file")


@pytest.mark.parametrize("condition", [False, True])
def test_a_choice_of_uniform_masks_is_a_broadcast(condition):
    mask = vec([3], "i1")
    constants = f"%t = arith.constant dense<true> : {mask}\n%f = arith.constant dense<false> : {mask}"
    text = function(["i1"], mask, f"{constants}\n%r = arith.select %a, %t, %f : {mask}")
    assert "arith.select" not in str(lowered(text, "materialize_masks", args=[condition]))
