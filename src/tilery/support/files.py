"""Replaces files atomically."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress

Content = bytes | Iterable[bytes | memoryview]  # whole, or in parts

DRAFT_NAME = r"\.tilery-[0-9a-f]{12}"
"""A regular expression for the files that a killed process may leave behind."""


def draft_beside(path: str) -> str:
    """A new name in the same folder, and so on the same file system."""
    return os.path.join(os.path.dirname(path), f".tilery-{os.urandom(6).hex()}")


def replace_files(contents: Mapping[str, Content], *, private: bool = False) -> None:
    """No file is replaced until all of the data is written, so a full disk leaves all as they were.

    A file keeps its permissions, unless it is to be `private` to its owner. An OSError's `filename` is the
    key of `contents` that failed.
    """
    drafts: dict[str, str] = {}
    try:
        for path, data in contents.items():
            drafts[path] = draft_beside(path)
            _write_draft(drafts[path], data, 0o600 if private else _permissions(path))
        for path, draft in drafts.items():
            os.replace(draft, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                os.unlink(draft)


def _permissions(path: str) -> int | None:
    try:
        return stat.S_IMODE(os.stat(path).st_mode)
    except FileNotFoundError:
        return None


def _write_draft(path: str, data: Content, permissions: int | None) -> None:
    """Without `permissions`, the umask decides. With them, nobody else can read a half-made draft."""
    at_first = 0o666 if permissions is None else 0o600
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, at_first)) as file:
        file.writelines([data] if isinstance(data, bytes) else data)
    if permissions is not None:
        os.chmod(path, permissions)
