// The variance of 512 columns.
#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> (0, d1)>
#map2 = affine_map<(d0, d1) -> (d1)>
#map3 = affine_map<(d0) -> (d0)>
module {
  func.func @main(%arg0: tensor<4096x512xf32>) -> tensor<512xf32> {
    %extracted_slice = tensor.extract_slice %arg0[0, 0] [1, 512] [1, 1] : tensor<4096x512xf32> to tensor<1x512xf32>
    %cst = arith.constant 0x7FF0000000000000 : f64
    %cst_0 = arith.constant 0.000000e+00 : f64
    %0 = tensor.empty() : tensor<1x512xf64>
    %1 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%extracted_slice : tensor<1x512xf32>) outs(%0 : tensor<1x512xf64>) {
    ^bb0(%in: f32, %out: f64):
      %9 = arith.extf %in : f32 to f64
      %10 = math.absf %9 : f64
      %11 = arith.cmpf olt, %10, %cst : f64
      %12 = arith.select %11, %9, %cst_0 : f64
      linalg.yield %12 : f64
    } -> tensor<1x512xf64>
    %cst_1 = arith.constant 0.000000e+00 : f64
    %2 = tensor.empty() : tensor<512xf64>
    %3 = linalg.fill ins(%cst_1 : f64) outs(%2 : tensor<512xf64>) -> tensor<512xf64>
    %4 = tensor.empty() : tensor<512xf64>
    %5 = linalg.fill ins(%cst_1 : f64) outs(%4 : tensor<512xf64>) -> tensor<512xf64>
    %6:2 = linalg.generic {indexing_maps = [#map, #map1, #map2, #map2], iterator_types = ["reduction", "parallel"]} ins(%arg0, %1 : tensor<4096x512xf32>, tensor<1x512xf64>) outs(%3, %5 : tensor<512xf64>, tensor<512xf64>) {
    ^bb0(%in: f32, %in_7: f64, %out: f64, %out_8: f64):
      %9 = arith.extf %in : f32 to f64
      %10 = arith.subf %9, %in_7 : f64
      %11 = arith.addf %out, %10 : f64
      %12 = arith.mulf %10, %10 : f64
      %13 = arith.addf %out_8, %12 : f64
      linalg.yield %11, %13 : f64, f64
    } -> (tensor<512xf64>, tensor<512xf64>)
    %cst_2 = arith.constant 0.000000e+00 : f64
    %cst_3 = arith.constant 0.000000e+00 : f64
    %cst_4 = arith.constant 4.096000e+03 : f64
    %cst_5 = arith.constant 0.000000e+00 : f64
    %cst_6 = arith.constant 4.095000e+03 : f32
    %7 = tensor.empty() : tensor<512xf32>
    %8 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel"]} ins(%6#1, %6#0 : tensor<512xf64>, tensor<512xf64>) outs(%7 : tensor<512xf32>) {
    ^bb0(%in: f64, %in_7: f64, %out: f32):
      %9 = arith.cmpf oeq, %in, %cst_2 : f64
      %10 = arith.divf %in_7, %cst_4 : f64
      %11 = arith.mulf %in_7, %10 : f64
      %12 = arith.subf %in, %11 : f64
      %13 = arith.maximumf %12, %cst_5 : f64
      %14 = arith.select %9, %cst_3, %13 : f64
      %15 = arith.truncf %14 : f64 to f32
      %16 = arith.divf %15, %cst_6 : f32
      linalg.yield %16 : f32
    } -> tensor<512xf32>
    return %8 : tensor<512xf32>
  }
}
