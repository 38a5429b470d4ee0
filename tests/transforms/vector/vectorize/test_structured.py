"""Vectorizing structured ops: the form of the result, its values, and what is refused."""

import random

import numpy as np
import pytest
from helpers.oracle import mlir_opt, needs_mlir
from helpers.running import run
from helpers.scheduling import assert_refused, scheduled
from helpers.text import op_names
from helpers.vectorizing import (
    ANY,
    MAC,
    applying,
    checked,
    generic,
    match,
    matmul,
    numbers,
    on_function,
    shaped,
    vectorizing,
)

from tilery.dialects import vector
from tilery.ir import Error

SUM = "%s = arith.addi %a, %b : i32 linalg.yield %s"


def vector_ops(module):
    return [name.removeprefix("vector.") for name in op_names(module) if name.startswith("vector.")]


@pytest.mark.parametrize("kind", ["tensor", "memref"])
def test_a_static_op_needs_no_mask(kind):
    module = checked(matmul(2, 3, 4, kind), vectorizing())
    assert vector_ops(module) == ["transfer_read"] * 3 + ["multi_reduction", "transfer_write"]
    assert "vector<2x3x4xi32> to vector<2x3xi32>" in str(module)


def test_only_operands_with_spare_lanes_are_masked():
    module = checked(matmul(2, 3, 4), vectorizing(sizes=[2, 8, 4]))
    assert [op.region_mask is not None for op in module.walk(vector.Transfer)] == [False, True, True, True]
    assert "cf.assert" not in op_names(module)


@pytest.mark.parametrize("sizes", [(2, 3, 4), (4, 4, 4), (0, 3, 2), (3, 2, 0)])
def test_dynamic_sizes(sizes):
    m, n, k = sizes
    checked(
        matmul("?", "?", "?"), vectorizing(sizes=[4, 4, 4]), numbers((m, k)), numbers((k, n)), numbers((m, n))
    )


def test_a_dynamic_size_that_exceeds_the_vector_is_a_fault():
    module = scheduled(matmul("?", 3, 4), vectorizing(sizes=[4, 3, 4]))
    with pytest.raises(Error, match=r"loop 0 of linalg\.generic exceeds the vector size 4"):
        run(module, numbers((5, 4)), numbers((4, 3)), numbers((5, 3)))


def test_an_assumed_size_is_checked_and_needs_no_mask():
    steps = vectorizing(sizes=[4, 3, 4], attrs="assume_dynamic_dims_match_vec_sizes")
    module = checked(matmul("?", 3, 4), steps, numbers((4, 4)), numbers((4, 3)), numbers((4, 3)))
    assert "vector.mask" not in op_names(module)
    with pytest.raises(Error, match="is not the vector size 4"):
        run(module, numbers((3, 4)), numbers((4, 3)), numbers((3, 3)))


TILING = match("linalg.generic", "%whole") + (
    f"%t, %l:2 = transform.structured.tile_using_for %whole tile_sizes [4, 0, 2] : ({ANY}) -> ({ANY}, {ANY}, {ANY})\n"
)


@pytest.mark.parametrize("sizes", [[4, 3, 2], None])
def test_the_bounds_of_a_tile_spare_the_check_and_can_give_the_sizes(sizes):
    module = checked(matmul(6, 3, 5), TILING + vectorizing(sizes=sizes))
    assert "vector<4x3x2xi1>" in str(module)
    assert "cf.assert" not in op_names(module)


def test_sizes_from_a_parameter():
    steps = match("linalg.generic") + (
        "%n = transform.param.constant 8 : i64 -> !transform.param<i64>\n"
        f"transform.structured.vectorize %op vector_sizes [2, %n, 4] : {ANY}, !transform.param<i64>"
    )
    assert "vector<2x8x4xi32>" in str(checked(matmul(2, 3, 4), steps))


@pytest.mark.parametrize("name", ["divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi", "ceildivui"])
def test_spare_lanes_divide_by_one(name):
    text = generic([shaped([5])] * 3, ["i"] * 3, f"%q = arith.{name} %a, %b : i32 linalg.yield %q")
    module = checked(text, vectorizing(sizes=[8]), numbers(5), numbers(5, seed=1), numbers(5))
    with pytest.raises(Error, match="zero"):
        run(module, numbers(5), np.array([1, 1, 1, 1, 0], np.int32), numbers(5))


def test_spare_lanes_are_not_raised_to_a_negative_power():
    text = generic([shaped([3])], ["i"], "%q = math.ipowi %a, %n : i32 linalg.yield %q", others=", %n: i32")
    checked(text, vectorizing(sizes=[4]), np.array([1, -1, 2], np.int32), -1)


@pytest.mark.parametrize("index", ["%i", "%reversed"])
def test_a_load_from_another_memref(index):
    body = f"""%i = linalg.index 0 : index %reversed = affine.apply affine_map<(i) -> (2 - i)>(%i)
      %v = memref.load SOURCE[{index}] : memref<3xi32> linalg.yield %v"""
    text = generic(["memref<3xi32>"], ["i"], body, others=", %m: memref<3xi32>")
    checked(text.replace("SOURCE", "%m"), vectorizing(sizes=[4]))
    assert_refused(text.replace("SOURCE", "%arg0"), vectorizing(), "'memref.load', which has no vector form")


@pytest.mark.parametrize("stride", [1, 2])
def test_a_flattened_depthwise_convolution(stride):
    shapes = [(2, 3 * stride + 3, 3), (2, 3), (2, 4, 3)]
    text = windowed("linalg.depthwise_conv_1d_nwc_wc", shapes, stride, 2).replace("<2xi64>", "<1xi64>")
    module = checked(text, on_function("vectorize_children_and_apply_patterns", "flatten_1d_depthwise_conv"))
    assert [str(op.result.type) for op in module.walk() if op.name == "arith.muli"] == [
        "vector<2x12xi32>"
    ] * 2


def test_an_empty_op_does_not_divide():
    text = generic([shaped("?")], ["i"], "%q = arith.divsi %n, %n : i32 linalg.yield %q", others=", %n: i32")
    checked(text, vectorizing(sizes=[4]), numbers(0), 0)


@pytest.mark.parametrize(
    "op", [op for ops in vector.COMBINERS.values() for op in ops], ids=lambda op: op.name
)
def test_spare_lanes_stay_out_of_every_reduction(op):
    element, dtype = ("f32", np.float32) if op.name.endswith("f") else ("i32", np.int32)
    text = generic(
        [shaped([2, 3], element), shaped([2], element)],
        ["i, j", "i"],
        f"%s = {op.name} %b, %a : {element} linalg.yield %s",
    )
    data = np.array([[-3, -5, -7], [3, 7, 11]], dtype)
    checked(text, vectorizing(sizes=[4, 8]), data, np.array([-9, 15], dtype))


@pytest.mark.parametrize(
    "body",
    [
        "%s = arith.subi %b, %a overflow<nsw> : i32 linalg.yield %s",
        "%s = arith.addi %b, %a : i32 %t = arith.addi %s, %a : i32 linalg.yield %t",
        "%z = arith.constant 0 : i32 %c = arith.cmpi sgt, %a, %z : i32 %s = arith.addi %b, %a : i32 %t = arith.select %c, %s, %b : i32 linalg.yield %t",
    ],
)
def test_accumulations_of_other_forms(body):
    checked(
        generic([shaped([2, 3]), shaped([2])], ["i, j", "i"], body),
        vectorizing(sizes=[2, 4]),
        numbers((2, 3)),
        numbers(2),
    )


def test_several_results_with_their_own_maps():
    body = "%s = arith.addi %a, %b : i32 %m = arith.maxsi %a, %c : i32 %n = arith.muli %a, %d : i32 linalg.yield %s, %m, %n"
    text = generic(
        [shaped([2, 3]), shaped([2]), shaped([]), shaped([3, 2])],
        ["i, j", "i", "", "j, i"],
        body,
        outputs=3,
    )
    assert vector_ops(checked(text, vectorizing(sizes=[4, 4]))).count("multi_reduction") == 2


def test_an_op_without_loops():
    assert "linalg.generic" not in op_names(checked(generic([shaped([])] * 2, ["", ""], SUM), vectorizing()))


def test_an_assertion_in_the_body_holds_for_the_lanes_in_use():
    body = (
        '%z = arith.constant 0 : i32 %c = arith.cmpi ne, %a, %z : i32 cf.assert %c, "a zero" linalg.yield %a'
    )
    module = checked(
        generic([shaped([3])] * 2, ["i", "i"], body), vectorizing(sizes=[4]), numbers(3), numbers(3)
    )
    with pytest.raises(Error, match="a zero"):
        run(module, np.array([1, 0, 1], np.int32), numbers(3))


def test_indices_and_affine_ops():
    body = """%i = linalg.index 0 : index %j = linalg.index 1 : index %k = linalg.index 2 : index
      %x = affine.apply affine_map<(i, j)[k] -> ((i - 2) floordiv 2 + ((j - 3) mod 2) * 10 + (k ceildiv 3) * 100)>(%i, %j)[%k]
      %y = affine.min affine_map<(x, j) -> (x, j * 50)>(%x, %j) linalg.yield %y"""
    checked(generic([shaped([4, 2, 5], "index")], ["k, i, j"], body), vectorizing(sizes=[3, 6, 4]))


@pytest.mark.parametrize(
    ("map", "shape", "gathers"),
    [
        ("2, j", (3, 4), 0),
        ("i + 1, 0, j", (4, 1, 4), 0),
        ("j * 3, i * 2 + 1", (10, 6), 0),
        ("i * 4 + j", (12,), 0),
        ("i * 5 + j", (14,), 0),
        ("i + j", (6,), 1),
        ("2 - i, j", (3, 4), 1),
        ("j floordiv 2, i mod 2", (2, 2), 1),
        ("i, i, j", (3, 3, 4), 1),
    ],
)
@pytest.mark.parametrize("sizes", [None, [4, 8]])
@pytest.mark.parametrize("kind", ["tensor", "memref"])
def test_maps_that_are_not_permutations(map, shape, gathers, sizes, kind):
    text = generic([shaped(shape, kind=kind), shaped([3, 4], kind=kind)], [map, "i, j"], SUM)
    module = checked(text, vectorizing(sizes=sizes), numbers(shape), numbers((3, 4)))
    assert vector_ops(module).count("gather") == gathers


def test_an_output_with_a_constant_index():
    checked(generic([shaped([3, 4]), shaped([2, 3])], ["i, j", "1, i"], SUM), vectorizing(sizes=[4, 4]))


def test_an_empty_op_reads_nothing():
    text = generic([shaped("?"), shaped("?")], ["2", "i"], SUM)
    checked(text, vectorizing(sizes=[4]), numbers(0), numbers(0))


def windowed(name, shapes, stride, dilation, dynamic=False):
    types = [shaped(["?"] * len(shape) if dynamic else shape) for shape in shapes]
    steps = f"strides = dense<{stride}> : tensor<2xi64>, dilations = dense<{dilation}> : tensor<2xi64>"
    return f"""func.func @f(%x: {types[0]}, %w: {types[1]}, %o: {types[2]}) -> {types[2]} {{
      %r = {name} {{{steps}}} ins(%x, %w : {types[0]}, {types[1]}) outs(%o : {types[2]}) -> {types[2]}
      return %r : {types[2]}
    }}"""


@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (3, 2), (1, 2)])
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("name", "window", "channels", "sizes"),
    [
        ("linalg.conv_2d_nhwc_hwcf", (2, 3, 2, 3), 3, [1, 3, 4, 4, 3, 3, 2]),
        ("linalg.depthwise_conv_2d_nhwc_hwc", (2, 3, 2), 2, [1, 2, 3, 4, 2, 4]),
        ("linalg.pooling_nhwc_max", (2, 3), 2, [2, 2, 4, 2, 2, 3]),
    ],
)
def test_sliding_windows(name, window, channels, sizes, stride, dilation, dynamic):
    shapes = [(1, stride + dilation + 1, 2 * stride + 2 * dilation + 1, 2), window, (1, 2, 3, channels)]
    steps = vectorizing(name, sizes if dynamic else None)
    module = checked(windowed(name, shapes, stride, dilation, dynamic), steps, *map(numbers, shapes))
    assert "gather" not in vector_ops(module)


@pytest.mark.parametrize(("size", "stays"), [(4, False), (32, True)])
def test_children_take_a_convolution_only_if_it_is_the_size_of_a_tile(size, stays):
    name, shapes = "linalg.conv_2d_nhwc_hwcf", [(1, size + 2, size + 2, 2), (3, 3, 2, 4), (1, size, size, 4)]
    module = scheduled(windowed(name, shapes, 1, 1), on_function("vectorize_children_and_apply_patterns"))
    assert (name in op_names(module)) == stays


def extracting(lines, table="tensor<6x9xi32>"):
    body = f"%i = linalg.index 0 : index %j = linalg.index 1 : index {lines} : {table} linalg.yield %v"
    return generic(
        [shaped([3], "index"), shaped([3, 4])], ["i", "i, j"], body, others=f", %t: {table}, %n: index"
    )


EXTRACTS = [
    ("%v = tensor.extract %t[%n, %n]", "tensor.extract"),
    ("%v = tensor.extract %t[%n, %j]", "vector.transfer_read"),
    ("%x = arith.addi %j, %n : index %v = tensor.extract %t[%x, %i]", "vector.transfer_read"),
    (
        "%x = affine.apply affine_map<(j, n) -> (j + n * 2)>(%j, %n) %v = tensor.extract %t[%i, %x]",
        "vector.transfer_read",
    ),
    ("%x = arith.addi %j, %j : index %v = tensor.extract %t[%n, %x]", "vector.gather"),
    ("%x = arith.muli %j, %n : index %v = tensor.extract %t[%i, %x]", "vector.gather"),
    ("%x = arith.addi %i, %j : index %v = tensor.extract %t[%n, %x]", "vector.gather"),
    (
        "%x = arith.addi %n, %j : index %y = arith.subi %x, %i : index %v = tensor.extract %t[%a, %y]",
        "vector.gather",
    ),
]


@pytest.mark.parametrize(("lines", "reader"), EXTRACTS)
@pytest.mark.parametrize("sizes", [None, [4, 8]])
def test_an_extract_is_contiguous_only_at_stride_one_and_still_checked(lines, reader, sizes):
    args = np.array([5, 0, 2]), numbers((3, 4)), numbers((6, 9))
    module = checked(extracting(lines), vectorizing(sizes=sizes), *args, 2)
    table = module.walk()[1].body.block.args[2]
    assert [user.name for user in table.users] == [reader]
    for outside in (6, -1):
        with pytest.raises(Error, match="bounds"):
            run(module, *args, outside if reader != "vector.gather" or "%t[%n" in lines else outside * 2)


def test_an_index_past_its_row_is_a_fault_although_it_falls_in_the_next():
    module = scheduled(extracting("%v = tensor.extract %t[%i, %a]"), vectorizing())
    with pytest.raises(Error, match="bounds"):
        run(module, np.array([9, 0, 0]), numbers((3, 4)), numbers((6, 9)), 0)


@pytest.mark.parametrize(
    ("element", "cast"), [("i32", ""), ("i8", ""), ("i8", "{cast = #linalg.type_fn<cast_unsigned>}")]
)
def test_a_named_contraction(element, cast):
    a, b, c = shaped([2, 4], element), shaped([4, 3], element), shaped([2, 3])
    text = f"""func.func @f(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %r = linalg.matmul {cast} ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
      return %r : {c}
    }}"""
    module = checked(text, vectorizing("linalg.matmul", [2, 4, 8], "create_named_contraction"))
    (contraction,) = module.walk(vector.Contraction)
    assert str(contraction.lhs.type) == f"vector<2x8x{'i32' if cast else element}>"


def test_a_total_that_is_no_dot_product_is_no_named_contraction():
    text = generic([shaped([2, 3]), shaped([3]), shaped([])], ["i, j", "j", ""], MAC)
    assert "multi_reduction" in vector_ops(checked(text, vectorizing(attrs="create_named_contraction")))


def test_children_become_contractions_and_dynamic_ops_stay():
    steps = on_function("vectorize_children_and_apply_patterns")
    assert vector_ops(checked(matmul(2, 3, 4), steps)) == ["transfer_read"] * 3 + [
        "contract",
        "transfer_write",
    ]
    assert "linalg.generic" in op_names(scheduled(matmul("?", 3, 4), steps))


@pytest.mark.parametrize(
    ("text", "sizes", "reason"),
    [
        (matmul(2, 3, 4), [2, 2, 4], "would lose data: loop 1 has 3 elements"),
        (matmul(2, 3, 4), [2, 3], "has 3 loops, but is given 2 vector sizes"),
        (matmul(2, 3, 4), [2, 0, 4], "must be positive"),
        (matmul("?", 3, 4), None, "the size of loop 0 is dynamic"),
        (matmul(0, 3, 4), None, "loop 0 is empty"),
        (
            generic(["memref<3xi32, strided<[2]>>", "memref<3xi32>"], ["2 - i", "i"], SUM),
            None,
            "not row-major",
        ),
        (
            generic([shaped([3])], ["i"], "vector.print %a : i32 linalg.yield %a"),
            None,
            "'vector.print', which has no vector form",
        ),
    ],
)
def test_refusals(text, sizes, reason):
    assert_refused(text, vectorizing(sizes=sizes), reason)


def test_only_some_ops_can_be_vectorized():
    assert_refused(matmul(2, 3, 4), vectorizing("func.return"), "'func.return' can't be vectorized")


@needs_mlir
@pytest.mark.parametrize("attrs", ["", "create_named_contraction"])
def test_mlir_accepts_scalable_vectors(attrs):
    module = scheduled(matmul("?", "?", "?"), vectorizing(sizes="[4, [8], 2]", attrs=attrs))
    assert "vector<4x[8]x2xi1>" in mlir_opt(module)


def random_case(rng):
    loops = "ijk"[: rng.randint(1, 3)]
    sizes = {loop: rng.randint(1, 4) for loop in loops}
    terms = [*loops, *loops, "1", *(f"{a} * {rng.randint(1, 4)} + {b}" for a in loops for b in [*loops, 1])]
    maps = [
        rng.sample(loops, len(loops)),
        rng.choices(terms, k=rng.randint(0, 3)),
        rng.sample(loops, rng.randint(0, len(loops))),
    ]
    shapes = [
        [eval(term, {}, {loop: size - 1 for loop, size in sizes.items()}) + 1 for term in map] for map in maps
    ]
    kind, hidden = rng.choice(["tensor", "memref"]), rng.choice([0, 0.5, 1])
    types = [
        shaped(["?" if rng.random() < hidden else size for size in shape], kind=kind) for shape in shapes
    ]
    body = f"""%x = linalg.index {rng.randrange(len(loops))} : index %y = arith.index_cast %x : index to i32
      %p = arith.{rng.choice(["muli", "divsi", "subi"])} %a, %b : i32 %q = arith.addi %p, %y : i32
      %s = arith.{rng.choice(["addi", "subi", "minsi", "xori"])} %c, %q : i32 linalg.yield %s"""
    lanes = [size + rng.choice([0, 0, 1, 3]) for size in sizes.values()]
    args = [numbers(shape, seed=seed) for seed, shape in enumerate(shapes)]
    return generic(types, [", ".join(map) for map in maps], body), vectorizing(sizes=lanes), args


TIDYING = [
    "vector.transfer_permutation_patterns",
    "vector.reduction_to_contract",
    "vector.lower_masked_transfers",
    "canonicalization",
]


@pytest.mark.parametrize("seed", range(60))
def test_random_ops_keep_their_results(seed):
    rng = random.Random(seed)
    text, steps, args = random_case(rng)
    module = checked(text, steps + applying(*rng.sample(TIDYING, rng.randint(0, 4))), *args)
    assert "linalg.generic" not in op_names(module)


def on_views(input, output, maps):
    """Sums one slice of a buffer into another."""
    types = [f"memref<3xi32, strided<[1], offset: {start}>>" for start in (input, output)]
    text = generic([*types[:1], "memref<3x3xi32>", *types[1:]], [maps[0], "i, j", maps[1]], MAC)
    views = "".join(
        f"%arg{i} = memref.subview %m[{start}] [3] [1] : memref<8xi32> to {type}\n"
        for i, start, type in zip((0, 2), (input, output), types)
    )
    return "func.func @f(%m: memref<8xi32>, %arg1: memref<3x3xi32>) {\n" + views + text.partition("\n")[2]


@pytest.mark.parametrize(("output", "maps"), [(2, "ii"), (1, "ii"), (1, "ji")])
def test_an_output_that_overlaps_an_input_is_refused(output, maps):
    assert_refused(on_views(1, output, maps), vectorizing(), "output #0 may overlap input #0")


def test_disjoint_views_of_one_buffer():
    checked(on_views(1, 4, "ji"), vectorizing())
