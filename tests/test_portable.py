"""Programs and their functions pickle."""

import copy
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from helpers.optional import optional_package
from helpers.oracle import ROOT

import tilery
from tilery import runtime

TEXT = """
func.func @"twice over"(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = arith.addf %x, %x : tensor<?xf32>
  return %y : tensor<?xf32>
}
func.func @at(%x: tensor<?xf32>, %i: index) -> f32 {
  %y = tensor.extract %x[%i] : tensor<?xf32>
  return %y : f32
}
"""
runners = pytest.mark.parametrize("runner", [tilery.interpret, tilery.compile])


def sent(thing):
    return pickle.loads(pickle.dumps(thing))


@runners
def test_programs_functions_and_errors_pickle(runner):
    program = runner(TEXT)
    assert list(sent(program)) == ["twice over", "at"]
    assert sent(sent(program))["twice over"]([1, 2]).tolist() == [2, 4]
    assert sent(program.at)([3, 4], 1) == 4
    assert copy.deepcopy(program).at is copy.copy(program.at) is program.at
    with pytest.raises(tilery.Error, match="<string>:7:") as raised:
        sent(program.at)([3, 4], 2)
    assert str(sent(raised.value)) == str(raised.value)


@runners
def test_a_module_pickles_as_it_was_when_given(runner):
    module = tilery.parse(TEXT)
    program = runner(module)
    module.regions[0].block.last.erase()
    assert sent(program).at([5], 0) == 5


def test_a_copy_compiles_once_for_the_processor_where_it_is_called(monkeypatch):
    data = pickle.dumps(tilery.compile(TEXT, strict=True))
    other, targets, compile_objects = (
        replace(runtime.host_target(), cpu="generic"),
        [],
        runtime.compile_objects,
    )
    monkeypatch.setattr(runtime, "host_target", lambda: other)
    monkeypatch.setattr(
        runtime,
        "compile_objects",
        lambda llvm, t, **how: targets.append(t) or compile_objects(llvm, t, **how),
    )
    copies = [pickle.loads(data) for _ in range(3)]
    assert targets == []
    assert [each.at([6], 0) for each in copies] == [6, 6, 6]
    assert targets == [other]


def test_another_process_needs_no_file(tmp_path):
    path, weights = tmp_path / "weights.mlir", np.arange(300, dtype="<i4")
    path.write_text(f"""func.func @f() -> tensor<300xi32> {{
      %w = arith.constant dense_resource<w> : tensor<300xi32>
      return %w : tensor<300xi32>
    }}\n{{-# dialect_resources: {{ builtin: {{ w: "0x04000000{weights.tobytes().hex()}" }} }} #-}}""")
    data = pickle.dumps(tilery.compile(path).f)
    path.unlink()
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer)().sum())"
    assert (
        int(subprocess.run([sys.executable, "-c", script], input=data, capture_output=True).stdout)
        == weights.sum()
    )


def test_the_dask_example():
    optional_package("distributed")
    done = subprocess.run(
        [sys.executable, ROOT / "examples/dask_cluster.py"], capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0 and "match NumPy" in done.stdout, done.stderr
