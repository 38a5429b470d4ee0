// Across the contiguous axis.
func.func @main(%x: tensor<8192x384xf32>) -> tensor<384xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<384xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<384xf32>) -> tensor<384xf32>
  %result = linalg.reduce { arith.addf }
      ins(%x : tensor<8192x384xf32>) outs(%zeros : tensor<384xf32>) dimensions = [0]
  return %result : tensor<384xf32>
}
