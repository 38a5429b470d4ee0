import numpy as np
import pytest
from helpers.running import run

from tilery.interpreter.machine import Machine
from tilery.ir import Error

X = np.arange(24, dtype=np.int32).reshape(4, 6)


def evaluate(body, result, n=2, **options):
    """Runs `body`, which makes %r from %x, a dynamic tensor that holds X, and from the index %n."""
    text = f"func.func @f(%x: T, %n: index) -> {result} {{ %c4 = arith.constant 4 : index\n{body}\nreturn %r : {result} }}"
    return run(text.replace("T", "tensor<?x?xi32>"), X, n, **options)


def replaced(subscript, value):
    result = X.copy()
    result[subscript] = value
    return result


@pytest.mark.parametrize(
    ("body", "result", "expected"),
    [
        (
            "%r = tensor.extract_slice %x[1, %n] [1, 2] [1, 3] : T to tensor<2xi32>",
            "tensor<2xi32>",
            X[1, 2::3],
        ),
        ("%r = tensor.extract_slice %x[3, 0] [%n, %n] [-2, 1] : T to T", "T", X[3::-2, :2]),
        (
            "%r = tensor.extract_slice %x[9, 0] [0, 2] [1, 1] : T to tensor<0x2xi32>",
            "tensor<0x2xi32>",
            X[:0, :2],
        ),
        (
            "%s = tensor.extract_slice %x[0, 0] [1, 3] [1, 1] : T to tensor<3xi32>\n"
            "%r = tensor.insert_slice %s into %x[1, %n] [3, 1] [1, 1] : tensor<3xi32> into T",
            "T",
            replaced((slice(1, 4), 2), X[0, :3]),
        ),
        ("%r = tensor.collapse_shape %x [[0, 1]] : T into tensor<?xi32>", "tensor<?xi32>", X.ravel()),
        (
            "%r = tensor.expand_shape %x [[0], [1, 2]] output_shape [%c4, %n, 3] : T into tensor<?x?x3xi32>",
            "tensor<?x?x3xi32>",
            X.reshape(4, 2, 3),
        ),
        ("%r = tensor.concat dim(1) %x, %x : (T, T) -> T", "T", np.hstack([X, X])),
        (
            "%r = tensor.pad %x low[1, 0] high[0, %n] { ^bb0(%i: index, %j: index):\n"
            "%v = arith.index_cast %j : index to i32\ntensor.yield %v : i32 } : T to T",
            "T",
            np.vstack([np.arange(8), np.hstack([X, np.tile([6, 7], (4, 1))])]),
        ),
        (
            "%r = tensor.generate %n, %n { ^bb0(%i: index, %j: index):\n"
            "%v = scf.execute_region -> i32 { %e = tensor.extract %x[%j, %i] : T\nscf.yield %e : i32 }\n"
            "tensor.yield %v : i32 } : T",
            "T",
            X[:2, :2].T,
        ),
        (
            "%c = arith.constant dense<[[5], [0]]> : tensor<2x1xindex>\n"
            "%r = tensor.gather %x[%c] gather_dims([1]) : (T, tensor<2x1xindex>) -> tensor<2x?xi32>",
            "tensor<2x?xi32>",
            X.T[[5, 0]],
        ),
        (
            "%c = arith.constant dense<[[3, 1], [0, 2]]> : tensor<2x2xindex>\n%v = arith.constant dense<[-1, -2]> : tensor<2xi32>\n"
            "%r = tensor.scatter %v into %x[%c] scatter_dims([0, 1]) unique : (tensor<2xi32>, T, tensor<2x2xindex>) -> T",
            "T",
            replaced(([3, 0], [1, 2]), [-1, -2]),
        ),
    ],
)
def test_ops(body, result, expected):
    actual = evaluate(body, result)
    assert (actual.shape, actual.tolist()) == (expected.shape, expected.tolist())


@pytest.mark.parametrize(
    ("body", "result", "n", "message"),
    [
        (
            "%r = tensor.extract %x[%n, %n] : T",
            "i32",
            4,
            "the index 4, out of bounds for dimension 0 of size 4",
        ),
        ("%r = tensor.extract %x[%n, %n] : T", "i32", -1, "the index -1, out of bounds"),
        (
            "%r = tensor.extract_slice %x[0, 2] [%n, %n] [1, 2] : T to T",
            "T",
            3,
            "from index 2 to 6, out of bounds",
        ),
        ("%r = tensor.cast %x : T to tensor<4x5xi32>", "tensor<4x5xi32>", 0, "shape [4, 5], but got [4, 6]"),
        (
            "%s = arith.constant dense<1> : tensor<i32>\n%r = tensor.expand_shape %s [] output_shape [%n] : tensor<i32> into tensor<?xi32>",
            "tensor<?xi32>",
            2,
            "expected a result of shape [1], but got [2]",
        ),
        ("%r = tensor.dim %x, %n : T", "index", 2, "dimension 2 of a value of rank 2"),
        ("%r = tensor.empty(%n, %n) : T", "T", -1, "negative size"),
        ("%r = tensor.empty(%n, %n) : T", "T", 2**25, "can't allocate"),
        ("%r = tensor.empty(%n, %n) : T", "T", 2**62, "can't allocate"),
        ("%e = tensor.empty(%n, %n) : T\n%r = arith.addi %x, %e : T", "T", 1, "shape [4, 6], but got [1, 1]"),
        (
            "%r = tensor.expand_shape %x [[0], [1, 2]] output_shape [%c4, %n, 3] : T into tensor<?x?x3xi32>",
            "tensor<?x?x3xi32>",
            3,
            "expected a source of shape [4, 9], but got [4, 6]",
        ),
    ],
)
def test_faults(body, result, n, message):
    with pytest.raises(Error) as raised:
        evaluate(body, result, n)
    assert message in raised.value.message
    assert raised.value.location.line == body.count("\n") + 2


def test_empty_tensors_follow_the_pattern():
    runs = [evaluate("%r = tensor.empty(%n, %n) : T", "T", undefined=pattern)[0, 0] for pattern in range(3)]
    assert runs[0] == 0 and runs[1] > 2**29 and runs[2] < -(2**29)


def test_an_update_is_not_seen_through_older_values():
    text = """func.func @f(%x: tensor<4xi32>, %v: i32, %w: i32) -> (tensor<2xi32>, tensor<4xi32>, tensor<4xi32>, i32) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c4 = arith.constant 4 : index
      %a = tensor.insert %v into %x[%c0] : tensor<4xi32>
      %view = tensor.extract_slice %a[0] [2] [1] : tensor<4xi32> to tensor<2xi32>
      %b = tensor.insert %w into %a[%c0] : tensor<4xi32>
      %c = tensor.insert %v into %b[%c1] : tensor<4xi32>
      %d = tensor.insert %v into %c[%c1] : tensor<4xi32>
      %e:2 = scf.for %i = %c0 to %c4 step %c1 iter_args(%t = %d, %last = %v) -> (tensor<4xi32>, i32) {
        %u = tensor.insert %last into %t[%i] : tensor<4xi32>
        %old = tensor.extract %d[%c0] : tensor<4xi32>
        scf.yield %u, %old : tensor<4xi32>, i32
      }
      return %view, %b, %e#0, %e#1 : tensor<2xi32>, tensor<4xi32>, tensor<4xi32>, i32
    }"""
    x = np.arange(4, dtype=np.int32)
    assert [r.tolist() for r in run(text, x, 7, 8)] == [[7, 1], [8, 1, 2, 3], [7, 8, 8, 8], 8]
    assert x.tolist() == [0, 1, 2, 3]


def test_a_tiled_loop_copies_the_whole_tensor_once(monkeypatch):
    text = """func.func @f(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
      %c0 = arith.constant 0 : index
      %c2 = arith.constant 2 : index
      %c8 = arith.constant 8 : index
      %r = scf.for %i = %c0 to %c8 step %c2 iter_args(%a = %x) -> tensor<8x8xf32> {
        %s = scf.for %j = %c0 to %c8 step %c2 iter_args(%b = %a) -> tensor<8x8xf32> {
          %tile = tensor.extract_slice %b[%i, %j] [2, 2] [1, 1] : tensor<8x8xf32> to tensor<2x2xf32>
          %new = linalg.negf ins(%tile : tensor<2x2xf32>) outs(%tile : tensor<2x2xf32>) -> tensor<2x2xf32>
          %c = tensor.insert_slice %new into %b[%i, %j] [2, 2] [1, 1] : tensor<2x2xf32> into tensor<8x8xf32>
          scf.yield %c : tensor<8x8xf32>
        }
        scf.yield %s : tensor<8x8xf32>
      }
      return %r : tensor<8x8xf32>
    }"""
    shapes, filled = [], Machine.filled
    monkeypatch.setattr(Machine, "filled", lambda *args: shapes.append(args[-1]) or filled(*args))
    assert (run(text, np.ones((8, 8), np.float32)) == -1).all()
    assert shapes.count((8, 8)) == 1
