// Half as many lanes.
func.func @main(%a: tensor<384x384xf64>, %b: tensor<384x384xf64>) -> tensor<384x384xf64> {
  %zero = arith.constant 0.0 : f64
  %empty = tensor.empty() : tensor<384x384xf64>
  %zeros = linalg.fill ins(%zero : f64) outs(%empty : tensor<384x384xf64>) -> tensor<384x384xf64>
  %result = linalg.matmul
      ins(%a, %b : tensor<384x384xf64>, tensor<384x384xf64>) outs(%zeros : tensor<384x384xf64>) -> tensor<384x384xf64>
  return %result : tensor<384x384xf64>
}
