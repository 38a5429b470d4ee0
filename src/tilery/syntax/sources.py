"""Reads MLIR text from files, in whichever encoding an editor or a shell left it."""

from __future__ import annotations

import binascii
import json
import os
import re
import sys

from tilery.ir import Error, Source

_BYTECODE_MAGIC = b"ML\xefR"
_RESOURCE_SECTION = b"\n{-#"
_BLOB_START = re.compile(rb': *"0x(?=[0-9a-fA-F]{1024})')


class SourceWithBlobs(Source):
    """Its long resources are decoded already. In the text, a key of `blobs` stands for each."""

    def __init__(self, name: str, text: str, blobs: dict[str, bytes]) -> None:
        super().__init__(name, text)
        self.blobs = blobs


def decoded_blobs(source: Source) -> dict[str, bytes]:
    return source.blobs if isinstance(source, SourceWithBlobs) else {}


def read_source(path: str | os.PathLike[str], *, verbatim: bool = False) -> Source:
    """The text of a file, or of standard input for the string "-"."""
    name = "<stdin>" if path == "-" else os.fspath(path)
    try:
        if path == "-":
            return decode_source(name, sys.stdin.buffer.read() if sys.stdin else b"", verbatim=verbatim)
        with open(path, "rb") as file:
            return decode_source(name, file.read(), verbatim=verbatim)
    except (OSError, ValueError) as error:
        raise Error(f"can't read {name}: {getattr(error, 'strerror', None) or error}") from None


def decode_source(name: str, data: bytes, *, verbatim: bool = False) -> Source:
    """Bytes that aren't UTF-8, as in a Latin-1 comment, are kept as they are.

    Unless `verbatim`, long resources go straight to binary, and never take up memory or time as text.
    """
    if data.startswith(_BYTECODE_MAGIC):
        raise Error(
            f"{name} is MLIR bytecode, but Tilery reads text; convert it with `mlir-opt {name} -o text.mlir`"
        )
    encoding = json.detect_encoding(data)  # it needs only that the text starts in ASCII, as MLIR does
    is_utf8 = encoding.startswith("utf-8")
    blobs: dict[str, bytes] = {}
    if is_utf8 and not verbatim:
        data, blobs = _without_blobs(data)
    try:
        source = text_source(name, data.decode(encoding, "surrogateescape" if is_utf8 else "strict"))
    except UnicodeDecodeError as error:
        damage = f"is damaged at byte {error.start}: {error.reason}"
        raise Error(f"{name} starts as {encoding} text, but {damage}") from None
    return SourceWithBlobs(name, source.text, blobs) if blobs else source


def _without_blobs(data: bytes) -> tuple[bytes, dict[str, bytes]]:
    """A damaged blob stays in the text, for the parser to report."""
    view = memoryview(data)
    kept = 0  # where the bytes start that are not yet in `pieces`
    blobs: dict[str, bytes] = {}
    pieces: list[bytes | memoryview] = []
    position = data.find(_RESOURCE_SECTION)
    while position >= 0 and (match := _BLOB_START.search(data, position)):
        start = match.end()
        position = data.find(b'"', start)
        try:
            blob = binascii.a2b_hex(view[start:position])
        except binascii.Error:
            continue
        if position >= 0:
            stand_in = f"... (blob {len(blobs)}, {len(blob)} bytes)"
            blobs[f'"0x{stand_in}"'] = blob
            pieces += (view[kept:start], stand_in.encode())
            kept = position
    if not blobs:
        return data, {}
    return b"".join([*pieces, view[kept:]]), blobs


def text_source(name: str, text: str) -> Source:
    """The text without a byte-order mark, and with plain line ends."""
    text = text.removeprefix("\ufeff")
    return Source(name, text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text)
