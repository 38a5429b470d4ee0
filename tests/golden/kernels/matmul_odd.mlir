// No size is a multiple of a vector.
func.func @main(%a: tensor<301x203xf32>, %b: tensor<203x517xf32>) -> tensor<301x517xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<301x517xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<301x517xf32>) -> tensor<301x517xf32>
  %result = linalg.matmul
      ins(%a, %b : tensor<301x203xf32>, tensor<203x517xf32>) outs(%zeros : tensor<301x517xf32>) -> tensor<301x517xf32>
  return %result : tensor<301x517xf32>
}
