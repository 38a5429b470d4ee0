// Each element of the matrix is read once.
func.func @main(%a: tensor<3072x2048xf32>, %b: tensor<2048xf32>) -> tensor<3072xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<3072xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<3072xf32>) -> tensor<3072xf32>
  %result = linalg.matvec
      ins(%a, %b : tensor<3072x2048xf32>, tensor<2048xf32>) outs(%zeros : tensor<3072xf32>) -> tensor<3072xf32>
  return %result : tensor<3072xf32>
}
