"""`tilery-runner`, and the runner utilities."""

import io
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.oracle import mlir_opt, needs_mlir
from helpers.processes import needs_cc, shared_library

import tilery
from tilery.cli.main import main

U, LIST = "memref<*xf32>", "memref<?xi64>"
UTILITIES = f"""
func.func private @verifyMemRefF32({U}, {U}) -> i64 attributes {{llvm.emit_c_interface}}
func.func private @printFlops(f64)
func.func private @rtclock() -> f64
func.func private @nanoTime() -> i64 attributes {{llvm.emit_c_interface}}
func.func private @rtsrand(index) -> !llvm.ptr
func.func private @rtrand(!llvm.ptr, index) -> index
func.func private @rtdrand(!llvm.ptr)
func.func private @shuffle({LIST}, !llvm.ptr) attributes {{llvm.emit_c_interface}}
func.func private @stdSortI64(index, {LIST}) attributes {{llvm.emit_c_interface}}
func.func private @printMemrefI64(memref<*xi64>)
memref.global @a : memref<2x2xf32> = dense<[[1.0, 2.0], [0x7F800000, 4.5]]>
memref.global @b : memref<2x2xf32> = dense<[[1.0, 2.000001], [0x7F800000, 4.0]]>
memref.global @limits : memref<6xindex> = dense<[0, 9, 3000000000, 4294967295, 1000000000000, -1]>
func.func @main() {{
  %t0 = call @rtclock() : () -> f64
  %n0 = call @nanoTime() : () -> i64
  %a = memref.get_global @a : memref<2x2xf32>
  %b = memref.get_global @b : memref<2x2xf32>
  %ua = memref.cast %a : memref<2x2xf32> to {U}
  %ub = memref.cast %b : memref<2x2xf32> to {U}
  %errors = call @verifyMemRefF32(%ua, %ub) : ({U}, {U}) -> i64
  vector.print %errors : i64
  %flops = arith.constant 1.5e10 : f64
  call @printFlops(%flops) : (f64) -> ()
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %g = call @rtsrand(%c6) : (index) -> !llvm.ptr
  %limits = memref.get_global @limits : memref<6xindex>
  scf.for %i = %c0 to %c6 step %c1 {{
    %limit = memref.load %limits[%i] : memref<6xindex>
    %r = func.call @rtrand(%g, %limit) : (!llvm.ptr, index) -> index
    vector.print %r : index
    %n = arith.addi %i, %c6 : index
    %m = memref.alloc(%n) : {LIST}
    func.call @shuffle(%m, %g) : ({LIST}, !llvm.ptr) -> ()
    func.call @stdSortI64(%i, %m) : (index, {LIST}) -> ()
    %u = memref.cast %m : {LIST} to memref<*xi64>
    func.call @printMemrefI64(%u) : (memref<*xi64>) -> ()
    memref.dealloc %m : {LIST}
  }}
  call @rtdrand(%g) : (!llvm.ptr) -> ()
  %t1 = call @rtclock() : () -> f64
  %n1 = call @nanoTime() : () -> i64
  %later = arith.cmpf ogt, %t1, %t0 : f64
  %also_later = arith.cmpi sgt, %n1, %n0 : i64
  vector.print %later : i1
  vector.print %also_later : i1
  return
}}
"""
RESULTS = """
func.func @main() -> f32 { %r = arith.constant 0xFF800000 : f32  return %r : f32 }
func.func @small() -> i32 { %r = arith.constant -7 : i32  return %r : i32 }
func.func private @size() -> index { %r = arith.constant 9 : index  return %r : index }
func.func @nothing() { return }
func.func @takes(%x: i32) { return }
"""


@pytest.fixture
def run(monkeypatch, capsys):
    def run(text, *flags):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        return main(["runner", *flags]), *capsys.readouterr()

    return run


def without_addresses(text):
    return re.sub("0x[0-9a-f]+", "", text)


@needs_mlir
def test_the_utilities_do_as_mlirs_do(run, capsys):
    folder = Path(shutil.which("mlir-runner-22")).resolve().parents[1] / "lib"
    flag = f"-shared-libs={folder}/libmlir_runner_utils.so,{folder}/libmlir_c_runner_utils.so"
    lowered = mlir_opt(
        UTILITIES,
        "--convert-scf-to-cf",
        "--convert-vector-to-llvm",
        "--convert-to-llvm",
        "--reconcile-unrealized-casts",
    )
    theirs = subprocess.run(
        ["mlir-runner-22", flag, "-entry-point-result=void"],
        input=lowered,
        capture_output=True,
        text=True,
        check=True,
    )
    status, out, err = run(UTILITIES, flag, "-entry-point-result=void")
    assert (status, without_addresses(out), err) == (0, without_addresses(theirs.stdout), theirs.stderr)
    tilery.interpret(UTILITIES).main()
    assert tuple(map(without_addresses, capsys.readouterr())) == (without_addresses(out), err)


@pytest.mark.parametrize(
    ("flags", "status", "said"),
    [
        ("", 0, "-INF\n"),
        ("- -O0 -e small --entry-point-result i32", 0, "-7\n"),
        (
            "-O3 -e=size -entry-point-result=i64 -shared-libs=not/installed/libmlir_c_runner_utils.dylib",
            0,
            "9\n",
        ),
        ("--e nothing -entry-point-result=void", 0, ""),
        ("-e small", 1, "pass -entry-point-result=i32"),
        ("-e smal", 1, "@smal is not in the file; did you mean"),
        (
            "-e takes -entry-point-result=void",
            1,
            "<stdin>:6:1: error: the entry point @takes takes arguments",
        ),
        ("-shared-libs=gone.so", 1, "can't load the library gone.so"),
        ("-march=arm", 2, "unrecognized arguments: -march=arm"),
    ],
)
def test_the_command_line(flags, status, said, run):
    found, out, err = run(RESULTS, *flags.split())
    assert found == status and (said in err if status else said == out)


def test_a_missing_symbol_is_found_before_anything_runs(run):
    text = """func.func private @absent()
    func.func @main() { vector.print str "hello"  call @absent() : () -> ()  return }"""
    status, out, err = run(text, "-entry-point-result=void")
    assert (status, out) == (1, "") and "'absent' is not in the system's libraries" in err


def test_arithmetic_stays_as_written(run):
    text = """memref.global @x : memref<f32> = dense<4097.0>
    func.func @main() -> f32 {
      %m = memref.get_global @x : memref<f32>
      %x = memref.load %m[] : memref<f32>
      %square = arith.mulf %x, %x : f32
      %rounded = arith.constant -16785408.0 : f32
      %r = arith.addf %square, %rounded : f32
      return %r : f32
    }"""
    assert run(text) == (0, "0.000000e+00\n", "")


@needs_cc
def test_c_and_the_program_print_in_order(tmp_path):
    shared_library(tmp_path, "say", '#include <stdio.h>\nvoid say(int x) { printf("C %d\\n", x); }')
    text = """func.func private @say(i32)
    func.func private @abs(i32) -> i32
    func.func @main() -> i32 {
      %x = arith.constant -3 : i32
      vector.print %x : i32
      call @say(%x) : (i32) -> ()
      %y = call @abs(%x) : (i32) -> i32
      vector.print %y : i32
      call @say(%y) : (i32) -> ()
      return %x : i32
    }"""
    command = [sys.executable, "-m", "tilery", "runner", "-entry-point-result=i32", "-shared-libs=libsay.so"]
    done = subprocess.run(command, input=text, capture_output=True, text=True, cwd=tmp_path)
    assert (done.stdout, done.stderr) == ("-3\nC -3\n3\nC 3\n-3\n", "")
