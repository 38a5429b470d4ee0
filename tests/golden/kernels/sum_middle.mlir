// Between two parallel axes.
func.func @main(%x: tensor<48x512x96xf32>) -> tensor<48x96xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<48x96xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<48x96xf32>) -> tensor<48x96xf32>
  %result = linalg.reduce { arith.addf }
      ins(%x : tensor<48x512x96xf32>) outs(%zeros : tensor<48x96xf32>) dimensions = [1]
  return %result : tensor<48x96xf32>
}
