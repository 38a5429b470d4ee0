import tilery
from tilery.analysis.bounds.loop_sizes import longest_extent, loop_size_bounds
from tilery.dialects import linalg


def test_each_loop_gets_the_tightest_bounds_of_its_operands():
    (op,) = tilery.parse("""
        func.func @f(%n: index, %k: index, %b: tensor<?x7xf32>) -> tensor<?x?xf32> {
          %loose = affine.min affine_map<(n) -> (n, 32)>(%n)
          %tight = affine.min affine_map<(n) -> (n, 8)>(%n)
          %a = tensor.empty(%loose, %k) : tensor<?x?xf32>
          %c = tensor.empty(%tight, %n) : tensor<?x?xf32>
          %0 = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x7xf32>)
              outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
          return %0 : tensor<?x?xf32>
        }""").walk(linalg.Matmul)
    assert [loop_size_bounds(op, loop) for loop in range(3)] == [(0, 8), (7, 7), (0, None)]
    assert [longest_extent(op, loop) for loop in range(3)] == [8, 7, None]
