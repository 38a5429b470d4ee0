// An embedding.
#map = affine_map<(d0, d1) -> (d0)>
#map1 = affine_map<(d0, d1) -> (d0, d1)>
module {
  func.func @main(%arg0: tensor<2048xi64>, %arg1: tensor<30000x768xf32>) -> tensor<2048x768xf32> {
    %0 = tensor.empty() : tensor<2048x768xf32>
    %1 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel"]} ins(%arg0 : tensor<2048xi64>) outs(%0 : tensor<2048x768xf32>) {
    ^bb0(%in: i64, %out: f32):
      %2 = linalg.index 1 : index
      %3 = arith.index_cast %2 : index to i64
      %4 = arith.index_cast %in : i64 to index
      %extracted = tensor.extract %arg1[%4, %2] : tensor<30000x768xf32>
      linalg.yield %extracted : f32
    } -> tensor<2048x768xf32>
    return %1 : tensor<2048x768xf32>
  }
}
