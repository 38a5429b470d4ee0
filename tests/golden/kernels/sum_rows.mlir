// Along the contiguous axis.
func.func @main(%x: tensor<2048x1536xf32>) -> tensor<2048xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<2048xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<2048xf32>) -> tensor<2048xf32>
  %result = linalg.reduce { arith.addf }
      ins(%x : tensor<2048x1536xf32>) outs(%zeros : tensor<2048xf32>) dimensions = [1]
  return %result : tensor<2048xf32>
}
