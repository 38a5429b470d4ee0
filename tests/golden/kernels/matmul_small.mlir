// Too little work for threads.
func.func @main(%a: tensor<24x32xf32>, %b: tensor<32x40xf32>) -> tensor<24x40xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<24x40xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<24x40xf32>) -> tensor<24x40xf32>
  %result = linalg.matmul
      ins(%a, %b : tensor<24x32xf32>, tensor<32x40xf32>) outs(%zeros : tensor<24x40xf32>) -> tensor<24x40xf32>
  return %result : tensor<24x40xf32>
}
