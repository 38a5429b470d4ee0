"""Where the vectors of a memref lie. The places are those that mlir-runner 22 shows."""

import numpy as np
import pytest

import tilery

both_ways = pytest.mark.parametrize("build", [tilery.compile, tilery.interpret])


@both_ways
@pytest.mark.parametrize(("shape", "room"), [((3,), (4,)), ((4,), (4,)), ((2, 5), (2, 8)), ((3, 2), (3, 2))])
def test_rows_are_padded_to_a_power_of_two(build, shape, room):
    vector = f"vector<{'x'.join(map(str, shape))}xf32>"
    f = build(f"""
    func.func private @move(%m: memref<3x{vector}>, %from: index, %to: index) -> {vector} attributes {{no_inline}} {{
      %spare = memref.alloc() : memref<3x{vector}>
      memref.copy %m, %spare : memref<3x{vector}> to memref<3x{vector}>
      %v = memref.load %spare[%from] : memref<3x{vector}>
      memref.store %v, %m[%to] : memref<3x{vector}>
      %pad = arith.constant dense<0.0> : {vector}
      %back = vector.transfer_read %m[%to], %pad : memref<3x{vector}>, {vector}
      memref.dealloc %spare : memref<3x{vector}>
      return %back : {vector}
    }}
    func.func @f(%bytes: memref<?xi8>, %from: index, %to: index) -> {vector} {{
      %c0 = arith.constant 0 : index
      %m = memref.view %bytes[%c0][] : memref<?xi8> to memref<3x{vector}>
      %v = call @move(%m, %from, %to) : (memref<3x{vector}>, index, index) -> {vector}
      return %v : {vector}
    }}""").f
    storage = np.arange(3 * np.prod(room), dtype=np.float32).reshape(3, *room)
    expected = storage.copy()
    expected[2, ..., : shape[-1]] = expected[1, ..., : shape[-1]]
    assert np.array_equal(f(storage.ravel().view(np.int8), 1, 2), expected[1, ..., : shape[-1]])
    assert np.array_equal(storage, expected)


@both_ways
def test_a_cast_from_scalars_keeps_their_places(build):
    f = build("""
    func.func @f(%m: memref<2x3xi32>, %i: index) -> vector<2x3xi32> {
      %whole = vector.type_cast %m : memref<2x3xi32> to memref<vector<2x3xi32>>
      %rows = vector.type_cast %whole : memref<vector<2x3xi32>> to memref<2xvector<3xi32>>
      %zeros = arith.constant dense<0> : vector<3xi32>
      memref.store %zeros, %rows[%i] : memref<2xvector<3xi32>>
      %v = memref.load %whole[] : memref<vector<2x3xi32>>
      return %v : vector<2x3xi32>
    }""").f
    m = np.int32([[1, 2, 3], [4, 5, 6]])
    assert f(m, 1).tolist() == m.tolist() == [[1, 2, 3], [0, 0, 0]]


@both_ways
@pytest.mark.parametrize(
    ("view", "cause"),
    [
        ("%v = memref.view %bytes[%i][] : memref<64xi8> to memref<2xvector<8xi1>>  %x = memref.load %v[%i] : memref<2xvector<8xi1>>  %r = vector.extract %x[0] : i1 from vector<8xi1>  vector.print %r : i1", "into bits"),
        ("%v = memref.view %bytes[%i][] : memref<64xi8> to memref<2xvector<3xi8>>  %s = vector.type_cast %v : memref<2xvector<3xi8>> to memref<2x3xi8>  %r = memref.load %s[%i, %i] : memref<2x3xi8>  vector.print %r : i8", "padded"),
    ],
)  # fmt: skip
def test_views_that_would_show_another_layout_are_refused(build, view, cause):
    with pytest.raises(tilery.Error, match=cause):
        build(f"func.func @f(%bytes: memref<64xi8>, %i: index) {{ {view} return }}").f(
            np.zeros(64, np.int8), 0
        )
