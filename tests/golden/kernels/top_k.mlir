// The greatest 50 of 50,000, in 8 rows.
#map = affine_map<(d0, d1) -> (d0, d1)>
module {
  func.func @main(%arg0: tensor<8x50000xf32>) -> (tensor<8x50xf32>, tensor<8x50xi64>) {
    %0 = tensor.empty() : tensor<8x50xi32>
    %1 = tilery.argsort ins(%arg0 : tensor<8x50000xf32>) outs(%0 : tensor<8x50xi32>) {
    ^bb0(%arg1: f32):
      %6 = arith.bitcast %arg1 : f32 to i32
      %c2147483647_i32 = arith.constant 2147483647 : i32
      %7 = arith.andi %6, %c2147483647_i32 : i32
      %c0_i32 = arith.constant 0 : i32
      %8 = arith.cmpi sge, %6, %c0_i32 : i32
      %c0_i32_0 = arith.constant 0 : i32
      %9 = arith.subi %c0_i32_0, %7 : i32
      %10 = arith.select %8, %9, %7 : i32
      %11 = arith.cmpf une, %arg1, %arg1 : f32
      %c-2147483647_i32 = arith.constant -2147483647 : i32
      %12 = arith.select %11, %c-2147483647_i32, %10 : i32
      tm_tensor.yield %12 : i32
    } -> tensor<8x50xi32>
    %2 = tensor.empty() : tensor<8x50xf32>
    %3 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%1 : tensor<8x50xi32>) outs(%2 : tensor<8x50xf32>) {
    ^bb0(%in: i32, %out: f32):
      %6 = linalg.index 0 : index
      %7 = arith.index_cast %6 : index to i64
      %8 = arith.index_cast %in : i32 to index
      %extracted = tensor.extract %arg0[%6, %8] : tensor<8x50000xf32>
      linalg.yield %extracted : f32
    } -> tensor<8x50xf32>
    %4 = tensor.empty() : tensor<8x50xi64>
    %5 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%1 : tensor<8x50xi32>) outs(%4 : tensor<8x50xi64>) {
    ^bb0(%in: i32, %out: i64):
      %6 = arith.extsi %in : i32 to i64
      linalg.yield %6 : i64
    } -> tensor<8x50xi64>
    return %3, %5 : tensor<8x50xf32>, tensor<8x50xi64>
  }
}
