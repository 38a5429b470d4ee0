"""Keeps what the pipeline made of a source on disk, so that compiling it again skips to linking."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cache as once
from pathlib import Path
from typing import Any

import numpy as np

from tilery.arrays.signature import Signature
from tilery.codegen.abi import Entry, Fault, NativeModule
from tilery.codegen.module import Generated
from tilery.driver.pipeline import PIPELINE
from tilery.ir import Location, Operation, Source, StringAttr, registry
from tilery.runtime import cache
from tilery.support import extensions
from tilery.syntax.sources import decoded_blobs

_HEX_DIGITS_PER_BYTE = 2


@once
def installation() -> str:
    """Changes when any of Tilery's files does, as they do in a checkout while the version stays."""
    stats = (path.stat() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    return repr([(stat.st_size, stat.st_mtime_ns) for stat in stats])


def key_for(sources: Sequence[Source], settings: object) -> str | None:
    """None if the cache can't be used. `settings` shows the options and the processor in its repr."""
    if extensions.rules:
        return None
    parts: list[str | bytes] = [source.text for source in sources]
    parts += (blob for source in sources for blob in decoded_blobs(source).values())
    if cache.folder() is None or sum(map(len, parts)) > _HEX_DIGITS_PER_BYTE * cache.shard_bytes():
        return None
    # Someone's op or pass may have taken the name of one of ours.
    foreign_ops = [name for name, op_class in [*registry.OPS.items()] if extensions.is_foreign(op_class)]
    foreign = repr([sorted(foreign_ops), sorted(extensions.passes)])
    return cache.key("program", installation(), repr(settings), foreign, *parts)


def is_repeatable(module: Operation) -> bool:
    """Whether skipping the module's compilation loses nothing: it prints nothing, and uses only our code."""
    for op in module.walk():
        if extensions.is_foreign(type(op)) or op.name.startswith(("transform.print", "transform.debug.")):
            return False
        if isinstance(name := op.attrs.get("pass_name"), StringAttr) and not _is_plain_pass(name.value):
            return False
    return True


def _is_plain_pass(name: str) -> bool:
    """Those of our passes that mirror mlir-opt's may print, read files or run other passes."""
    is_ours = name.startswith("tilery-") or name in PIPELINE
    return is_ours and name not in extensions.passes


def store(key: str, generated: Generated, sources: Sequence[Source]) -> None:
    native = generated.native
    size = sum(each.nbytes if isinstance(each, np.ndarray) else len(each) for each in native.constants)
    if extensions.rules or generated.host_calls or generated.refused or size > cache.shard_bytes():
        return
    blobs = [np.ascontiguousarray(constant).reshape(-1).view(np.uint8) for constant in native.constants]

    def place(location: Location | None) -> list[int] | None:
        if location is None or location.source not in sources:
            return None
        return [sources.index(location.source), location.offset]

    header = {
        "llvm": native.llvm,
        "entries": {
            name: [entry.symbol, entry.signature.to_json()] for name, entry in native.entries.items()
        },
        "faults": [[fault.message, place(fault.location)] for fault in native.faults],
        "variables": sorted(native.variables),
        "constants": [blob.size for blob in blobs],
    }
    cache.put(key, b"".join([json.dumps(header).encode(), b"\n", *(blob.tobytes() for blob in blobs)]))


def restore(key: str, sources: Sequence[Source]) -> Generated | None:
    data = cache.get(key)
    if data is None:
        return None
    text, _, rest = data.partition(b"\n")
    header, start = json.loads(text), 0
    constants: list[Any] = []
    for size in header["constants"]:
        constants.append(rest[start : start + size])
        start += size
    entries = {
        name: Entry(symbol, Signature.from_json(each)) for name, (symbol, each) in header["entries"].items()
    }
    faults = [Fault(message, at and Location(sources[at[0]], at[1])) for message, at in header["faults"]]
    return Generated(
        NativeModule(header["llvm"], entries, constants, faults, variables=set(header["variables"])), [], {}
    )
