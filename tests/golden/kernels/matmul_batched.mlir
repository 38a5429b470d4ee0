// Many small products.
func.func @main(%a: tensor<96x48x80xf32>, %b: tensor<96x80x64xf32>) -> tensor<96x48x64xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<96x48x64xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<96x48x64xf32>) -> tensor<96x48x64xf32>
  %result = linalg.batch_matmul
      ins(%a, %b : tensor<96x48x80xf32>, tensor<96x80x64xf32>) outs(%zeros : tensor<96x48x64xf32>) -> tensor<96x48x64xf32>
  return %result : tensor<96x48x64xf32>
}
