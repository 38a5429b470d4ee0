"""The pipeline as a list of passes, each of which can start from text and end in text."""

import numpy as np
import pytest
from helpers.compiling import assert_same_outcome
from helpers.explaining import matmul, planned
from helpers.oracle import SHARED
from helpers.running import random_arguments
from helpers.sums import einsum_text

import tilery
from tilery.cli.main import main
from tilery.dialects import linalg, scf
from tilery.driver import compiler
from tilery.driver.options import Options
from tilery.driver.pipeline import PIPELINE
from tilery.passes.runner import Pipeline, parse_pass, run_pipeline

LAYERS = """
func.func @f(%x: tensor<?x40xf32>, %w: tensor<40x40xf32>) -> tensor<?x40xf32> {
  %a = linalg.matmul ins(%x, %w : tensor<?x40xf32>, tensor<40x40xf32>) outs(%x : tensor<?x40xf32>) -> tensor<?x40xf32>
  %b = linalg.matmul ins(%a, %w : tensor<?x40xf32>, tensor<40x40xf32>) outs(%a : tensor<?x40xf32>) -> tensor<?x40xf32>
  %r = linalg.softmax dimension(1) ins(%b : tensor<?x40xf32>) outs(%x : tensor<?x40xf32>) -> tensor<?x40xf32>
  return %r : tensor<?x40xf32>
}"""
MEMREFS = """
func.func @f(%a: memref<16x16xf32>, %b: memref<16x16xf32>, %i: index) {
  %t = memref.alloc() : memref<16x16xf32>
  memref.copy %a, %t : memref<16x16xf32> to memref<16x16xf32>
  linalg.transpose ins(%a : memref<16x16xf32>) outs(%b : memref<16x16xf32>) permutation = [1, 0]
  affine.for %j = 0 to 4 {
    %v = affine.load %t[%j, %j + symbol(%i)] : memref<16x16xf32>
    affine.store %v, %b[%j, 0] : memref<16x16xf32>
  }
  memref.dealloc %t : memref<16x16xf32>
  return
}"""
SCHEDULED = f"""module attributes {{transform.with_named_sequence}} {{
  {einsum_text("mk,kn->mn", {"m": 9, "n": 20, "k": 300}, "bf16")}
  transform.named_sequence @__transform_main(%root: !transform.any_op) {{
    %op = transform.structured.match ops{{["linalg.generic"]}} in %root : (!transform.any_op) -> !transform.any_op
    %tile, %loop = transform.structured.tile_using_for %op tile_sizes [0, 0, 128]
        : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.yield
  }}
}}"""
SQUARE = np.arange(256, dtype=np.float32).reshape(16, 16)
PROGRAMS = {"layers": LAYERS, "memrefs": MEMREFS, "scheduled": SCHEDULED}
INTERPRETED = PROGRAMS | {
    "layers": LAYERS.replace("40", "12"),
    "scheduled": SCHEDULED.replace("300", "40").replace("128", "16").replace("bf16", "f32"),
    "dynamic": einsum_text("mk,kn->mn", {"m": 0, "n": 0, "k": 0}, "i32", dynamic=True)
    .replace("mulf", "muli")
    .replace("addf", "addi"),
}


def texts_after_each_pass(text):
    for name in PIPELINE:
        module = tilery.parse(text)
        run_pipeline(module, Pipeline("any", [parse_pass(name)]))
        if (printed := str(module)) != text:
            yield name, (text := printed)


@pytest.mark.parametrize("name", PROGRAMS)
def test_compiling_can_finish_from_the_text_after_any_pass(name):
    text = PROGRAMS[name]
    arguments = [SQUARE, -SQUARE, 3] if name == "memrefs" else random_arguments(text, 0, "f")
    reference = tilery.compile(text).f
    for _, partway in texts_after_each_pass(text):
        assert_same_outcome(tilery.compile(partway).f, reference, arguments)
    assert not tilery.parse(partway).walk(linalg.StructuredOp)


@pytest.mark.parametrize("name", INTERPRETED)
def test_the_text_after_any_pass_can_be_interpreted(name):
    text = INTERPRETED[name]
    arguments = [SQUARE, -SQUARE, 3] if name == "memrefs" else random_arguments(text, 0, "f")
    reference = tilery.compile(text).f
    for _, partway in texts_after_each_pass(text):
        assert_same_outcome(tilery.interpret(partway).f, reference, arguments)


def test_the_interpreter_follows_the_checks_and_the_versions_for_shared_memory():
    expected = SQUARE.copy()
    tilery.interpret(MEMREFS).f(expected, expected, 0)
    for _, partway in texts_after_each_pass(MEMREFS):
        f, same = tilery.interpret(partway).f, SQUARE.copy()
        f(same, same, 0)
        assert np.array_equal(same, expected)
        with pytest.raises(tilery.Error, match=r"affine\.load"):
            f(SQUARE.copy(), SQUARE.copy(), 13)


def test_the_checks_survive_the_text():
    *_, (_, text) = texts_after_each_pass(MEMREFS)
    f, same, expected = tilery.compile(text).f, SQUARE.copy(), SQUARE.copy()
    f(same, same, 0)
    tilery.interpret(MEMREFS).f(expected, expected, 0)
    assert np.array_equal(same, expected)
    with pytest.raises(tilery.Error, match=r"affine\.load"):
        f(SQUARE.copy(), SQUARE.copy(), 13)


@pytest.mark.parametrize(
    "path", [SHARED / "models" / f"{name}.mlir" for name in ("encoder_block", "cumsum")], ids=str
)
def test_a_model_goes_through_text(path):
    if not path.exists():
        pytest.skip("needs the shared models")
    *_, (_, text) = texts_after_each_pass(path.read_text())
    assert_same_outcome(
        tilery.compile(text).main, tilery.compile(path).main, random_arguments(path.read_text(), 0, "main")
    )


def test_passes_that_are_done_are_not_run_again():
    *_, (_, text) = texts_after_each_pass(MEMREFS)
    module = tilery.parse(text)
    compiler.lower(module, Options.for_host())
    assert str(module) == text


def test_a_pass_out_of_turn_excuses_no_other():
    module = tilery.parse(MEMREFS)
    run_pipeline(
        module, Pipeline("any", [parse_pass("tilery-bufferize"), parse_pass("tilery-build-kernels")])
    )
    with pytest.raises(tilery.Error, match=r"affine\.load"):
        tilery.compile(module).f(SQUARE.copy(), SQUARE.copy(), 13)


@pytest.mark.parametrize("is_in_the_file", [False, True])
@pytest.mark.parametrize("until", ["tilery-insert-memory-checks", "tilery-bufferize"])
def test_a_schedule_is_applied_to_text_that_is_past_its_turn(until, is_in_the_file):
    module = tilery.parse(matmul(8, 8, 8))
    run_pipeline(module, Pipeline("any", [parse_pass("tilery-pipeline", f"until={until} auto=false")]))
    steps, partway = planned("order = [0, 1, 2], registers = [2, 8, 1], lanes = 1"), str(module)
    if is_in_the_file:
        module.body.block.insert(tilery.parse(steps))
    options = Options.for_host(schedule=is_in_the_file or tilery.parse(steps), auto=False)
    function = compiler.load(compiler.lower(module, options), options).main
    assert "vector<2x8xf32>" in str(module) and "vector" not in partway
    assert_same_outcome(function, tilery.interpret(partway).main, random_arguments(partway))


def test_explain_shows_the_plans_of_text_that_is_partway(tmp_path, capsys):
    source, partway = tmp_path / "f.mlir", tmp_path / "partway.mlir"
    source.write_text(matmul(64, 64, 64))
    for until in ("tilery-apply-schedule", "tilery-auto-schedule", "tilery-bufferize"):
        assert main(["opt", str(source), f"--tilery-pipeline=until={until}", "-o", str(partway)]) == 0
        assert main(["explain", str(partway)]) == 0
        assert "vectors of" in capsys.readouterr().out


def test_opt_runs_a_prefix_and_run_finishes_it(tmp_path, capsys):
    source, partway = tmp_path / "f.mlir", tmp_path / "partway.mlir"
    source.write_text(einsum_text("mk,kn->mn", {"m": 9, "n": 20, "k": 30}, "f32"))
    assert main(["opt", str(source), "--tilery-pipeline=until=tilery-build-kernels", "-o", str(partway)]) == 0
    assert "vector.transfer_write" in partway.read_text()
    summaries = []
    for path in (source, partway):
        assert main(["run", str(path)]) == 0
        summaries.append(capsys.readouterr().out.splitlines()[:-1])
    assert summaries[0] == summaries[1] != []


def test_a_prefix_must_end_at_a_pass_of_the_pipeline():
    with pytest.raises(tilery.Error, match=r"no pass 'tilery-bufferise'.*tilery-bufferize"):
        run_pipeline(
            tilery.parse(MEMREFS), Pipeline("any", [parse_pass("tilery-pipeline", "until=tilery-bufferise")])
        )


@pytest.mark.parametrize("auto", [False, True])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_printed_schedule_gives_the_same_code(name, auto):
    options = Options.for_host()
    schedule = tilery.parse(str(compiler.whole_schedule(tilery.parse(PROGRAMS[name]), options)))
    replayed = compiler.lower(tilery.parse(PROGRAMS[name]), Options.for_host(schedule=schedule, auto=auto))
    assert replayed.native.llvm == compiler.lower(tilery.parse(PROGRAMS[name]), options).native.llvm


def test_the_kernels_exist_while_a_printed_schedule_runs():
    schedule = compiler.whole_schedule(tilery.parse(LAYERS), Options.for_host())
    module = tilery.parse(LAYERS)
    tilery.schedule.apply_schedule(module, schedule)
    assert module.walk(scf.For) and not module.walk(linalg.StructuredOp)


@pytest.mark.parametrize("kind", ["tensor", "memref"])
def test_random_inputs_for_lowered_text_have_sizes_that_agree(kind, tmp_path):
    source, lowered = tmp_path / "f.mlir", tmp_path / "lowered.mlir"
    source.write_text(einsum_text("mk,kn->mn", dict.fromkeys("mnk", 0), "f32", kind=kind, dynamic=True))
    assert main(["opt", str(source), "--tilery-pipeline", "-o", str(lowered)]) == 0
    assert main(["run", str(lowered)]) == 0
