// Twice as high and as wide, as PyTorch spells it.
#map = affine_map<(d0) -> (d0)>
#map1 = affine_map<(d0, d1, d2, d3) -> (d2)>
#map2 = affine_map<(d0, d1, d2, d3) -> (d3)>
#map3 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
module {
  func.func @main(%arg0: tensor<1x32x64x64xf32>) -> tensor<1x32x128x128xf32> {
    %cst = arith.constant 5.000000e-01 : f32
    %cst_0 = arith.constant 5.000000e-01 : f32
    %cst_1 = arith.constant 5.000000e-01 : f32
    %cst_2 = arith.constant 0.000000e+00 : f32
    %0 = tensor.empty() : tensor<128xf32>
    %1 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel"]} outs(%0 : tensor<128xf32>) {
    ^bb0(%out: f32):
      %18 = linalg.index 0 : index
      %19 = arith.index_cast %18 : index to i64
      %20 = arith.sitofp %19 : i64 to f32
      %21 = arith.addf %20, %cst : f32
      %22 = arith.mulf %21, %cst_0 : f32
      %23 = arith.subf %22, %cst_1 : f32
      %24 = arith.maximumf %23, %cst_2 : f32
      linalg.yield %24 : f32
    } -> tensor<128xf32>
    %2 = tensor.empty() : tensor<128xi64>
    %3 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%1 : tensor<128xf32>) outs(%2 : tensor<128xi64>) {
    ^bb0(%in: f32, %out: i64):
      %18 = math.absf %in : f32
      %cst_9 = arith.constant 9.22337204E+18 : f32
      %19 = arith.cmpf olt, %18, %cst_9 : f32
      %cst_10 = arith.constant -9.22337204E+18 : f32
      %20 = arith.select %19, %in, %cst_10 : f32
      %21 = arith.fptosi %20 : f32 to i64
      linalg.yield %21 : i64
    } -> tensor<128xi64>
    %c1_i64 = arith.constant 1 : i64
    %c63_i64 = arith.constant 63 : i64
    %4 = tensor.empty() : tensor<128xi64>
    %5 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%3 : tensor<128xi64>) outs(%4 : tensor<128xi64>) {
    ^bb0(%in: i64, %out: i64):
      %18 = arith.addi %in, %c1_i64 : i64
      %19 = arith.minsi %18, %c63_i64 : i64
      linalg.yield %19 : i64
    } -> tensor<128xi64>
    %6 = tensor.empty() : tensor<128xf32>
    %7 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel"]} ins(%1, %3 : tensor<128xf32>, tensor<128xi64>) outs(%6 : tensor<128xf32>) {
    ^bb0(%in: f32, %in_9: i64, %out: f32):
      %18 = arith.sitofp %in_9 : i64 to f32
      %19 = arith.subf %in, %18 : f32
      linalg.yield %19 : f32
    } -> tensor<128xf32>
    %cst_3 = arith.constant 5.000000e-01 : f32
    %cst_4 = arith.constant 5.000000e-01 : f32
    %cst_5 = arith.constant 5.000000e-01 : f32
    %cst_6 = arith.constant 0.000000e+00 : f32
    %8 = tensor.empty() : tensor<128xf32>
    %9 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel"]} outs(%8 : tensor<128xf32>) {
    ^bb0(%out: f32):
      %18 = linalg.index 0 : index
      %19 = arith.index_cast %18 : index to i64
      %20 = arith.sitofp %19 : i64 to f32
      %21 = arith.addf %20, %cst_3 : f32
      %22 = arith.mulf %21, %cst_4 : f32
      %23 = arith.subf %22, %cst_5 : f32
      %24 = arith.maximumf %23, %cst_6 : f32
      linalg.yield %24 : f32
    } -> tensor<128xf32>
    %10 = tensor.empty() : tensor<128xi64>
    %11 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%9 : tensor<128xf32>) outs(%10 : tensor<128xi64>) {
    ^bb0(%in: f32, %out: i64):
      %18 = math.absf %in : f32
      %cst_9 = arith.constant 9.22337204E+18 : f32
      %19 = arith.cmpf olt, %18, %cst_9 : f32
      %cst_10 = arith.constant -9.22337204E+18 : f32
      %20 = arith.select %19, %in, %cst_10 : f32
      %21 = arith.fptosi %20 : f32 to i64
      linalg.yield %21 : i64
    } -> tensor<128xi64>
    %c1_i64_7 = arith.constant 1 : i64
    %c63_i64_8 = arith.constant 63 : i64
    %12 = tensor.empty() : tensor<128xi64>
    %13 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%11 : tensor<128xi64>) outs(%12 : tensor<128xi64>) {
    ^bb0(%in: i64, %out: i64):
      %18 = arith.addi %in, %c1_i64_7 : i64
      %19 = arith.minsi %18, %c63_i64_8 : i64
      linalg.yield %19 : i64
    } -> tensor<128xi64>
    %14 = tensor.empty() : tensor<128xf32>
    %15 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel"]} ins(%9, %11 : tensor<128xf32>, tensor<128xi64>) outs(%14 : tensor<128xf32>) {
    ^bb0(%in: f32, %in_9: i64, %out: f32):
      %18 = arith.sitofp %in_9 : i64 to f32
      %19 = arith.subf %in, %18 : f32
      linalg.yield %19 : f32
    } -> tensor<128xf32>
    %16 = tensor.empty() : tensor<1x32x128x128xf32>
    %17 = linalg.generic {indexing_maps = [#map1, #map2, #map2, #map2, #map1, #map1, #map3], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%3, %11, %13, %15, %5, %7 : tensor<128xi64>, tensor<128xi64>, tensor<128xi64>, tensor<128xf32>, tensor<128xi64>, tensor<128xf32>) outs(%16 : tensor<1x32x128x128xf32>) {
    ^bb0(%in: i64, %in_9: i64, %in_10: i64, %in_11: f32, %in_12: i64, %in_13: f32, %out: f32):
      %18 = linalg.index 0 : index
      %19 = arith.index_cast %18 : index to i64
      %20 = linalg.index 1 : index
      %21 = arith.index_cast %20 : index to i64
      %22 = arith.index_cast %in : i64 to index
      %23 = arith.index_cast %in_9 : i64 to index
      %extracted = tensor.extract %arg0[%18, %20, %22, %23] : tensor<1x32x64x64xf32>
      %24 = linalg.index 0 : index
      %25 = arith.index_cast %24 : index to i64
      %26 = linalg.index 1 : index
      %27 = arith.index_cast %26 : index to i64
      %28 = arith.index_cast %in : i64 to index
      %29 = arith.index_cast %in_10 : i64 to index
      %extracted_14 = tensor.extract %arg0[%24, %26, %28, %29] : tensor<1x32x64x64xf32>
      %30 = arith.subf %extracted_14, %extracted : f32
      %31 = arith.mulf %30, %in_11 : f32
      %32 = arith.addf %extracted, %31 : f32
      %33 = linalg.index 0 : index
      %34 = arith.index_cast %33 : index to i64
      %35 = linalg.index 1 : index
      %36 = arith.index_cast %35 : index to i64
      %37 = arith.index_cast %in_12 : i64 to index
      %38 = arith.index_cast %in_9 : i64 to index
      %extracted_15 = tensor.extract %arg0[%33, %35, %37, %38] : tensor<1x32x64x64xf32>
      %39 = linalg.index 0 : index
      %40 = arith.index_cast %39 : index to i64
      %41 = linalg.index 1 : index
      %42 = arith.index_cast %41 : index to i64
      %43 = arith.index_cast %in_12 : i64 to index
      %44 = arith.index_cast %in_10 : i64 to index
      %extracted_16 = tensor.extract %arg0[%39, %41, %43, %44] : tensor<1x32x64x64xf32>
      %45 = arith.subf %extracted_16, %extracted_15 : f32
      %46 = arith.mulf %45, %in_11 : f32
      %47 = arith.addf %extracted_15, %46 : f32
      %48 = arith.subf %47, %32 : f32
      %49 = arith.mulf %48, %in_13 : f32
      %50 = arith.addf %32, %49 : f32
      linalg.yield %50 : f32
    } -> tensor<1x32x128x128xf32>
    return %17 : tensor<1x32x128x128xf32>
  }
}
