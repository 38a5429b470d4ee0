"""Each former spelling reads as the same IR as today's."""

import pytest
from support.oracle import SHARED, mlir_opt, needs_mlir, needs_shared
from support.running import assert_preserves
from support.text import assert_rejected

from tilery.dialects.reader import read_module
from tilery.schedule import apply_schedule

ARGUMENTS = "%i: index, %n: i32, %x: f32, %c: i1, %t: tensor<?x4xf32>, %m: memref<4xf32>, %v: vector<4xf32>, %s: tensor<4x4xf32>, %p: tensor<2x2x2x2xf32>"
SQUARE = "ins(%s, %s : tensor<4x4xf32>, tensor<4x4xf32>) outs(%s : tensor<4x4xf32>) -> tensor<4x4xf32>"
PACK = "%s inner_dims_pos = [0, 1] inner_tiles = [2, 2] into %p : tensor<4x4xf32> -> tensor<2x2x2x2xf32>"
PAYLOADS = [
    ("constant 1 : index", "arith.constant 1 : index"),
    ("zexti %n : i32 to i64", "arith.extui %n : i32 to i64"),
    ("std.muli %n, %n : i32", "arith.muli %n, %n : i32"),
    ('"std.addi"(%n, %n) : (i32, i32) -> i32', "arith.addi %n, %n : i32"),
    ('cmpi "eq", %n, %n : i32', "arith.cmpi eq, %n, %n : i32"),
    ("select %c, %n, %n : i32", "arith.select %c, %n, %n : i32"),
    ("arith.maxf %x, %x : f32", "arith.maximumf %x, %x : f32"),
    ("dim %t, %i : tensor<?x4xf32>", "tensor.dim %t, %i : tensor<?x4xf32>"),
    ("dim %m, 0 : memref<4xf32>", "%0 = arith.constant 0 : index\nmemref.dim %m, %0 : memref<4xf32>"),
    ("rank %t : tensor<?x4xf32>", "tensor.rank %t : tensor<?x4xf32>"),
    ("store %x, %m[%i] : memref<4xf32>", "memref.store %x, %m[%i] : memref<4xf32>"),
    ("extract_element %t[%i, %i] : tensor<?x4xf32>", "tensor.extract %t[%i, %i] : tensor<?x4xf32>"),
    ("subtensor %s[0, 0] [2, 2] [1, 1] : tensor<4x4xf32> to tensor<2x2xf32>", "tensor.extract_slice %s[0, 0] [2, 2] [1, 1] : tensor<4x4xf32> to tensor<2x2xf32>"),
    ("tensor_load %m : memref<4xf32>", "bufferization.to_tensor %m : memref<4xf32> to tensor<4xf32>"),
    ("bufferization.to_memref %s : memref<4x4xf32>", "bufferization.to_buffer %s : tensor<4x4xf32> to memref<4x4xf32>"),
    ("memref_cast %m : memref<4xf32> to memref<4xf32, offset: ?, strides: [1]>", "memref.cast %m : memref<4xf32> to memref<4xf32, strided<[1], offset: ?>>"),
    ("cond_br %c, ^a, ^a\n^a:", "cf.cond_br %c, ^a, ^a\n^a:"),
    ("splat %x : vector<4xf32>", "vector.broadcast %x : f32 to vector<4xf32>"),
    ("vector.extract %v[1] : vector<4xf32>", "vector.extract %v[1] : f32 from vector<4xf32>"),
    ("vector.insertelement %x, %v[%n : i32] : vector<4xf32>", "%0 = arith.index_cast %n : i32 to index\nvector.insert %x, %v[%0] : f32 into vector<4xf32>"),
    ("linalg.init_tensor [%i, 4] : tensor<?x4xf32>", "tensor.empty(%i) : tensor<?x4xf32>"),
    ("linalg.fill(%m, %x) : memref<4xf32>, f32", "linalg.fill ins(%x : f32) outs(%m : memref<4xf32>)"),
    (f"tensor.pack {PACK}", f"linalg.pack {PACK}"),
    (f"linalg.matmul_transpose_a {SQUARE}", f"linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>] {SQUARE}"),
    (
        "tensor.expand_shape %t [[0, 1], [2]] : tensor<?x4xf32> into tensor<?x3x4xf32>",
        """%0 = arith.constant 0 : index\n%1 = tensor.dim %t, %0 : tensor<?x4xf32>\n%2 = arith.constant 3 : index\n%3 = arith.divui %1, %2 : index
        tensor.expand_shape %t [[0, 1], [2]] output_shape [%3, 3, 4] : tensor<?x4xf32> into tensor<?x3x4xf32>""",
    ),
]  # fmt: skip
H = "!pdl.operation"
STEPS = [
    ('transform.structured.match ops{["tensor.pack"]} in %h', 'transform.structured.match ops{["linalg.pack"]} in %h : (H) -> H'),
    ("%0 = transform.loop.get_parent_for %h {num_loops = 2}", 'transform.get_parent_op %h {op_name = "scf.for", nth_parent = 2, deduplicate} : (H) -> H'),
    ("%0:3 = transform.structured.split_reduction %h {split_factor = 4}\ntransform.print %0#0 : H", "%0:4 = transform.structured.split_reduction %h {split_factor = 4} : (H) -> (H, H, H, H)\ntransform.print %0#1 : H"),
    ("%0:3 = transform.structured.tile %h [4, 2] {interchange = [1, 0]}", "transform.structured.tile_using_for %h tile_sizes [4, 2] interchange = [1, 0] : (H) -> (H, H, H)"),
    ("%0:2 = transform.structured.tile_using_for %h [4] : (H) -> (H, H)", "transform.structured.tile_using_for %h tile_sizes [4] : (H) -> (H, H)"),
    ("%loop, %op = transform.structured.tile_to_forall_op %h num_threads [2]\ntransform.print %loop : H", "%op, %loop = transform.structured.tile_using_forall %h num_threads [2] : (H) -> (H, H)\ntransform.print %loop : H"),
    ("%0:2 = transform.structured.fuse %h {tile_sizes = [4]}", "transform.structured.fuse %h tile_sizes [4] : (H) -> (H, H)"),
    ("transform.structured.masked_vectorize %h vector_sizes [4] : H", "transform.structured.vectorize %h vector_sizes [4] : H"),
    ("%0 = transform.structured.vectorize %h", "transform.structured.vectorize_children_and_apply_patterns %h : (H) -> H"),
    ("%0:2 = transform.split_handles %h in [2]", "transform.split_handle %h : (H) -> (H, H)"),
    ("%0:2 = transform.structured.split %h after 3 {dimension = 0} : H", "%0 = transform.structured.split %h after 3 {dimension = 0} : H\ntransform.split_handle %0 : (H) -> (H, H)"),
    ("alternatives %h {\n^bb0(%a: H):\n}", "transform.alternatives %h : H {\n^bb0(%a: H):\n}"),
]  # fmt: skip


def old_function(body):
    return f"func @f({ARGUMENTS}) {{\n{body}\nreturn\n}}"


def old_schedule(steps):
    return f"transform.sequence {{\n^bb0(%h: H):\n{steps}\n}}".replace("H", H)


@pytest.mark.parametrize(("old", "new"), PAYLOADS)
def test_payload_ops(old, new):
    assert str(read_module(old_function(old))) == str(read_module(f"func.{old_function(new)}"))


@pytest.mark.parametrize(("old", "new"), STEPS)
def test_steps(old, new):
    today = f"""module attributes {{transform.with_named_sequence}} {{
      transform.named_sequence @__transform_main(%root: H) {{
        transform.sequence %root : H failures(propagate) {{\n^bb0(%h: H):\n{new}\n}}
        transform.yield }} }}"""
    assert str(read_module(old_schedule(old))) == str(read_module(today.replace("H", H)))


@needs_mlir
def test_mlir_reads_what_is_printed():
    texts = [old_function(old) for old, _ in PAYLOADS] + [old_schedule(old) for old, _ in STEPS]
    printed = mlir_opt("// -----\n".join(str(read_module(text)) for text in texts), "--split-input-file")
    assert printed.count("// -----") == len(texts) - 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (old_function("zexti %n : i32 to i8"), "arith.extui"),
        (old_function("linalg.init_tensor [3] : tensor<4xf32>"), "these sizes don't give"),
        (old_function("vector.extract %v[1] : vector<5xf32>"), "expected 'from'"),
        (old_schedule("transform.structured.generalize %h").replace(H, "!transform.any_op"), "expected ':'"),
    ],
)
def test_faults_are_still_refused(text, message):
    assert_rejected(text, message)


def test_a_valid_top_level_sequence_is_left_as_it_is():
    assert "named_sequence" not in str(read_module(old_schedule("").replace("{", "failures(suppress) {")))


def added_lines(patch, start, end):
    text = (SHARED / "patches" / patch).read_text()
    part = text[text.index(start) :].partition(end)[0]
    return "\n".join(line[1:] for line in part.splitlines() if line.startswith("+"))


@needs_shared
def test_the_inputs_of_the_patches():
    chunks = added_lines("fold-trunci.txt", "+// -----", "\0").split("// -----")[1:]
    assert ["arith.extui" in str(read_module(chunk)) for chunk in chunks] == [True] * 4
    assert "shape.shape_of" in str(read_module(added_lines("shape-to-scf.txt", "+// Don't", "+// -----")))
    split = assert_preserves(added_lines("split-reduction.txt", "+// RUN", "\nmlir/test"), apply_schedule)
    assert "tensor<16x32x4xf32>" in str(split)
