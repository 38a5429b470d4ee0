import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers.oracle import mlir_opt, needs_mlir
from helpers.running import run

from tilery.ir import Error

PROGRAM = Path(__file__).with_name("printing.mlir").read_text()
OUTPUT = Path(__file__).with_name("printing.txt").read_text()
LIBRARIES = sorted(Path("/usr/lib/llvm-22/lib").glob("libmlir_*runner_utils.so.*"))
LOWERING = (
    "--convert-vector-to-scf --convert-scf-to-cf --expand-strided-metadata --lower-affine "
    "--convert-vector-to-llvm --convert-to-llvm --reconcile-unrealized-casts"
)


def without_addresses(text):
    return re.sub("0x[0-9a-f]+", "ADDRESS", text)


def test_what_is_printed(capsys):
    run(PROGRAM)
    assert without_addresses(capsys.readouterr().out) == OUTPUT


@needs_mlir
@pytest.mark.skipif(not LIBRARIES, reason="needs MLIR's run-time libraries")
def test_mlir_runner_prints_the_same():
    command = [
        "mlir-runner-22",
        "--entry-point-result=void",
        *(f"--shared-libs={each}" for each in LIBRARIES),
    ]
    done = subprocess.run(command, input=mlir_opt(PROGRAM, *LOWERING.split()), capture_output=True, text=True)
    assert without_addresses(done.stdout) == OUTPUT, done.stderr


X = np.arange(24, dtype=np.int32).reshape(2, 3, 4)


def evaluate(body, result, n=1, **options):
    """Runs `body`, which makes %r from the tensor %t and the vector %v, which hold X, and from the index %n."""
    text = f"""func.func @f(%t: T, %v: V, %n: index) -> {result} {{
      %c0 = arith.constant 0 : index
      %pad = arith.constant -1 : i32
      {body}
      return %r : {result}
    }}"""
    return run(text.replace("T", "tensor<2x3x4xi32>").replace("V", "vector<2x3x4xi32>"), X, X, n, **options)


def test_permuted_and_masked_transfers():
    map = "{permutation_map = affine_map<(i, j, k) -> (j, k, i)>}"
    mask = "%m = vector.create_mask %n, %n, %n : vector<2x3x4xi1>\n"
    read = f"%r = vector.mask %m {{ vector.transfer_read %t[%c0, %c0, %c0], %pad {map} : T, vector<3x4x2xi32> }} : vector<2x3x4xi1> -> vector<3x4x2xi32>"
    expected = np.full_like(X, -1)
    expected[:2, :2, :2] = X[:2, :2, :2]
    assert (evaluate(mask + read, "vector<3x4x2xi32>", 2) == expected.transpose(1, 2, 0)).all()
    passthru = "%else = vector.broadcast %pad : i32 to vector<3x4x2xi32>\n" + read.replace(
        "%m {", "%m, %else {"
    )
    assert (evaluate(mask + passthru, "vector<3x4x2xi32>", 2) == expected.transpose(1, 2, 0)).all()
    write = f"""%p = vector.transpose %v, [1, 2, 0] : V to vector<3x4x2xi32>
      %r = vector.transfer_write %p, %t[%c0, %n, %n] {map} : vector<3x4x2xi32>, T"""
    expected = X.copy()
    expected[:, 1:, 1:] = X[:, :2, :3]
    assert (evaluate(write, "T") == expected).all()


def test_a_masked_reduction_leaves_lanes_out():
    body = """%m = vector.create_mask %n, %n, %n : vector<2x3x4xi1>
      %start = vector.broadcast %pad : i32 to vector<3xi32>
      %r = vector.mask %m { vector.multi_reduction <add>, %v, %start [0, 2] : V to vector<3xi32> } : vector<2x3x4xi1> -> vector<3xi32>"""
    assert evaluate(body, "vector<3xi32>", 2).tolist() == [*(X[:2, :2, :2].sum((0, 2)) - 1), -1]


@pytest.mark.parametrize("inclusive", [True, False])
def test_scan(inclusive):
    body = f"""%start = vector.broadcast %pad : i32 to vector<2x4xi32>
      %r, %last = vector.scan <add>, %v, %start {{reduction_dim = 1, inclusive = {str(inclusive).lower()}}} : V, vector<2x4xi32>"""
    assert (evaluate(body, "V") == (X.cumsum(1) if inclusive else X.cumsum(1) - X - 1)).all()


def test_a_lane_out_of_range_is_undefined():
    body = "%r = vector.extract %v[0, 0, %n] : i32 from V"
    assert evaluate(body, "i32", 3, undefined=1) == 3
    assert evaluate(body, "i32", 4, undefined=1) != evaluate(body, "i32", 4, undefined=2)


def test_a_false_promise_of_bounds_is_a_fault():
    body = "%r = vector.transfer_read %t[%c0, %c0, %n], %pad {in_bounds = [true]} : T, vector<4xi32>"
    with pytest.raises(Error, match="the index 4, out of bounds for dimension 2 of size 4"):
        evaluate(body, "vector<4xi32>")


def test_memrefs_of_vectors():
    body = """%m = memref.alloca() : memref<2x3x4xi32>
      %whole = vector.type_cast %m : memref<2x3x4xi32> to memref<V>
      memref.store %v, %whole[] : memref<V>
      %r = vector.load %m[%n, %n, %n] : memref<2x3x4xi32>, vector<2x2xi32>"""
    assert (evaluate(body, "vector<2x2xi32>") == X[1, 1:, 1:3]).all()
