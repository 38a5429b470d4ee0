"""The canonical forms of tensors and memrefs: what is left of each program, which must compute the same."""

import pytest
from helpers.running import assert_preserves
from helpers.single_ops import returning
from helpers.tensor_programs import random_tensor_program
from helpers.text import canonicalized, op_names

from tilery.rewrite import canonicalize

T, D, V, Q = "tensor<4x8xf32>", "tensor<?x8xf32>", "tensor<4xf32>", "tensor<?xf32>"
M, OPEN = "memref<4x8xf32>", "memref<?x?xf32, strided<[?, ?], offset: ?>>"
BOX, ROTATED = "memref<?x?x?xf32>", "memref<?x?x?xf32, strided<[?, 1, ?]>>"
TYPES = {"t": T, "w": T, "d": D, "v": V, "q": Q, "m": M, "box": BOX}
CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(5))
PADDING = "{ ^bb0(%a: index, %b: index): tensor.yield %f : f32 }"
VAGUE = f"%0 = tensor.cast %t : {T} to {D}\n"
OPENED = f"%0 = memref.cast %m : {M} to {OPEN}\n"

CASES = {
    "static dim": (f"%r = tensor.dim %d, %c1 : {D}", "index", []),
    "dim of a pad": (
        f"%0 = tensor.pad %d low[1, 0] high[2, 0] {PADDING} : {D} to {D}\n%r = tensor.dim %0, %c0 : {D}",
        "index",
        ["tensor.dim", "affine.apply"],
    ),
    "dim of a collapse": (
        f"%0 = tensor.collapse_shape %d [[0, 1]] : {D} into {Q}\n%r = tensor.dim %0, %c0 : {Q}",
        "index",
        ["tensor.dim", "affine.apply"],
    ),
    "dim of a loop that keeps the shape": (
        f"%0 = scf.for %k = %c0 to %c2 step %c1 iter_args(%x = %q) -> {Q} {{\n%1 = arith.addf %x, %x : {Q}\nscf.yield %1 : {Q} }}\n%r = tensor.dim %0, %c0 : {Q}",
        "index",
        ["tensor.dim"],
    ),
    "dim of a loop that grows": (
        f"%0 = scf.for %k = %c0 to %c2 step %c1 iter_args(%x = %q) -> {Q} {{\n%1 = tensor.concat dim(0) %x, %x : ({Q}, {Q}) -> {Q}\nscf.yield %1 : {Q} }}\n%r = tensor.dim %0, %c0 : {Q}",
        "index",
        ["scf.for", "tensor.concat", "tensor.dim"],
    ),
    "rank": (f"%0 = tensor.cast %t : {T} to tensor<*xf32>\n%r = tensor.rank %0 : tensor<*xf32>", "index", []),
    "casts there and back": (f"{VAGUE}%r = tensor.cast %0 : {D} to {T}", T, []),
    "constant slice operands": (
        f"%0 = tensor.extract_slice %t[%c1, 0] [%c2, 8] [%c1, 1] : {T} to {D}\n%r = tensor.cast %0 : {D} to tensor<2x8xf32>",
        "tensor<2x8xf32>",
        ["tensor.extract_slice"],
    ),
    "empty slice at the end": (
        f"%r = tensor.extract_slice %v[%c4] [%c0] [1] : {V} to {Q}",
        Q,
        ["tensor.extract_slice"],
    ),
    "slice of a cast": (
        f"{VAGUE}%r = tensor.extract_slice %0[1, 0] [1, 4] [1, 2] : {D} to {V}",
        V,
        ["tensor.extract_slice"],
    ),
    "whole dynamic slice": (
        f"%0 = tensor.dim %q, %c0 : {Q}\n%r = tensor.extract_slice %q[0] [%0] [1] : {Q} to {Q}",
        Q,
        [],
    ),
    "reversal": (f"%r = tensor.extract_slice %v[3] [4] [-1] : {V} to {V}", V, ["tensor.extract_slice"]),
    "slice of its insertion": (
        f"%0 = tensor.insert_slice %v into %t[0, %c2] [4, 1] [1, 1] : {V} into {T}\n%r = tensor.extract_slice %0[0, 2] [4, 1] [1, 1] : {T} to {V}",
        V,
        [],
    ),
    "slice put back": (
        f"%0 = tensor.extract_slice %t[0, 2] [4, 1] [1, 1] : {T} to {V}\n%r = tensor.insert_slice %0 into %t[0, 2] [4, 1] [1, 1] : {V} into {T}",
        T,
        [],
    ),
    "slice put elsewhere": (
        f"%0 = tensor.extract_slice %t[0, 2] [4, 1] [1, 1] : {T} to {V}\n%r = tensor.insert_slice %0 into %t[0, 3] [4, 1] [1, 1] : {V} into {T}",
        T,
        ["tensor.extract_slice", "tensor.insert_slice"],
    ),
    "insertion between casts": (
        f"{VAGUE}%1 = tensor.cast %v : {V} to {Q}\n%2 = tensor.insert_slice %1 into %0[0, 1] [%c4, 1] [1, 1] : {Q} into {D}\n%r = tensor.cast %2 : {D} to {T}",
        T,
        ["tensor.insert_slice"],
    ),
    "extract of a constant": (
        "%0 = arith.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi8>\n%r = tensor.extract %0[%c1, %c0] : tensor<2x3xi8>",
        "i8",
        [],
    ),
    "extract past an insert": (
        f"%0 = tensor.insert %f into %v[%c1] : {V}\n%r = tensor.extract %0[%c2] : {V}",
        "f32",
        ["tensor.extract"],
    ),
    "extract of an insert": (
        f"%0 = tensor.insert %f into %v[%c1] : {V}\n%r = tensor.extract %0[%c1] : {V}",
        "f32",
        [],
    ),
    "extract of elements": (
        "%0 = tensor.from_elements %i, %j : tensor<2x1xindex>\n%r = tensor.extract %0[%c1, %c0] : tensor<2x1xindex>",
        "index",
        [],
    ),
    "extract of a generate": (
        f"%0 = tensor.generate {PADDING} : {T}\n%r = tensor.extract %0[%c1, %c0] : {T}",
        "f32",
        [],
    ),
    "constant elements": ("%r = tensor.from_elements %c3, %c1 : tensor<2xindex>", "tensor<2xindex>", []),
    "static splat": (
        f"%0 = tensor.splat %f[%c4] : {Q}\n%r = tensor.cast %0 : {Q} to {V}",
        V,
        ["tensor.splat"],
    ),
    "reshapes that cancel": (
        f"%0 = tensor.collapse_shape %d [[0, 1]] : {D} into {Q}\n%1 = tensor.dim %d, %c0 : {D}\n%r = tensor.expand_shape %0 [[0, 1]] output_shape [%1, 8] : {Q} into {D}",
        D,
        [],
    ),
    "reshapes that swap sizes": (
        f"%0 = tensor.collapse_shape %t [[0, 1]] : {T} into tensor<32xf32>\n%r = tensor.expand_shape %0 [[0, 1]] output_shape [8, 4] : tensor<32xf32> into tensor<8x4xf32>",
        "tensor<8x4xf32>",
        ["tensor.collapse_shape", "tensor.expand_shape"],
    ),
    "collapse then finer expansion": (
        f"%0 = tensor.collapse_shape %t [[0, 1]] : {T} into tensor<32xf32>\n%r = tensor.expand_shape %0 [[0, 1, 2]] output_shape [4, 2, 4] : tensor<32xf32> into tensor<4x2x4xf32>",
        "tensor<4x2x4xf32>",
        ["tensor.expand_shape"],
    ),
    "expansion then coarser collapse": (
        f"%1 = tensor.dim %d, %c0 : {D}\n%0 = tensor.expand_shape %d [[0], [1, 2]] output_shape [%1, 2, 4] : {D} into tensor<?x2x4xf32>\n%r = tensor.collapse_shape %0 [[0, 1, 2]] : tensor<?x2x4xf32> into {Q}",
        Q,
        ["tensor.collapse_shape"],
    ),
    "two expansions": (
        f"%0 = tensor.expand_shape %v [[0, 1]] output_shape [2, 2] : {V} into tensor<2x2xf32>\n%r = tensor.expand_shape %0 [[0, 1], [2]] output_shape [2, 1, 2] : tensor<2x2xf32> into tensor<2x1x2xf32>",
        "tensor<2x1x2xf32>",
        ["tensor.expand_shape"],
    ),
    "static expansion": (
        f"%0 = tensor.cast %v : {V} to {Q}\n%1 = tensor.expand_shape %0 [[0, 1]] output_shape [%c2, 2] : {Q} into tensor<?x2xf32>\n%r = tensor.cast %1 : tensor<?x2xf32> to tensor<2x2xf32>",
        "tensor<2x2xf32>",
        ["tensor.expand_shape"],
    ),
    "pad of nothing": (f"%r = tensor.pad %d low[%c0, 0] high[0, 0] {PADDING} : {D} to {D}", D, []),
    "pad that must stay": (
        f"%r = tensor.pad %t nofold low[0, 0] high[0, 0] {PADDING} : {T} to {T}",
        T,
        ["tensor.pad"],
    ),
    "two pads": (
        f"{VAGUE}%1 = tensor.pad %0 low[%c1, 0] high[0, 0] {PADDING} : {D} to {D}\n%r = tensor.pad %1 low[1, 0] high[2, 0] {PADDING} : {D} to tensor<8x8xf32>",
        "tensor<8x8xf32>",
        ["tensor.pad"],
    ),
    "concat of casts": (
        f"{VAGUE}%r = tensor.concat dim(0) %0, %w : ({D}, {T}) -> tensor<8x8xf32>",
        "tensor<8x8xf32>",
        ["tensor.concat"],
    ),
    "load through a cast": (f"{OPENED}%r = memref.load %0[%c1, %c2] : {OPEN}", "f32", ["memref.load"]),
    "static subview": (
        f"{OPENED}%1 = memref.subview %0[%c1, %c2] [1, %c3] [1, %c2] : {OPEN} to memref<?xf32, strided<[?], offset: ?>>\n%r = memref.load %1[%c1] : memref<?xf32, strided<[?], offset: ?>>",
        "f32",
        ["memref.subview", "memref.load"],
    ),
    "whole subview": (
        f"%0 = memref.subview %m[0, 0] [4, 8] [1, 1] : {M} to memref<4x8xf32, strided<[8, 1]>>\n%r = memref.load %0[%c1, %c2] : memref<4x8xf32, strided<[8, 1]>>",
        "f32",
        ["memref.load"],
    ),
    "two transposes": (
        f"%0 = memref.transpose %m (a, b) -> (b, a) : {M} to memref<8x4xf32, strided<[1, 8]>>\n%1 = memref.transpose %0 (a, b) -> (b, a) : memref<8x4xf32, strided<[1, 8]>> to {M}\n%r = memref.load %1[%c1, %c4] : {M}",
        "f32",
        ["memref.load"],
    ),
    "dim of a rotated memref": (
        f"%0 = memref.transpose %box (x, y, z) -> (y, z, x) : {BOX} to {ROTATED}\n%r = memref.dim %0, %c0 : {ROTATED}",
        "index",
        ["memref.dim"],
    ),
    "dim of a reinterpreted memref": (
        f"%0 = memref.reinterpret_cast %m to offset: [0], sizes: [2, %i], strides: [8, 1] : {M} to memref<2x?xf32, strided<[8, 1]>>\n%r = memref.dim %0, %c1 : memref<2x?xf32, strided<[8, 1]>>",
        "index",
        [],
    ),
    "scope without allocas": (
        f"%r = memref.alloca_scope -> f32 {{ %0 = memref.load %m[%c1, %c2] : {M}\nmemref.alloca_scope.return %0 : f32 }}",
        "f32",
        ["memref.load"],
    ),
    "dealloc that frees nothing": (
        f"%0 = arith.constant false\n%r = bufferization.dealloc (%m : {M}) if (%0) retain (%m : {M})",
        "i1",
        [],
    ),
    "known stride": (
        f"{OPENED}%1, %2, %3:2, %r, %4 = memref.extract_strided_metadata %0 : {OPEN} -> memref<f32>, index, index, index, index, index",
        "index",
        [],
    ),
    "buffer that is never read": (
        "%0 = memref.alloc(%c4) : memref<?xf32>\nmemref.store %f, %0[%c1] : memref<?xf32>\n%r = memref.dim %0, %c0 : memref<?xf32>\nmemref.dealloc %0 : memref<?xf32>",
        "index",
        [],
    ),
    "copy to itself": (f"{OPENED}memref.copy %m, %0 : {M} to {OPEN}\n%r = memref.rank %m : {M}", "index", []),
    "through a buffer": (
        f"%0 = bufferization.to_buffer %t : {T} to {M}\n%r = bufferization.to_tensor %0 : {M} to {T}",
        T,
        [],
    ),
    "through a changed buffer": (
        f"%0 = bufferization.to_buffer %t : {T} to {M}\nmemref.store %f, %0[%c1, %c1] : {M}\n%r = bufferization.to_tensor %0 : {M} to {T}",
        T,
        ["bufferization.to_buffer", "memref.store", "bufferization.to_tensor"],
    ),
}


@pytest.mark.parametrize(("lines", "result", "left"), CASES.values(), ids=CASES)
def test_what_is_left(lines, result, left):
    module = assert_preserves(returning(CONSTANTS + lines, result, **TYPES), canonicalize)
    assert [name for name in op_names(module) if name != "arith.constant"] == left


@pytest.mark.parametrize(
    "lines",
    [
        f"%0 = tensor.cast %q : {Q} to {V}\n%r = tensor.cast %0 : {V} to {Q}",
        f"%r = tensor.extract_slice %v[%c3] [%c2] [1] : {V} to {Q}",
        f"%0 = arith.constant -1 : index\n%r = tensor.empty(%0) : {Q}",
    ],
)
def test_what_may_fault_is_left_for_run_time(lines):
    module = canonicalized(returning(CONSTANTS + lines, Q, **TYPES))
    assert len([name for name in op_names(module) if name.startswith("tensor.")]) == lines.count("= tensor.")


@pytest.mark.parametrize("seed", range(30))
def test_random_programs(seed):
    assert_preserves(random_tensor_program(seed), canonicalize, seeds=[seed])


def test_the_sizes_along_a_growing_chain_are_computed_once_each():
    lines = f"{CONSTANTS}%t0 = arith.negf %q : {Q}\n%s0 = tensor.dim %q, %c0 : {Q}\n"
    for k in range(40):
        lines += f"""%t{k + 1} = tensor.concat dim(0) %t{k}, %q : ({Q}, {Q}) -> {Q}
        %d{k} = tensor.dim %t{k + 1}, %c0 : {Q}
        %s{k + 1} = arith.xori %s{k}, %d{k} : index\n"""
    names = op_names(
        assert_preserves(returning(f"{lines}%r = arith.xori %s40, %n : index", "index", q=Q), canonicalize)
    )
    assert "tensor.concat" not in names
    assert names.count("tensor.dim") < 40
