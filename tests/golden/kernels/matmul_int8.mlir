// Bytes, added up in 32 bits.
func.func @main(%a: tensor<256x768xi8>, %b: tensor<768x512xi8>) -> tensor<256x512xi32> {
  %zero = arith.constant 0 : i32
  %empty = tensor.empty() : tensor<256x512xi32>
  %zeros = linalg.fill ins(%zero : i32) outs(%empty : tensor<256x512xi32>) -> tensor<256x512xi32>
  %result = linalg.matmul
      ins(%a, %b : tensor<256x768xi8>, tensor<768x512xi8>) outs(%zeros : tensor<256x512xi32>) -> tensor<256x512xi32>
  return %result : tensor<256x512xi32>
}
