"""Where code can't be compiled, that takes one line to say, and everything else works."""

import subprocess
import sys

import pytest

SOURCE = "func.func @f(%x: f32) -> f32 { %y = arith.addf %x, %x : f32 return %y : f32 }"
PRETENCES = {
    "win32": "del os.fork, os.register_at_fork, os.sysconf, os.sched_getaffinity; sys.platform = 'win32'",
    "riscv64": "platform.machine = lambda: 'riscv64'",
    "PyPy": "platform.python_implementation = lambda: 'PyPy'",
}


def command(pretence, *arguments):
    script = f"import os, platform, random, sys, numpy.random; {pretence}; from tilery.cli.main import main; sys.exit(main())"
    return subprocess.run(
        [sys.executable, "-c", script, *arguments], input=SOURCE, capture_output=True, text=True
    )


@pytest.mark.parametrize("name", PRETENCES)
@pytest.mark.parametrize("line", ["run -", "build - --emit asm"])
def test_compiling_is_refused_in_one_line(name, line):
    done = command(PRETENCES[name], *line.split())
    (message,) = done.stderr.splitlines()
    assert (
        done.returncode == 1 and message.startswith("error: compiling is not supported") and name in message
    )


def test_the_rest_works():
    assert "arith.addf" in command(PRETENCES["win32"], "opt").stdout
    assert "f32 = 6" in command(PRETENCES["win32"], "run", "-", "--interpret", "--input", "3").stdout
