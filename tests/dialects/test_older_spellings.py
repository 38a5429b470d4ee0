"""Each former spelling reads as the same IR as today's."""

import pytest
from helpers.oracle import SHARED, mlir_opt, needs_mlir, needs_shared
from helpers.running import assert_preserves
from helpers.text import assert_rejected

from tilery.dialects.reader import read_module
from tilery.schedule import apply_schedule

ARGUMENTS = "%i: index, %n: i32, %x: f32, %c: i1, %t: tensor<?x4xf32>, %m: memref<4xf32>, %v: vector<4xf32>, %s: tensor<4x4xf32>, %p: tensor<2x2x2x2xf32>, %w: tensor<4xf32>"
SQUARE = "ins(%s, %s : tensor<4x4xf32>, tensor<4x4xf32>) outs(%s : tensor<4x4xf32>) -> tensor<4x4xf32>"
PACK = "%s inner_dims_pos = [0, 1] inner_tiles = [2, 2] into %p : tensor<4x4xf32> -> tensor<2x2x2x2xf32>"
UNARY = "ins(%w : tensor<4xf32>) outs(%w : tensor<4xf32>)"
WITH_SCALAR = "ins(%w, %x : tensor<4xf32>, f32) outs(%w : tensor<4xf32>) -> tensor<4xf32>"
PARALLEL = "scf.parallel (%j) = (%i) to (%i) step (%i)"
FIRST = "{ ^bb0(%a: f32, %b: f32): scf.reduce.return %a : f32 }"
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
    ("memref.tensor_store %w, %m : memref<4xf32>", "bufferization.materialize_in_destination %w in writable %m : (tensor<4xf32>, memref<4xf32>) -> ()"),
    ("vector.reduction <maxf>, %v : vector<4xf32> into f32", "vector.reduction <maxnumf>, %v : vector<4xf32> into f32"),
    ("memref.atomic_rmw minf %x, %m[%i] : (f32, memref<4xf32>) -> f32", "memref.atomic_rmw minimumf %x, %m[%i] : (f32, memref<4xf32>) -> f32"),
    ("shape.const_shape [1, 2]", "shape.const_shape [1, 2] : !shape.shape"),
    ("%0 = alloc() : memref<f32>\nlinalg.dot(%m, %m, %0) : memref<4xf32>, memref<4xf32>, memref<f32>", "%0 = memref.alloc() : memref<f32>\nlinalg.dot ins(%m, %m : memref<4xf32>, memref<4xf32>) outs(%0 : memref<f32>)"),
    (f"linalg.map {UNARY} (%a: f32) {{ linalg.yield %a : f32 }}", f"linalg.map {UNARY} (%a: f32, %b: f32) {{ linalg.yield %a : f32 }}"),
    (f"linalg.elemwise_unary {UNARY} -> tensor<4xf32>", f"linalg.elementwise kind=#linalg.elementwise_kind<exp> {UNARY} -> tensor<4xf32>"),
    (
        f"linalg.elemwise_binary {{fun = #linalg.binary_fn<max_signed>}} {WITH_SCALAR}",
        f"linalg.elementwise kind=#linalg.elementwise_kind<max_signed> indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>, affine_map<(i) -> (i)>] {WITH_SCALAR}",
    ),
    (f"{PARALLEL} {{ scf.yield }}", f"{PARALLEL} {{ scf.reduce }}"),
    (
        f"{PARALLEL} init (%x, %x) -> (f32, f32) {{ scf.reduce(%x) : f32 {FIRST}\n%y = negf %x : f32\nscf.reduce(%y) : f32 {FIRST} }}",
        f"{PARALLEL} init (%x, %x) -> (f32, f32) {{ %y = arith.negf %x : f32\nscf.reduce(%x, %y : f32, f32) {FIRST}, {FIRST} }}",
    ),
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
    ("%0 = transform.get_closest_isolated_parent %h", "transform.get_parent_op %h {isolated_from_above, deduplicate} : (H) -> H"),
    ('transform.structured.match ops{["tensor.pack"]} in %h', 'transform.structured.match ops{["linalg.pack"]} in %h : (H) -> H'),
    ('transform.structured.match ops{["linalg.elemwise_binary"]} attributes {fun = #linalg.binary_fn<add>} in %h', 'transform.structured.match ops{["linalg.elementwise"]} attributes {kind = #linalg.elementwise_kind<add>} in %h : (H) -> H'),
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


def test_a_former_declaration_is_private():
    assert "func.func private @g(i32)" in str(read_module("func @g(i32)"))
    assert_rejected("func.func @g(i32)", "must be private")


def test_a_schedule_that_is_old_only_in_the_names_that_it_matches():
    text = """transform.sequence failures(propagate) {
    ^bb0(%h: !transform.any_op):
      transform.structured.match ops{["linalg.init_tensor"]} in %h : (!transform.any_op) -> !transform.any_op
    }"""
    assert 'ops{["tensor.empty"]}' in str(read_module(text))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (f"scf.reduce(%x) : f32 {FIRST}", "directly inside an scf.parallel"),
        ("linalg.elemwise_unary ins(%n : i32) outs(%m : memref<4xf32>)", "no longer converts its inputs"),
    ],
)
def test_former_forms_with_no_equal_today(body, message):
    assert_rejected(old_function(body), message)
