import subprocess
import sys

from helpers.oracle import ROOT


def test_the_reference_is_current():
    """In a process of its own, since other tests declare ops."""
    fresh = subprocess.check_output(
        [sys.executable, ROOT / "tools/reference.py", "-o", "-"], encoding="utf-8"
    )
    written = (ROOT / "docs/reference/ops.md").read_text(encoding="utf-8")
    assert written.splitlines() == fresh.splitlines(), "run `python tools/reference.py`"
