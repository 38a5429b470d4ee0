// One side or the other is not contiguous.
func.func @main(%x: tensor<1280x1792xf32>) -> tensor<1792x1280xf32> {
  %empty = tensor.empty() : tensor<1792x1280xf32>
  %result = linalg.transpose
      ins(%x : tensor<1280x1792xf32>) outs(%empty : tensor<1792x1280xf32>) permutation = [1, 0]
  return %result : tensor<1792x1280xf32>
}
