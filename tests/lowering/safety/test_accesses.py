import ctypes
import itertools
import shutil
import sys

import numpy as np
import pytest
from helpers.memory_safety import Both

import tilery
from tilery.cli.main import main
from tilery.driver import compiler
from tilery.driver.options import Options

FAR = [-(2**63), -(2**62), -(2**40), 2**40, 2**62, 2**63 - 3, 2**63 - 1]
ROW, GRID = "memref<?xi32>", "memref<?x?xi32>"
PART = "memref<?xi32, strided<[?], offset: ?>>"
PRELUDE = """
  %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index  %v = arith.constant 5 : i32
  %w = arith.constant dense<[1, 2, 3, 4]> : vector<4xi32>
  %ww = arith.constant dense<[[1, 2, 3], [4, 5, 6]]> : vector<2x3xi32>
  %holes = arith.constant dense<[false, true, true, false]> : vector<4xi1>
  %rows = arith.constant dense<[[false, true, false], [true, false, true]]> : vector<2x3xi1>
  %steps = arith.constant dense<[9, 0, -2, -9]> : vector<4xi32>
  %prefix = vector.create_mask %j : vector<4xi1>
  %corner = vector.create_mask %j, %j : vector<2x3xi1>
"""
V, M, VV, MM = "vector<4xi32>", "vector<4xi1>", "vector<2x3xi32>", "vector<2x3xi1>"
KEEP = f"vector.store %r, %out[%c0, %c0] : memref<2x4xi32>, {V}"
KEEP_ROWS = f"vector.store %r, %out[%c0, %c0] : memref<2x4xi32>, {VV}"
KEEP_ONE = "memref.store %r, %out[%c0, %c0] : memref<2x4xi32>"

ON_A_ROW = {
    "load": f"%r = memref.load %m[%i] : {ROW} {KEEP_ONE}",
    "store": f"memref.store %v, %m[%i] : {ROW}",
    "atomic": f"%r = memref.atomic_rmw addi %v, %m[%i] : (i32, {ROW}) -> i32",
    "generic atomic": f"%r = memref.generic_atomic_rmw %m[%i] : {ROW} {{ ^bb0(%x: i32): memref.atomic_yield %v : i32 }}",
    "affine load": f"%r = affine.load %m[symbol(%i) + symbol(%j)] : {ROW} {KEEP_ONE}",
    "affine store": f"affine.store %v, %m[symbol(%i) floordiv 2 - symbol(%j)] : {ROW}",
    "affine vector load": f"%r = affine.vector_load %m[symbol(%i)] : {ROW}, {V} {KEEP}",
    "affine vector store": f"affine.vector_store %w, %m[symbol(%i)] : {ROW}, {V}",
    "vector load": f"%r = vector.load %m[%i] : {ROW}, {V} {KEEP}",
    "vector store": f"vector.store %w, %m[%i] : {ROW}, {V}",
    **{
        f"{name} {mask}": text.replace("MASK", mask)
        for mask in ("%holes", "%prefix")
        for name, text in {
            "masked load": f"%r = vector.maskedload %m[%i], MASK, %w : {ROW}, {M}, {V} into {V} {KEEP}",
            "masked store": f"vector.maskedstore %m[%i], MASK, %w : {ROW}, {M}, {V}",
            "expand": f"%r = vector.expandload %m[%i], MASK, %w : {ROW}, {M}, {V} into {V} {KEEP}",
            "compress": f"vector.compressstore %m[%i], MASK, %w : {ROW}, {M}, {V}",
            "gather": f"%r = vector.gather %m[%i] [%steps], MASK, %w : {ROW}, {V}, {M}, {V} into {V} {KEEP}",
            "scatter": f"vector.scatter %m[%i] [%steps], MASK, %w : {ROW}, {V}, {M}, {V}",
            "read": f"%r = vector.transfer_read %m[%i], %v, MASK {{in_bounds = [true]}} : {ROW}, {V} {KEEP}",
            "write": f"vector.mask MASK {{ vector.transfer_write %w, %m[%i] {{in_bounds = [true]}} : {V}, {ROW} }} : {M}",
        }.items()
    },
    "read": f"%r = vector.transfer_read %m[%i], %v {{in_bounds = [true]}} : {ROW}, {V} {KEEP}",
    "subview": f"%s = memref.subview %m[%i] [%j] [2] : {ROW} to memref<?xi32, strided<[2], offset: ?>> "
    "linalg.fill ins(%v : i32) outs(%s : memref<?xi32, strided<[2], offset: ?>>)",
    "subview's stride": f"%s = memref.subview %m[2] [%j] [%i] : {ROW} to memref<?xi32, strided<[?], offset: 2>> "
    "linalg.fill ins(%v : i32) outs(%s : memref<?xi32, strided<[?], offset: 2>>)",
    "past a subview": f"%s = memref.subview %m[%j] [2] [%c1] : {ROW} to memref<2xi32, strided<[?], offset: ?>> "
    "memref.store %v, %s[%i] : memref<2xi32, strided<[?], offset: ?>>",
    "reinterpreted": f"%s = memref.reinterpret_cast %m to offset: [%i], sizes: [%j], strides: [-2] : {ROW} to {PART} "
    f"linalg.fill ins(%v : i32) outs(%s : {PART})",
    "reinterpreted stride": f"%s = memref.reinterpret_cast %m to offset: [1], sizes: [%j], strides: [%i] : {ROW} to {PART} "
    f"linalg.fill ins(%v : i32) outs(%s : {PART})",
    "expanded": f"%s = memref.expand_shape %m [[0, 1]] output_shape [%i, %j] : {ROW} into {GRID} "
    f"memref.store %v, %s[%c1, %c0] : {GRID}",
    "cast": f"%s = memref.subview %m[%j] [%i] [1] : {ROW} to memref<?xi32, strided<[1], offset: ?>> "
    "%t = memref.cast %s : memref<?xi32, strided<[1], offset: ?>> to memref<3xi32> "
    "linalg.fill ins(%v : i32) outs(%t : memref<3xi32>)",
    "cast of a stride": f"%s = memref.subview %m[0] [2] [%i] : {ROW} to memref<2xi32, strided<[?]>> "
    "%t = memref.cast %s : memref<2xi32, strided<[?]>> to memref<2xi32> "
    "linalg.fill ins(%v : i32) outs(%t : memref<2xi32>)",
    "reshaped": f"%s = memref.subview %m[%i] [3] [-1] : {ROW} to memref<3xi32, strided<[-1], offset: ?>> "
    "%u = memref.cast %s : memref<3xi32, strided<[-1], offset: ?>> to memref<*xi32> "
    "%sizes = memref.alloca() : memref<1xindex> memref.store %j, %sizes[%c0] : memref<1xindex> "
    f"%t = memref.reshape %u(%sizes) : (memref<*xi32>, memref<1xindex>) -> {ROW} "
    f"linalg.fill ins(%v : i32) outs(%t : {ROW})",
    "copy": f"%s = memref.subview %m[0] [%i] [1] : {ROW} to memref<?xi32, strided<[1]>> "
    "%t = memref.subview %out[0, 0] [1, %j] [1, 1] : memref<2x4xi32> to memref<?xi32, strided<[1]>> "
    "memref.copy %s, %t : memref<?xi32, strided<[1]>> to memref<?xi32, strided<[1]>>",
    "view": "%b = memref.alloc() : memref<8xi8> "
    f"%s = memref.view %b[%i][%j] : memref<8xi8> to {ROW} linalg.fill ins(%v : i32) outs(%s : {ROW})",
    "in a body": f"""linalg.generic {{indexing_maps = [affine_map<(a, b) -> (a, b)>], iterator_types = ["parallel", "parallel"]}}
      outs(%out : memref<2x4xi32>) {{ ^bb0(%o: i32):
        %b = linalg.index 1 : index  %k = arith.addi %b, %i : index
        %x = memref.load %m[%k] : {ROW}
        linalg.yield %x : i32 }}""",
}
ON_A_GRID = {
    "store": f"memref.store %v, %m[%j, %i] : {GRID}",
    "vector store": f"vector.store %ww, %m[%i, %j] : {GRID}, {VV}",
    "row load": f"%r = vector.load %m[%j, %i] : {GRID}, {V} {KEEP}",
    "masked load": f"%r = vector.maskedload %m[%j, %i], %rows, %ww : {GRID}, {MM}, {VV} into {VV} {KEEP_ROWS}",
    "compress": f"vector.compressstore %m[%j, %i], %rows, %ww : {GRID}, {MM}, {VV}",
    "gather": f"%r = vector.gather %m[%j, %i] [%steps], %holes, %w : {GRID}, {V}, {M}, {V} into {V} {KEEP}",
    "clipped row": f"vector.transfer_write %w, %m[%j, %i] : {V}, {GRID}",
    **{
        f"read {flags} {mask}": f"%r = vector.transfer_read %m[%j, %i], %v {mask} {{in_bounds = [{flags}]}} : {GRID}, {VV} {KEEP_ROWS}"
        for flags in ("true, false", "false, true")
        for mask in ("", ", %rows", ", %corner")
    },
    "transposed write": f"vector.transfer_write %ww, %m[%j, %i] {{in_bounds = [false, true], permutation_map = affine_map<(a, b) -> (b, a)>}} : {VV}, {GRID}",
    "collapsed": f"%k = affine.min affine_map<(i) -> (i, 9)>(%i) %s = memref.subview %m[0, 0] [%j, %k] [1, 1] : {GRID} to memref<?x?xi32, strided<[?, 1]>> "
    "%t = memref.collapse_shape %s [[0, 1]] : memref<?x?xi32, strided<[?, 1]>> into memref<?xi32, strided<[?]>> "
    "linalg.fill ins(%v : i32) outs(%t : memref<?xi32, strided<[?]>>)",
}


def function(type, body):
    return f"func.func @f(%m: {type}, %out: memref<2x4xi32>, %i: index, %j: index) {{ {PRELUDE} {body}\n return }}"


def faults_of(both, shapes):
    out = np.zeros((2, 4), np.int32)
    cases = itertools.product(shapes, [*range(-4, 8), *FAR], range(-1, 5))
    return [both.fault(np.arange(np.prod(s), dtype=np.int32).reshape(s), out, i, j) for s, i, j in cases]


@pytest.mark.parametrize("name", ON_A_ROW)
def test_an_access_to_a_row_faults_where_the_interpreter_does(name):
    faults = faults_of(Both(function(ROW, ON_A_ROW[name])), [(6,), (0,)])
    assert any(faults)
    assert not all(faults)


@pytest.mark.parametrize("name", ON_A_GRID)
def test_an_access_to_a_grid_faults_where_the_interpreter_does(name):
    faults = faults_of(Both(function(GRID, ON_A_GRID[name])), [(3, 5), (3, 0)])
    assert any(faults)
    assert not all(faults)


@pytest.mark.parametrize(
    "body",
    [
        f"%r = vector.transfer_read %m[%j, %i], %v : {GRID}, {VV} {KEEP_ROWS}",
        f"vector.mask %rows {{ vector.transfer_write %ww, %m[%i, %j] : {VV}, {GRID} }} : {MM}",
        f"scf.for %k = %c0 to %j step %c1 {{ vector.transfer_write %ww, %m[%k, %i] : {VV}, {GRID} }}",
        f"memref.prefetch %m[%i, %j], read, locality<1>, data : {GRID}",
    ],
)
def test_lanes_that_are_skipped_and_hints_never_fault(body):
    assert not any(faults_of(Both(function(GRID, body)), [(3, 5)]))


def test_the_error_names_the_op_the_index_and_the_size():
    both = Both(
        f"func.func @f(%m: {GRID}, %i: index, %v: i32) {{\n  memref.store %v, %m[%i, %i] : {GRID}\n  return }}"
    )
    message = (
        ":2:3: error: 'memref.store' is out of bounds: it reaches index 3 in dimension 1, whose size is 2"
    )
    assert message in str(both.fault(np.zeros((4, 2), np.int32), 3, 1))


def test_an_allocation_with_strides_can_not_wrap_around():
    type = "memref<?xi32, strided<[4]>>"
    f = tilery.compile(f"""func.func @f(%n: index, %i: index) -> i32 {{
      %m = memref.alloc(%n) : {type}  %v = arith.constant 1 : i32
      memref.store %v, %m[%i] : {type}  %r = memref.load %m[%i] : {type}
      return %r : i32 }}""").f
    assert f(3, 2) == 1
    with pytest.raises(tilery.Error, match="can't allocate"):
        f(2**62 + 1, 2**40)


def test_a_saved_schedule_keeps_the_checks_in_a_body():
    source = function(ROW, ON_A_ROW["in a body"])
    schedule = compiler.whole_schedule(tilery.parse(source), Options.for_host())
    faults = faults_of(Both(source, schedule=schedule), [(6,)])
    assert any(faults)
    assert not all(faults)


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="links a library")
def test_a_library_has_the_checks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.mlir").write_text("""
      memref.global "private" constant @table : memref<4xi32> = dense<[1, 2, 3, 4]>
      func.func @put(%m: memref<4xi32>, %i: index, %to: index) {
        %v = arith.constant 5 : i32  %table = memref.get_global @table : memref<4xi32>
        %freed = memref.alloc() : memref<4xi32>  memref.dealloc %freed : memref<4xi32>
        %chosen = scf.index_switch %to -> memref<4xi32> case 1 { scf.yield %table : memref<4xi32> }
          case 2 { scf.yield %freed : memref<4xi32> } default { scf.yield %m : memref<4xi32> }
        memref.store %v, %chosen[%i] : memref<4xi32>
        return }""")
    assert main(["build", "k.mlir", "-o", "libk.so"]) == 0
    library, storage = ctypes.CDLL(str(tmp_path / "libk.so")), np.zeros(8, np.int32)
    library.k_put.argtypes = [ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64]
    library.k_error.restype = ctypes.c_char_p
    for index, target, cause in ((4, 0, b"out of bounds"), (0, 1, b"constant"), (0, 2, b"freed")):
        assert library.k_put(storage.ctypes.data, index, target) == 1
        assert cause in library.k_error()
    assert library.k_put(storage.ctypes.data, 3, 0) == 0
    assert storage.tolist() == [0, 0, 0, 5, 0, 0, 0, 0]


def test_unchecked_code_has_no_checks():
    f = tilery.compile(function(ROW, ON_A_ROW["store"]), unchecked=True).f
    storage = np.zeros(8, np.int32)
    f(storage[:4], np.zeros((2, 4), np.int32), 6, 0)
    assert storage[6] == 5


def test_a_gather_whose_result_folds_away_still_faults():
    gather = "vector.gather %m[%i] [%lanes], %all, %lanes : memref<8xi32>, vector<2xi32>, vector<2xi1>, vector<2xi32> into vector<2xi32>"
    f = tilery.compile(f"""
    func.func @f(%m: memref<8xi32>, %i: index) -> vector<2xi32> {{
      %lanes = arith.constant dense<[0, 1]> : vector<2xi32>
      %all = arith.constant dense<true> : vector<2xi1>
      %a = {gather}
      %nothing = arith.subi %a, %a : vector<2xi32>
      return %nothing : vector<2xi32>
    }}""").f
    assert not f(np.ones(8, np.int32), 6).any()
    with pytest.raises(tilery.Error, match="out of bounds"):
        f(np.ones(8, np.int32), 7)
