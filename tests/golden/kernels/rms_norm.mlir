// One reduction of each row.
func.func @main(%x: tensor<768x2048xf32>, %gain: tensor<2048xf32>) -> tensor<768x2048xf32> {
  %length = arith.constant 2048.0 : f32
  %epsilon = arith.constant 1.0e-6 : f32
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<768xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<768xf32>) -> tensor<768xf32>
  %squares = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<768x2048xf32>) outs(%zeros : tensor<768xf32>) {
  ^bb0(%u: f32, %acc: f32):
    %0 = arith.mulf %u, %u : f32
    %1 = arith.addf %acc, %0 : f32
    linalg.yield %1 : f32
  } -> tensor<768xf32>
  %scale = linalg.generic {
      indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
      iterator_types = ["parallel"]}
      ins(%squares : tensor<768xf32>) outs(%empty : tensor<768xf32>) {
  ^bb0(%u: f32, %acc: f32):
    %0 = arith.divf %u, %length : f32
    %1 = arith.addf %0, %epsilon : f32
    %2 = math.rsqrt %1 : f32
    linalg.yield %2 : f32
  } -> tensor<768xf32>
  %empty1 = tensor.empty() : tensor<768x2048xf32>
  %result = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%x, %scale, %gain : tensor<768x2048xf32>, tensor<768xf32>, tensor<2048xf32>) outs(%empty1 : tensor<768x2048xf32>) {
  ^bb0(%u: f32, %v: f32, %w: f32, %acc: f32):
    %0 = arith.mulf %u, %v : f32
    %1 = arith.mulf %0, %w : f32
    linalg.yield %1 : f32
  } -> tensor<768x2048xf32>
  return %result : tensor<768x2048xf32>
}
