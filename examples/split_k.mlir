// A matmul with a small result and a long reduction. Tiling the result would make every thread read all of
// %b, so the schedule splits the reduction instead: each thread multiplies its own part of it.
module attributes {transform.with_named_sequence} {
  func.func @split_k(%a: tensor<16x65536xf32>, %b: tensor<65536x32xf32>) -> tensor<16x32xf32> {
    %zero = arith.constant 0.0 : f32
    %empty = tensor.empty() : tensor<16x32xf32>
    %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<16x32xf32>) -> tensor<16x32xf32>
    %c = linalg.matmul ins(%a, %b : tensor<16x65536xf32>, tensor<65536x32xf32>)
                       outs(%zeros : tensor<16x32xf32>) -> tensor<16x32xf32>
    return %c : tensor<16x32xf32>
  }

  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %matmul = transform.structured.match ops{["linalg.matmul"]} in %root
      : (!transform.any_op) -> !transform.any_op

    // 16 partial products of 4096 terms each, with the loops (part, m, n, k), and an op that adds them up.
    %init, %fill, %partial, %combine = transform.structured.split_reduction %matmul
      {split_factor = 16, insert_split_dimension = 0}
      : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)

    // The parts are independent, so they go to the threads.
    %part, %threads = transform.structured.tile_using_forall %partial tile_sizes [1]
      : (!transform.any_op) -> (!transform.any_op, !transform.any_op)

    // 64 rows of %b fit the first-level cache, where all the tiles below find them.
    %block, %k_blocks = transform.structured.tile_using_for %part tile_sizes [0, 0, 0, 64]
      : (!transform.any_op) -> (!transform.any_op, !transform.any_op)

    // A 6x16 tile of the result fits the registers. Each step adds one outer product to it.
    %step, %m, %n, %k = transform.structured.tile_using_for %block tile_sizes [0, 6, 16, 1]
      : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
    transform.structured.vectorize %step vector_sizes [1, 6, 16, 1] : !transform.any_op

    // With the last four rows peeled off, the other tiles need no masks.
    %tile_rows = transform.cast %m : !transform.any_op to !transform.op<"scf.for">
    %whole, %rest = transform.loop.peel %tile_rows
      : (!transform.op<"scf.for">) -> (!transform.any_op, !transform.any_op)

    // The final sum, a row of the result at a time.
    %row, %rows, %parts = transform.structured.tile_using_for %combine tile_sizes [1, 1, 0] interchange = [1, 0]
      : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op)
    transform.structured.vectorize %row : !transform.any_op

    // Keep each tile in registers across the loop around it.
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
