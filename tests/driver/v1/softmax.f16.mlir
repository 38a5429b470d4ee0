module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%arg0: !transform.any_op {transform.consumed}) {
    %0 = transform.apply_registered_pass "tilery-prepare" to %arg0 : (!transform.any_op) -> !transform.any_op
    %1 = transform.structured.match attributes {tilery.op = 5 : i64} in %0 : (!transform.any_op) -> !transform.any_op
    %2 = transform.param.constant [8, 0] -> !transform.any_param
    transform.annotate %1 "tilery.group_tile" = %2 : !transform.any_op, !transform.any_param
    %3 = transform.structured.match attributes {tilery.op = 4 : i64} in %0 : (!transform.any_op) -> !transform.any_op
    %4 = transform.param.constant 5 : i64 -> !transform.any_param
    transform.annotate %3 "tilery.group" = %4 : !transform.any_op, !transform.any_param
    %5 = transform.structured.match attributes {tilery.op = 3 : i64} in %0 : (!transform.any_op) -> !transform.any_op
    %6 = transform.param.constant 5 : i64 -> !transform.any_param
    transform.annotate %5 "tilery.group" = %6 : !transform.any_op, !transform.any_param
    %7 = transform.structured.match attributes {tilery.op = 2 : i64} in %0 : (!transform.any_op) -> !transform.any_op
    %8 = transform.param.constant 5 : i64 -> !transform.any_param
    transform.annotate %7 "tilery.group" = %8 : !transform.any_op, !transform.any_param
    %9 = transform.structured.match attributes {tilery.op = 1 : i64} in %0 : (!transform.any_op) -> !transform.any_op
    %10 = transform.param.constant 5 : i64 -> !transform.any_param
    transform.annotate %9 "tilery.group" = %10 : !transform.any_op, !transform.any_param
    %11 = transform.structured.match attributes {tilery.op = 0 : i64} in %0 : (!transform.any_op) -> !transform.any_op
    %12 = transform.param.constant 5 : i64 -> !transform.any_param
    transform.annotate %11 "tilery.group" = %12 : !transform.any_op, !transform.any_param
    %13 = transform.apply_registered_pass "tilery-fuse-groups" to %0 : (!transform.any_op) -> !transform.any_op
    %14 = transform.structured.match attributes {tilery.op = 0 : i64} in %13 : (!transform.any_op) -> !transform.any_op
    %15 = transform.param.constant {lanes = 0 : i64, order = [0], registers = [8]} -> !transform.any_param
    transform.annotate %14 "tilery.kernel" = %15 : !transform.any_op, !transform.any_param
    %16 = transform.structured.match attributes {tilery.op = 1 : i64} in %13 : (!transform.any_op) -> !transform.any_op
    %17 = transform.param.constant {lanes = 1 : i64, order = [0, 1], registers = [1, 32]} -> !transform.any_param
    transform.annotate %16 "tilery.kernel" = %17 : !transform.any_op, !transform.any_param
    %18 = transform.structured.match attributes {tilery.op = 2 : i64} in %13 : (!transform.any_op) -> !transform.any_op
    %19 = transform.param.constant {lanes = 1 : i64, order = [0, 1], registers = [1, 8]} -> !transform.any_param
    transform.annotate %18 "tilery.kernel" = %19 : !transform.any_op, !transform.any_param
    %20 = transform.structured.match attributes {tilery.op = 3 : i64} in %13 : (!transform.any_op) -> !transform.any_op
    %21 = transform.param.constant {lanes = 0 : i64, order = [0], registers = [8]} -> !transform.any_param
    transform.annotate %20 "tilery.kernel" = %21 : !transform.any_op, !transform.any_param
    %22 = transform.structured.match attributes {tilery.op = 4 : i64} in %13 : (!transform.any_op) -> !transform.any_op
    %23 = transform.param.constant {lanes = 1 : i64, order = [0, 1], registers = [1, 64]} -> !transform.any_param
    transform.annotate %22 "tilery.kernel" = %23 : !transform.any_op, !transform.any_param
    %24 = transform.structured.match attributes {tilery.op = 5 : i64} in %13 : (!transform.any_op) -> !transform.any_op
    %25 = transform.param.constant {lanes = 1 : i64, order = [0, 1], registers = [1, 24]} -> !transform.any_param
    transform.annotate %24 "tilery.kernel" = %25 : !transform.any_op, !transform.any_param
    transform.yield
  }
}
