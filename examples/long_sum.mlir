// The sum of a million values. One running total would wait for each addition before it starts the next, so
// the schedule splits the reduction twice: over threads, and over the lanes of eight vectors.
module attributes {transform.with_named_sequence} {
  func.func @long_sum(%x: tensor<1048576xf32>) -> f32 {
    %zero = arith.constant 0.0 : f32
    %empty = tensor.empty() : tensor<f32>
    %start = linalg.fill ins(%zero : f32) outs(%empty : tensor<f32>) -> tensor<f32>
    %total = linalg.reduce { arith.addf } ins(%x : tensor<1048576xf32>) outs(%start : tensor<f32>) dimensions = [0]
    %sum = tensor.extract %total[] : tensor<f32>
    return %sum : f32
  }

  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %reduce = transform.structured.match ops{["linalg.reduce"]} in %root
      : (!transform.any_op) -> !transform.any_op

    // Eight consecutive parts, for the threads.
    %parts:4 = transform.structured.split_reduction %reduce {split_factor = 8}
      : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
    %part, %threads = transform.structured.tile_using_forall %parts#2 tile_sizes [1]
      : (!transform.any_op) -> (!transform.any_op, !transform.any_op)

    // Within a part, 64 totals that each take every 64th value.
    %lanes:4 = transform.structured.split_reduction %part
      {split_factor = 64, insert_split_dimension = 1, inner_parallel}
      : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
    %step, %loop = transform.structured.tile_using_for %lanes#2 tile_sizes [0, 1]
      : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.structured.vectorize %step : !transform.any_op
    transform.structured.vectorize %lanes#3 : !transform.any_op

    %function = transform.structured.match ops{["func.func"]} in %root
      : (!transform.any_op) -> !transform.any_op
    transform.apply_patterns to %function {
      transform.apply_patterns.canonicalization
    } : !transform.any_op
    %hoisted = transform.structured.hoist_redundant_vector_transfers %function
      : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}
