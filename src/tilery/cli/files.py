"""Writes a command's output."""

from __future__ import annotations

import errno
import os
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

from tilery.ir import Error

FilePath = str | os.PathLike[str]


def write_atomically(path: FilePath, data: bytes | str) -> None:
    """The file ends up with all of the data, or as it was. The string "-" is standard output."""
    write_together({path: data})


def write_together(contents: Mapping[FilePath, bytes | str]) -> None:
    """No file is replaced until all of the data is written, so a full disk leaves all as they were."""
    drafts: dict[FilePath, str] = {}
    try:
        for path, content in contents.items():
            data = content.encode("utf-8", "surrogateescape") if isinstance(content, str) else content
            if path == "-":
                _print(data)
                continue
            with _naming(path):
                if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe can't be replaced
                    with open(path, "wb") as file:
                        file.write(data)
                else:
                    drafts[path] = _beside(os.path.realpath(path))
                    _draft(drafts[path], data, like=path)
        for path, draft in drafts.items():
            with _naming(path):
                os.replace(draft, os.path.realpath(path))
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                os.unlink(draft)


def check_writable(path: str, sources: Iterable[str] = ()) -> None:
    """Fails now, and not after long work, if the file can't be written or is one that the command reads."""
    if path == "-":
        return
    if os.path.isfile(path) and any(is_same_file(path, each) for each in sources):
        raise Error(f"can't write {path}: it is one of the inputs")
    with _naming(path):
        if os.path.isdir(path) or path.endswith(os.sep) or not path:
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if os.path.isfile(path) or not os.path.exists(path):
            probe = _beside(os.path.realpath(path))
            open(probe, "xb").close()
            os.unlink(probe)


def is_same_file(path: str, other: str) -> bool:
    """Through links of either kind, or as a file yet to be made. `other` may be "-", for standard input."""
    try:
        return os.path.samestat(os.stat(path), os.stat(sys.stdin.fileno() if other == "-" else other))
    except OSError:
        return os.path.realpath(path) == os.path.realpath(other)


def _beside(path: str) -> str:
    return os.path.join(os.path.dirname(path), f".tilery-{os.urandom(6).hex()}")


def _draft(path: str, data: bytes, like: FilePath) -> None:
    with open(path, "xb") as file:
        file.write(data)
    with suppress(FileNotFoundError):
        os.chmod(path, stat.S_IMODE(os.stat(like).st_mode))


def _print(data: bytes) -> None:
    sys.stdout.flush()
    rest = memoryview(data)
    while rest:  # unbuffered, one write may take only a part
        rest = rest[sys.stdout.buffer.write(rest) :]
    sys.stdout.buffer.flush()


@contextmanager
def _naming(path: FilePath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(f"can't write {os.fspath(path)}: {error.strerror}") from None
