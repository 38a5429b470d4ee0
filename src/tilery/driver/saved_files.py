"""The file that `program.save` writes: a header in JSON, and sections of bytes that can be used in place.

prefix      MAGIC, the format's version (4 bytes), the header's size (4) and the body's (8), little-endian
header      JSON, which gives each section as [offset, size]
sections    from the first multiple of 64 after the header, each at a multiple of 64
checksums   a CRC-32 for each 8 MiB of all the above, which is the body
"""

from __future__ import annotations

import json
import mmap
import os
import struct
import threading
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from tilery.ir import Error
from tilery.support.files import replace_files

MAGIC = b"\x89TILERY\n"
VERSION = 1

_PREFIX = struct.Struct("<8sIIQ")
_ALIGNMENT = 64
_PIECE = 8 << 20
_CHECKING_THREADS = 4


def _padding(size: int) -> bytes:
    return bytes(-size % _ALIGNMENT)


class Writer:
    def __init__(self) -> None:
        self._parts: list[bytes | memoryview] = []
        self._size = 0
        self._known: dict[tuple[int, int], tuple[memoryview, int]] = {}

    def section(self, data: bytes | memoryview) -> list[int]:
        """Equal sections are stored once, as is a weight that compiling has left as it was."""
        view = memoryview(data)
        earlier, offset = self._known.setdefault((len(view), zlib.crc32(view)), (view, self._size))
        if earlier is view or not _are_equal(earlier, view):
            offset = self._size
            self._parts += (view, _padding(len(view)))
            self._size += len(view) + len(self._parts[-1])
        return [offset, len(view)]

    def write(self, path: str, header: dict[str, Any]) -> None:
        text = json.dumps(header).encode()
        padding = _padding(_PREFIX.size + len(text))
        size = _PREFIX.size + len(text) + len(padding) + self._size
        body = [_PREFIX.pack(MAGIC, VERSION, len(text), size), text, padding, *self._parts]
        if os.path.exists(path) and not os.path.isfile(path):
            raise Error(f"can't write {path}: it is not a plain file")
        try:
            replace_files({os.path.realpath(path): _with_checksums(body)})
        except (OSError, ValueError) as error:
            raise Error(f"can't write {path}: {getattr(error, 'strerror', None) or error}") from None


def _are_equal(a: memoryview, b: memoryview) -> bool:
    """Views compare a byte at a time."""
    return all(bytes(a[at : at + _PIECE]) == bytes(b[at : at + _PIECE]) for at in range(0, len(a), _PIECE))


def _with_checksums(body: Iterable[bytes | memoryview]) -> Iterator[bytes | memoryview]:
    checksums, room = [0], _PIECE
    for part in body:
        rest = memoryview(part)
        while rest:
            if not room:
                checksums.append(0)
                room = _PIECE
            taken, rest = rest[:room], rest[room:]
            checksums[-1] = zlib.crc32(taken, checksums[-1])
            room -= len(taken)
            yield taken
    yield struct.pack(f"<{len(checksums)}I", *checksums)


class Reader:
    """The file stays mapped while any of its sections is in use."""

    def __init__(self, path: str) -> None:
        self._path = path
        try:
            if os.path.exists(path) and not os.path.isfile(path):
                raise Error(f"can't read {path}: it is not a plain file")
            with open(path, "rb") as file:
                self._descriptor = os.dup(file.fileno())
                weakref.finalize(self, os.close, self._descriptor)
                self._stamp = self._current_stamp()
                self._header_size, self._size = self._sizes(
                    file.read(_PREFIX.size), file.seek(0, os.SEEK_END)
                )
                self._view = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        except (OSError, ValueError) as error:
            raise Error(f"can't read {path}: {getattr(error, 'strerror', None) or error}") from None
        end = _PREFIX.size + self._header_size
        self._first_section = end + len(_padding(end))
        self._checksums: tuple[int, ...] = struct.unpack(
            f"<{-(-self._size // _PIECE)}I", self._view[self._size :]
        )

    def _current_stamp(self) -> tuple[int, ...]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _sizes(self, prefix: bytes, actual: int) -> tuple[int, int]:
        if not prefix or not MAGIC.startswith(prefix[: len(MAGIC)]):
            raise Error(f"{self._path} is not a file that `program.save` wrote")
        if len(prefix) < _PREFIX.size:
            raise self.damage(f"it ends after {actual} bytes")
        _, version, header_size, size = _PREFIX.unpack(prefix)
        if version != VERSION:
            raise Error(
                f"{self._path} is in format {version}, but this release reads format {VERSION}: "
                "the file is from a later one, or damaged"
            )
        if actual != (expected := size + 4 * -(-size // _PIECE)):
            raise self.damage(f"it has {actual} bytes, but should have {expected}")
        return header_size, size

    def damage(self, sign: str) -> Error:
        return Error(f"{self._path} is damaged: {sign}")

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Other threads compare the checksums meanwhile. Nothing of the file may be used before the end."""
        pieces, damaged = iter(range(len(self._checksums))), list[int]()

        def check() -> None:
            damaged.extend(filter(self._is_damaged, pieces))

        # Not an executor: if a fork waits for the import of those, their hooks for forks run only in part.
        helpers = [threading.Thread(target=check) for _ in self._checksums[1:_CHECKING_THREADS]]
        for helper in helpers:
            helper.start()
        yield
        check()
        for helper in helpers:
            helper.join()
        if damaged:
            start = min(damaged) * _PIECE
            raise self.damage(
                f"bytes {start} to {min(start + _PIECE, self._size)} don't match their checksum"
            )
        self._view.obj.madvise(mmap.MADV_DONTNEED)  # type: ignore[attr-defined]  # much of it is never used

    def check_unchanged(self) -> None:
        """Writing into the file, as `cp` does, changes what is mapped. Replacing or deleting it doesn't."""
        stamp = self._current_stamp()
        if stamp == self._stamp:
            return
        if stamp[0] != self._stamp[0] or any(map(self._is_damaged, range(len(self._checksums)))):
            raise Error(f"{self._path} has been overwritten since it was loaded; load it again")
        self._stamp = stamp

    def _is_damaged(self, piece: int) -> bool:
        return zlib.crc32(self._view[: self._size][piece * _PIECE :][:_PIECE]) != self._checksums[piece]

    def guarded_call(self, function: Callable[..., Any], *args: Any) -> Any:
        self.check_unchanged()
        return function(*args)

    def header(self) -> Any:
        return json.loads(bytes(self._view[_PREFIX.size :][: self._header_size]))

    def section(self, place: list[int]) -> memoryview:
        offset, size = place
        return self._view[self._first_section + offset :][:size]
