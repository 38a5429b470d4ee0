import subprocess
import sys

from helpers.oracle import ROOT, needs_mlir

FUNCTION = """func.func @f(%x: tensor<6xf32>) -> tensor<6xf32> {
  %r = linalg.exp ins(%x : tensor<6xf32>) outs(%x : tensor<6xf32>) -> tensor<6xf32>
  return %r : tensor<6xf32>
}
"""
SCHEDULE = """module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %op = transform.structured.match ops{["NAME"]} in %root : (!transform.any_op) -> !transform.any_op
    %t, %loop = transform.structured.tile_using_for %op tile_sizes [4] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.yield
  }
}
"""


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], cwd=ROOT, capture_output=True, text=True)


@needs_mlir
def test_a_figure_that_has_fallen_fails_the_run(tmp_path):
    chunks = [FUNCTION + SCHEDULE.replace("NAME", name) for name in ("linalg.exp", "func.return")]
    (tmp_path / "a.mlir").write_text("// -----\n".join(chunks))
    (tmp_path / "index.tsv").write_text(
        "file\tchunk\tschedule\tentry\na.mlir\t0\tcore\t-\na.mlir\t1\tcore\t-\n"
    )
    done = python("-m", "conformance", tmp_path, "--part", "schedules", "--part", "round-trips")
    assert done.returncode == 1, done.stderr
    assert "ok   chunks that round-trip: 2 of 2" in done.stdout
    assert "FAIL core schedules that apply and that MLIR then accepts: 1 of 2, 50.0%\n" in done.stdout
    assert "failed: a.mlir#1: 'transform.structured.tile_using_for'" in done.stdout


def test_workers_survive_a_crash():
    job = "lambda n: os.kill(os.getpid(), 9) if n == 1 else 6 // n"
    done = python(
        "-c", f"import os; from conformance.workers import run_each; print(run_each({job}, range(4)))"
    )
    assert "ZeroDivisionError" in done.stdout
    assert done.stdout.endswith("Crash(reason='the process died with status -9'), 3, 2]\n")
