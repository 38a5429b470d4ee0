module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%arg0: !transform.any_op {transform.consumed}) {
    %0 = transform.apply_registered_pass "tilery-prepare" to %arg0 : (!transform.any_op) -> !transform.any_op
    %1 = transform.structured.match attributes {tilery.op = 0 : i64} in %0 : (!transform.any_op) -> !transform.any_op
    %2 = transform.param.constant [[[64, 64, 2048], [16, 32, 256]], [[4, 4, 0], [4, 4, 131072]], [[64, 64, 0], [16, 32, 131072]]] -> !transform.any_param
    transform.annotate %1 "tilery.versions" = %2 : !transform.any_op, !transform.any_param
    %3 = transform.apply_registered_pass "tilery-make-versions" to %0 : (!transform.any_op) -> !transform.any_op
    %4 = transform.structured.match attributes {tilery.op = 1 : i64} in %3 : (!transform.any_op) -> !transform.any_op
    %5:4 = transform.structured.split_reduction %4 {split_factor = 8 : i64} : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
    %6 = transform.param.constant [8, 4, 4, 16384] -> !transform.any_param
    transform.annotate %5#2 "tilery.assumed_sizes" = %6 : !transform.any_op, !transform.any_param
    %7 = transform.structured.match attributes {tilery.op = 2 : i64} in %3 : (!transform.any_op) -> !transform.any_op
    %8:4 = transform.structured.split_reduction %7 {split_factor = 8 : i64} : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
    %9 = transform.param.constant [8, 16, 32, 16384] -> !transform.any_param
    transform.annotate %8#2 "tilery.assumed_sizes" = %9 : !transform.any_op, !transform.any_param
    %10 = transform.apply_registered_pass "tilery-prepare" to %3 : (!transform.any_op) -> !transform.any_op
    %11 = transform.structured.match attributes {tilery.op = 0 : i64} in %10 : (!transform.any_op) -> !transform.any_op
    %12 = transform.param.constant {lanes = 1 : i64, least_task = 42667 : i64, order = [0, 1, 2], registers = [4, 16, 1], tasks = 16 : i64, threads = [4, 0, 0]} -> !transform.any_param
    transform.annotate %11 "tilery.kernel" = %12 : !transform.any_op, !transform.any_param
    %13 = transform.structured.match attributes {tilery.op = 1 : i64} in %10 : (!transform.any_op) -> !transform.any_op
    %14 = transform.param.constant {lanes = 2 : i64, least_task = 48000 : i64, order = [0, 1, 2], registers = [1, 1, 64], tasks = 16 : i64, threads = [1, 0, 0]} -> !transform.any_param
    transform.annotate %13 "tilery.kernel" = %14 : !transform.any_op, !transform.any_param
    %15 = transform.structured.match attributes {tilery.op = 2 : i64} in %10 : (!transform.any_op) -> !transform.any_op
    %16 = transform.param.constant {lanes = 2 : i64, least_task = 42667 : i64, order = [0, 1, 2, 3], registers = [1, 4, 4, 2], tasks = 16 : i64, threads = [1, 0, 0, 0]} -> !transform.any_param
    transform.annotate %15 "tilery.kernel" = %16 : !transform.any_op, !transform.any_param
    %17 = transform.structured.match attributes {tilery.op = 3 : i64} in %10 : (!transform.any_op) -> !transform.any_op
    %18 = transform.param.constant {lanes = 2 : i64, least_task = 42667 : i64, order = [1, 2, 0], registers = [1, 1, 64], tasks = 16 : i64, threads = [0, 1, 0]} -> !transform.any_param
    transform.annotate %17 "tilery.kernel" = %18 : !transform.any_op, !transform.any_param
    %19 = transform.structured.match attributes {tilery.op = 4 : i64} in %10 : (!transform.any_op) -> !transform.any_op
    %20 = transform.param.constant {lanes = 1 : i64, order = [0, 1, 2], registers = [4, 4, 2]} -> !transform.any_param
    transform.annotate %19 "tilery.kernel" = %20 : !transform.any_op, !transform.any_param
    %21 = transform.structured.match attributes {tilery.op = 5 : i64} in %10 : (!transform.any_op) -> !transform.any_op
    %22 = transform.param.constant {lanes = 2 : i64, least_task = 48000 : i64, order = [0, 1, 2], registers = [1, 1, 64], tasks = 16 : i64, threads = [1, 0, 0]} -> !transform.any_param
    transform.annotate %21 "tilery.kernel" = %22 : !transform.any_op, !transform.any_param
    %23 = transform.structured.match attributes {tilery.op = 6 : i64} in %10 : (!transform.any_op) -> !transform.any_op
    %24 = transform.param.constant {cache = [0, 0, 0, 128], lanes = 2 : i64, least_task = 42667 : i64, order = [0, 1, 2, 3], registers = [1, 4, 16, 1], tasks = 16 : i64, threads = [1, 0, 0, 0]} -> !transform.any_param
    transform.annotate %23 "tilery.kernel" = %24 : !transform.any_op, !transform.any_param
    %25 = transform.structured.match attributes {tilery.op = 7 : i64} in %10 : (!transform.any_op) -> !transform.any_op
    %26 = transform.param.constant {lanes = 2 : i64, least_task = 42667 : i64, order = [1, 2, 0], registers = [1, 1, 64], tasks = 16 : i64, threads = [0, 1, 0]} -> !transform.any_param
    transform.annotate %25 "tilery.kernel" = %26 : !transform.any_op, !transform.any_param
    %27 = transform.structured.match attributes {tilery.op = 8 : i64} in %10 : (!transform.any_op) -> !transform.any_op
    %28 = transform.param.constant {lanes = 1 : i64, order = [0, 1, 2], registers = [4, 16, 1]} -> !transform.any_param
    transform.annotate %27 "tilery.kernel" = %28 : !transform.any_op, !transform.any_param
    %29 = transform.structured.match attributes {tilery.op = 9 : i64} in %10 : (!transform.any_op) -> !transform.any_op
    %30 = transform.param.constant {cache = [0, 0, 1024], lanes = 1 : i64, order = [0, 1, 2], packed = [1], registers = [6, 16, 1], threads = [342, 128, 0]} -> !transform.any_param
    transform.annotate %29 "tilery.kernel" = %30 : !transform.any_op, !transform.any_param
    transform.yield
  }
}
