"""Vectorized programs keep their results and their faults in machine code too."""

import numpy as np
import pytest
from helpers.scheduling import scheduled
from helpers.vectorizing import generic, numbers, shaped, vectorizing

import tilery


def compiled(text, steps):
    return tilery.compile(scheduled(text, steps), auto=False).f


@pytest.mark.parametrize("index", ["%a", "%next"], ids=["gather", "contiguous"])
def test_an_extract_out_of_bounds_is_still_a_fault(index):
    body = f"""%i = linalg.index 0 : index %next = arith.addi %i, %n : index %row = arith.constant 0 : index
      %v = tensor.extract %t[%row, {index}] : tensor<2x4xi32> linalg.yield %v"""
    text = generic(
        [shaped([3], "index"), shaped([3])], ["i", "i"], body, others=", %t: tensor<2x4xi32>, %n: index"
    )
    function, table = compiled(text, vectorizing(sizes=[8])), numbers((2, 4))
    assert function(np.arange(1, 4), numbers(3), table, 1).tolist() == table[0, 1:].tolist()
    with pytest.raises(tilery.Error, match="bounds"):
        function(np.arange(2, 5), numbers(3), table, 2)


def test_an_unpack_far_larger_than_the_registers():
    text = """func.func @f(%s: tensor<?x?x32x16xi32>, %d: tensor<?x?xi32>) -> tensor<?x?xi32> {
      %r = linalg.unpack %s outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [32, 16] into %d
          : tensor<?x?x32x16xi32> -> tensor<?x?xi32>
      return %r : tensor<?x?xi32>
    }"""
    tiles = numbers((7, 16, 32, 16))
    result = compiled(text, vectorizing("linalg.unpack", [512, 128]))(tiles, numbers((500, 100)))
    np.testing.assert_array_equal(result, tiles.transpose(1, 2, 0, 3).reshape(512, 112)[:500, :100])
