"""The syntax and the verifiers of the vector dialect."""

import pytest
from helpers.oracle import needs_mlir, run_mlir_opt
from helpers.text import assert_mlir_reads_the_same, assert_rejected, assert_round_trips

ARGUMENTS = """%f: f32, %i: index, %z: vector<f32>, %v: vector<4xf32>, %w: vector<3xf32>, %a: vector<4x3xf32>,
  %s: vector<[4]xf32>, %n: vector<4xi32>, %k: vector<4xi1>, %kk: vector<4x3xi1>, %t: tensor<?x8xf32>,
  %m: memref<8x8xf32>, %mv: memref<8xvector<4xf32>>, %ms: memref<8xf32, strided<[2]>>"""
MATVEC = """{indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>],
  iterator_types = ["parallel", "reduction"]}"""
TRANSPOSED = "permutation_map = affine_map<(i, j) -> (j, i)>"

# Each valid op is followed by slips: what to replace, by what, and the complaint.
CASES = [
    ("vector.broadcast %w : vector<3xf32> to vector<[2]x3xf32>", ("x3xf32>", "x4xf32>", "can't broadcast"), ("x3xf32>", "x3xf16>", "one element type")),
    ("vector.shape_cast %a : vector<4x3xf32> to vector<12xf32>", ("12x", "11x", "as many elements"), ("12x", "[12]x", "scalable")),
    ("vector.bitcast %a : vector<4x3xf32> to vector<4x6xi16>", ("4x6", "4x5", "as many bits"), ("4x6", "2x6", "only the last")),
    ("vector.transpose %a, [1, 0] : vector<4x3xf32> to vector<3x4xf32>", ("[1, 0]", "[1, 1]", "permutation"), ("[1, 0]", "[0, 1]", "gives")),
    ("vector.extract %a[%i, 2] : f32 from vector<4x3xf32>", ("2]", "3]", "index 3"), (", 2]", "]", "gives"), ("2]", "2, 0]", "more indices")),
    ("vector.extract %z[] : f32 from vector<f32>", (": f32", ": vector<f32>", "needs a scalar")),
    ("vector.insert %w, %a [-1] : vector<3xf32> into vector<4x3xf32>", ("-1", "-2", "index -2"), ("-1", "0, 0", "can't put")),
    (
        "vector.extract_strided_slice %a {offsets = [1], sizes = [2], strides = [1]} : vector<4x3xf32> to vector<2x3xf32>",
        ("offsets = [1]", "offsets = [3]", "takes 2 from offset 3"), ("strides = [1]", "strides = [2]", "strides of 1"), ("2x3", "2x2", "gives"),
    ),
    (
        "vector.insert_strided_slice %w, %a {offsets = [3, 0], strides = [1]} : vector<3xf32> into vector<4x3xf32>",
        ("3, 0", "3, 1", "takes 3 from offset 1"), ("3, 0", "3", "2 offsets"),
    ),
    ("vector.shuffle %v, %w [6, -1] : vector<4xf32>, vector<3xf32>", ("6", "7", "7 to pick from")),
    ("vector.interleave %s, %s : vector<[4]xf32> -> vector<[8]xf32>", ("[8]", "8", "'result'")),
    ("vector.deinterleave %v : vector<4xf32> -> vector<2xf32>", ("%v : vector<4xf32> -> vector<2", "%w : vector<3xf32> -> vector<1", "even")),
    ("vector.from_elements %f, %f : vector<2x1xf32>", ("2x1", "3x1", "needs 3 elements")),
    ("vector.to_elements %a : vector<4x3xf32>",),
    ("vector.step : vector<[4]xindex>", ("index", "i32", "'result'")),
    ("vector.vscale",),
    ("vector.scalable.extract %s[2] : vector<2xf32> from vector<[4]xf32>", ("[2]", "[1]", "multiple")),
    ("vector.scalable.insert %v, %s[0] : vector<4xf32> into vector<[4]xf32>", ("[0]", "[2]", "multiple")),
    ("vector.print %v : vector<4xf32> punctuation <comma>", ("punctuation <comma>", 'str "x"', "string alone")),
    ('vector.print str "a\\22b"',),
    ("vector.create_mask %i, %i : vector<4x[3]xi1>", ("%i, ", "", "needs 2 sizes")),
    ("vector.constant_mask [2, 3] : vector<4x[3]xi1>", ("2, 3", "5, 3", "allows 0 to 4"), ("2, 3", "2, 2", "scalable"), ("2, 3", "0, 3", "every size")),
    ("vector.fma %v, %v, %v : vector<4xf32>", ("%v, %v, %v : vector<4xf32>", "%n, %n, %n : vector<4xi32>", "'lhs'")),
    ("vector.reduction <maximumf>, %v, %f fastmath<nnan> : vector<4xf32> into f32", ("maximumf", "xor", "can't combine")),
    ("vector.multi_reduction <add>, %a, %v [1] : vector<4x3xf32> to vector<4xf32>", ("[1]", "[0]", "gives")),
    (
        f"vector.contract {MATVEC} %a, %w, %v : vector<4x3xf32>, vector<3xf32> into vector<4xf32>",
        ("-> (k)", "-> (i)", "both operands have"), ("-> (i, k)", "-> (k, i)", "sizes 4 and 3"), ("-> (i)>]", "-> (k)>]", "accumulator"),
        ("-> (k)", "-> (k + 1)", "distinct dimensions"), ('"parallel"', '"window"', "iterator type"),
    ),
    ("vector.outerproduct %v, %w, %a {kind = #vector.kind<mul>} : vector<4xf32>, vector<3xf32>", ("mul", "and", "can't combine")),
    ("vector.outerproduct %v, %f : vector<4xf32>, f32", ("%v, %f : vector<4xf32>, f32", "%s, %v : vector<[4]xf32>, vector<4xf32>", "scalable")),
    ("vector.scan <add>, %a, %w {inclusive = true, reduction_dim = 0} : vector<4x3xf32>, vector<3xf32>", ("= 0", "= 1", "initial value"), ("= 0", "= 2", "doesn't have")),
    (
        f"vector.transfer_read %t[%i, %i], %f, %kk {{in_bounds = [true, false], {TRANSPOSED}}} : tensor<?x8xf32>, vector<3x4xf32>",
        ("(j, i)", "(i, j)", "mask of type"), ("(j, i)", "(j, j)", "distinct"), ("true, ", "", "2 flags"), ("%i, %i", "%i", "an index for each"),
    ),
    ("vector.transfer_read %mv[%i], %v : memref<8xvector<4xf32>>, vector<2x4xf32>", ("2x4", "2x3", "whole number"), ("2x4", "2x2x4", "needs a permutation_map")),
    (f"vector.transfer_write %a, %m[%i, %i] {{{TRANSPOSED}}} : vector<4x3xf32>, memref<8x8xf32>", ("(j, i)", "(0, i)", "can't broadcast")),
    (
        "vector.mask %k, %v { vector.transfer_read %t[%i, %i], %f : tensor<?x8xf32>, vector<4xf32> } : vector<4xi1> -> vector<4xf32>",
        ("vector.transfer_read %t[%i, %i], %f : tensor<?x8xf32>,", "arith.negf %v :", "can't mask"),
    ),
    (
        "vector.mask %kk { vector.multi_reduction <add>, %a, %v [1] : vector<4x3xf32> to vector<4xf32> } : vector<4x3xi1> -> vector<4xf32>",
        ("%kk", "%kk, %v", "no passthru"), (" -> vector<4xf32>", "", "yields 1"),
    ),
    ("vector.mask %k { vector.transfer_write %v, %m[%i, %i] : vector<4xf32>, memref<8x8xf32> } : vector<4xi1>", ("%v, %m[%i, %i] : vector<4", "%w, %m[%i, %i] : vector<3", "mask of type")),
    ("vector.mask %k { vector.yield %v : vector<4xf32> } : vector<4xi1> -> vector<4xf32>",),
    ("vector.load %m[%i, %i] {alignment = 16} : memref<8x8xf32>, vector<4xf32>", ("16", "12", "power of two"), ("4xf32", "4xi32", "elements of")),
    ("vector.store %z, %ms[%i] : memref<8xf32, strided<[2]>>, vector<f32>", ("%z, %ms[%i] : memref<8xf32, strided<[2]>>, vector<", "%v, %ms[%i] : memref<8xf32, strided<[2]>>, vector<4x", "last stride")),
    *((f"vector.{name} %m[%i, %i], %k, %v : memref<8x8xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>", ("%i, %i", "%i", "an index for each")) for name in ("maskedload", "expandload")),
    *((f"vector.{name} %m[%i, %i], %k, %v : memref<8x8xf32>, vector<4xi1>, vector<4xf32>", ("%v : memref<8x8xf32>, vector<4xi1>, vector<4", "%w : memref<8x8xf32>, vector<4xi1>, vector<3", "the shape of")) for name in ("maskedstore", "compressstore")),
    ("vector.gather %t[%i, %i] [%n], %k, %v : tensor<?x8xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>", ("into vector<4", "into vector<3", "'result'")),
    ("vector.scatter %t[%i, %i] [%n], %k, %v : tensor<?x8xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> -> tensor<?x8xf32>", ("%i, %i", "%i", "an index for each")),
    ("vector.type_cast %m : memref<8x8xf32> to memref<vector<8x8xf32>>", ("vector<8x8", "vector<64", "same shape")),
]  # fmt: skip
SLIPS = [(op.replace(old, new, 1), message) for op, *slips in CASES for old, new, message in slips]


def function(*ops):
    return f"func.func @f({ARGUMENTS}) {{\n" + "\n".join(ops) + "\nreturn }"


EVERY_OP = function(*(op for op, *_ in CASES))


def test_every_op_round_trips():
    assert_round_trips(EVERY_OP)


@needs_mlir
def test_mlir_reads_every_op_alike():
    assert_mlir_reads_the_same(EVERY_OP)


@pytest.mark.parametrize(("op", "message"), SLIPS)
def test_slips(op, message):
    assert_rejected(function(op), message)


@needs_mlir
def test_mlir_refuses_the_same_slips():
    text = "\n// -----\n".join(function(op) for op, _ in SLIPS)
    assert "func.func" not in run_mlir_opt(text, "--split-input-file").stdout
