// Windows that overlap.
func.func @main(%x: tensor<4x57x57x64xf32>) -> tensor<4x28x28x64xf32> {
  %empty = tensor.empty() : tensor<3x3xf32>
  %lowest = arith.constant 0xFF800000 : f32
  %empty1 = tensor.empty() : tensor<4x28x28x64xf32>
  %lowests = linalg.fill ins(%lowest : f32) outs(%empty1 : tensor<4x28x28x64xf32>) -> tensor<4x28x28x64xf32>
  %result = linalg.pooling_nhwc_max {strides = dense<2> : tensor<2xi64>}
      ins(%x, %empty : tensor<4x57x57x64xf32>, tensor<3x3xf32>) outs(%lowests : tensor<4x28x28x64xf32>) -> tensor<4x28x28x64xf32>
  return %result : tensor<4x28x28x64xf32>
}
