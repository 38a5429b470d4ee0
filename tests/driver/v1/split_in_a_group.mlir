module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%arg0: !transform.any_op {transform.consumed}) {
    %0 = transform.apply_registered_pass "tilery-prepare" to %arg0 : (!transform.any_op) -> !transform.any_op
    %1 = transform.structured.match attributes {tilery.op = 0 : i64} in %0 : (!transform.any_op) -> !transform.any_op
    %2:4 = transform.structured.split_reduction %1 {split_factor = 16 : i64} : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
    %3 = transform.param.constant [16, 128, 1024] -> !transform.any_param
    transform.annotate %2#2 "tilery.assumed_sizes" = %3 : !transform.any_op, !transform.any_param
    %4 = transform.apply_registered_pass "tilery-prepare" to %0 : (!transform.any_op) -> !transform.any_op
    %5 = transform.structured.match attributes {tilery.op = 2 : i64} in %4 : (!transform.any_op) -> !transform.any_op
    %6 = transform.param.constant [0, 1024] -> !transform.any_param
    transform.annotate %5 "tilery.group_tile" = %6 : !transform.any_op, !transform.any_param
    %7 = transform.structured.match attributes {tilery.op = 1 : i64} in %4 : (!transform.any_op) -> !transform.any_op
    %8 = transform.param.constant 2 : i64 -> !transform.any_param
    transform.annotate %7 "tilery.group" = %8 : !transform.any_op, !transform.any_param
    %9 = transform.structured.match attributes {tilery.op = 0 : i64} in %4 : (!transform.any_op) -> !transform.any_op
    %10 = transform.param.constant 2 : i64 -> !transform.any_param
    transform.annotate %9 "tilery.group" = %10 : !transform.any_op, !transform.any_param
    %11 = transform.apply_registered_pass "tilery-fuse-groups" to %4 : (!transform.any_op) -> !transform.any_op
    %12 = transform.structured.match attributes {tilery.op = 0 : i64} in %11 : (!transform.any_op) -> !transform.any_op
    %13 = transform.param.constant {lanes = 1 : i64, order = [0, 1], registers = [1, 64]} -> !transform.any_param
    transform.annotate %12 "tilery.kernel" = %13 : !transform.any_op, !transform.any_param
    %14 = transform.structured.match attributes {tilery.op = 1 : i64} in %11 : (!transform.any_op) -> !transform.any_op
    %15 = transform.param.constant {cache = [0, 8, 0], lanes = 2 : i64, order = [0, 2, 1], registers = [2, 1, 32]} -> !transform.any_param
    transform.annotate %14 "tilery.kernel" = %15 : !transform.any_op, !transform.any_param
    %16 = transform.structured.match attributes {tilery.op = 2 : i64} in %11 : (!transform.any_op) -> !transform.any_op
    %17 = transform.param.constant {lanes = 1 : i64, order = [1, 0], registers = [1, 64]} -> !transform.any_param
    transform.annotate %16 "tilery.kernel" = %17 : !transform.any_op, !transform.any_param
    transform.yield
  }
}
