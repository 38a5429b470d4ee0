import numpy as np
import pytest
from helpers.running import run

from tilery import interpreter
from tilery.dialects.reader import read_module
from tilery.ir import Error


def test_views_share_memory_with_a_strided_argument():
    text = """
    !any = memref<?x?xi32, strided<[?, ?], offset: ?>>
    !row = memref<2xi32, strided<[?], offset: ?>>
    func.func @f(%m: !any, %v: i32) -> (index, index) {
      %c1 = arith.constant 1 : index
      %t = memref.transpose %m (i, j) -> (j, i) : !any to !any
      %s = memref.subview %t[1, 0] [1, 2] [1, 2] : !any to !row
      memref.store %v, %s[%c1] : !row
      %base, %offset, %size, %stride = memref.extract_strided_metadata %s : !row -> memref<i32>, index, index, index
      return %offset, %stride : index, index
    }"""
    whole = np.zeros((3, 6), np.int32)
    assert run(text, whole[::-1, ::2], 5) == (2, -12)
    assert np.argwhere(whole).tolist() == [[0, 2]]


def test_reshapes_and_reinterpretations():
    text = """func.func @f(%m: memref<2x6xi8>) -> (memref<2x2xi8, strided<[1, 4], offset: 3>>, memref<2xi16>, memref<3x4xi8>) {
      %c4 = arith.constant 4 : index
      %flat = memref.collapse_shape %m [[0, 1]] : memref<2x6xi8> into memref<12xi8>
      %r = memref.reinterpret_cast %flat to offset: [3], sizes: [2, 2], strides: [1, 4] : memref<12xi8> to memref<2x2xi8, strided<[1, 4], offset: 3>>
      %v = memref.view %flat[%c4][] : memref<12xi8> to memref<2xi16>
      %e = memref.expand_shape %flat [[0, 1]] output_shape [3, 4] : memref<12xi8> into memref<3x4xi8>
      return %r, %v, %e : memref<2x2xi8, strided<[1, 4], offset: 3>>, memref<2xi16>, memref<3x4xi8>
    }"""
    x = np.arange(12, dtype=np.int8)
    results = [r.tolist() for r in run(text, x.reshape(2, 6))]
    assert results == [[[3, 7], [4, 8]], x[4:8].view(np.int16).tolist(), x.reshape(3, 4).tolist()]


def test_globals_last_from_call_to_call():
    text = """memref.global "private" @count : memref<i64> = dense<40>
    func.func @next() -> i64 {
      %one = arith.constant 1 : i64
      %g = memref.get_global @count : memref<i64>
      %old = memref.atomic_rmw addi %one, %g[] : (i64, memref<i64>) -> i64
      return %old : i64
    }"""
    program = interpreter.load(read_module(text))
    assert [program.next(), program.next(), run(text)] == [40, 41, 40]


def test_tensors_and_buffers_do_not_alias():
    text = """func.func @f(%t: tensor<2xi32>, %v: i32) -> (tensor<2xi32>, tensor<2xi32>, i1) {
      %c0 = arith.constant 0 : index
      %yes = arith.constant true
      %m = memref.alloc() : memref<2xi32>
      bufferization.materialize_in_destination %t in writable %m : (tensor<2xi32>, memref<2xi32>) -> ()
      %copy = bufferization.clone %m : memref<2xi32> to memref<2xi32>
      memref.store %v, %m[%c0] : memref<2xi32>
      %kept = bufferization.dealloc (%m : memref<2xi32>) if (%yes) retain (%m : memref<2xi32>)
      %a = bufferization.to_tensor %m : memref<2xi32> to tensor<2xi32>
      %b = bufferization.to_tensor %copy : memref<2xi32> to tensor<2xi32>
      return %a, %b, %kept : tensor<2xi32>, tensor<2xi32>, i1
    }"""
    assert [r.tolist() for r in run(text, [1, 2], 9)] == [[9, 2], [1, 2], True]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%x = memref.load %m[%c4] : M", "the index 4, out of bounds for dimension 0 of size 4"),
        ("memref.dealloc %m : M\n%x = memref.load %m[%c0] : M", "uses memory that has been freed"),
        ("memref.dealloc %m : M\nmemref.dealloc %m : M", "has been freed already"),
        (
            "%n = memref.realloc %m(%c4) : M to M\n%x = memref.load %m[%c0] : M",
            "uses memory that has been freed",
        ),
        ("memref.dealloc %arg : M", "belongs to the caller"),
        ("memref.copy %arg, %m : M to M", "expected a source of shape [4], but got [3]"),
        ("%x = memref.cast %m : M to memref<5xi32>", "expected a value of shape [5], but got [4]"),
        (
            "%s = memref.subview %m[1] [%c4] [1] : M to memref<?xi32, strided<[1], offset: 1>>",
            "out of bounds",
        ),
        ("%big = arith.constant 0x100000000000000 : index\n%x = memref.alloc(%big) : M", "can't allocate"),
        (
            "%s = memref.alloca_scope -> M { %a = memref.alloca(%c4) : M\nmemref.alloca_scope.return %a : M }\n"
            "%x = memref.load %s[%c0] : M",
            "uses memory that has been freed",
        ),
        (
            "%g = memref.get_global @fixed : memref<4xi32>\nmemref.copy %m, %g : M to memref<4xi32>",
            "writes to constant memory",
        ),
        (
            "%r = memref.reinterpret_cast %m to offset: [0], sizes: [5], strides: [1] : M to memref<5xi32>\n"
            "%x = memref.load %r[%c4] : memref<5xi32>",
            "reaches outside its allocation",
        ),
        (
            "%s = memref.subview %m[%c0] [2] [2] : M to memref<2xi32, strided<[2], offset: ?>>\n"
            "%any = memref.cast %s : memref<2xi32, strided<[2], offset: ?>> to memref<*xi32>\n"
            "%x = memref.cast %any : memref<*xi32> to M",
            "but got strides [2] and offset 0",
        ),
    ],
)
def test_faults(body, message):
    text = f"""memref.global constant @fixed : memref<4xi32> = dense<1>
    func.func @f(%arg: M, %c0: index, %c4: index) {{ %m = memref.alloc(%c4) : M\n{body}\nreturn }}"""
    with pytest.raises(Error) as raised:
        run(text.replace("M", "memref<?xi32>"), np.zeros(3, np.int32), 0, 4)
    assert message in raised.value.message
    assert raised.value.location.line == body.count("\n") + 3
