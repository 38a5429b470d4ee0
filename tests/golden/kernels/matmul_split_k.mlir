// Few results of a long sum.
func.func @main(%a: tensor<16x131072xf32>, %b: tensor<131072x16xf32>) -> tensor<16x16xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<16x16xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<16x16xf32>) -> tensor<16x16xf32>
  %result = linalg.matmul
      ins(%a, %b : tensor<16x131072xf32>, tensor<131072x16xf32>) outs(%zeros : tensor<16x16xf32>) -> tensor<16x16xf32>
  return %result : tensor<16x16xf32>
}
