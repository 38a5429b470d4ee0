// Two products of many rows and small weights.
#map = affine_map<(d0, d1, d2) -> (d0, d2)>
#map1 = affine_map<(d0, d1, d2) -> (d2, d1)>
#map2 = affine_map<(d0, d1, d2) -> (d0, d1)>
#map3 = affine_map<(d0, d1) -> (d0, d1)>
module {
  func.func @main(%arg0: tensor<30000x64xf32>, %arg1: tensor<64x256xf32>, %arg2: tensor<256x64xf32>) -> tensor<30000x64xf32> {
    %cst = arith.constant 0.000000e+00 : f32
    %0 = tensor.empty() : tensor<30000x256xf32>
    %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<30000x256xf32>) -> tensor<30000x256xf32>
    %2 = linalg.generic {indexing_maps = [#map, #map1, #map2], iterator_types = ["parallel", "parallel", "reduction"]} ins(%arg0, %arg1 : tensor<30000x64xf32>, tensor<64x256xf32>) outs(%1 : tensor<30000x256xf32>) {
    ^bb0(%in: f32, %in_2: f32, %out: f32):
      %8 = arith.mulf %in, %in_2 : f32
      %9 = arith.addf %out, %8 : f32
      linalg.yield %9 : f32
    } -> tensor<30000x256xf32>
    %cst_0 = arith.constant 0.000000e+00 : f32
    %3 = tensor.empty() : tensor<30000x256xf32>
    %4 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%2 : tensor<30000x256xf32>) outs(%3 : tensor<30000x256xf32>) {
    ^bb0(%in: f32, %out: f32):
      %8 = arith.maximumf %in, %cst_0 : f32
      linalg.yield %8 : f32
    } -> tensor<30000x256xf32>
    %cst_1 = arith.constant 0.000000e+00 : f32
    %5 = tensor.empty() : tensor<30000x64xf32>
    %6 = linalg.fill ins(%cst_1 : f32) outs(%5 : tensor<30000x64xf32>) -> tensor<30000x64xf32>
    %7 = linalg.generic {indexing_maps = [#map, #map1, #map2], iterator_types = ["parallel", "parallel", "reduction"]} ins(%4, %arg2 : tensor<30000x256xf32>, tensor<256x64xf32>) outs(%6 : tensor<30000x64xf32>) {
    ^bb0(%in: f32, %in_2: f32, %out: f32):
      %8 = arith.mulf %in, %in_2 : f32
      %9 = arith.addf %out, %8 : f32
      linalg.yield %9 : f32
    } -> tensor<30000x64xf32>
    return %7 : tensor<30000x64xf32>
  }
}
