// Running sums along 512 rows.
module {
  func.func @main(%arg0: tensor<512x2048xf32>) -> tensor<512x2048xf32> {
    %0 = tensor.empty() : tensor<512x2048xf32>
    %1 = tilery.accumulate dimension(1) ins(%arg0 : tensor<512x2048xf32>) outs(%0 : tensor<512x2048xf32>) {
    ^bb0(%arg1: f32, %arg2: f32):
      %2 = arith.addf %arg1, %arg2 : f32
      tm_tensor.yield %2 : f32
    } -> tensor<512x2048xf32>
    return %1 : tensor<512x2048xf32>
  }
}
