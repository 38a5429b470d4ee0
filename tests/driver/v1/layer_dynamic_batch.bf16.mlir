module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%arg0: !transform.any_op {transform.consumed}) {
    %0 = transform.apply_registered_pass "tilery-prepare" to %arg0 : (!transform.any_op) -> !transform.any_op
    %1 = transform.structured.match attributes {tilery.op = 2 : i64} in %0 : (!transform.any_op) -> !transform.any_op
    %2 = transform.param.constant [342, 160] -> !transform.any_param
    transform.annotate %1 "tilery.group_tile" = %2 : !transform.any_op, !transform.any_param
    %3 = transform.structured.match attributes {tilery.op = 1 : i64} in %0 : (!transform.any_op) -> !transform.any_op
    %4 = transform.param.constant 2 : i64 -> !transform.any_param
    transform.annotate %3 "tilery.group" = %4 : !transform.any_op, !transform.any_param
    %5 = transform.structured.match attributes {tilery.op = 0 : i64} in %0 : (!transform.any_op) -> !transform.any_op
    %6 = transform.param.constant 2 : i64 -> !transform.any_param
    transform.annotate %5 "tilery.group" = %6 : !transform.any_op, !transform.any_param
    %7 = transform.apply_registered_pass "tilery-fuse-groups" to %0 : (!transform.any_op) -> !transform.any_op
    %8 = transform.structured.match attributes {tilery.op = 0 : i64} in %7 : (!transform.any_op) -> !transform.any_op
    %9 = transform.param.constant {lanes = 1 : i64, order = [0, 1], registers = [1, 64]} -> !transform.any_param
    transform.annotate %8 "tilery.kernel" = %9 : !transform.any_op, !transform.any_param
    %10 = transform.structured.match attributes {tilery.op = 1 : i64} in %7 : (!transform.any_op) -> !transform.any_op
    %11 = transform.param.constant {cache = [342, 0, 0], lanes = 1 : i64, order = [0, 1, 2], packed = [1], registers = [6, 16, 1]} -> !transform.any_param
    transform.annotate %10 "tilery.kernel" = %11 : !transform.any_op, !transform.any_param
    %12 = transform.structured.match attributes {tilery.op = 2 : i64} in %7 : (!transform.any_op) -> !transform.any_op
    %13 = transform.param.constant {lanes = 1 : i64, order = [0, 1], registers = [1, 8]} -> !transform.any_param
    transform.annotate %12 "tilery.kernel" = %13 : !transform.any_op, !transform.any_param
    transform.yield
  }
}
