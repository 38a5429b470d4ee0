// Along every axis.
func.func @main(%x: tensor<1536x2048xf32>) -> tensor<f32> {
  %lowest = arith.constant 0xFF800000 : f32
  %empty = tensor.empty() : tensor<f32>
  %lowests = linalg.fill ins(%lowest : f32) outs(%empty : tensor<f32>) -> tensor<f32>
  %result = linalg.reduce { arith.maximumf }
      ins(%x : tensor<1536x2048xf32>) outs(%lowests : tensor<f32>) dimensions = [0, 1]
  return %result : tensor<f32>
}
