import os
import subprocess
import sys

import pytest

from tilery.cli import opt
from tilery.cli.files import write_atomically
from tilery.cli.main import main
from tilery.ir import Error

TILERY = [sys.executable, "-m", "tilery"]


@pytest.mark.parametrize(
    ("argv", "status", "message"),
    [
        ([], 2, "usage: tilery COMMAND"),
        (["--help"], 0, "usage: tilery COMMAND"),
        (["--version"], 0, "tilery 0."),
        (["chek"], 2, "did you mean 'check'?"),
        (["zzz"], 2, "the commands are opt, "),
        (["opt", "no/such.mlir"], 1, "error: can't read no/such.mlir: No such file"),
        (["opt", "."], 1, "can't read .: Is a directory"),
    ],
)
def test_statuses(argv, status, message, capsys):
    assert main(argv) == status
    assert message in capsys.readouterr()[bool(status)]


def test_an_interrupt_is_quiet(monkeypatch, capsys):
    def interrupt(argv):
        raise KeyboardInterrupt

    monkeypatch.setattr(opt, "main", interrupt)
    assert main(["opt"]) == 130
    assert capsys.readouterr() == ("", "")


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*TILERY, "opt"], input=b"", stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_opt_loads_neither_numpy_nor_llvm():
    text = "func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> { %y = linalg.exp ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32> return %y : tensor<4xf32> }"
    command = [sys.executable, "-X", "importtime", *TILERY[1:], "opt", "--canonicalize", "--cse"]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert "linalg.exp" in done.stdout and "tilery.dialects" in done.stderr
    assert "numpy" not in done.stderr and "llvmlite" not in done.stderr


def test_writing_follows_links_and_keeps_the_mode(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_text("old")
    target.chmod(0o640)
    link.symlink_to(target)
    write_atomically(link, "new")
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (True, "new", 0o640)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(*paths):
        raise OSError(28, "No space left on device")

    (tmp_path / "out").write_text("old")
    monkeypatch.setattr(os, "replace", fail)
    with pytest.raises(Error, match=r"can't write .*out: No space left"):
        write_atomically(tmp_path / "out", "new")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out", "old")]
