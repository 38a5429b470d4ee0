// Two reductions of each row, with elementwise work after each.
func.func @main(%x: tensor<1536x1000xf32>) -> tensor<1536x1000xf32> {
  %empty = tensor.empty() : tensor<1536x1000xf32>
  %result = linalg.softmax dimension(1)
      ins(%x : tensor<1536x1000xf32>) outs(%empty : tensor<1536x1000xf32>) -> tensor<1536x1000xf32>
  return %result : tensor<1536x1000xf32>
}
