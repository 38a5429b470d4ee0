// The second reduction needs the first.
func.func @main(%x: tensor<1024x640xf32>) -> tensor<1024x640xf32> {
  %length = arith.constant 640.0 : f32
  %epsilon = arith.constant 1.0e-5 : f32
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<1024xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<1024xf32>) -> tensor<1024xf32>
  %sums = linalg.reduce { arith.addf }
      ins(%x : tensor<1024x640xf32>) outs(%zeros : tensor<1024xf32>) dimensions = [1]
  %empty1 = tensor.empty() : tensor<1024x640xf32>
  %centered = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%x, %sums : tensor<1024x640xf32>, tensor<1024xf32>) outs(%empty1 : tensor<1024x640xf32>) {
  ^bb0(%u: f32, %v: f32, %acc: f32):
    %0 = arith.divf %v, %length : f32
    %1 = arith.subf %u, %0 : f32
    linalg.yield %1 : f32
  } -> tensor<1024x640xf32>
  %squares = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%centered : tensor<1024x640xf32>) outs(%zeros : tensor<1024xf32>) {
  ^bb0(%u: f32, %acc: f32):
    %0 = arith.mulf %u, %u : f32
    %1 = arith.addf %acc, %0 : f32
    linalg.yield %1 : f32
  } -> tensor<1024xf32>
  %result = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%centered, %squares : tensor<1024x640xf32>, tensor<1024xf32>) outs(%empty1 : tensor<1024x640xf32>) {
  ^bb0(%u: f32, %v: f32, %acc: f32):
    %0 = arith.divf %v, %length : f32
    %1 = arith.addf %0, %epsilon : f32
    %2 = math.rsqrt %1 : f32
    %3 = arith.mulf %u, %2 : f32
    linalg.yield %3 : f32
  } -> tensor<1024x640xf32>
  return %result : tensor<1024x640xf32>
}
