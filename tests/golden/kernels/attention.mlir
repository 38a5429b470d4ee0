// Two batched products, with a softmax between them.
func.func @main(%queries: tensor<32x256x64xf32>, %keys: tensor<32x64x256xf32>, %values: tensor<32x256x64xf32>) -> tensor<32x256x64xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<32x256x256xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<32x256x256xf32>) -> tensor<32x256x256xf32>
  %scores = linalg.batch_matmul
      ins(%queries, %keys : tensor<32x256x64xf32>, tensor<32x64x256xf32>) outs(%zeros : tensor<32x256x256xf32>) -> tensor<32x256x256xf32>
  %weights = linalg.softmax dimension(2)
      ins(%scores : tensor<32x256x256xf32>) outs(%empty : tensor<32x256x256xf32>) -> tensor<32x256x256xf32>
  %empty1 = tensor.empty() : tensor<32x256x64xf32>
  %zeros1 = linalg.fill ins(%zero : f32) outs(%empty1 : tensor<32x256x64xf32>) -> tensor<32x256x64xf32>
  %result = linalg.batch_matmul
      ins(%weights, %values : tensor<32x256x256xf32>, tensor<32x256x64xf32>) outs(%zeros1 : tensor<32x256x64xf32>) -> tensor<32x256x64xf32>
  return %result : tensor<32x256x64xf32>
}
