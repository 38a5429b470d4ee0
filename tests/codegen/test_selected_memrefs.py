import numpy as np

import tilery


def test_a_select_takes_memrefs_of_different_sizes():
    f = tilery.compile("""
    func.func @f(%which: i1, %a: memref<?xf32>, %b: memref<?xf32>, %v: f32) {
      %m = arith.select %which, %a, %b : memref<?xf32>
      linalg.fill ins(%v : f32) outs(%m : memref<?xf32>)
      return
    }""").f
    a, b = np.zeros(2, np.float32), np.zeros(3, np.float32)
    f(True, a, b, 1)
    f(False, a, b, 2)
    assert (a.tolist(), b.tolist()) == ([1, 1], [2, 2, 2])
