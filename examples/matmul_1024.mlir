// A large matmul, scheduled by hand. docs/schedules/tutorial.md builds this schedule step by step.
module attributes {transform.with_named_sequence} {
  func.func @matmul(%a: tensor<1024x1024xf32>, %b: tensor<1024x1024xf32>) -> tensor<1024x1024xf32> {
    %zero = arith.constant 0.0 : f32
    %empty = tensor.empty() : tensor<1024x1024xf32>
    %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<1024x1024xf32>) -> tensor<1024x1024xf32>
    %c = linalg.matmul ins(%a, %b : tensor<1024x1024xf32>, tensor<1024x1024xf32>)
                       outs(%zeros : tensor<1024x1024xf32>) -> tensor<1024x1024xf32>
    return %c : tensor<1024x1024xf32>
  }

  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %matmul = transform.structured.match ops{["linalg.matmul"]} in %root
      : (!transform.any_op) -> !transform.any_op
    %fill = transform.structured.match ops{["linalg.fill"]} in %root
      : (!transform.any_op) -> !transform.any_op

    // Threads: each takes 64 columns, and clears them itself.
    %columns, %threads = transform.structured.tile_using_forall %matmul tile_sizes [0, 64]
      : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %own_fill, %filled = transform.structured.fuse_into_containing_op %fill into %threads
      : (!transform.any_op, !transform.any_op) -> (!transform.any_op, !transform.any_op)
    %fill_row, %fill_rows = transform.structured.tile_using_for %own_fill tile_sizes [1]
      : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.structured.vectorize %fill_row : !transform.any_op

    // Registers: 6x16 tiles of the result.
    %tile, %m, %n = transform.structured.tile_using_for %columns tile_sizes [6, 16]
      : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op)

    // Packing: copy each 1024x16 panel of %b once, before the two loops, so that it is read in sequence.
    %padded, %pad, %copy_back = transform.structured.pad %tile
      {padding_dimensions = [1], nofold_flags = [0, 1, 0], copy_back_op = "none"}
      : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op)
    %panel = transform.get_producer_of_operand %padded[1] : (!transform.any_op) -> !transform.any_op
    %packing = transform.structured.hoist_pad %panel by 2 loops : (!transform.any_op) -> !transform.any_op
    %copy = transform.structured.rewrite_in_destination_passing_style %packing
      : (!transform.any_op) -> !transform.any_op
    %copy_step, %copy_rows = transform.structured.tile_using_for %copy tile_sizes [8]
      : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.structured.vectorize %copy_step : !transform.any_op

    // One outer product at a time.
    %step, %k = transform.structured.tile_using_for %padded tile_sizes [0, 0, 1]
      : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.structured.vectorize %step vector_sizes [6, 16, 1] : !transform.any_op

    // 6 doesn't divide 1024. With the last four rows peeled off, the other tiles need no masks.
    %rows = transform.cast %m : !transform.any_op to !transform.op<"scf.for">
    %whole, %rest = transform.loop.peel %rows
      : (!transform.op<"scf.for">) -> (!transform.any_op, !transform.any_op)

    // Keep each tile in registers across its k loop.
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
