"""Calls of C, by MLIR's conventions."""

import ctypes
import pickle

import numpy as np
import pytest
from helpers.processes import needs_cc, shared_library

import tilery
from tilery import runtime
from tilery.cli.main import main

pytestmark = needs_cc

C = r"""
#include <stdint.h>
#include <stdlib.h>
#include <pthread.h>
#include <unistd.h>
typedef struct { float *allocated, *base; int64_t offset, sizes[1], strides[1]; } Row;
typedef struct { int64_t rank; int64_t *descriptor; } Unranked;
typedef struct { int32_t a; double b; } Pair;
typedef float Four __attribute__((vector_size(16)));

double mix(int8_t a, _Bool b, float c, int64_t d) { return a + 10 * b + (double)c + d; }
Four doubled(Four x) { return x + x; }
void scale(float *allocated, float *base, int64_t offset, int64_t size, int64_t stride, float by) {
  for (int64_t i = 0; i < size; i++) base[offset + i * stride] *= by;
}
int64_t last_size(int64_t rank, int64_t *descriptor) { return descriptor[2 + rank]; }
int64_t _mlir_ciface_first_stride(Unranked *m) { return m->descriptor[3 + m->rank]; }
void _mlir_ciface_pair(Pair *result, int32_t x) { *result = (Pair){x + 1, x / 2.0}; }
void _mlir_ciface_iota(Row *result, int64_t size) {
  float *data = malloc(4 * size + 1);
  for (int64_t i = 0; i < size; i++) data[i] = i;
  *result = (Row){data, data, 0, {size}, {1}};
}
void _mlir_ciface_same(Row *result, Row *row) { *result = *row; }
void _mlir_ciface_any_iota(Unranked *result, int64_t size) {
  *result = (Unranked){1, malloc(sizeof(Row))};
  _mlir_ciface_iota((Row *)result->descriptor, size);
}
double rtclock(void) { return -1; }
int64_t thread(void) { usleep(2000); return (int64_t)pthread_self(); }
"""
INTERFACE = "attributes {llvm.emit_c_interface}"
ROW = "memref<?xf32, strided<[?], offset: ?>>"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return shared_library(tmp_path_factory.mktemp("c"), "mine", C)


def forwarding(name, inputs, results, attributes=""):
    """A function @f that only calls the external one."""
    names, types = [f"%a{i}" for i in range(len(inputs))], f"({', '.join(inputs)}) -> ({', '.join(results)})"
    values = ", ".join(f"%r{i}" for i in range(len(results)))
    return f"""func.func private @{name}{types} {attributes}
    func.func @f({", ".join(map(": ".join, zip(names, inputs)))}) -> ({", ".join(results)}) {{
      {f"{values} =" if results else ""} call @{name}({", ".join(names)}) : {types}
      return {f"{values} : {', '.join(results)}" if results else ""}
    }}"""


@pytest.mark.parametrize(
    ("declaration", "arguments", "expected"),
    [
        (("mix", ["i8", "i1", "f32", "index"], ["f64"]), (-3, True, 0.5, 2**40), 2**40 + 7.5),
        (("doubled", ["vector<4xf32>"], ["vector<4xf32>"]), ([1, 2, 3, 4],), [2, 4, 6, 8]),
        (("last_size", ["tensor<*xf32>"], ["i64"]), (np.ones((2, 3, 5), "f4"),), 5),
        (("first_stride", ["memref<*xf32>"], ["i64"], INTERFACE), (np.ones((2, 3, 5), "f4"),), 15),
        (("pair", ["i32"], ["i32", "f64"], INTERFACE), (7,), (8, 3.5)),
        (("iota", ["index"], ["memref<?xf32>"], INTERFACE), (3,), [0, 1, 2]),
        (("iota", ["index"], ["tensor<?xf32>"], INTERFACE), (3,), [0, 1, 2]),
        (("any_iota", ["index"], ["memref<*xf32>"], INTERFACE), (3,), [0, 1, 2]),
        (("same", ["tensor<?xf32>"], ["tensor<?xf32>"], INTERFACE), ([4, 5],), [4, 5]),
        (("rtclock", [], ["f64"]), (), -1),
    ],
    ids=lambda value: value[0] if isinstance(value, tuple) and value and isinstance(value[0], str) else "",
)
def test_arguments_and_results(declaration, arguments, expected, library):
    before = runtime.live_blocks()
    assert np.array_equal(
        tilery.compile(forwarding(*declaration), libraries=[library]).f(*arguments), expected
    )
    assert runtime.live_blocks() <= before


def test_a_view_is_updated_in_place_also_after_saving_and_pickling(library, tmp_path):
    program = tilery.compile(forwarding("scale", [ROW, "f32"], []), libraries=[library])
    program.save(tmp_path / "saved")
    x = np.ones(5, np.float32)
    for each in (program, tilery.load(tmp_path / "saved"), pickle.loads(pickle.dumps(program))):
        each.f(x[:0:-2], 2)
    assert x.tolist() == [1, 1, 8, 1, 8]
    with pytest.raises(tilery.Error, match="symbol 'scale' is not in any library"):
        tilery.load(tmp_path / "saved", libraries=[])


def test_memory_from_c_is_freed_and_checked(library):
    text = f"""func.func private @iota(index) -> memref<?xf32> {INTERFACE}
    func.func @f(%n: index, %early: i1) -> f32 {{
      %m = call @iota(%n) : (index) -> memref<?xf32>
      %two = arith.constant 2 : index
      scf.if %early {{ memref.dealloc %m : memref<?xf32> }}
      %x = memref.load %m[%two] : memref<?xf32>
      memref.dealloc %m : memref<?xf32>
      return %x : f32
    }}"""
    f = tilery.compile(text, libraries=[library]).f
    assert f(3, False) == 2
    with pytest.raises(tilery.Error, match="freed"):
        f(3, True)


@pytest.mark.skipif(runtime.available_cpus() < 2, reason="needs two CPUs")
def test_a_parallel_loop_calls_c_from_several_threads(library):
    text = """func.func private @thread() -> i64
    func.func @f(%m: memref<64xi64>) {
      scf.forall (%i) in (64) {
        %t = func.call @thread() : () -> i64
        memref.store %t, %m[%i] : memref<64xi64>
      }
      return
    }"""
    tilery.compile(text, libraries=[library]).f(threads := np.zeros(64, np.int64))
    assert len(set(threads)) > 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (forwarding("absent", [], []), r"<string>:1:1: .*symbol 'absent' is not in .*libmine.so"),
        (forwarding("pair", [], []), "(?s)symbol 'pair' is not in .*add the attribute llvm.emit_c_interface"),
        (forwarding("mix", [], [], INTERFACE), "(?s)'_mlir_ciface_mix' is not in .*leave out llvm.emit_c"),
        (forwarding('"a\\00\\FF"', [], []), "is not in"),
        (forwarding("mix", ["vector<2x2xf32>"], []), "vector<2x2xf32> can't be passed"),
    ],
)
def test_what_cannot_be_called_is_an_error_of_compiling(text, message, library):
    with pytest.raises(tilery.Error, match=message):
        tilery.compile(text, libraries=[library])


def test_mistakes_about_libraries(library, tmp_path):
    text = forwarding("abs", ["i32"], ["i32"])
    for libraries, message in [
        ([], "@abs has no definition"),
        (str(library), "a list of paths"),
        ([tmp_path / "gone.so"], "can't load the library .*gone.so: .*No such file"),
    ]:
        with pytest.raises(tilery.Error, match=message):
            tilery.compile(text, libraries=libraries)


def test_the_commands_take_libraries(library, tmp_path, capsys):
    source, built = tmp_path / "mix.mlir", tmp_path / "libbuilt.so"
    source.write_text(forwarding("mix", ["i8", "i1", "f32", "index"], ["f64"]))
    assert main(["run", str(source), "--library", str(library), "--input", "1", "1", "1", "1"]) == 0
    assert "f64 = 13" in capsys.readouterr().out
    assert main(["build", str(source), "--library", str(library), "-o", str(built)]) == 0
    result = ctypes.c_double()
    assert ctypes.CDLL(built).built_f(2, 0, ctypes.c_float(1), ctypes.c_int64(4), ctypes.byref(result)) == 0
    assert result.value == 7
