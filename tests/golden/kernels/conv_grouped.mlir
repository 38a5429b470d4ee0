// 32 groups of 8 channels.
#map = affine_map<(d0, d1, d2, d3, d4, d5, d6, d7) -> (d0, d1, d5, d3 + d6, d4 + d7)>
#map1 = affine_map<(d0, d1, d2, d3, d4, d5, d6, d7) -> (d1, d2, d5, d6, d7)>
#map2 = affine_map<(d0, d1, d2, d3, d4, d5, d6, d7) -> (d0, d1, d2, d3, d4)>
#map3 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map4 = affine_map<(d0, d1, d2, d3) -> (d1)>
module {
  func.func @main(%arg0: tensor<1x256x28x28xf32>) -> tensor<1x256x28x28xf32> {
    %cst = arith.constant dense<0.5> : tensor<256x8x3x3xf32>
    %cst_0 = arith.constant 0.000000e+00 : f32
    %padded = tensor.pad %arg0 low[0, 0, 1, 1] high[0, 0, 1, 1] {
    ^bb0(%arg1: index, %arg2: index, %arg3: index, %arg4: index):
      tensor.yield %cst_0 : f32
    } : tensor<1x256x28x28xf32> to tensor<1x256x30x30xf32>
    %collapsed = tensor.collapse_shape %padded [[0, 1], [2], [3]] : tensor<1x256x30x30xf32> into tensor<256x30x30xf32>
    %expanded = tensor.expand_shape %collapsed [[0, 1, 2], [3], [4]] output_shape [1, 32, 8, 30, 30] : tensor<256x30x30xf32> into tensor<1x32x8x30x30xf32>
    %expanded_1 = tensor.expand_shape %cst [[0, 1], [2], [3], [4]] output_shape [32, 8, 8, 3, 3] : tensor<256x8x3x3xf32> into tensor<32x8x8x3x3xf32>
    %cst_2 = arith.constant 0.000000e+00 : f32
    %0 = tensor.empty() : tensor<1x32x8x28x28xf32>
    %1 = linalg.fill ins(%cst_2 : f32) outs(%0 : tensor<1x32x8x28x28xf32>) -> tensor<1x32x8x28x28xf32>
    %2 = linalg.generic {indexing_maps = [#map, #map1, #map2], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel", "reduction", "reduction", "reduction"]} ins(%expanded, %expanded_1 : tensor<1x32x8x30x30xf32>, tensor<32x8x8x3x3xf32>) outs(%1 : tensor<1x32x8x28x28xf32>) {
    ^bb0(%in: f32, %in_6: f32, %out: f32):
      %5 = arith.mulf %in, %in_6 : f32
      %6 = arith.addf %out, %5 : f32
      linalg.yield %6 : f32
    } -> tensor<1x32x8x28x28xf32>
    %collapsed_3 = tensor.collapse_shape %2 [[0, 1, 2], [3], [4]] : tensor<1x32x8x28x28xf32> into tensor<256x28x28xf32>
    %expanded_4 = tensor.expand_shape %collapsed_3 [[0, 1], [2], [3]] output_shape [1, 256, 28, 28] : tensor<256x28x28xf32> into tensor<1x256x28x28xf32>
    %cst_5 = arith.constant dense<0.5> : tensor<256xf32>
    %3 = tensor.empty() : tensor<1x256x28x28xf32>
    %4 = linalg.generic {indexing_maps = [#map3, #map4, #map3], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_4, %cst_5 : tensor<1x256x28x28xf32>, tensor<256xf32>) outs(%3 : tensor<1x256x28x28xf32>) {
    ^bb0(%in: f32, %in_6: f32, %out: f32):
      %5 = arith.addf %in, %in_6 : f32
      linalg.yield %5 : f32
    } -> tensor<1x256x28x28xf32>
    return %4 : tensor<1x256x28x28xf32>
  }
}
