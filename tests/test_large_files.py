"""Resource blobs, the memory that they take, progress, and Ctrl-C."""

import io
import os
import signal
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pytest

import tilery
from tilery import runtime
from tilery.cli.main import main
from tilery.runtime import compiler
from tilery.support import progress

runners = pytest.mark.parametrize("runner", [tilery.interpret, tilery.compile])


def with_weights(weights):
    type = f"tensor<{weights.size}xi32>"
    return f"""// one character outside Latin-1 would widen all the text: \U0001f9e9
func.func @f(%i: index) -> i32 {{
  %w = arith.constant dense_resource<weights> : {type}
  %x = tensor.extract %w[%i] : {type}
  return %x : i32
}}
{{-#
  dialect_resources: {{ builtin: {{
    weights: "0x04000000{weights.astype("<i4").tobytes().hex()}"
  }} }}
#-}}
"""


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "model.mlir").write_bytes(text.encode())
        return tmp_path / "model.mlir"

    return save


@runners
def test_memory_stays_in_proportion(runner, saved):
    runner(with_weights(np.arange(2))).f(0)  # for the imports
    path = saved(with_weights(np.arange(5 << 20)))
    tracemalloc.start()
    try:
        assert runner(path).f(1234567) == 1234567
        assert tracemalloc.get_traced_memory()[1] < 2 * path.stat().st_size
    finally:
        tracemalloc.stop()


def test_the_cache_tells_blobs_apart(saved):
    assert [tilery.compile(saved(with_weights(np.full(500, n)))).f(499) for n in (1, 2, 1)] == [1, 2, 1]


@pytest.mark.parametrize("flags", [[], ["--split-input-file"]])
def test_opt_keeps_blobs(flags, saved, capsys):
    text = with_weights(np.arange(500))
    assert main(["opt", str(saved(text.replace("\n", "\r\n"))), *flags]) == 0
    assert capsys.readouterr().out.strip() == str(tilery.parse(text)).strip()


@runners
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-100], "the resource 'weights' is cut short"),
        (lambda text: text.replace('00"', '"'), "the resource 'weights' has 1999 bytes"),
        (lambda text: text.replace('00"', '0"'), "the resource 'weights' is damaged"),
        (lambda text: text.replace('00"', 'zz"'), "the resource 'weights' is damaged"),
        (lambda text: text.partition("{-#")[0], "the resource 'weights' is not in the file"),
        (
            lambda text: text.replace("<weights>", "<__elided__>"),
            "the resource '__elided__' is not in the file",
        ),
    ],
)
def test_a_damaged_resource_is_named(runner, damage, message, saved):
    with pytest.raises(tilery.Error, match=rf"model\.mlir:\d+:\d+: error: .*{message}"):
        runner(saved(damage(with_weights(np.arange(500))))).f(0)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_only_on_a_terminal(is_terminal, monkeypatch):
    screen, compile_objects = io.StringIO(), runtime.compile_objects

    def slow_compile(*args, **how):
        deadline = time.monotonic() + (30 if is_terminal else 0.05)
        while "running LLVM" not in screen.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
        return compile_objects(*args, **how)

    screen.isatty = lambda: is_terminal
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(runtime, "compile_objects", slow_compile)
    tilery.compile(with_weights(np.arange(2)))
    if is_terminal:
        assert "tilery: running LLVM (" in screen.getvalue() and screen.getvalue().endswith("\r\x1b[K")
    else:
        assert not screen.getvalue()


@pytest.fixture
def children(monkeypatch):
    """Makes every text long enough for a child process, and lists those."""
    started, popen = [], subprocess.Popen
    monkeypatch.setenv("TILERY_CACHE", "off")
    tilery.compile(with_weights(np.arange(2))).f(0)  # the runtime's own code
    monkeypatch.setattr(compiler, "_LONG_TEXT", 0)
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(popen(*a, **k)) or started[-1])
    return started


def test_a_child_compiles_long_texts_unless_it_cannot_start(children, monkeypatch):
    assert tilery.compile(with_weights(np.arange(3))).f(2) == 2
    monkeypatch.setattr(sys, "executable", os.devnull)
    assert tilery.compile(with_weights(np.arange(3))).f(2) == 2
    assert [child.returncode for child in children] == [0]


def test_ctrl_c_stops_llvm(children, monkeypatch, saved, capsys):
    interrupt = f"import os, sys, time; sys.stdin.buffer.read(); os.kill({os.getpid()}, {signal.SIGINT:d}); time.sleep(60)"
    monkeypatch.setattr(compiler, "_CHILD", interrupt)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert main(["run", str(saved(with_weights(np.arange(3)))), "--input", "1"]) == 130
    finally:
        signal.signal(signal.SIGINT, previous)
    assert children[0].wait() == -signal.SIGKILL and not capsys.readouterr().err
