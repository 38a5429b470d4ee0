// No sum over the channels.
func.func @main(%a: tensor<2x58x58x96xf32>, %b: tensor<3x3x96xf32>) -> tensor<2x56x56x96xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<2x56x56x96xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<2x56x56x96xf32>) -> tensor<2x56x56x96xf32>
  %result = linalg.depthwise_conv_2d_nhwc_hwc
      ins(%a, %b : tensor<2x58x58x96xf32>, tensor<3x3x96xf32>) outs(%zeros : tensor<2x56x56x96xf32>) -> tensor<2x56x56x96xf32>
  return %result : tensor<2x56x56x96xf32>
}
