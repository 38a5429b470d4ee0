// Causal attention, 4 heads of 2048 queries.
#map = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d2, d4)>
#map1 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d3, d4)>
#map2 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d2, d3)>
#map3 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map4 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>
#map5 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, 0)>
#map6 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d4, d3)>
module {
  func.func @main(%arg0: tensor<1x4x2048x64xf32>, %arg1: tensor<1x4x2048x64xf32>, %arg2: tensor<1x4x2048x64xf32>) -> tensor<1x4x2048x64xf32> {
    %cst = arith.constant 0.000000e+00 : f32
    %0 = tensor.empty() : tensor<1x4x2048x2048xf32>
    %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<1x4x2048x2048xf32>) -> tensor<1x4x2048x2048xf32>
    %2 = linalg.generic {indexing_maps = [#map, #map1, #map2], iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction"]} ins(%arg0, %arg1 : tensor<1x4x2048x64xf32>, tensor<1x4x2048x64xf32>) outs(%1 : tensor<1x4x2048x2048xf32>) {
    ^bb0(%in: f32, %in_9: f32, %out: f32):
      %22 = arith.mulf %in, %in_9 : f32
      %23 = arith.addf %out, %22 : f32
      linalg.yield %23 : f32
    } -> tensor<1x4x2048x2048xf32>
    %cst_0 = arith.constant 1.250000e-01 : f32
    %cst_1 = arith.constant 0xFF800000 : f32
    %3 = tensor.empty() : tensor<1x4x2048x2048xf32>
    %4 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%2 : tensor<1x4x2048x2048xf32>) outs(%3 : tensor<1x4x2048x2048xf32>) {
    ^bb0(%in: f32, %out: f32):
      %22 = linalg.index 3 : index
      %23 = arith.index_cast %22 : index to i64
      %24 = linalg.index 2 : index
      %25 = arith.index_cast %24 : index to i64
      %26 = arith.cmpi sle, %23, %25 : i64
      %27 = arith.mulf %in, %cst_0 : f32
      %28 = arith.select %26, %27, %cst_1 : f32
      linalg.yield %28 : f32
    } -> tensor<1x4x2048x2048xf32>
    %cst_2 = arith.constant 0xFF800000 : f32
    %5 = tensor.empty() : tensor<1x4x2048xf32>
    %6 = linalg.fill ins(%cst_2 : f32) outs(%5 : tensor<1x4x2048xf32>) -> tensor<1x4x2048xf32>
    %7 = linalg.generic {indexing_maps = [#map3, #map4], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%4 : tensor<1x4x2048x2048xf32>) outs(%6 : tensor<1x4x2048xf32>) {
    ^bb0(%in: f32, %out: f32):
      %22 = arith.maximumf %out, %in : f32
      linalg.yield %22 : f32
    } -> tensor<1x4x2048xf32>
    %cst_3 = arith.constant 0xFF800000 : f32
    %cst_4 = arith.constant 0.000000e+00 : f32
    %8 = tensor.empty() : tensor<1x4x2048x1xf32>
    %9 = linalg.generic {indexing_maps = [#map4, #map3], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%7 : tensor<1x4x2048xf32>) outs(%8 : tensor<1x4x2048x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %22 = arith.cmpf oeq, %in, %cst_3 : f32
      %23 = arith.select %22, %cst_4, %in : f32
      linalg.yield %23 : f32
    } -> tensor<1x4x2048x1xf32>
    %10 = tensor.empty() : tensor<1x4x2048x2048xf32>
    %11 = linalg.generic {indexing_maps = [#map3, #map5, #map3], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%4, %9 : tensor<1x4x2048x2048xf32>, tensor<1x4x2048x1xf32>) outs(%10 : tensor<1x4x2048x2048xf32>) {
    ^bb0(%in: f32, %in_9: f32, %out: f32):
      %22 = arith.subf %in, %in_9 : f32
      %23 = math.exp %22 : f32
      linalg.yield %23 : f32
    } -> tensor<1x4x2048x2048xf32>
    %cst_5 = arith.constant 0.000000e+00 : f32
    %12 = tensor.empty() : tensor<1x4x2048xf32>
    %13 = linalg.fill ins(%cst_5 : f32) outs(%12 : tensor<1x4x2048xf32>) -> tensor<1x4x2048xf32>
    %14 = linalg.generic {indexing_maps = [#map3, #map4], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%11 : tensor<1x4x2048x2048xf32>) outs(%13 : tensor<1x4x2048xf32>) {
    ^bb0(%in: f32, %out: f32):
      %22 = arith.addf %out, %in : f32
      linalg.yield %22 : f32
    } -> tensor<1x4x2048xf32>
    %cst_6 = arith.constant 0.000000e+00 : f32
    %cst_7 = arith.constant 1.000000e+00 : f32
    %15 = tensor.empty() : tensor<1x4x2048x1xf32>
    %16 = linalg.generic {indexing_maps = [#map4, #map3], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%14 : tensor<1x4x2048xf32>) outs(%15 : tensor<1x4x2048x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %22 = arith.cmpf oeq, %in, %cst_6 : f32
      %23 = arith.select %22, %cst_7, %in : f32
      linalg.yield %23 : f32
    } -> tensor<1x4x2048x1xf32>
    %cst_8 = arith.constant 0.000000e+00 : f32
    %17 = tensor.empty() : tensor<1x4x2048x64xf32>
    %18 = linalg.fill ins(%cst_8 : f32) outs(%17 : tensor<1x4x2048x64xf32>) -> tensor<1x4x2048x64xf32>
    %19 = linalg.generic {indexing_maps = [#map, #map6, #map2], iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction"]} ins(%11, %arg2 : tensor<1x4x2048x2048xf32>, tensor<1x4x2048x64xf32>) outs(%18 : tensor<1x4x2048x64xf32>) {
    ^bb0(%in: f32, %in_9: f32, %out: f32):
      %22 = arith.mulf %in, %in_9 : f32
      %23 = arith.addf %out, %22 : f32
      linalg.yield %23 : f32
    } -> tensor<1x4x2048x64xf32>
    %20 = tensor.empty() : tensor<1x4x2048x64xf32>
    %21 = linalg.generic {indexing_maps = [#map3, #map5, #map3], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%19, %16 : tensor<1x4x2048x64xf32>, tensor<1x4x2048x1xf32>) outs(%20 : tensor<1x4x2048x64xf32>) {
    ^bb0(%in: f32, %in_9: f32, %out: f32):
      %22 = arith.divf %in, %in_9 : f32
      linalg.yield %22 : f32
    } -> tensor<1x4x2048x64xf32>
    return %21 : tensor<1x4x2048x64xf32>
  }
}
