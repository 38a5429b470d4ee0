import ctypes
import shutil
import sys

import numpy as np
import pytest
from helpers.sharing import storage_of

import tilery
from tilery.cli.main import main

pytestmark = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="links a library")

M, T = "memref<32x32xi32>", "tensor<32x32xi32>"
SOURCE = f"""
func.func @transpose(%a: {M}, %b: {M}) {{
  linalg.transpose ins(%a : {M}) outs(%b : {M}) permutation = [1, 0]
  return
}}
func.func @from_tensor(%a: {T}, %b: {M}) {{
  %zero = arith.constant 0 : i32
  linalg.fill ins(%zero : i32) outs(%b : {M})
  bufferization.materialize_in_destination %a in writable %b : ({T}, {M}) -> ()
  return
}}
func.func @exclusive(%a: {M} {{llvm.noalias}}, %b: {M}) {{ return }}
"""


def test_a_library_takes_arguments_that_overlap(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.mlir").write_text(SOURCE)
    assert main(["build", "k.mlir", "-o", "libk.so"]) == 0
    library, program = ctypes.CDLL(str(tmp_path / "libk.so")), tilery.interpret(SOURCE)

    def call(name, *arrays):
        return library[f"k_{name}"](*(ctypes.c_void_p(array.ctypes.data) for array in arrays))

    for name in ("transpose", "from_tensor"):
        for shift in (0, 1, 32):
            got, expected = (storage_of(64 * 32).reshape(64, 32) for _ in range(2))
            assert call(name, got[:32], got[shift:][:32]) == 0
            program[name](expected[:32], expected[shift:][:32])
            np.testing.assert_array_equal(got, expected)
    assert call("exclusive", got[:32], got[32:]) == 0
    assert call("exclusive", got[:32], got[31:]) == 1
    library.k_error.restype = ctypes.c_char_p
    assert b"arguments 1 and 2 may overlap" in library.k_error()
