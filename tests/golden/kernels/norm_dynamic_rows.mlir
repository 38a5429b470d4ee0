// A task takes a few rows, although the op on each row's sum has as many iterations as the rows.
func.func @norm(%x: tensor<?x384xf32>) -> tensor<?x384xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %x, %c0 : tensor<?x384xf32>
  %e = tensor.empty(%rows) : tensor<?xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%e : tensor<?xf32>) -> tensor<?xf32>
  %sums = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<?x384xf32>) outs(%zeros : tensor<?xf32>) {
  ^bb0(%a: f32, %total: f32):
    %square = arith.mulf %a, %a : f32
    %new = arith.addf %total, %square : f32
    linalg.yield %new : f32
  } -> tensor<?xf32>
  %factors = linalg.rsqrt ins(%sums : tensor<?xf32>) outs(%e : tensor<?xf32>) -> tensor<?xf32>
  %out = tensor.empty(%rows) : tensor<?x384xf32>
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%x, %factors : tensor<?x384xf32>, tensor<?xf32>) outs(%out : tensor<?x384xf32>) {
  ^bb0(%a: f32, %factor: f32, %old: f32):
    %scaled = arith.mulf %a, %factor : f32
    linalg.yield %scaled : f32
  } -> tensor<?x384xf32>
  return %y : tensor<?x384xf32>
}
