// A 4x4 window and a stride of 2, as the tensor builder spells it: one convolution for each phase.
#map = affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d3, d6, d4 - d1 * 2 + 3, d5 - d2 * 2 + 3)>
#map1 = affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d0, d1, d2, d3, d4, d5, d6)>
#map2 = affine_map<(d0, d1, d2, d3, d4, d5, d6, d7, d8) -> (d0, d6, d2 + d7, d4 + d8)>
#map3 = affine_map<(d0, d1, d2, d3, d4, d5, d6, d7, d8) -> (0, d7, d8, d6, d3, d5, d1)>
#map4 = affine_map<(d0, d1, d2, d3, d4, d5, d6, d7, d8) -> (d0, d1, d2, d3, d4, d5)>
#map5 = affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d3, d6, d4 - d1 * 2 + 3, d5 - d2 * 2 + 2)>
#map6 = affine_map<(d0, d1, d2, d3, d4, d5, d6, d7, d8) -> (d0, d6, d2 + d7, d4 + d8 + 1)>
#map7 = affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d3, d6, d4 - d1 * 2 + 2, d5 - d2 * 2 + 3)>
#map8 = affine_map<(d0, d1, d2, d3, d4, d5, d6, d7, d8) -> (d0, d6, d2 + d7 + 1, d4 + d8)>
#map9 = affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d3, d6, d4 - d1 * 2 + 2, d5 - d2 * 2 + 2)>
#map10 = affine_map<(d0, d1, d2, d3, d4, d5, d6, d7, d8) -> (d0, d6, d2 + d7 + 1, d4 + d8 + 1)>
#map11 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map12 = affine_map<(d0, d1, d2, d3) -> (d1)>
module {
  func.func @main(%arg0: tensor<1x64x32x32xf32>) -> tensor<1x32x64x64xf32> {
    %cst = arith.constant dense<0.5> : tensor<64x32x4x4xf32>
    %cst_0 = arith.constant 0.000000e+00 : f32
    %padded = tensor.pad %arg0 low[0, 0, 1, 1] high[0, 0, 1, 1] {
    ^bb0(%arg1: index, %arg2: index, %arg3: index, %arg4: index):
      tensor.yield %cst_0 : f32
    } : tensor<1x64x32x32xf32> to tensor<1x64x34x34xf32>
    %0 = tensor.empty() : tensor<1x2x2x64x1x1x32xf32>
    %1 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel", "parallel", "parallel"]} ins(%cst : tensor<64x32x4x4xf32>) outs(%0 : tensor<1x2x2x64x1x1x32xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<1x2x2x64x1x1x32xf32>
    %cst_1 = arith.constant 0.000000e+00 : f32
    %2 = tensor.empty() : tensor<1x32x32x1x32x1xf32>
    %3 = linalg.fill ins(%cst_1 : f32) outs(%2 : tensor<1x32x32x1x32x1xf32>) -> tensor<1x32x32x1x32x1xf32>
    %4 = linalg.generic {indexing_maps = [#map2, #map3, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel", "parallel", "reduction", "reduction", "reduction"]} ins(%padded, %1 : tensor<1x64x34x34xf32>, tensor<1x2x2x64x1x1x32xf32>) outs(%3 : tensor<1x32x32x1x32x1xf32>) {
    ^bb0(%in: f32, %in_8: f32, %out: f32):
      %22 = arith.mulf %in, %in_8 : f32
      %23 = arith.addf %out, %22 : f32
      linalg.yield %23 : f32
    } -> tensor<1x32x32x1x32x1xf32>
    %5 = tensor.empty() : tensor<1x2x2x64x1x1x32xf32>
    %6 = linalg.generic {indexing_maps = [#map5, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel", "parallel", "parallel"]} ins(%cst : tensor<64x32x4x4xf32>) outs(%5 : tensor<1x2x2x64x1x1x32xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<1x2x2x64x1x1x32xf32>
    %cst_2 = arith.constant 0.000000e+00 : f32
    %7 = tensor.empty() : tensor<1x32x32x1x32x1xf32>
    %8 = linalg.fill ins(%cst_2 : f32) outs(%7 : tensor<1x32x32x1x32x1xf32>) -> tensor<1x32x32x1x32x1xf32>
    %9 = linalg.generic {indexing_maps = [#map6, #map3, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel", "parallel", "reduction", "reduction", "reduction"]} ins(%padded, %6 : tensor<1x64x34x34xf32>, tensor<1x2x2x64x1x1x32xf32>) outs(%8 : tensor<1x32x32x1x32x1xf32>) {
    ^bb0(%in: f32, %in_8: f32, %out: f32):
      %22 = arith.mulf %in, %in_8 : f32
      %23 = arith.addf %out, %22 : f32
      linalg.yield %23 : f32
    } -> tensor<1x32x32x1x32x1xf32>
    %concat = tensor.concat dim(5) %4, %9 : (tensor<1x32x32x1x32x1xf32>, tensor<1x32x32x1x32x1xf32>) -> tensor<1x32x32x1x32x2xf32>
    %10 = tensor.empty() : tensor<1x2x2x64x1x1x32xf32>
    %11 = linalg.generic {indexing_maps = [#map7, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel", "parallel", "parallel"]} ins(%cst : tensor<64x32x4x4xf32>) outs(%10 : tensor<1x2x2x64x1x1x32xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<1x2x2x64x1x1x32xf32>
    %cst_3 = arith.constant 0.000000e+00 : f32
    %12 = tensor.empty() : tensor<1x32x32x1x32x1xf32>
    %13 = linalg.fill ins(%cst_3 : f32) outs(%12 : tensor<1x32x32x1x32x1xf32>) -> tensor<1x32x32x1x32x1xf32>
    %14 = linalg.generic {indexing_maps = [#map8, #map3, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel", "parallel", "reduction", "reduction", "reduction"]} ins(%padded, %11 : tensor<1x64x34x34xf32>, tensor<1x2x2x64x1x1x32xf32>) outs(%13 : tensor<1x32x32x1x32x1xf32>) {
    ^bb0(%in: f32, %in_8: f32, %out: f32):
      %22 = arith.mulf %in, %in_8 : f32
      %23 = arith.addf %out, %22 : f32
      linalg.yield %23 : f32
    } -> tensor<1x32x32x1x32x1xf32>
    %15 = tensor.empty() : tensor<1x2x2x64x1x1x32xf32>
    %16 = linalg.generic {indexing_maps = [#map9, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel", "parallel", "parallel"]} ins(%cst : tensor<64x32x4x4xf32>) outs(%15 : tensor<1x2x2x64x1x1x32xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<1x2x2x64x1x1x32xf32>
    %cst_4 = arith.constant 0.000000e+00 : f32
    %17 = tensor.empty() : tensor<1x32x32x1x32x1xf32>
    %18 = linalg.fill ins(%cst_4 : f32) outs(%17 : tensor<1x32x32x1x32x1xf32>) -> tensor<1x32x32x1x32x1xf32>
    %19 = linalg.generic {indexing_maps = [#map10, #map3, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel", "parallel", "reduction", "reduction", "reduction"]} ins(%padded, %16 : tensor<1x64x34x34xf32>, tensor<1x2x2x64x1x1x32xf32>) outs(%18 : tensor<1x32x32x1x32x1xf32>) {
    ^bb0(%in: f32, %in_8: f32, %out: f32):
      %22 = arith.mulf %in, %in_8 : f32
      %23 = arith.addf %out, %22 : f32
      linalg.yield %23 : f32
    } -> tensor<1x32x32x1x32x1xf32>
    %concat_5 = tensor.concat dim(5) %14, %19 : (tensor<1x32x32x1x32x1xf32>, tensor<1x32x32x1x32x1xf32>) -> tensor<1x32x32x1x32x2xf32>
    %concat_6 = tensor.concat dim(3) %concat, %concat_5 : (tensor<1x32x32x1x32x2xf32>, tensor<1x32x32x1x32x2xf32>) -> tensor<1x32x32x2x32x2xf32>
    %collapsed = tensor.collapse_shape %concat_6 [[0, 1], [2, 3], [4, 5]] : tensor<1x32x32x2x32x2xf32> into tensor<32x64x64xf32>
    %expanded = tensor.expand_shape %collapsed [[0, 1], [2], [3]] output_shape [1, 32, 64, 64] : tensor<32x64x64xf32> into tensor<1x32x64x64xf32>
    %cst_7 = arith.constant dense<0.5> : tensor<32xf32>
    %20 = tensor.empty() : tensor<1x32x64x64xf32>
    %21 = linalg.generic {indexing_maps = [#map11, #map12, #map11], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded, %cst_7 : tensor<1x32x64x64xf32>, tensor<32xf32>) outs(%20 : tensor<1x32x64x64xf32>) {
    ^bb0(%in: f32, %in_8: f32, %out: f32):
      %22 = arith.addf %in, %in_8 : f32
      linalg.yield %22 : f32
    } -> tensor<1x32x64x64xf32>
    return %21 : tensor<1x32x64x64xf32>
  }
}
