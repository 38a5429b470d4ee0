"""A bounded store of bytes on disk. It never raises: whatever goes wrong is a miss."""

from __future__ import annotations

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

import platformdirs

from tilery.support.files import DRAFT_NAME, replace_files
from tilery.version import __version__

LIMIT_BYTES = 256 << 20
_DISK_BLOCK = 4096
_CHECKSUM_BYTES = 32
# Each shard has its part of the limit, so a write looks at only a few of the entries.
_SHARDS = 16
# The folder may hold files of the user's: only names like these are ever removed.
_OUR_FILE = re.compile(f"[0-9a-f]{{64}}|{DRAFT_NAME}")


def folder() -> Path | None:
    chosen = os.environ.get("TILERY_CACHE")
    if chosen:
        return None if chosen == "off" else Path(os.path.expanduser(chosen))
    try:
        default = platformdirs.user_cache_path("tilery")
    except RuntimeError:  # the user has no home
        return None
    return default if default.is_absolute() else None  # never run code from the working directory


def shard_bytes() -> int:
    """No entry can be larger."""
    return LIMIT_BYTES // _SHARDS


def key(*parts: str | bytes) -> str:
    """A name for everything that an entry depends on. Tilery's version is always part of it."""
    digest = hashlib.sha256()
    for part in (__version__, *parts):
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(data)
    return digest.hexdigest()


def get(name: str) -> bytes | None:
    path = _path(name)
    if path is None:
        return None
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    data = stored[_CHECKSUM_BYTES:]
    if stored[:_CHECKSUM_BYTES] != _checksum(name, data):
        return None
    with suppress(OSError):
        os.utime(path)  # eviction goes by last use
    return data


def put(name: str, data: bytes) -> None:
    path = _path(name)
    if path is None or len(data) + _CHECKSUM_BYTES > shard_bytes():
        return
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        replace_files({str(path): _checksum(name, data) + data}, private=True)
        _evict(path.parent)


def _path(name: str) -> Path | None:
    root = folder()
    return None if root is None else root / name[0] / name


def _checksum(name: str, data: bytes) -> bytes:
    return hashlib.sha256(name.encode() + data).digest()


def _evict(shard: Path) -> None:
    entries = []
    for name in filter(_OUR_FILE.fullmatch, os.listdir(shard)):
        with suppress(OSError):  # another process may be evicting too
            status = os.stat(os.path.join(shard, name))
            entries.append((status.st_mtime_ns, max(status.st_size, _DISK_BLOCK), name))
    kept = 0
    for _, size, name in sorted(entries, reverse=True):
        kept += size
        if kept > shard_bytes():
            with suppress(OSError):
                (shard / name).unlink()
