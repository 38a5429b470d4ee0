"""Lookups in kernels: rows as copies, permuted rows, tables of any layout, and their checks."""

import warnings

import numpy as np
import pytest
from helpers.images import with_kernels

import tilery
from tilery.dialects import linalg, memref, scf, vector
from tilery.frontends import tensors as t

VIEWS = {
    "plain": (lambda x: x, lambda x: x),
    "transposed": (lambda x: t.transpose(x, [1, 0]), np.transpose),
    "strided": (lambda x: t.narrow(x, 1, 1, x.shape[1] // 2, 2), lambda x: x[:, 1::2]),
    "window": (lambda x: t.extract_slice(x, [2, 3], [x.shape[0] - 2, x.shape[1] - 4]), lambda x: x[2:, 3:-1]),
}


def taking(shape, count, axis, view="plain", dtype=np.float32):
    with t.Function() as function:
        table, positions = function.argument(shape, np.dtype(dtype)), function.argument([count], t.I64)
        result = t.take(VIEWS[view][0](table), positions, axis)
    return function.module([result])


def compiled(module):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return tilery.compile(module).main


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("view", VIEWS)
def test_a_table_of_any_layout_is_read_by_a_kernel_and_checked(view, axis):
    rng = np.random.default_rng(axis)
    dtype = [np.float32, np.float64, np.int16, np.float32][list(VIEWS).index(view)]
    whole = rng.integers(-999, 999, (170, 150)).astype(dtype)
    table, module = VIEWS[view][1](whole), taking([170, 150], 37, axis, view, dtype)
    assert not with_kernels(module).walk(linalg.StructuredOp)
    main, size = compiled(module), table.shape[axis]
    scattered = rng.integers(0, size, 37)
    for positions in (scattered, np.arange(37) // 2, size - 1 - np.arange(37)[::-1] // 3):
        assert np.array_equal(main(whole, positions), table.take(positions, axis))
    for place, wrong in ((0, -1), (20, size), (36, 2**40), (5, -(2**63))):
        positions = scattered.copy()
        positions[place] = wrong
        with pytest.raises(tilery.Error, match=f"index {wrong} is out of bounds .* of size {size}"):
            main(whole, positions)


@pytest.mark.parametrize("axis", [0, 1])
def test_dynamic_sizes(axis):
    main, rng = compiled(taking([None, None], None, axis)), np.random.default_rng(0)
    for shape, count in (((1, 1), 3), ((70, 19), 45), ((5, 130), 200), ((9, 9), 0)):
        table, positions = rng.random(shape, np.float32), np.sort(rng.integers(0, shape[axis], count))
        assert np.array_equal(main(table, positions), table.take(positions, axis))
    with pytest.raises(tilery.Error, match=r"index 0 is out of bounds .* of size 0"):
        main(np.zeros((0, 40) if axis == 0 else (40, 0), np.float32), np.zeros(20, np.int64))


def test_rows_are_copied_in_vectors_on_all_threads():
    built = with_kernels(taking([1000, 256], 512, 0))
    (load,) = (op for op in built.walk(memref.Load) if op.is_checked)
    assert load.enclosing(scf.Forall) and not built.walk(vector.Gather)
    assert any(
        op.base is load.memref and op.result.type.shape[-1] >= 16 for op in built.walk(vector.TransferRead)
    )


def test_a_row_that_is_too_short_is_a_fault():
    with t.Function() as function:
        table, rows = function.argument([8, 100], t.F32), function.argument([6, 1], t.I64)
        result = t.gather(table, [rows, t.arange(128)])
    with pytest.raises(tilery.Error, match="out of bounds for dimension 1 of size 100"):
        compiled(function.module([result]))(np.zeros((8, 100), np.float32), np.zeros((6, 1), np.int64))


def test_a_strided_memref_is_read_backwards_by_a_kernel():
    type = "memref<40x50xf32, strided<[100, 2]>>"
    source = f"""func.func @main(%x: {type}, %y: memref<40x50xf32>) {{
      linalg.generic {{indexing_maps = [affine_map<(i, j) -> (i floordiv 2, 49 - j)>, affine_map<(i, j) -> (i, j)>],
                      iterator_types = ["parallel", "parallel"]}} ins(%x : {type}) outs(%y : memref<40x50xf32>) {{
      ^bb0(%a: f32, %b: f32):
        %root = math.sqrt %a : f32
        linalg.yield %root : f32
      }}
      return
    }}"""
    x, y = np.arange(4000, dtype=np.float32).reshape(40, 100)[:, ::2], np.zeros((40, 50), np.float32)
    assert with_kernels(tilery.parse(source)).walk(vector.TransferWrite)
    compiled(source)(x, y)
    assert np.array_equal(y, np.sqrt(x[np.arange(40) // 2, ::-1]))
