// The left factor is transposed, and the sum is long.
func.func @main(%a: tensor<16384x256xf32>, %b: tensor<16384x320xf32>) -> tensor<256x320xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<256x320xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<256x320xf32>) -> tensor<256x320xf32>
  %c = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : tensor<16384x256xf32>, tensor<16384x320xf32>) outs(%zeros : tensor<256x320xf32>) -> tensor<256x320xf32>
  return %c : tensor<256x320xf32>
}
