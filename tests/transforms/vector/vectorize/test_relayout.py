"""Vectorizing unpack, pack, pad and insert_slice."""

import random

import pytest
from helpers.oracle import mlir_opt, needs_mlir
from helpers.running import run
from helpers.scheduling import assert_refused, scheduled
from helpers.text import op_names
from helpers.vectorizing import applying, checked, numbers, on_function, shaped, vectorizing

from tilery.dialects import linalg, vector
from tilery.ir import Error


def relayout(name, packed, plain, positions, tiles, order=None):
    """@f takes the source, the destination and an index, which a tile of "%n" uses."""
    source, dest = map(shaped, (packed, plain) if name == "unpack" else (plain, packed))
    padding = "padding_value(%p : i32)" * (name == "pack")
    return f"""func.func @f(%s: {source}, %d: {dest}, %n: index) -> {dest} {{
      %p = arith.constant 77 : i32
      %r = linalg.{name} %s {padding} {f"outer_dims_perm = {order}" if order else ""} inner_dims_pos = {positions}
          inner_tiles = [{", ".join(map(str, tiles))}] into %d : {source} -> {dest}
      return %r : {dest}
    }}"""


def unpack(*args):
    return relayout("unpack", *args)


def unpacking(sizes=None):
    return vectorizing("linalg.unpack", sizes)


@pytest.mark.parametrize("sizes", [[512, 128], [8, 16, 32, 16], None])
def test_sizes_are_divided_before_they_are_permuted(sizes):
    module = checked(unpack([8, 16, 32, 16], [512, 128], [0, 1], [32, 16], [1, 0]), unpacking(sizes))
    steps = [(op.name, str(op.result.type)) for op in module.walk() if op.dialect == "vector"]
    assert steps == [
        ("vector.transfer_read", "vector<8x16x32x16xi32>"),
        ("vector.transpose", "vector<16x32x8x16xi32>"),
        ("vector.shape_cast", "vector<512x128xi32>"),
        ("vector.transfer_write", "tensor<512x128xi32>"),
    ]


def test_partial_tiles_mask_only_the_write():
    module = checked(unpack([2, 2, 2, 3], [3, 5], [0, 1], [2, 3]), unpacking())
    assert [op.region_mask is not None for op in module.walk(vector.Transfer)] == [False, True]


def test_lanes_beyond_a_tile_never_reach_the_result():
    checked(unpack([2, 2, 2, 3], [3, 5], [0, 1], [2, 3]), unpacking([2, 2, 2, 4]))


@pytest.mark.parametrize(
    ("sizes", "reason"),
    [
        ([1, 1, 2, 3], "would lose data: packed dimension 0 has 2 elements"),
        ([2, 2, 2, 2], "would lose data: packed dimension 3 has 3 elements"),
        ([4, 3], "would lose data: dimension 1 has 5 elements"),
        ([2, 2, 2], "takes 2 or 4 vector sizes, but is given 3"),
    ],
)
def test_sizes_that_do_not_fit_are_refused(sizes, reason):
    assert_refused(unpack([2, 2, 2, 3], [3, 5], [0, 1], [2, 3]), unpacking(sizes), reason)


@pytest.mark.parametrize("name", ["unpack", "pack"])
def test_run_time_tells_whether_dynamic_sizes_fit(name):
    text = relayout(name, ["?", "?", 2, 3], ["?", "?"], [0, 1], [2, 3])
    assert_refused(text, vectorizing(f"linalg.{name}"), "is dynamic")
    module = scheduled(text, vectorizing(f"linalg.{name}", [1, 2, 2, 3]))
    args = [numbers((2, 2, 2, 3)), numbers((3, 5))]
    with pytest.raises(Error, match=f"dimension 0 of linalg.{name} exceeds the vector size"):
        run(module, *(args if name == "unpack" else args[::-1]), 0)


@needs_mlir
@pytest.mark.parametrize("name", ["unpack", "pack"])
def test_mlir_accepts_scalable_tiles(name):
    text = relayout(name, ["?", "?", "?", 2], ["?", "?"], [1, 0], ["%n", 2])
    assert "vector<4x[16]xi32>" in mlir_opt(scheduled(text, vectorizing(f"linalg.{name}", "[2, 1, [16], 2]")))


@pytest.mark.parametrize("name", ["unpack", "pack"])
@pytest.mark.parametrize("seed", range(40))
def test_random_layouts_keep_their_results(name, seed):
    rng = random.Random(seed)
    rank = rng.randint(1, 3)
    plain, order = [rng.randint(1, 7) for _ in range(rank)], rng.sample(range(rank), rank)
    positions = rng.sample(range(rank), rng.randint(1, rank))
    tiles = [rng.randint(1, 4) for _ in positions]
    packed = linalg.packed_shape(plain, positions, tiles, order)
    hidden, has_dynamic_tile = rng.choice([0, 0.6]), rng.random() < 0.25
    plain_type, packed_type = (
        ["?" if rng.random() < hidden else n for n in s] for s in (plain, packed[:rank])
    )
    spelled = ["%n" if has_dynamic_tile else tiles[0], *tiles[1:]]
    packed_type += ["?" if tile == "%n" else tile for tile in spelled]
    choices = [packed, plain if name == "unpack" else packed[:rank], None][
        : 1 if has_dynamic_tile else 2 if hidden else 3
    ]
    sizes = rng.choice(choices)
    sizes = sizes and [size + rng.choice([0, 0, 1, 2]) for size in sizes]
    args = [numbers(packed), numbers(plain, seed=1)][:: 1 if name == "unpack" else -1]
    text = relayout(name, packed_type, plain_type, positions, spelled, order)
    steps = vectorizing(f"linalg.{name}", sizes) + applying("canonicalization") * (seed % 2)
    assert f"linalg.{name}" not in op_names(checked(text, steps, *args, tiles[0]))


def pad(source, result, low, high, body="tensor.yield %p : i32", then=None):
    source, result = shaped(source), shaped(result)
    lines, type = then or ("", result)
    return f"""func.func @f(%s: {source}, %n: index, %p: i32) -> {type} {{
      %{"padded" if then else "r"} = tensor.pad %s low[{low}] high[{high}] {{ ^bb0(%i: index, %j: index): {body} }} : {source} to {result}
      {lines}
      return %r : {type}
    }}"""


@pytest.mark.parametrize(
    ("source", "result", "low", "high", "sizes"),
    [
        ([2, 3], [3, 5], "0, 0", "1, 2", None),
        ([2, 3], [5, 6], "2, 1", "1, 2", None),
        ([2, 3], [5, 6], "2, 1", "1, 2", [8, 8]),
        (["?", 3], [4, 4], "0, 0", "%n, 1", None),
        (["?", "?"], ["?", "?"], "%n, 0", "1, %n", [8, 5]),
    ],
)
def test_pad(source, result, low, high, sizes):
    module = checked(pad(source, result, low, high), vectorizing("tensor.pad", sizes), numbers((2, 3)), 2, 77)
    assert "tensor.pad" not in op_names(module)


def test_padding_that_varies_is_refused():
    body = "%v = arith.index_cast %i : index to i32 tensor.yield %v : i32"
    assert_refused(
        pad([2, 3], [3, 5], "0, 0", "1, 2", body), vectorizing("tensor.pad"), "depends on the position"
    )


ZERO = "%0 = arith.constant 0 : index %z = arith.constant 5 : i32"


@pytest.mark.parametrize(
    "then",
    [
        (
            f"{ZERO} %r = vector.transfer_read %padded[%0, %0], %z : tensor<4x4xi32>, vector<4x4xi32>",
            "vector<4x4xi32>",
        ),
        (
            "%d = arith.constant dense<1> : tensor<2x6x4xi32> %r = tensor.insert_slice %padded into %d[1, %n, 0] [1, 4, 4] [1, 1, 1] : tensor<4x4xi32> into tensor<2x6x4xi32>",
            "tensor<2x6x4xi32>",
        ),
        (
            f"""{ZERO} %v = vector.broadcast %z : i32 to vector<4x2xi32> %size = tensor.dim %s, %0 : tensor<?x3xi32>
            %w = vector.transfer_write %v, %padded[%0, %n] : vector<4x2xi32>, tensor<4x4xi32>
            %r = tensor.extract_slice %w[0, 0] [%size, 3] [1, 1] : tensor<4x4xi32> to tensor<?x3xi32>""",
            "tensor<?x3xi32>",
        ),
    ],
)
def test_transfers_absorb_a_pad(then):
    text = pad(["?", 3], [4, 4], "0, 0", "%n, 1", then=then)
    assert "tensor.pad" not in op_names(
        checked(text, applying("linalg.pad_vectorization"), numbers((2, 3)), 2, 77)
    )


def test_a_read_with_its_own_padding_keeps_the_pad():
    then = (
        f"{ZERO} %r = vector.transfer_read %padded[%0, %n], %z : tensor<4x4xi32>, vector<4x4xi32>",
        "vector<4x4xi32>",
    )
    text = pad(["?", 3], [4, 4], "0, 0", "%n, 1", then=then)
    assert "tensor.pad" in op_names(
        checked(text, applying("linalg.pad_vectorization"), numbers((2, 3)), 2, 77)
    )


@pytest.mark.parametrize("attrs", ["", "vectorize_padding"])
def test_children_include_pads_on_request(attrs):
    module = checked(
        pad([2, 3], [5, 6], "2, 1", "1, 2"), on_function("vectorize_children_and_apply_patterns", attrs)
    )
    assert ("tensor.pad" in op_names(module)) == (not attrs)


def insertion(strides="1, 1, 1"):
    return f"""func.func @f(%s: tensor<?x3xi32>, %d: tensor<6x2x7xi32>, %at: index, %n: index) -> tensor<6x2x7xi32> {{
      %r = tensor.insert_slice %s into %d[%at, 1, 2] [%n, 1, 3] [{strides}] : tensor<?x3xi32> into tensor<6x2x7xi32>
      return %r : tensor<6x2x7xi32>
    }}"""


def test_insert_slice_drops_dimensions_and_stays_checked():
    args = numbers((2, 3)), numbers((6, 2, 7))
    module = checked(insertion(), vectorizing("tensor.insert_slice", [4, 4]), *args, 4, 2)
    assert "tensor.insert_slice" not in op_names(module)
    with pytest.raises(Error, match="out of bounds"):
        run(module, *args, 5, 2)


def test_a_strided_insert_slice_is_refused():
    assert_refused(insertion("1, 1, 2"), vectorizing("tensor.insert_slice", [4, 4]), "stride")


def test_an_empty_insertion_is_never_out_of_bounds():
    checked(
        insertion(), vectorizing("tensor.insert_slice", [4, 4]), numbers((0, 3)), numbers((6, 2, 7)), 9, 0
    )


@pytest.mark.parametrize(("shape", "sizes"), [([2, 3], None), ([2, 3], [4, 3]), ([], None)])
def test_a_copy(shape, sizes):
    type = shaped(shape, kind="memref")
    text = f"func.func @f(%s: {type}, %d: {type}) {{ memref.copy %s, %d : {type} to {type} return }}"
    module = checked(text, vectorizing("memref.copy", sizes), numbers(shape), numbers(shape, seed=1))
    assert "memref.copy" not in op_names(module)
