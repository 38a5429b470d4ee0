"""Reads MLIR text from files, in whichever encoding an editor or a shell left it."""

from __future__ import annotations

import binascii
import codecs
import os
import re
import sys

from tilery.ir import Error, Source

_BYTECODE_MAGIC = b"ML\xefR"
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16's, which it starts with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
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
    encoding = _wide_encoding(data)
    data, blobs = (data, {}) if encoding or verbatim else _without_blobs(data)
    try:
        source = text_source(
            name, data.decode(encoding) if encoding else data.decode("utf-8", "surrogateescape")
        )
    except UnicodeDecodeError as error:
        raise Error(f"{name} starts as {encoding} text, but is damaged at byte {error.start}") from None
    return SourceWithBlobs(name, source.text, blobs) if blobs else source


def _without_blobs(data: bytes) -> tuple[bytes, dict[str, bytes]]:
    """A damaged blob stays in the text, for the parser to report."""
    view, kept, blobs = memoryview(data), 0, dict[str, bytes]()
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
    return b"".join([*pieces, view[kept:]]) if blobs else data, blobs


def text_source(name: str, text: str) -> Source:
    """The text without a byte-order mark, and with plain line ends."""
    text = text.removeprefix("\ufeff")
    return Source(name, text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text)


def _wide_encoding(data: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    zeros = [byte == 0 for byte in data[:4]]  # MLIR starts in ASCII
    return "utf-16-le" if zeros == [False, True] * 2 else "utf-16-be" if zeros == [True, False] * 2 else None
