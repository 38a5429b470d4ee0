import ctypes
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from helpers.oracle import ROOT

from tilery.cli.main import main
from tilery.target.catalog import PROCESSORS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="libraries are for Linux")
needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
ARM_CC, QEMU = shutil.which("aarch64-linux-gnu-gcc"), shutil.which("qemu-aarch64")

SOURCE = r"""
func.func @add(%a: tensor<?x4xf32>, %b: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %r = linalg.add ins(%a, %b : tensor<?x4xf32>, tensor<?x4xf32>) outs(%a : tensor<?x4xf32>) -> tensor<?x4xf32>
  return %r : tensor<?x4xf32>
}
func.func @lookup(%i: index, %negate: i1) -> (i8, f64) {
  %table = arith.constant dense<[0, 34, 92, -7]> : tensor<4xi8>
  %x = tensor.extract %table[%i] : tensor<4xi8>
  %f = arith.sitofp %x : i8 to f64
  %n = arith.negf %f : f64
  %y = arith.select %negate, %n, %f : f64
  return %x, %y : i8, f64
}
func.func @fill(%m: memref<?xi32, strided<[?]>>, %x: i32) {
  linalg.fill ins(%x : i32) outs(%m : memref<?xi32, strided<[?]>>)
  return
}
memref.global "private" @calls : memref<i64> = dense<0>
func.func @free() -> i64 {
  %g = memref.get_global @calls : memref<i64>
  %one = arith.constant 1 : i64
  %old = memref.load %g[] : memref<i64>
  %new = arith.addi %old, %one : i64
  memref.store %new, %g[] : memref<i64>
  return %new : i64
}
func.func @"a*/b\0A??/"(%ok: i1) {
  cf.assert %ok, "%s%n {0} \22*/ \01é"
  return
}
func.func @endless(%x: i64) -> i64 {
  %y = func.call @endless(%x) : (i64) -> i64
  %z = func.call @endless(%y) : (i64) -> i64
  return %z : i64
}
func.func @halve(%x: f64) -> f16 {
  %y = arith.truncf %x : f64 to f16
  return %y : f16
}
func.func private @unseen() { return }
"""
SMALL = "func.func @f(%x: f32) -> f32 { return %x : f32 }"

PROGRAM = r"""
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include "k.h"
#include "other.h"

enum { ROWS = 100000 };

static void *add_many(void *unused) {
    float *a = malloc(ROWS * 16), *sum;
    int64_t rows;
    for (int i = 0; i < ROWS * 4; i++) a[i] = i;
    for (int round = 0; round < 3; round++) {
        assert(k_add(a, ROWS, a, ROWS, &sum, &rows) == 0 && rows == ROWS && (uintptr_t)sum % 64 == 0);
        for (int i = 0; i < ROWS * 4; i++) assert(sum[i] == 2 * i);
        k_free(sum);
    }
    free(a);
    return unused;
}

static void *on_a_thread(void *unused) {
    int64_t x;
    assert(!*k_error() && k_endless(1, &x) == 1);
    return add_many(unused);
}

#define FAILS(call) (assert((call) == 1), puts(k_error()))

int main(void) {
    float a[12] = {0}, *sum = a, f;
    int32_t m[5] = {0};
    int64_t rows = -5, count;
    int8_t x;
    double y;
    uint16_t half;
    FAILS(k_add(a, 3, a, 2, &sum, &rows));
    FAILS(k_add(a, -3, a, 2, &sum, &rows));
    FAILS(k_add(NULL, 1, a, 1, &sum, &rows));
    FAILS(k_add(a, 1, a, 1, &sum, NULL));
    assert(sum == a && rows == -5);
    FAILS(k_lookup(INT64_MIN, false, &x, &y));
    FAILS(k_a__b____(false));
    FAILS(k_endless(1, &count));
    assert(k_add(NULL, 0, NULL, 0, &sum, &rows) == 0 && rows == 0);
    k_free(sum);
    k_free(NULL);
    assert(k_lookup(3, true, &x, &y) == 0 && x == -7 && y == 7);
    assert(k_lookup(2, false, &x, &y) == 0 && x == 92 && y == 92);
    assert(k_fill(m + 4, 3, -2, 9) == 0 && !memcmp(m, (int32_t[]){9, 0, 9, 0, 9}, sizeof m));
    assert(k_free_(&count) == 0 && k_free_(&count) == 0 && count == 2);
    assert(k_halve(1.5, &half) == 0 && half == 0x3e00);
    assert(other_f(2.5f, &f) == 0 && f == 2.5f);

    pthread_t threads[3];
    for (int i = 0; i < 3; i++) pthread_create(threads + i, NULL, on_a_thread, NULL);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    if (!fork()) _exit(add_many(NULL) != NULL);
    int status;
    assert(wait(&status) > 0 && status == 0);
}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CC", raising=False)
    (tmp_path / "small.mlir").write_text(SMALL)
    return tmp_path


def run_c(text, *libraries, compiler="cc", emulator=()):
    flags = ["-std=c11", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", "-Wl,--fatal-warnings,-rpath,."]
    command = [compiler, *flags, "-xc", "-", "-xnone", *libraries, "-pthread", "-lm"]
    subprocess.run(command, input=text.encode(), check=True)
    return subprocess.check_output([*emulator, "./a.out"], env={}, text=True, timeout=60)


@needs_cc
@pytest.mark.parametrize("output", ["k.o", "libk.so"])
def test_a_c_program_calls_it(output, folder):
    (folder / "source.mlir").write_text(SOURCE, encoding="utf-8")
    assert main(["build", str(folder / "source.mlir"), "-o", output, "--threads", "2"]) == 0
    assert main(["build", "small.mlir", "-o", "other.o"]) == 0
    assert "unseen" not in (folder / "k.h").read_text()
    expected = [
        r"source.mlir:3:\d+: .*\b[23]\b.*\b[23]\b.*",
        r"k_add: arg0_size0 is -3, but a size can't be negative",
        r"k_add: arg0 is null",
        r"k_add: result0_size0 is null",
        r"source.mlir:8:\d+: .*-9223372036854775808.*",
        r"source.mlir:28:\d+: .*" + re.escape('%s%n {0} "*/ ?é'),
        r"source.mlir:\d+:\d+: calls are nested too deeply.*",
    ]
    printed = run_c(PROGRAM, output, "other.o")
    assert re.fullmatch("\n".join(expected) + "\n", printed), printed


@needs_cc
def test_no_memory_for_a_spare_stack_is_a_failure_that_says_so():
    assert main(["build", "small.mlir", "-o", "k.o"]) == 0
    program = r"""
    #include <assert.h>
    #include <malloc.h>
    #include <pthread.h>
    #include <string.h>
    #include <sys/resource.h>
    #include "k.h"
    static void *call(void *unused) {
      struct rlimit none = {1, 1};
      float y;
      assert(setrlimit(RLIMIT_AS, &none) == 0);
      assert(k_f(1, &y) == 1 && strstr(k_error(), "out of memory: this thread's stack is small"));
      return unused;
    }
    int main(void) {
      pthread_attr_t small;
      pthread_t thread;
      mallopt(M_ARENA_MAX, 1);
      pthread_attr_init(&small);
      pthread_attr_setstacksize(&small, 256 << 10);
      return pthread_create(&thread, &small, call, 0) || pthread_join(thread, 0);
    }"""
    assert run_c(program, "k.o") == ""


@needs_cc
def test_the_documented_program():
    (program,) = re.findall(r"(?s)```c\n(.*?)```", (ROOT / "docs/guide/build.md").read_text(encoding="utf-8"))
    assert main(["build", str(ROOT / "examples/dynamic_matmul.mlir"), "-o", "kernel.o"]) == 0
    assert run_c(program, "kernel.o") == "6 15\n"


@pytest.mark.skipif(not (ARM_CC and QEMU), reason="needs a cross compiler and QEMU for AArch64")
def test_code_for_aarch64_runs(folder):
    rows, depth, columns = 37, 29, 51
    program = f"""
    #include <stdio.h>
    #include "k.h"
    int main(void) {{
        static float a[{rows * depth}], b[{depth * columns}], *c;
        int64_t m, n;
        for (int i = 0; i < {rows * depth}; i++) a[i] = i % 7;
        for (int i = 0; i < {depth * columns}; i++) b[i] = i % 11;
        if (k_dynamic_matmul(a, {rows}, {depth}, b, {depth}, {columns}, &c, &m, &n)) return 1;
        for (int i = 0; i < m * n; i++) printf("%g ", c[i]);
    }}"""
    source = str(ROOT / "examples/dynamic_matmul.mlir")
    assert main(["build", source, "-o", "k.o", "--cpu", "aarch64", "--threads", "2"]) == 0
    printed = run_c(program, "k.o", "-static", compiler=ARM_CC, emulator=[QEMU])
    a, b = np.arange(rows * depth) % 7, np.arange(depth * columns) % 11
    expected = a.reshape(rows, depth) @ b.reshape(depth, columns)
    assert list(map(int, printed.split())) == expected.ravel().tolist()


@needs_cc
@pytest.mark.skipif(os.uname().machine != "x86_64", reason="runs x86 code")
@pytest.mark.parametrize("cpu", ["x86-64", "native"])
def test_code_for_an_older_processor_computes_the_same(cpu, folder):
    (folder / "f.mlir").write_text("""
      func.func @f(%a: tensor<13x19xf32>, %b: tensor<19x21xf32>, %c: tensor<13x21xf32>) -> tensor<13x21xf32> {
        %p = linalg.matmul ins(%a, %b : tensor<13x19xf32>, tensor<19x21xf32>) outs(%c : tensor<13x21xf32>) -> tensor<13x21xf32>
        %r = linalg.tanh ins(%p : tensor<13x21xf32>) outs(%c : tensor<13x21xf32>) -> tensor<13x21xf32>
        return %r : tensor<13x21xf32>
      }""")
    assert main(["build", "f.mlir", "-o", "2-d.so", "--cpu", cpu]) == 0
    rng, result = np.random.default_rng(0), ctypes.POINTER(ctypes.c_float)()
    a, b, c = (rng.standard_normal(shape, np.float32) for shape in ((13, 19), (19, 21), (13, 21)))
    assert ctypes.CDLL(folder / "2-d.so").k2_d_f(a.ctypes, b.ctypes, c.ctypes, ctypes.byref(result)) == 0
    np.testing.assert_allclose(np.ctypeslib.as_array(result, c.shape), np.tanh(a @ b + c), atol=1e-5)


@pytest.mark.parametrize(
    ("cpu", "present", "absent"),
    [
        ("x86-64", "%xmm", "%ymm"),
        ("haswell", "%ymm", "%zmm"),
        ("znver4", "%zmm", ".4s"),
        ("aarch64", ".4s", "mm0"),
    ],
)
def test_assembly_is_for_the_processor(cpu, present, absent, folder, capsys):
    (folder / "f.mlir").write_text(SOURCE.partition("func.func @lookup")[0].replace("?x4", "64"))
    assert main(["build", "f.mlir", "--emit", "asm", "--cpu", cpu]) == 0
    text = capsys.readouterr().out
    assert present in text and absent not in text and "f_add:" in text


def test_llvm_knows_every_processor(capfd):
    from tilery import runtime

    for target in PROCESSORS.values():
        assert "ret" in runtime.assembly("define void @f() { ret void }", target)
    assert capfd.readouterr().err == ""


def test_only_the_prefixed_names_are_visible(folder, capsys):
    assert main(["build", "small.mlir", "--emit", "llvm", "--prefix", "tilery", "--header", "api.h"]) == 0
    text = capsys.readouterr().out
    visible = re.findall(r"(?m)^(?:define (?!internal)[^@]*@(\S+)\(|@(\S+) = (?!internal|private))", text)
    assert ["".join(names) for names in visible] == ["tilery_f", "tilery_free", "tilery_error"]
    assert (
        "@Py" not in text
        and "int tilery_f(\n    float arg0,\n    float *result0);" in (folder / "api.h").read_text()
    )


@pytest.mark.parametrize(
    ("source", "arguments", "status", "message"),
    [
        (SMALL, [], 2, "say what to build"),
        (SMALL, ["-o", "k.exe"], 2, "say what to build"),
        (SMALL, ["--emit", "object"], 2, "say what to build"),
        (SMALL, ["-o", "k.o", "--cpu", "haswel"], 2, "did you mean 'haswell'"),
        (SMALL, ["-o", "k.o", "--prefix", "a;b"], 2, "expected a C identifier"),
        (SMALL, ["-o", "f.mlir", "--emit", "asm"], 2, "needs that file for something else"),
        (SMALL, ["-o", "k.o", "--header", "k.o"], 2, "needs that file for something else"),
        (SMALL, ["-o", "no/k.o"], 1, "can't write no/k.o: No such file"),
        (SMALL, ["-o", "k.o", "--header", "."], 1, "Is a directory"),
        (SMALL, ["-o", "k.o", "--header", "small.mlir"], 1, "was not written by tilery build"),
        (SMALL, ["-o", "libk.so"], 1, "needs a linker, but none of cc, gcc, clang"),
        (SMALL.replace("@f", "@create"), ["-o", "k.o", "--prefix", "pthread"], 1, "would hide the system's"),
        ("func.func @f(", ["-o", "k.o"], 1, "f.mlir:1:"),
        ("func.func private @f() { return }", ["-o", "k.o"], 1, "no public function"),
        ("func.func @f(%a: tensor<*xf32>) { return }", ["-o", "k.o"], 1, "has no fixed rank"),
        (
            "func.func @f(%a: i8) { vector.print %a : i8 \n return }",
            ["-o", "k.o"],
            1,
            "1:24: error: a library can't",
        ),
        (
            SMALL + "func.func private @x() func.func @g() { call @x() : () -> () return }",
            ["-o", "k.o"],
            1,
            "@x has no",
        ),
    ],
)
def test_a_failure_names_its_cause_and_changes_no_file(
    source, arguments, status, message, folder, monkeypatch, capsys
):
    monkeypatch.setenv("PATH", str(folder))
    for name, text in (("f.mlir", source), ("k.o", "old"), ("libk.so", "old")):
        (folder / name).write_text(text)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert main(["build", "f.mlir", *arguments]) == status
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("./absent", "can't run the linker './absent'"),
        ("sh -c 'echo no >&2; exit 1'", "fails: no"),
        ("'", "in CC"),
    ],
)
def test_a_broken_linker(command, message, folder, monkeypatch, capsys):
    monkeypatch.setenv("CC", command)
    assert main(["build", "small.mlir", "-o", "libk.so"]) == 1
    assert message in capsys.readouterr().err
    assert os.listdir(folder) == ["small.mlir"]
