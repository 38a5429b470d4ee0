// A transposed constant as weights, and then a bias and a ReLU.
func.func @main(%x: tensor<2048x4xf32>, %bias: tensor<24xf32>) -> tensor<2048x24xf32> {
  %weights = arith.constant dense<[
      [-5.0, -2.0, 1.0, 4.0], [2.0, 5.0, -3.0, 0.0], [-2.0, 1.0, 4.0, -4.0], [5.0, -3.0, 0.0, 3.0],
      [1.0, 4.0, -4.0, -1.0], [-3.0, 0.0, 3.0, -5.0], [4.0, -4.0, -1.0, 2.0], [0.0, 3.0, -5.0, -2.0],
      [-4.0, -1.0, 2.0, 5.0], [3.0, -5.0, -2.0, 1.0], [-1.0, 2.0, 5.0, -3.0], [-5.0, -2.0, 1.0, 4.0],
      [2.0, 5.0, -3.0, 0.0], [-2.0, 1.0, 4.0, -4.0], [5.0, -3.0, 0.0, 3.0], [1.0, 4.0, -4.0, -1.0],
      [-3.0, 0.0, 3.0, -5.0], [4.0, -4.0, -1.0, 2.0], [0.0, 3.0, -5.0, -2.0], [-4.0, -1.0, 2.0, 5.0],
      [3.0, -5.0, -2.0, 1.0], [-1.0, 2.0, 5.0, -3.0], [-5.0, -2.0, 1.0, 4.0], [2.0, 5.0, -3.0, 0.0]]> : tensor<24x4xf32>
  %empty = tensor.empty() : tensor<4x24xf32>
  %transposed = linalg.transpose
      ins(%weights : tensor<24x4xf32>) outs(%empty : tensor<4x24xf32>) permutation = [1, 0]
  %zero = arith.constant 0.0 : f32
  %empty1 = tensor.empty() : tensor<2048x24xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty1 : tensor<2048x24xf32>) -> tensor<2048x24xf32>
  %product = linalg.matmul
      ins(%x, %transposed : tensor<2048x4xf32>, tensor<4x24xf32>) outs(%zeros : tensor<2048x24xf32>) -> tensor<2048x24xf32>
  %result = linalg.generic {
      indexing_maps = [affine_map<(m, n) -> (m, n)>, affine_map<(m, n) -> (n)>, affine_map<(m, n) -> (m, n)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%product, %bias : tensor<2048x24xf32>, tensor<24xf32>) outs(%empty1 : tensor<2048x24xf32>) {
  ^bb0(%u: f32, %v: f32, %acc: f32):
    %0 = arith.addf %u, %v : f32
    %1 = arith.maximumf %0, %zero : f32
    linalg.yield %1 : f32
  } -> tensor<2048x24xf32>
  return %result : tensor<2048x24xf32>
}
