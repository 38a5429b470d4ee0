// A 3x3 blur in two passes.
#map = affine_map<(d0, d1) -> (d0, d1)>
module {
  func.func @main(%arg0: tensor<2048x2048xf32>) -> tensor<2046x2046xf32> {
    %extracted_slice = tensor.extract_slice %arg0[0, 0] [2048, 2046] [1, 1] : tensor<2048x2048xf32> to tensor<2048x2046xf32>
    %extracted_slice_0 = tensor.extract_slice %arg0[0, 1] [2048, 2046] [1, 1] : tensor<2048x2048xf32> to tensor<2048x2046xf32>
    %extracted_slice_1 = tensor.extract_slice %arg0[0, 2] [2048, 2046] [1, 1] : tensor<2048x2048xf32> to tensor<2048x2046xf32>
    %cst = arith.constant 3.000000e+00 : f32
    %0 = tensor.empty() : tensor<2048x2046xf32>
    %1 = linalg.generic {indexing_maps = [#map, #map, #map, #map], iterator_types = ["parallel", "parallel"]} ins(%extracted_slice, %extracted_slice_0, %extracted_slice_1 : tensor<2048x2046xf32>, tensor<2048x2046xf32>, tensor<2048x2046xf32>) outs(%0 : tensor<2048x2046xf32>) {
    ^bb0(%in: f32, %in_6: f32, %in_7: f32, %out: f32):
      %4 = arith.addf %in, %in_6 : f32
      %5 = arith.addf %4, %in_7 : f32
      %6 = arith.divf %5, %cst : f32
      linalg.yield %6 : f32
    } -> tensor<2048x2046xf32>
    %extracted_slice_2 = tensor.extract_slice %1[0, 0] [2046, 2046] [1, 1] : tensor<2048x2046xf32> to tensor<2046x2046xf32>
    %extracted_slice_3 = tensor.extract_slice %1[1, 0] [2046, 2046] [1, 1] : tensor<2048x2046xf32> to tensor<2046x2046xf32>
    %extracted_slice_4 = tensor.extract_slice %1[2, 0] [2046, 2046] [1, 1] : tensor<2048x2046xf32> to tensor<2046x2046xf32>
    %cst_5 = arith.constant 3.000000e+00 : f32
    %2 = tensor.empty() : tensor<2046x2046xf32>
    %3 = linalg.generic {indexing_maps = [#map, #map, #map, #map], iterator_types = ["parallel", "parallel"]} ins(%extracted_slice_2, %extracted_slice_3, %extracted_slice_4 : tensor<2046x2046xf32>, tensor<2046x2046xf32>, tensor<2046x2046xf32>) outs(%2 : tensor<2046x2046xf32>) {
    ^bb0(%in: f32, %in_6: f32, %in_7: f32, %out: f32):
      %4 = arith.addf %in, %in_6 : f32
      %5 = arith.addf %4, %in_7 : f32
      %6 = arith.divf %5, %cst_5 : f32
      linalg.yield %6 : f32
    } -> tensor<2046x2046xf32>
    return %3 : tensor<2046x2046xf32>
  }
}
