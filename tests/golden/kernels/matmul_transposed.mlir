// Both inputs are contiguous along the sum.
func.func @main(%a: tensor<192x640xf32>, %b: tensor<448x640xf32>) -> tensor<192x448xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<192x448xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<192x448xf32>) -> tensor<192x448xf32>
  %result = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : tensor<192x640xf32>, tensor<448x640xf32>) outs(%zeros : tensor<192x448xf32>) -> tensor<192x448xf32>
  return %result : tensor<192x448xf32>
}
