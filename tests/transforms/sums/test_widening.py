import numpy as np
import pytest
from helpers.sums import DTYPES, compiled_for, einsum_text, error_of_einsum, relative_error
from ml_dtypes import bfloat16, finfo

import tilery

SUMS = {
    "k->": {"k": 40_001},
    "kn->n": {"k": 20_003, "n": 19},
    "mk->m": {"m": 5, "k": 20_003},
    "k,kn->n": {"k": 9_001, "n": 70},
    "mk,kn->mn": {"m": 13, "n": 20, "k": 5_003},
}
ROUTES = {
    "one thread": ({}, {"threads": 1}),
    "five threads": ({}, {"threads": 5}),
    "dynamic": ({"dynamic": True}, {}),
    "plain loops": ({}, {"auto": False}),
    "memrefs": ({"kind": "memref"}, {}),
    "memrefs in plain loops": ({"kind": "memref", "dynamic": True}, {"auto": False}),
}


def uniform(shape):
    return np.random.default_rng(0).random(shape)


def one_rounding(element):
    return 0.51 * float(finfo(DTYPES[element]).eps)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("subscripts", "element"), list(zip(SUMS, ["f16", "bf16", "f16", "bf16", "bf16"])))
def test_a_sum_is_rounded_once(subscripts, element, route):
    form, options = ROUTES[route]
    f = compiled_for(einsum_text(subscripts, SUMS[subscripts], element, **form), **options)
    assert error_of_einsum(f, subscripts, SUMS[subscripts], element, uniform) <= one_rounding(element)


def bufferized(root):
    return root.run_pass("one-shot-bufferize", bufferize_function_boundaries=True)


SCHEDULES = {
    "split": lambda s, op: op.split_reduction(7),
    "split across lanes": lambda s, op: op.split_reduction(8, inner_parallel=True),
    "tile the reduction": lambda s, op: op.tile(0, 0, 16),
    "tile everything": lambda s, op: op.tile(4, 8, 1).vectorize(4, 8, 1),
    "tile the reduction first": lambda s, op: op.tile(4, 8, 64, interchange=[2, 0, 1]),
    "tile and pad": lambda s, op: op.tile(4, 8, 64).pad(0, 1, 2),
    "vectorize": lambda s, op: op.tile(1, 4).vectorize(1, 4, 1500),
    "loops": lambda s, op: bufferized(s.root).run_pass("convert-linalg-to-loops"),
    "tile on buffers": lambda s, op: bufferized(s.root).match("linalg.generic").tile(0, 0, 2),
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_schedule_keeps_a_sum_accurate(name):
    sizes, schedule = {"m": 6, "n": 12, "k": 1500}, tilery.Schedule()
    SCHEDULES[name](schedule, schedule.match("linalg.generic"))
    f = compiled_for(einsum_text("mk,kn->mn", sizes, "bf16"), schedule=schedule)
    assert error_of_einsum(f, "mk,kn->mn", sizes, "bf16", uniform) <= one_rounding("bf16")


def with_steps(payload, steps):
    return f"""module attributes {{transform.with_named_sequence}} {{ {payload}
      transform.named_sequence @__transform_main(%root: !transform.any_op) {{
        %op = transform.structured.match ops{{["linalg.matmul"]}} in %root : (OP) -> OP
        {steps}
        transform.yield
    }} }}""".replace("OP", "!transform.any_op")


LAYER = """
func.func @f(%a: tensor<8x4096xbf16>, %b: tensor<4096x8xbf16>, %c: tensor<8x8xbf16>) -> tensor<8x8xbf16> {
  %zero = arith.constant 0.0 : bf16
  %e = tensor.empty() : tensor<8x8xbf16>
  %start = linalg.fill ins(%zero : bf16) outs(%e : tensor<8x8xbf16>) -> tensor<8x8xbf16>
  %p = linalg.matmul ins(%a, %b : tensor<8x4096xbf16>, tensor<4096x8xbf16>)
                     outs(%start : tensor<8x8xbf16>) -> tensor<8x8xbf16>
  %r = linalg.add ins(%p, %c : tensor<8x8xbf16>, tensor<8x8xbf16>)
                  outs(%e : tensor<8x8xbf16>) -> tensor<8x8xbf16>
  return %r : tensor<8x8xbf16>
}"""
STEPS = {
    "fuse into the consumer": """
      %add = transform.get_consumers_of_result %op[0] : (OP) -> OP
      %fill = transform.get_producer_of_operand %op[2] : (OP) -> OP
      %t, %loop = transform.structured.tile_using_forall %add tile_sizes [4, 4] : (OP) -> (OP, OP)
      %m, %l = transform.structured.fuse_into_containing_op %op into %loop : (OP, OP) -> (OP, OP)
      %f, %l2 = transform.structured.fuse_into_containing_op %fill into %l : (OP, OP) -> (OP, OP)
      %k, %l3 = transform.structured.tile_using_for %m tile_sizes [0, 0, 8] : (OP) -> (OP, OP)
      transform.structured.vectorize %f : OP""",
    "pad with the written type": """
      %k, %l = transform.structured.tile_using_for %op tile_sizes [0, 0, 100] : (OP) -> (OP, OP)
      %p:3 = transform.structured.pad %k {padding_values = [0.0 : bf16, 0.0 : bf16, 0.0 : bf16],
          padding_dimensions = [0, 1, 2]} : (OP) -> (OP, OP, OP)""",
    "partial results in a loop": """
      %r:4 = transform.structured.tile_reduction_using_for %op by tile_sizes = [0, 0, 2]
          : (OP) -> (OP, OP, OP, OP)""",
    "partial results on threads": """
      %r:4 = transform.structured.tile_reduction_using_forall %op by num_threads = [0, 0, 3]
          : (OP) -> (OP, OP, OP, OP)""",
    "cut in two": "%r = transform.structured.split %op after 4001 {dimension = 2} : OP",
}


@pytest.mark.parametrize("name", STEPS)
def test_a_schedule_finds_the_ops_as_they_were_written(name):
    a, b = uniform((8, 4096)).astype(bfloat16), uniform((4096, 8)).astype(bfloat16)
    product = tilery.compile(with_steps(LAYER, STEPS[name])).f(a, b, np.zeros((8, 8), bfloat16))
    assert relative_error(product, a.astype(float) @ b.astype(float)) <= one_rounding("bf16")


def test_strict_keeps_the_program_as_written():
    text, arguments = (
        einsum_text("k->", {"k": 3000}, "f16"),
        (np.ones(3000, np.float16), np.zeros((), np.float16)),
    )
    assert tilery.compile(text, strict=True).f(*arguments) == tilery.interpret(text).f(*arguments) == 2048


def test_a_product_may_leave_the_range_on_the_way():
    x = np.array([256, 256, 256, 1 / 256, 1 / 256, 3], np.float16)
    f = compiled_for(einsum_text("k->", {"k": 6}, "f16", combiner="mulf"), auto=False)
    assert f(x, np.ones((), np.float16)) == 768


@pytest.mark.parametrize(("element", "tolerance"), [("f16", 5e-4), ("f32", 1e-7), ("f64", 5e-15)])
def test_a_sum_of_constants_is_as_accurate(element, tolerance):
    f = compiled_for(f"""
    func.func @f() -> tensor<{element}> {{
      %x = arith.constant dense<0.1> : tensor<100000x{element}>
      %zero = arith.constant dense<0.0> : tensor<{element}>
      %s = linalg.reduce {{ arith.addf }} ins(%x : tensor<100000x{element}>) outs(%zero : tensor<{element}>)
           dimensions = [0]
      return %s : tensor<{element}>
    }}""")
    assert relative_error(f(), np.longdouble(DTYPES[element](0.1)) * 100_000) <= tolerance


@pytest.mark.parametrize("auto", [True, False])
@pytest.mark.parametrize("kind", ["tensor", "memref"])
def test_a_softmax_may_sum_to_more_than_f16_holds(kind, auto):
    type = f"{kind}<2x131072xf16>"
    op = f"linalg.softmax dimension(1) ins(%x : {type}) outs(%y : {type})"
    body = (
        f"-> {type} {{ %r = {op} -> {type} return %r : {type} }}"
        if kind == "tensor"
        else f"{{ {op} return }}"
    )
    x, y = np.zeros((2, 2, 2**17), np.float16)
    returned = compiled_for(f"func.func @f(%x: {type}, %y: {type}) {body}", auto=auto)(x, y)
    assert np.all((y if returned is None else returned) == 2.0**-17)


@pytest.mark.parametrize("inclusive", [True, False])
@pytest.mark.parametrize("element", ["bf16", "f32"])
def test_each_total_of_a_scan_is_rounded_once(element, inclusive):
    whole, line = f"tensor<?x3x{element}>", f"tensor<3x{element}>"
    f = compiled_for(f"""
    func.func @f(%x: {whole}, %start: {line}) -> ({whole}, {line}) {{
      %r:2 = tm_tensor.scan dimension(0) inclusive({str(inclusive).lower()})
             ins(%x : {whole}) outs(%x, %start : {whole}, {line}) {{
      ^bb0(%total: {element}, %next: {element}):
        %s = arith.addf %total, %next : {element}
        tm_tensor.yield %s : {element}
      }} -> {whole}, {line}
      return %r#0, %r#1 : {whole}, {line}
    }}""")
    x, start = uniform((50_000, 3)).astype(DTYPES[element]), np.ones(3, DTYPES[element])
    totals, last = f(x, start)
    terms = x if inclusive else np.vstack([start, x[:-1]])
    assert relative_error(totals, np.cumsum(terms.astype(float), 0)) <= one_rounding(element)
    assert np.array_equal(last, totals[-1])


OTHER_SUMS = {
    "vector.reduction": "%s = vector.reduction <add>, %v : vector<600xbf16> into bf16",
    "vector.multi_reduction": "%s = vector.multi_reduction <add>, %v, %zero [0] : vector<600xbf16> to bf16",
    "vector.mask": """
      %mask = vector.create_mask %n : vector<600xi1>
      %s = vector.mask %mask { vector.reduction <add>, %v : vector<600xbf16> into bf16 }
           : vector<600xi1> -> bf16""",
    "vector.contract": """
      %s = vector.contract {iterator_types = ["reduction"],
          indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> (k)>, affine_map<(k) -> ()>]}
          %v, %v, %zero : vector<600xbf16>, vector<600xbf16> into bf16""",
    "vector.scan": """
      %none = arith.constant dense<0.0> : vector<bf16>
      %totals, %end = vector.scan <add>, %v, %none {inclusive = true, reduction_dim = 0}
          : vector<600xbf16>, vector<bf16>
      %s = vector.extract %totals[599] : bf16 from vector<600xbf16>""",
    "scf.parallel": """
      %c1 = arith.constant 1 : index
      %s = scf.parallel (%i) = (%c0) to (%n) step (%c1) init (%zero) -> bf16 {
        %term = memref.load %x[%i] : memref<600xbf16>
        scf.reduce(%term : bf16) {
        ^bb0(%a: bf16, %b: bf16):
          %sum = arith.addf %a, %b : bf16
          scf.reduce.return %sum : bf16
        }
      }""",
    "affine.parallel": """
      %s = affine.parallel (%i) = (0) to (600) reduce ("addf") -> bf16 {
        %term = affine.load %x[%i] : memref<600xbf16>
        affine.yield %term : bf16
      }""",
}


@pytest.mark.parametrize("name", OTHER_SUMS)
def test_other_reductions_are_rounded_once(name):
    f = compiled_for(f"""
    func.func @f(%x: memref<600xbf16>, %n: index) -> bf16 {{
      %c0 = arith.constant 0 : index
      %zero = arith.constant 0.0 : bf16
      %v = vector.load %x[%c0] : memref<600xbf16>, vector<600xbf16>
      {OTHER_SUMS[name]}
      return %s : bf16
    }}""")
    assert f(np.ones(600, bfloat16), 600) == 600
