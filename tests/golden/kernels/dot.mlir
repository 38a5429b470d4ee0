// One result of a long sum.
func.func @main(%a: tensor<3000000xf32>, %b: tensor<3000000xf32>) -> tensor<f32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<f32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<f32>) -> tensor<f32>
  %result = linalg.dot
      ins(%a, %b : tensor<3000000xf32>, tensor<3000000xf32>) outs(%zeros : tensor<f32>) -> tensor<f32>
  return %result : tensor<f32>
}
