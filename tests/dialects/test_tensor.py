import pytest
from helpers.oracle import needs_mlir, run_mlir_opt
from helpers.single_ops import in_function
from helpers.text import assert_mlir_reads_the_same, assert_rejected, assert_round_trips

TYPES = {
    "t": "tensor<4x8xf32>",
    "d": "tensor<?x8xf32>",
    "v": "tensor<4xf32>",
    "z": "tensor<f32>",
    "u": "tensor<*xf32>",
    "s": "tensor<2xindex>",
    "k": "tensor<3x1xi32>",
    "g": "tensor<3x8xf32>",
}
PADDING = "{ ^bb0(%a: index, %b: index): tensor.yield %f : f32 }"

VALID = [
    "%0 = tensor.empty(%n) : tensor<?x2xf32>",
    "%0 = tensor.splat %f[%n] : tensor<2x?xf32>",
    "%0 = tensor.from_elements %f, %f : tensor<2x1xf32>",
    "%0 = tensor.from_elements : tensor<0xf32>",
    f"%0 = tensor.generate %n {PADDING} : tensor<?x3xf32>",
    "%0 = tensor.extract %z[] : tensor<f32>",
    "%0 = tensor.insert %f into %t[%i, %j] {note} : tensor<4x8xf32>",
    "%0 = tensor.dim %u, %i : tensor<*xf32>\n%1 = tensor.rank %u : tensor<*xf32>",
    "%0 = tensor.cast %u : tensor<*xf32> to tensor<2xf32>",
    "%0 = tensor.bitcast %d : tensor<?x8xf32> to tensor<3x8xui32>",
    "%0 = tensor.extract_slice %t[%i, 1] [1, %n] [1, 2] : tensor<4x8xf32> to tensor<?xf32>",
    "%0 = tensor.extract_slice %v[3] [4] [-1] : tensor<4xf32> to tensor<4xf32>",
    "%0 = tensor.extract_slice %v[0] [2] [0] : tensor<4xf32> to tensor<2xf32>",
    "%0 = tensor.insert_slice %v into %t[0, %j] [4, 1] [1, 1] : tensor<4xf32> into tensor<4x8xf32>",
    "%0 = tensor.collapse_shape %d [[0, 1]] : tensor<?x8xf32> into tensor<?xf32>",
    "%0 = tensor.expand_shape %d [[0, 1], [2]] output_shape [%n, 2, 8] : tensor<?x8xf32> into tensor<?x2x8xf32>",
    "%0 = tensor.expand_shape %z [] output_shape [1, 1] : tensor<f32> into tensor<1x1xf32>",
    "%0 = tensor.reshape %t(%s) : (tensor<4x8xf32>, tensor<2xindex>) -> tensor<?x2xf32>",
    f"%0 = tensor.pad %d nofold low[1, %i] high[0, 2] {PADDING} : tensor<?x8xf32> to tensor<9x?xf32>",
    "%0 = tensor.concat dim(0) %t, %d : (tensor<4x8xf32>, tensor<?x8xf32>) -> tensor<9x?xf32>",
    "%0 = tensor.gather %t[%k] gather_dims([0]) : (tensor<4x8xf32>, tensor<3x1xi32>) -> tensor<3x1x8xf32>",
    "%0 = tensor.scatter %g into %t[%k] scatter_dims([0]) unique : (tensor<3x8xf32>, tensor<4x8xf32>, tensor<3x1xi32>) -> tensor<4x8xf32>",
]

INVALID = [
    ("tensor.empty() : tensor<?xf32>", "needs 1 dynamic size"),
    ("tensor.splat %i : tensor<2xf32>", "'input' to be f32"),
    ("tensor.from_elements %f : tensor<2xf32>", "needs 2 elements"),
    ("tensor.from_elements %f : tensor<?xf32>", "static shape"),
    (f"tensor.generate {PADDING} : tensor<3xf32>", "2 block arguments"),
    (f"tensor.generate {PADDING} : tensor<3x3xi8>", "yielded value"),
    ("tensor.extract %t[%i] : tensor<4x8xf32>", "an index for each dimension"),
    ("tensor.insert %i into %v[%i] : tensor<4xf32>", "'scalar' to be f32"),
    ("tensor.dim %z, %i : tensor<f32>", "which has none"),
    ("tensor.cast %t : tensor<4x8xf32> to tensor<?x9xf32>", "can't cast"),
    ("tensor.cast %t : tensor<4x8xf32> to tensor<4x8xi32>", "can't cast"),
    ("tensor.bitcast %v : tensor<4xf32> to tensor<4xi16>", "can't cast"),
    ("tensor.extract_slice %t[0] [2] [1] : tensor<4x8xf32> to tensor<2xf32>", "needs 2 offsets"),
    ("tensor.extract_slice %v[0] [2] [1] : tensor<4xf32> to tensor<?xf32>", "less any sizes of 1"),
    ("tensor.extract_slice %v[0] [2] [1] : tensor<4xf32> to tensor<2xi32>", "elements of f32"),
    ("tensor.extract_slice %v[-1] [2] [1] : tensor<4xf32> to tensor<2xf32>", "negative offset"),
    ("tensor.extract_slice %v[4] [%n] [1] : tensor<4xf32> to tensor<?xf32>", "starts at 4"),
    ("tensor.extract_slice %v[4] [0] [1] : tensor<4xf32> to tensor<0xf32>", "starts at 4"),
    ("tensor.extract_slice %v[1] [2] [3] : tensor<4xf32> to tensor<2xf32>", "ends at 4"),
    ("tensor.insert_slice %v into %t[1, 0] [4, 1] [1, 1] : tensor<4xf32> into tensor<4x8xf32>", "ends at 4"),
    (
        "tensor.parallel_insert_slice %v into %v[0] [4] [1] : tensor<4xf32> into tensor<4xf32>",
        "must be directly inside",
    ),
    ("tensor.collapse_shape %t [[1, 0]] : tensor<4x8xf32> into tensor<32xf32>", "in order, each once"),
    (
        "tensor.collapse_shape %t [[0], [1]] : tensor<4x8xf32> into tensor<32xf32>",
        "a group for each dimension",
    ),
    ("tensor.collapse_shape %t [[0, 1]] : tensor<4x8xf32> into tensor<?xf32>", "into tensor<32xf32>"),
    (
        "tensor.expand_shape %v [[0, 1]] output_shape [2, 3] : tensor<4xf32> into tensor<2x3xf32>",
        "into tensor<6xf32>",
    ),
    (
        "tensor.expand_shape %v [[0, 1]] output_shape [2] : tensor<4xf32> into tensor<2x2xf32>",
        "needs 2 output sizes",
    ),
    ("tensor.reshape %t(%s) : (tensor<4x8xf32>, tensor<2xindex>) -> tensor<32xf32>", "a shape of 1 element"),
    (
        "tensor.reshape %t(%s) : (tensor<4x8xf32>, tensor<2xindex>) -> tensor<3x3xf32>",
        "one number of elements",
    ),
    (
        f"tensor.pad %t low[1, 0] high[0, 0] {PADDING} : tensor<4x8xf32> to tensor<?x8xf32>",
        "gives tensor<5x8xf32>",
    ),
    (
        f"tensor.pad %t low[1] high[0, 0] {PADDING} : tensor<4x8xf32> to tensor<5x8xf32>",
        "needs 2 low amounts",
    ),
    (
        "tensor.concat dim(1) %t, %g : (tensor<4x8xf32>, tensor<3x8xf32>) -> tensor<4x16xf32>",
        "differ only in dimension 1",
    ),
    (
        "tensor.concat dim(0) %t, %g : (tensor<4x8xf32>, tensor<3x8xf32>) -> tensor<8x8xf32>",
        "gives tensor<7x8xf32>",
    ),
    ("tensor.concat dim(2) %t : (tensor<4x8xf32>) -> tensor<4x8xf32>", "along dimension 2"),
    (
        "tensor.gather %t[%k] gather_dims([2]) : (tensor<4x8xf32>, tensor<3x1xi32>) -> tensor<3x8xf32>",
        "in rising order",
    ),
    (
        "tensor.gather %t[%k] gather_dims([0, 1]) : (tensor<4x8xf32>, tensor<3x1xi32>) -> tensor<3xf32>",
        "has the size 2",
    ),
    (
        "tensor.gather %t[%k] gather_dims([1]) : (tensor<4x8xf32>, tensor<3x1xi32>) -> tensor<3x8xf32>",
        "needs its slices to be",
    ),
    (
        "tensor.scatter %g into %t[%k] scatter_dims([0]) : (tensor<3x8xf32>, tensor<4x8xf32>, tensor<3x1xi32>) -> tensor<4x8xf32>",
        "needs 'unique'",
    ),
]


@pytest.mark.parametrize("lines", VALID)
def test_round_trip(lines):
    assert_round_trips(in_function(lines, **TYPES))


@pytest.mark.parametrize(("line", "message"), INVALID)
def test_rejected(line, message):
    assert_rejected(in_function(line, **TYPES), message)


@needs_mlir
def test_mlir_agrees():
    assert_mlir_reads_the_same("\n".join(f"module {{ {in_function(lines, **TYPES)} }}" for lines in VALID))
    assert [line for line, _ in INVALID if not run_mlir_opt(in_function(line, **TYPES)).returncode] == []
