module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%arg0: !transform.any_op {transform.consumed}) {
    %0 = transform.apply_registered_pass "tilery-prepare" to %arg0 : (!transform.any_op) -> !transform.any_op
    %1 = transform.structured.match attributes {tilery.op = 0 : i64} in %0 : (!transform.any_op) -> !transform.any_op
    %2:2 = transform.structured.tile_using_forall %1 tile_sizes [128, 0] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    %3 = transform.structured.match attributes {tilery.op = 0 : i64} in %0 : (!transform.any_op) -> !transform.any_op
    %4:3 = transform.structured.tile_using_for %3 tile_sizes [8, 16] : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op)
    %5 = transform.structured.match attributes {tilery.op = 0 : i64} in %0 : (!transform.any_op) -> !transform.any_op
    transform.structured.vectorize %5 vector_sizes [8, 16] : !transform.any_op
    transform.yield
  }
}
