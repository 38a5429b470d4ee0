import pytest
from helpers.oracle import needs_mlir, run_mlir_opt
from helpers.single_ops import in_function
from helpers.text import assert_mlir_reads_the_same, assert_rejected, assert_round_trips

GAPPY = "memref<4x8xf32, strided<[16, 1], offset: ?>>"
TYPES = {
    "m": "memref<4x8xf32>",
    "g": GAPPY,
    "v": "memref<?xf32>",
    "u": "memref<*xf32>",
    "b": "memref<64xi8>",
    "s": "memref<2xindex>",
    "t": "tensor<4x8xf32>",
    "c": "i1",
}
GLOBALS = """memref.global "private" constant @table : memref<2xi32> = dense<[1, 2]> {alignment = 64}
memref.global @scratch : memref<f32> = uninitialized
memref.global @outside : memref<3xf32>
"""

VALID = [
    "%0 = memref.alloc(%n)[%i] {alignment = 8} : memref<?xf32, strided<[2], offset: ?>>\nmemref.dealloc %0 : memref<?xf32, strided<[2], offset: ?>>",
    "%0 = memref.alloca_scope -> (f32) { %1 = memref.alloca() : memref<f32>\nmemref.alloca_scope.return %f : f32 }",
    "%0 = memref.realloc %v(%n) : memref<?xf32> to memref<?xf32>",
    "%0 = memref.get_global @table : memref<2xi32>",
    "%0 = memref.load %m[%i, %j] {nontemporal = true} : memref<4x8xf32>\nmemref.store %0, %v[%i] : memref<?xf32>",
    "%0 = memref.atomic_rmw maxnumf %f, %v[%i] : (f32, memref<?xf32>) -> f32",
    "%0 = memref.generic_atomic_rmw %v[%i] : memref<?xf32> { ^bb0(%x: f32): memref.atomic_yield %x : f32 }",
    "memref.prefetch %v[%i], write, locality<2>, instr : memref<?xf32>",
    f"memref.copy %g, %u : {GAPPY} to memref<*xf32>",
    "memref.dma_start %v[%i], %m[%i, %j], %n, %s[%i], %i, %j : memref<?xf32>, memref<4x8xf32>, memref<2xindex>\nmemref.dma_wait %s[%i], %n : memref<2xindex>",
    "%0 = memref.cast %m : memref<4x8xf32> to memref<?x8xf32, strided<[?, 1], offset: ?>>",
    "%0 = memref.memory_space_cast %u : memref<*xf32> to memref<*xf32, 3>",
    "%0 = memref.assume_alignment %v, 16 : memref<?xf32>\n%1:2 = memref.distinct_objects %v, %m : memref<?xf32>, memref<4x8xf32>",
    "%0 = memref.subview %m[1, 2] [1, 3] [1, 2] : memref<4x8xf32> to memref<3xf32, strided<[2], offset: 10>>",
    "%0 = memref.subview %m[0, 0] [1, 1] [1, 1] : memref<4x8xf32> to memref<1xf32, strided<[8]>>",
    "%0 = memref.reinterpret_cast %u to offset: [%i], sizes: [2, %n], strides: [%n, 1] : memref<*xf32> to memref<2x?xf32, strided<[?, 1], offset: ?>>",
    f"%0 = memref.expand_shape %g [[0], [1, 2]] output_shape [4, 2, 4] : {GAPPY} into memref<4x2x4xf32, strided<[16, 4, 1], offset: ?>>",
    "%0 = memref.collapse_shape %m [[0, 1]] : memref<4x8xf32> into memref<32xf32>",
    "%0 = memref.reshape %u(%s) : (memref<*xf32>, memref<2xindex>) -> memref<?x?xf32>",
    "%0 = memref.transpose %m (a, b) -> (b, a) : memref<4x8xf32> to memref<8x4xf32, strided<[1, 8]>>",
    "%0 = memref.view %b[%i][%n] : memref<64xi8> to memref<?x2xf32>",
    "%0:4 = memref.extract_strided_metadata %v : memref<?xf32> -> memref<f32>, index, index, index",
    "%0 = memref.extract_aligned_pointer_as_index %u : memref<*xf32> -> index\n%1 = memref.rank %u : memref<*xf32>\n%2 = memref.dim %u, %i : memref<*xf32>",
    "%0 = bufferization.alloc_tensor(%n) size_hint=%i {memory_space = 1} : tensor<?xf32>\nbufferization.dealloc_tensor %0 : tensor<?xf32>",
    "%0 = bufferization.alloc_tensor() copy(%t) : tensor<4x8xf32>",
    "%0 = bufferization.to_tensor %m restrict writable : memref<4x8xf32> to tensor<4x8xf32>",
    f"%0 = bufferization.to_buffer %t read_only : tensor<4x8xf32> to {GAPPY}",
    "%0 = bufferization.materialize_in_destination %t in %t : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>",
    "bufferization.materialize_in_destination %t in restrict writable %m : (tensor<4x8xf32>, memref<4x8xf32>) -> ()",
    "%0 = bufferization.clone %v : memref<?xf32> to memref<?xf32>\n%1 = bufferization.dealloc (%0 : memref<?xf32>) if (%c) retain (%v : memref<?xf32>)\nbufferization.dealloc",
]

INVALID = [
    ("memref.alloc() : memref<?xf32>", "needs 1 dynamic size"),
    ("memref.alloc()[%i] : memref<2xf32>", "needs 0 symbols"),
    ("memref.alloca() {alignment = 3} : memref<2xf32>", "power of two"),
    ("memref.realloc %v : memref<?xf32> to memref<?xf32>", "needs 1 dynamic size"),
    ("memref.get_global @table : memref<3xi32>", "but @table is memref<2xi32>"),
    ("memref.get_global @f : memref<3xi32>", "no memref.global of that name"),
    ("memref.load %m[%i] : memref<4x8xf32>", "an index for each dimension"),
    ("memref.store %i, %v[%i] : memref<?xf32>", "'value' to be f32"),
    ("memref.atomic_rmw addi %f, %v[%i] : (f32, memref<?xf32>) -> f32", "needs a signless integer"),
    (
        "memref.generic_atomic_rmw %v[%i] : memref<?xf32> { ^bb0(%x: f32): memref.store %x, %v[%i] : memref<?xf32>\nmemref.atomic_yield %x : f32 }",
        "has side effects",
    ),
    ("memref.prefetch %v[%i], read, locality<4>, data : memref<?xf32>", "from 0 to 3"),
    ("memref.copy %m, %v : memref<4x8xf32> to memref<?xf32>", "of one shape"),
    (
        "memref.dma_start %v[%i], %v[%i], %n, %s[%i], %i : memref<?xf32>, memref<?xf32>, memref<2xindex>",
        "only with two indices",
    ),
    (f"memref.cast %g : {GAPPY} to memref<4x8xf32>", "can't cast"),
    ("memref.cast %u : memref<*xf32> to memref<*xf32>", "can't cast"),
    ("memref.memory_space_cast %m : memref<4x8xf32> to memref<?x8xf32, 1>", "only the memory space"),
    ("memref.assume_alignment %v, 12 : memref<?xf32>", "power of two"),
    ("memref.subview %m[1, 0] [2, 8] [1, 1] : memref<4x8xf32> to memref<2x8xf32>", "another layout"),
    ("memref.subview %m[0, 0] [4, 1] [1, 1] : memref<4x8xf32> to memref<4xf32>", "another layout"),
    ("memref.subview %m[0, 0] [4, 8] [1, 1] : memref<4x8xf32> to memref<4x8xf32, 1>", "one memory space"),
    (
        "memref.reinterpret_cast %v to offset: [1], sizes: [2], strides: [1] : memref<?xf32> to memref<2xf32>",
        "has the offset 1",
    ),
    (
        f"memref.collapse_shape %g [[0, 1]] : {GAPPY} into memref<32xf32, strided<[1], offset: ?>>",
        "not contiguous",
    ),
    (
        f"memref.expand_shape %g [[0], [1, 2]] output_shape [4, 2, 4] : {GAPPY} into memref<4x2x4xf32>",
        "needs its result to be",
    ),
    (
        "memref.expand_shape %m [[0], [1, 2]] output_shape [4, 4, 2] : memref<4x8xf32> into memref<4x2x4xf32>",
        "output size 4",
    ),
    (f"memref.reshape %g(%s) : ({GAPPY}, memref<2xindex>) -> memref<?x?xf32>", "without a layout"),
    ("memref.transpose %m (a, b) -> (b, a) : memref<4x8xf32> to memref<8x4xf32>", "needs its result to be"),
    ("memref.transpose %m (a, b) -> (a, a) : memref<4x8xf32> to memref<4x4xf32>", "needs a permutation"),
    ("memref.view %b[%i][] : memref<64xi8> to memref<?xf32>", "needs 1 dynamic size"),
    ("memref.extract_strided_metadata %v : memref<?xf32> -> memref<f32>, index, index", "'outputs' to be"),
    ("bufferization.alloc_tensor(%n) copy(%t) : tensor<4x8xf32>", "can list none"),
    ("bufferization.to_tensor %m : memref<4x8xf32> to tensor<?x8xf32>", "of one shape"),
    (
        "bufferization.materialize_in_destination %t in %m : (tensor<4x8xf32>, memref<4x8xf32>) -> ()",
        "needs 'writable'",
    ),
    ("bufferization.dealloc (%v : memref<?xf32>) if (%c, %c)", "1 memref, but 2 conditions"),
]


def module_with(lines):
    return GLOBALS + in_function(lines, **TYPES)


@pytest.mark.parametrize("lines", VALID)
def test_round_trip(lines):
    assert_round_trips(module_with(lines))


@pytest.mark.parametrize(("line", "message"), INVALID)
def test_rejected(line, message):
    assert_rejected(module_with(line), message)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("memref.global @g : memref<?xf32>", "static shape"),
        ("memref.global @g : memref<2xf32> = 1", "needs elements or a unit attribute"),
        ("memref.global @g : memref<2xf32> = dense<[1.0, 2.0, 3.0]>", "have the shape [3]"),
        ("%0 = memref.alloca() : memref<f32>", "around it"),
    ],
)
def test_rejected_outside_functions(text, message):
    assert_rejected(text, message)


@needs_mlir
def test_mlir_agrees():
    assert_mlir_reads_the_same("\n".join(f"module {{ {module_with(lines)} }}" for lines in VALID))
    assert [line for line, _ in INVALID if not run_mlir_opt(module_with(line)).returncode] == []
