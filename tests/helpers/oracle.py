"""MLIR's own tools and the public test files. Without them their tests skip, except in CI, where they fail."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
FILECHECK = shutil.which("FileCheck-22") or shutil.which("FileCheck", path="/usr/lib/llvm-22/bin")


def _needs(present, what):
    return pytest.mark.skipif(
        not present and not os.environ.get("TILERY_REQUIRE_ORACLE"), reason=f"needs {what}"
    )


needs_mlir = _needs(shutil.which("mlir-opt-22") and FILECHECK, "mlir-22-tools and llvm-22-tools")
needs_shared = _needs((SHARED / "corpus").is_dir(), "../shared")


def run_mlir_opt(text, *flags):
    return subprocess.run(["mlir-opt-22", *flags], input=text, capture_output=True, text=True, timeout=60)


def mlir_opt(text, *flags):
    """What mlir-opt prints. It must accept the text."""
    done = run_mlir_opt(str(text), *flags)
    assert done.returncode == 0, f"{done.stderr}\n{text}"
    return done.stdout


def filecheck(output, check_file, *flags):
    done = subprocess.run([FILECHECK, str(check_file), *flags], input=output, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
