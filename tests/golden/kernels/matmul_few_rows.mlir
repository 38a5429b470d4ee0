// A few rows times a large matrix, which is read once where it lies.
func.func @main(%a: tensor<6x1024xf32>, %b: tensor<1024x2560xf32>) -> tensor<6x2560xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<6x2560xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<6x2560xf32>) -> tensor<6x2560xf32>
  %c = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : tensor<6x1024xf32>, tensor<1024x2560xf32>) outs(%zeros : tensor<6x2560xf32>) -> tensor<6x2560xf32>
  return %c : tensor<6x2560xf32>
}
