// A 3x3 window, with the channels contiguous.
func.func @main(%a: tensor<2x30x30x48xf32>, %b: tensor<3x3x48x96xf32>) -> tensor<2x28x28x96xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<2x28x28x96xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<2x28x28x96xf32>) -> tensor<2x28x28x96xf32>
  %result = linalg.conv_2d_nhwc_hwcf
      ins(%a, %b : tensor<2x30x30x48xf32>, tensor<3x3x48x96xf32>) outs(%zeros : tensor<2x28x28x96xf32>) -> tensor<2x28x28x96xf32>
  return %result : tensor<2x28x28x96xf32>
}
