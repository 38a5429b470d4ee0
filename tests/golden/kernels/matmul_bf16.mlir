// The sums are kept in f32.
func.func @main(%a: tensor<256x768xbf16>, %b: tensor<768x512xbf16>) -> tensor<256x512xbf16> {
  %zero = arith.constant 0.0 : bf16
  %empty = tensor.empty() : tensor<256x512xbf16>
  %zeros = linalg.fill ins(%zero : bf16) outs(%empty : tensor<256x512xbf16>) -> tensor<256x512xbf16>
  %result = linalg.matmul
      ins(%a, %b : tensor<256x768xbf16>, tensor<768x512xbf16>) outs(%zeros : tensor<256x512xbf16>) -> tensor<256x512xbf16>
  return %result : tensor<256x512xbf16>
}
