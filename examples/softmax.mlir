// A softmax over each row. A thread takes a few rows at a time through all four passes, while they are in its
// cache.
module attributes {transform.with_named_sequence} {
  func.func @softmax(%x: tensor<256x1000xf32>) -> tensor<256x1000xf32> {
    %empty = tensor.empty() : tensor<256x1000xf32>
    %y = linalg.softmax dimension(1) ins(%x : tensor<256x1000xf32>) outs(%empty : tensor<256x1000xf32>)
      -> tensor<256x1000xf32>
    return %y : tensor<256x1000xf32>
  }

  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %softmax = transform.structured.match ops{["linalg.softmax"]} in %root
      : (!transform.any_op) -> !transform.any_op
    %rows, %threads = transform.structured.tile_using_forall %softmax tile_sizes [2]
      : (!transform.any_op) -> (!transform.any_op, !transform.any_op)

    // The maximum, the exponentials, their sum and the quotients.
    %last = transform.structured.decompose_interface %rows : (!transform.any_op) -> !transform.any_op
    %passes = transform.structured.match ops{["linalg.generic"]} in %threads
      : (!transform.any_op) -> !transform.any_op

    // 32 doesn't divide 1000, so the vectors are masked.
    %steps, %loops = transform.structured.tile_using_for %passes tile_sizes [0, 32]
      : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.structured.vectorize %steps vector_sizes [2, 32] : !transform.any_op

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
