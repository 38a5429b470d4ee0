module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%arg0: !transform.any_op {transform.consumed}) {
    %0 = transform.apply_registered_pass "tilery-prepare" to %arg0 : (!transform.any_op) -> !transform.any_op
    %1 = transform.structured.match attributes {tilery.op = 1 : i64} in %0 : (!transform.any_op) -> !transform.any_op
    %2:4 = transform.structured.split_reduction %1 {split_factor = 8 : i64} : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
    %3 = transform.apply_registered_pass "tilery-prepare" to %0 : (!transform.any_op) -> !transform.any_op
    %4 = transform.structured.match attributes {tilery.op = 0 : i64} in %3 : (!transform.any_op) -> !transform.any_op
    %5 = transform.param.constant {lanes = 2 : i64, order = [0, 1, 2], registers = [1, 8, 16]} -> !transform.any_param
    transform.annotate %4 "tilery.kernel" = %5 : !transform.any_op, !transform.any_param
    %6 = transform.structured.match attributes {tilery.op = 1 : i64} in %3 : (!transform.any_op) -> !transform.any_op
    %7 = transform.param.constant {cache = [0, 0, 0, 512], lanes = 2 : i64, order = [0, 1, 2, 3], registers = [1, 6, 16, 1], threads = [1, 0, 0, 0]} -> !transform.any_param
    transform.annotate %6 "tilery.kernel" = %7 : !transform.any_op, !transform.any_param
    %8 = transform.structured.match attributes {tilery.op = 2 : i64} in %3 : (!transform.any_op) -> !transform.any_op
    %9 = transform.param.constant {lanes = 1 : i64, order = [0, 1], registers = [8, 16]} -> !transform.any_param
    transform.annotate %8 "tilery.kernel" = %9 : !transform.any_op, !transform.any_param
    %10 = transform.structured.match attributes {tilery.op = 3 : i64} in %3 : (!transform.any_op) -> !transform.any_op
    %11 = transform.param.constant {lanes = 2 : i64, order = [1, 2, 0], registers = [1, 6, 16]} -> !transform.any_param
    transform.annotate %10 "tilery.kernel" = %11 : !transform.any_op, !transform.any_param
    transform.yield
  }
}
