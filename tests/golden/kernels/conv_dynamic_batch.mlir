// Two convolutions and a pooling, for any batch. One image must keep the threads and the registers busy.
#map = affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d0, d4, d2 + d5, d3 + d6)>
#map1 = affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d1, d4, d5, d6)>
#map2 = affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d0, d1, d2, d3)>
#map3 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map4 = affine_map<(d0, d1, d2, d3) -> (d0, d1)>
#map5 = affine_map<(d0, d1) -> (d0, d1)>
module {
  func.func @main(%arg0: tensor<?x256x7x7xf32>, %arg1: tensor<128x256x1x1xf32>, %arg2: tensor<512x128x3x3xf32>) -> tensor<?x512xf32> {
    %cst = arith.constant 0.000000e+00 : f32
    %c0 = arith.constant 0 : index
    %dim = tensor.dim %arg0, %c0 : tensor<?x256x7x7xf32>
    %0 = tensor.empty(%dim) : tensor<?x128x7x7xf32>
    %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<?x128x7x7xf32>) -> tensor<?x128x7x7xf32>
    %2 = linalg.generic {indexing_maps = [#map, #map1, #map2], iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction", "reduction", "reduction"]} ins(%arg0, %arg1 : tensor<?x256x7x7xf32>, tensor<128x256x1x1xf32>) outs(%1 : tensor<?x128x7x7xf32>) {
    ^bb0(%in: f32, %in_6: f32, %out: f32):
      %13 = arith.mulf %in, %in_6 : f32
      %14 = arith.addf %out, %13 : f32
      linalg.yield %14 : f32
    } -> tensor<?x128x7x7xf32>
    %cst_0 = arith.constant 0.000000e+00 : f32
    %3 = tensor.empty(%dim) : tensor<?x128x7x7xf32>
    %4 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%2 : tensor<?x128x7x7xf32>) outs(%3 : tensor<?x128x7x7xf32>) {
    ^bb0(%in: f32, %out: f32):
      %13 = arith.maximumf %in, %cst_0 : f32
      linalg.yield %13 : f32
    } -> tensor<?x128x7x7xf32>
    %cst_1 = arith.constant 0.000000e+00 : f32
    %padded = tensor.pad %4 low[0, 0, 1, 1] high[0, 0, 1, 1] {
    ^bb0(%arg3: index, %arg4: index, %arg5: index, %arg6: index):
      tensor.yield %cst_1 : f32
    } : tensor<?x128x7x7xf32> to tensor<?x128x9x9xf32>
    %cst_2 = arith.constant 0.000000e+00 : f32
    %5 = tensor.empty(%dim) : tensor<?x512x7x7xf32>
    %6 = linalg.fill ins(%cst_2 : f32) outs(%5 : tensor<?x512x7x7xf32>) -> tensor<?x512x7x7xf32>
    %7 = linalg.generic {indexing_maps = [#map, #map1, #map2], iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction", "reduction", "reduction"]} ins(%padded, %arg2 : tensor<?x128x9x9xf32>, tensor<512x128x3x3xf32>) outs(%6 : tensor<?x512x7x7xf32>) {
    ^bb0(%in: f32, %in_6: f32, %out: f32):
      %13 = arith.mulf %in, %in_6 : f32
      %14 = arith.addf %out, %13 : f32
      linalg.yield %14 : f32
    } -> tensor<?x512x7x7xf32>
    %cst_3 = arith.constant 0.000000e+00 : f32
    %cst_4 = arith.constant 0.000000e+00 : f32
    %8 = tensor.empty(%dim) : tensor<?x512xf32>
    %9 = linalg.fill ins(%cst_3 : f32) outs(%8 : tensor<?x512xf32>) -> tensor<?x512xf32>
    %10 = linalg.generic {indexing_maps = [#map3, #map4], iterator_types = ["parallel", "parallel", "reduction", "reduction"]} ins(%7 : tensor<?x512x7x7xf32>) outs(%9 : tensor<?x512xf32>) {
    ^bb0(%in: f32, %out: f32):
      %13 = arith.maximumf %in, %cst_4 : f32
      %14 = arith.addf %out, %13 : f32
      linalg.yield %14 : f32
    } -> tensor<?x512xf32>
    %cst_5 = arith.constant 4.900000e+01 : f32
    %11 = tensor.empty(%dim) : tensor<?x512xf32>
    %12 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%10 : tensor<?x512xf32>) outs(%11 : tensor<?x512xf32>) {
    ^bb0(%in: f32, %out: f32):
      %13 = arith.divf %in, %cst_5 : f32
      linalg.yield %13 : f32
    } -> tensor<?x512xf32>
    return %12 : tensor<?x512xf32>
  }
}
