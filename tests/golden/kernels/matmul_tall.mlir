// Many rows, and few columns.
func.func @main(%a: tensor<16384x96xf32>, %b: tensor<96x12xf32>) -> tensor<16384x12xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<16384x12xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<16384x12xf32>) -> tensor<16384x12xf32>
  %result = linalg.matmul
      ins(%a, %b : tensor<16384x96xf32>, tensor<96x12xf32>) outs(%zeros : tensor<16384x12xf32>) -> tensor<16384x12xf32>
  return %result : tensor<16384x12xf32>
}
