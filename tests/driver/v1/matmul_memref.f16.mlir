module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%arg0: !transform.any_op {transform.consumed}) {
    %0 = transform.apply_registered_pass "tilery-prepare" to %arg0 : (!transform.any_op) -> !transform.any_op
    %1 = transform.structured.match attributes {tilery.op = 0 : i64} in %0 : (!transform.any_op) -> !transform.any_op
    %2 = transform.param.constant {lanes = 1 : i64, order = [0, 1, 2], packed = [1], registers = [4, 24, 1], threads = [0, 48, 0]} -> !transform.any_param
    transform.annotate %1 "tilery.kernel" = %2 : !transform.any_op, !transform.any_param
    transform.yield
  }
}
