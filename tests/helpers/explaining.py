"""Small programs for the tests of `explain` and `tune`."""

import tilery
from tilery import runtime
from tilery.driver.options import Options


def matmul(m, n, k, name="main"):
    a, b, c = (f"tensor<{rows}x{columns}xf32>" for rows, columns in ((m, k), (k, n), (m, n)))
    return f"""func.func @{name}(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%c : {c}) -> {c}
  %product = linalg.matmul ins(%a, %b : {a}, {b}) outs(%zeros : {c}) -> {c}
  return %product : {c}
}}"""


def schedule(steps):
    """The steps may use %op, the payload's matmul."""
    return f"""module attributes {{transform.with_named_sequence}} {{
  transform.named_sequence @__transform_main(%root: !transform.any_op {{transform.readonly}}) {{
    %op = transform.structured.match ops{{["linalg.matmul"]}} in %root : (!transform.any_op) -> !transform.any_op
    {steps}
    transform.yield
  }}
}}"""


def planned(plan):
    return schedule(f"""%plan = transform.param.constant {{{plan}}} -> !transform.any_param
    transform.annotate %op "tilery.kernel" = %plan : !transform.any_op, !transform.any_param""")


def options(steps=None, threads=2, target=None, **others):
    own = True if steps is None else tilery.parse(steps)
    return Options(target or runtime.host_target(), threads, own, **others)


TILED = schedule("""%tile, %loops:2 = transform.structured.tile_using_for %op tile_sizes [4, 8, 0] : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op)
    transform.structured.vectorize %tile : !transform.any_op""")

# The first update must go to a copy, since the second op still reads %t.
COPYING = """func.func @main(%x: tensor<64xf32>, %v: f32, %i: index) -> (tensor<64xf32>, tensor<64xf32>) {
  %t = linalg.exp ins(%x : tensor<64xf32>) outs(%x : tensor<64xf32>) -> tensor<64xf32>
  %u = tensor.insert %v into %t[%i] : tensor<64xf32>
  return %u, %t : tensor<64xf32>, tensor<64xf32>
}"""
