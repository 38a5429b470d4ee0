import numpy as np
import pytest

import tilery
from tilery import api, ir
from tilery.cli.main import main
from tilery.dialects import arith, cf, func, linalg, scf, tensor, transform
from tilery.rewrite import Rewriter
from tilery.schedule.state import STEPS
from tilery.tools import checking
from tilery.tools.checking import check

PAYLOAD = """func.func @f(%x: tensor<?x48xT>, %init: tensor<?xT>) -> tensor<?xT> {
  %r = linalg.reduce { arith.COMBINER } ins(%x : tensor<?x48xT>) outs(%init : tensor<?xT>) dimensions = [1]
  return %r : tensor<?xT>
}
"""
SCHEDULE = """module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %op = transform.structured.match ops{["linalg.reduce"]} in %root : (!transform.any_op) -> !transform.any_op
    %s:4 = transform.structured.split_reduction %op {split_factor = 4}
      : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
    %t, %loop = transform.structured.tile_using_for %s#2 tile_sizes [2] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.yield
  }
}
"""


def payload(type="f32", combiner="addf"):
    return PAYLOAD.replace("COMBINER", combiner).replace("T", type)


@pytest.fixture
def sabotage(monkeypatch):
    """Makes a step do `harm(root)` after its real work."""

    def install(harm, step_class=transform.SplitReduction):
        real = STEPS.get(step_class)
        monkeypatch.setitem(
            STEPS._entries, step_class, lambda step, state: (real(step, state), harm(state.root))
        )

    return install


def start_from_zero(root):
    """The neutral element of a sum, but of nothing else."""
    for fill in root.walk(linalg.Fill):
        fill.set_operand(
            0, fill.block.insert(arith.Constant(ir.number(0, fill.operands[0].type)), fill).result
        )


def drop_the_fill(root):
    for fill in root.walk(linalg.Fill):
        Rewriter().replace_uses(fill.result, fill.operands[1])


def ignore_nans(root):
    for op in root.walk(arith.MaximumF):
        Rewriter().replace_uses(op.result, op.block.insert(arith.MaxNumF(*op.operands), op).result)


@pytest.mark.parametrize(
    ("type", "combiner"), [("f32", "addf"), ("bf16", "addf"), ("f64", "mulf"), ("i8", "muli")]
)
def test_a_right_schedule_passes(type, combiner):
    report = check(payload(type, combiner), SCHEDULE, compiled=type == "f32")
    assert report and (report.steps, report.trials) == (2, 6), report


@pytest.mark.parametrize(
    ("type", "combiner", "harm"),
    [
        ("i32", "minui", start_from_zero),
        ("f32", "mulf", start_from_zero),
        ("f32", "addf", drop_the_fill),
        ("f32", "maximumf", ignore_nans),
    ],
)
def test_a_wrong_step_is_named(type, combiner, harm, sabotage):
    sabotage(harm)
    text = payload(type, combiner)
    report = check(text + SCHEDULE)
    assert not report
    assert (
        "<string>:8:12: error: 'transform.structured.split_reduction' changes what @f computes: result 1 at"
        in str(report)
    )
    assert not check(text, SCHEDULE, inputs=report.failure.inputs)


def dot(size, type):
    return f"""func.func @f(%x: tensor<{size}x{type}>, %init: tensor<{type}>) -> tensor<{type}> {{
      %r = linalg.dot ins(%x, %x : tensor<{size}x{type}>, tensor<{size}x{type}>) outs(%init : tensor<{type}>) -> tensor<{type}>
      return %r : tensor<{type}>
    }}"""


@pytest.mark.parametrize(
    ("type", "size", "is_slow"),
    [("bf16", 65, False), ("bf16", 1025, True), ("f16", 4097, False), ("f32", 65537, False)],
)
def test_a_lost_term_is_found_though_rounding_could_explain_it(type, size, is_slow, sabotage, monkeypatch):
    def skip_the_last(root):
        (loop,) = root.walk(scf.For)
        loop.set_operand(1, loop.block.insert(arith.Constant(ir.number(size - 1, ir.INDEX)), loop).result)

    if is_slow:
        monkeypatch.setattr(checking, "_STEPS_BEFORE_COMPILING", 5)
    schedule = tilery.Schedule()
    schedule.match("linalg.dot").tile(size // 2)
    assert check(dot(size, type), schedule, trials=1)
    sabotage(skip_the_last, transform.TileUsingFor)
    assert "tile_using_for" in check(dot(size, type), schedule, trials=1).failure.culprit


def test_an_order_in_which_a_product_overflows_is_only_noted():
    x = np.full((2, 48), 4, np.float16)
    x[:, 0] = 0
    report = check(payload("f16", "mulf"), SCHEDULE, inputs=[x, np.ones(2, np.float16)])
    assert report and "overflows or underflows in other places" in str(report), report


@pytest.mark.parametrize(
    ("combiner", "terms"), [("mulf", [*[4] * 47, 0]), ("addf", [32768, *[15] * 47 * 60])]
)
def test_compiled_code_may_be_nearer_the_truth_at_the_end_of_the_range(combiner, terms):
    text = payload("f16", combiner).replace("48", str(len(terms)))
    inputs = [np.array([terms], np.float16), np.ones(1, np.float16)]
    assert np.isfinite(tilery.compile(text).f(*inputs)) != np.isfinite(tilery.interpret(text).f(*inputs))
    assert check(text, inputs=inputs)


@pytest.mark.parametrize("short", ["f16", "bf16"])
def test_folding_a_constant_is_no_change_but_dropping_a_rounding_is(short, sabotage):
    def drop_the_casts(root):
        (widening,) = root.walk(arith.ExtF)
        Rewriter().replace(widening, widening.operands[0].op.operands[0])

    text = """func.func @f(%x: vector<8xf32>, %y: f16) -> (vector<8xf32>, f16) {
      %short = arith.truncf %x : vector<8xf32> to vector<8xf16>
      %long = arith.extf %short : vector<8xf16> to vector<8xf32>
      %one = arith.constant 1.0 : f16
      %three = arith.constant 3.0 : f16
      %third = arith.divf %one, %three : f16
      %z = arith.mulf %y, %third : f16
      return %long, %z : vector<8xf32>, f16
    }""".replace("f16", short)
    schedule = tilery.Schedule()
    schedule.match("func.func").apply_patterns("canonicalization")
    report = check(text, schedule, compiled=False)
    assert report and report.steps == 1
    sabotage(drop_the_casts, transform.ApplyPatterns)
    assert not check(text, schedule, trials=1, compiled=False)


def test_compiled_code_must_overflow_in_a_cast(monkeypatch):
    text = """func.func @f(%x: f32) -> f32 {
      %short = arith.truncf %x : f32 to f16
      %long = arith.extf %short : f16 to f32
      return %long : f32
    }"""
    assert check(text, inputs=[np.float32(1e9)])
    without_casts = tilery.interpret(text.replace("return %long", "return %x"))
    monkeypatch.setattr(api, "compile", lambda *given, **options: without_casts)
    assert not check(text, inputs=[np.float32(1e9)])


def test_slow_steps_are_run_compiled(sabotage, monkeypatch):
    monkeypatch.setattr(checking, "_STEPS_BEFORE_COMPILING", 5)
    report = check(payload(combiner="mulf"), SCHEDULE, trials=2)
    assert report and "is slow to interpret" in str(report)
    sabotage(start_from_zero)
    assert "split_reduction" in check(payload(combiner="mulf"), SCHEDULE).failure.culprit


def test_positive_inputs_stand_in_for_those_that_the_program_refuses():
    text = """func.func @f(%x: vector<20xf32>) {
      %least = vector.reduction <minimumf>, %x : vector<20xf32> into f32
      %zero = arith.constant 0.0 : f32
      %fine = arith.cmpf oge, %least, %zero : f32
      cf.assert %fine, "negative"
      return
    }"""
    assert check(text, compiled=False).trials == 3


def test_a_step_that_faults_or_breaks_the_ir(sabotage):
    def overrun(root):
        piece = root.walk(tensor.ExtractSlice)[0]
        piece.set_operand(1, piece.block.insert(arith.Constant(ir.number(99, ir.INDEX)), piece).result)

    sabotage(overrun, transform.TileUsingFor)
    assert "tile_using_for' changes what @f computes: 'tensor.extract_slice' op" in str(
        check(payload(), SCHEDULE)
    )
    sabotage(lambda root: root.walk(func.Return)[0].set_operands(()))
    assert "split_reduction' leaves the IR invalid: 'func.return' op" in str(check(payload(), SCHEDULE))


def test_inputs_that_a_schedule_refuses_at_run_time_are_set_aside(sabotage):
    def guard(root):
        entry = root.walk(func.Func)[0].body.block
        first = entry.first
        zero, limit = (entry.insert(arith.Constant(ir.number(n, ir.INDEX)), first).result for n in (0, 10))
        rows = entry.insert(tensor.Dim(entry.args[0], zero), first).result
        entry.insert(
            cf.Assert(entry.insert(arith.CmpI("slt", rows, limit), first).result, "too many rows"), first
        )

    sabotage(guard)
    report = check(payload(), SCHEDULE, compiled=False)
    assert report and report.trials == 5 and "too many rows" in str(report)


@pytest.mark.parametrize("culprit", ["the automatic schedule", "code generation"])
def test_compiled_code_is_compared(culprit, monkeypatch):
    def miscompile(module, schedule, auto=True, **_):
        return tilery.interpret(
            payload(combiner="maximumf") if auto or culprit == "code generation" else module
        )

    monkeypatch.setattr(api, "compile", miscompile)
    assert check(payload()).failure.culprit == culprit


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (
            "func.func @f() -> tensor<2xf32> { %e = tensor.empty() : tensor<2xf32> return %e : tensor<2xf32> }",
            {},
            "undefined",
        ),
        ("", {}, "nothing to check"),
        (payload(), {"entry": "g"}, "no function @g"),
        (payload(), {"trials": -1}, "trials to be a positive integer"),
        (payload(), {"seed": -1}, "seed to be an integer"),
        (payload(), {"inputs": 3}, "inputs to be a list"),
        (payload(), {"inputs": [1]}, "takes 2 arguments"),
        (payload(combiner="divf") + SCHEDULE, {}, "split_reduction' can't be applied"),
    ],
)
def test_what_cannot_be_checked_is_an_error(text, options, message):
    with pytest.raises(tilery.Error, match=message):
        check(text, **options)


def test_the_command_saves_inputs_that_show_the_fault(sabotage, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.mlir").write_text(payload(combiner="mulf") + SCHEDULE)
    assert main(["check", "k.mlir", "--no-compile", "--trials", "2"]) == 0
    assert capsys.readouterr().out == "ok: the results are unchanged by 2 steps, on 2 sets of inputs\n"
    sabotage(start_from_zero)
    assert main(["check", "k.mlir", "--save", "k.mlir"]) == 1
    assert "it is one of the inputs" in capsys.readouterr().err
    assert main(["check", "k.mlir"]) == 1
    assert "--entry f --input k.failing.npz" in capsys.readouterr().err
    assert np.load("k.failing.npz")["arg0"].shape[1] == 48
    assert main(["check", "k.mlir", "--entry", "f", "--input", "k.failing.npz"]) == 1
    assert "k.mlir:8:12: error: 'transform.structured.split_reduction'" in capsys.readouterr().err


def test_sizes_that_compiled_code_refuses_are_not_blamed_on_it():
    text = """func.func @f(%x: tensor<?x4xf32>, %into: tensor<?xf32>) -> tensor<?xf32> {
      %r = linalg.unpack %x inner_dims_pos = [0] inner_tiles = [4] into %into : tensor<?x4xf32> -> tensor<?xf32>
      return %r : tensor<?xf32>
    }"""
    packed = np.ones((2, 4), np.float32)
    assert check(text, inputs=[packed, np.ones(5, np.float32)])
    with pytest.raises(tilery.Error, match="a whole tile of padding"):
        check(text, inputs=[packed, np.ones(4, np.float32)])
