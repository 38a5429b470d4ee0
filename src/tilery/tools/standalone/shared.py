"""Makes a shared library of object code, with the system's linker."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tilery.ir import Error

_DRIVERS = ("cc", "gcc", "clang")


def link_shared(object_code: bytes, name: str, libraries: Sequence[str] = ()) -> bytes:
    """`name` is the one by which programs will look for the library."""
    driver = _driver()
    with tempfile.TemporaryDirectory(prefix="tilery-") as folder:
        source, output = Path(folder, "code.o"), Path(folder, "library.so")
        source.write_bytes(object_code)
        # Workers run the library's code until the process ends, so it must never be unloaded.
        flags = ["-shared", "-pthread", "-Wl,-z,nodelete,-z,defs", "-Xlinker", f"-soname={name}"]
        linked = [path if os.sep in path else f"-l:{path}" for path in libraries]
        try:
            done = subprocess.run(
                [*driver, *flags, source, *linked, "-o", output, "-lm"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
        except OSError as error:
            raise Error(f"can't run the linker '{driver[0]}': {error.strerror}") from None
        if done.returncode or not output.exists():
            said = done.stderr.decode(errors="replace").strip() or f"it exits with {done.returncode}"
            raise Error(f"the linker '{driver[0]}' fails: {said}").note(
                "for another architecture, set CC to a C compiler for it, or build an object file"
            )
        return output.read_bytes()


def _driver() -> list[str]:
    try:
        chosen = shlex.split(os.environ.get("CC", "")) or [*filter(shutil.which, _DRIVERS)][:1]
    except ValueError as error:
        raise Error(f"can't read the linker's command in CC: {error}") from None
    if not chosen:
        raise Error(
            f"a shared library needs a linker, but none of {', '.join(_DRIVERS)} is on the PATH"
        ).note("install a C compiler or name one in CC; an object file (.o) needs none")
    return chosen
