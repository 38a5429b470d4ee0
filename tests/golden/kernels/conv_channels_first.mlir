// PyTorch's layout, with a stride.
func.func @main(%a: tensor<4x32x41x41xf32>, %b: tensor<64x32x3x3xf32>) -> tensor<4x64x20x20xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<4x64x20x20xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<4x64x20x20xf32>) -> tensor<4x64x20x20xf32>
  %result = linalg.conv_2d_nchw_fchw {strides = dense<2> : tensor<2xi64>}
      ins(%a, %b : tensor<4x32x41x41xf32>, tensor<64x32x3x3xf32>) outs(%zeros : tensor<4x64x20x20xf32>) -> tensor<4x64x20x20xf32>
  return %result : tensor<4x64x20x20xf32>
}
