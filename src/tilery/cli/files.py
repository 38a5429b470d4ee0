"""Writes a command's output."""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from tilery.ir import Error
from tilery.support.files import draft_beside, replace_files

FilePath = str | os.PathLike[str]


def write_atomically(path: FilePath, data: bytes | str) -> None:
    """The file ends up with all of the data, or as it was. The string "-" is standard output."""
    write_together({path: data})


def write_together(contents: Mapping[FilePath, bytes | str]) -> None:
    """No file is replaced until all of the data is written, so a full disk leaves all as they were."""
    files: dict[str, bytes] = {}
    given_as: dict[str, str] = {}
    for path, content in contents.items():
        data = content.encode("utf-8", "surrogateescape") if isinstance(content, str) else content
        if path == "-":
            _print(data)
        elif os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe can't be replaced
            with _naming(path), open(path, "wb") as file:
                file.write(data)
        else:
            real_path = os.path.realpath(path)  # a link stays a link
            files[real_path] = data
            given_as[real_path] = os.fspath(path)
    try:
        replace_files(files)
    except OSError as error:
        raise _cannot_write(given_as[error.filename], error) from None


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
            probe = draft_beside(os.path.realpath(path))
            open(probe, "xb").close()
            os.unlink(probe)


def is_same_file(path: str, other: str) -> bool:
    """Through links of either kind, or as a file yet to be made. `other` may be "-", for standard input."""
    try:
        return os.path.samestat(os.stat(path), os.stat(sys.stdin.fileno() if other == "-" else other))
    except OSError:
        return os.path.realpath(path) == os.path.realpath(other)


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
        raise _cannot_write(path, error) from None


def _cannot_write(path: FilePath, error: OSError) -> Error:
    return Error(f"can't write {os.fspath(path)}: {error.strerror}")
