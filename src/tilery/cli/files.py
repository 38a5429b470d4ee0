"""Writes a command's output."""

from __future__ import annotations

import errno
import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress

from tilery.ir import Error


def write_atomically(path: str | os.PathLike[str], data: bytes | str) -> None:
    """The file ends up with all of the data, or as it was. The string "-" is standard output."""
    if isinstance(data, str):
        data = data.encode("utf-8", "surrogateescape")
    if path == "-":
        sys.stdout.flush()
        rest = memoryview(data)
        while rest:  # unbuffered, one write may take only a part
            rest = rest[sys.stdout.buffer.write(rest) :]
        sys.stdout.buffer.flush()
        return
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe can't be replaced
            with open(path, "wb") as file:
                file.write(data)
        else:
            _replace(os.path.realpath(path), data)
    except OSError as error:
        raise Error(f"can't write {os.fspath(path)}: {error.strerror}") from None


def check_writable(path: str, sources: Iterable[str] = ()) -> None:
    """Fails now, and not after long work, if the file can't be written or is one that the command reads."""
    if path == "-":
        return
    if any(
        os.path.isfile(path) and os.path.exists(each) and os.path.samefile(path, each) for each in sources
    ):
        raise Error(f"can't write {path}: it is one of the inputs")
    try:
        if os.path.isdir(path) or path.endswith(os.sep) or not path:
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if os.path.isfile(path) or not os.path.exists(path):
            probe = _beside(os.path.realpath(path))
            open(probe, "xb").close()
            os.unlink(probe)
    except OSError as error:
        raise Error(f"can't write {path}: {error.strerror}") from None


def _beside(path: str) -> str:
    return os.path.join(os.path.dirname(path), f".tilery-{os.urandom(6).hex()}")


def _replace(path: str, data: bytes) -> None:
    temporary = _beside(path)
    try:
        with open(temporary, "xb") as file:
            file.write(data)
        with suppress(FileNotFoundError):
            os.chmod(temporary, stat.S_IMODE(os.stat(path).st_mode))
        os.replace(temporary, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)
