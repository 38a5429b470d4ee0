"""The programs in the released manual, and the released examples, run unchanged on today's code."""

import io
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from helpers.manual import assert_opt_gives, opt_examples, pages_under, python_program
from helpers.optional import optional_package
from helpers.oracle import ROOT

from tilery.cli.main import main

RELEASE = "fd2f961961f9afc26ec5fe53e72942cfde4e0791"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    if not shutil.which("git"):
        pytest.skip("needs git")
    command = ["git", "-C", ROOT, "archive", "--format=zip", RELEASE, "README.md", "docs", "examples"]
    archive = subprocess.run(command, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs the commit {RELEASE}")
    folder = tmp_path_factory.mktemp("release")
    zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(folder)
    return folder


def python_output(folder, *arguments, stdin=None):
    """In a process of its own, since an example may register ops."""
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, input=stdin, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, f"{arguments}\n{done.stderr}"
    return done.stdout


def test_the_python_programs_of_the_manual(release):
    pages = [page for page in pages_under(release) if python_program(page)]
    assert pages
    for page in pages:
        script = release / f"{page.stem}-page.py"
        script.write_text(python_program(page), encoding="utf-8")
        python_output(release, script)


def test_the_opt_examples_of_the_manual(release, tmp_path, capsys):
    examples = [example for page in pages_under(release) for example in opt_examples(page)]
    assert examples
    for _, text, expected in examples:
        assert_opt_gives(text, expected, tmp_path, capsys)


def test_the_schedules_of_the_examples_keep_the_answers(release, tmp_path):
    paths = sorted(release.glob("examples/*.mlir"))
    assert paths
    own, automatic = tmp_path / "own.npy", tmp_path / "automatic.npy"
    for path in paths:
        assert main(["run", str(path), "--no-auto", "--output", str(own)]) == 0
        assert main(["run", str(path), "--no-schedule", "--output", str(automatic)]) == 0
        expected = np.load(automatic)
        np.testing.assert_allclose(np.load(own), expected, rtol=0, atol=1e-4 * abs(expected).max())


def test_the_demo(release):
    assert "agrees with NumPy's" in python_output(release, "examples/demo.py")


def test_the_extension_as_a_command(release):
    source = """
    func.func @f(%x: f32) -> f32 {
      %four = arith.constant 4.0 : f32
      %quarter = arith.divf %x, %four : f32
      return %quarter : f32
    }"""
    flag = "--example-exact-divisions=function=f"
    assert "arith.mulf" in python_output(release, "examples/extension.py", "opt", flag, stdin=source)


def test_the_dask_example(release):
    optional_package("distributed")
    assert "match NumPy" in python_output(release, "examples/dask_cluster.py")
