// A product, a bias and a tanh, for any number of rows.
func.func @main(%x: tensor<?x320xf32>, %weights: tensor<320x640xf32>, %bias: tensor<640xf32>) -> tensor<?x640xf32> {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : tensor<?x320xf32>
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty(%rows) : tensor<?x640xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x640xf32>) -> tensor<?x640xf32>
  %product = linalg.matmul
      ins(%x, %weights : tensor<?x320xf32>, tensor<320x640xf32>) outs(%zeros : tensor<?x640xf32>) -> tensor<?x640xf32>
  %result = linalg.generic {
      indexing_maps = [affine_map<(m, n) -> (m, n)>, affine_map<(m, n) -> (n)>, affine_map<(m, n) -> (m, n)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%product, %bias : tensor<?x640xf32>, tensor<640xf32>) outs(%empty : tensor<?x640xf32>) {
  ^bb0(%u: f32, %v: f32, %acc: f32):
    %0 = arith.addf %u, %v : f32
    %1 = math.tanh %0 : f32
    linalg.yield %1 : f32
  } -> tensor<?x640xf32>
  return %result : tensor<?x640xf32>
}
