"""Runs what might hang or crash in a process of its own."""

import os
import select
import shutil
import signal
import subprocess
import sys
import traceback
import warnings
from pathlib import Path

import pytest

import tilery

_PATIENCE_SECONDS = 120


def in_child(check):
    """Forks, calls `check` in the child's main thread, and fails if that raises, crashes or hangs."""
    reader, writer = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # about forking with threads
        child = os.fork()
    if child == 0:
        try:
            check()
            os.write(writer, b"fine")
        except BaseException:
            os.write(writer, traceback.format_exc().encode())
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb", buffering=0) as pipe:
        said = pipe.read(1 << 16) if select.select([pipe], [], [], _PATIENCE_SECONDS)[0] else b"it hangs"
    os.kill(child, signal.SIGKILL)
    status = os.waitpid(child, 0)[1]
    assert said == b"fine", said.decode() or f"it ended with {os.waitstatus_to_exitcode(status)}"


def output_of(script, **environment):
    """What the script prints in a new interpreter."""
    path = os.pathsep.join([str(Path(tilery.__file__).parents[1]), str(Path(__file__).parents[1])])
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"PYTHONPATH": path} | environment,
        capture_output=True,
        text=True,
        timeout=_PATIENCE_SECONDS,
    )
    assert done.returncode == 0 and not done.stderr, (done.returncode, done.stderr)
    return done.stdout


needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


def shared_library(folder, name, c_text):
    path = folder / f"lib{name}.so"
    subprocess.run(
        ["cc", "-O1", "-shared", "-fPIC", "-xc", "-", "-o", path], input=c_text, text=True, check=True
    )
    return path
