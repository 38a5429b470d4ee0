import numpy as np
import pytest

import tilery


@pytest.mark.parametrize("run", [tilery.interpret, tilery.compile])
def test_a_copy_between_rows_of_different_strides_reads_all_first(run):
    f = run("""
    func.func @f(%a: memref<24xi32, strided<[3]>>, %b: memref<24xi32>) {
      memref.copy %a, %b : memref<24xi32, strided<[3]>> to memref<24xi32>
      return
    }""").f
    x = np.arange(72, dtype=np.int32)
    f(x[::3], x[24:48])
    assert x[24:48].tolist() == list(range(0, 72, 3))
