"""Reads MLIR text from files, in whichever encoding an editor or a shell left it."""

from __future__ import annotations

import codecs
import os
import sys

from tilery.ir import Error, Source

_BYTECODE_MAGIC = b"ML\xefR"
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16's, which it starts with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_source(path: str | os.PathLike[str]) -> Source:
    """The text of a file, or of standard input for the string "-"."""
    name = "<stdin>" if path == "-" else os.fspath(path)
    try:
        if path == "-":
            return decode_source(name, sys.stdin.buffer.read() if sys.stdin else b"")
        with open(path, "rb") as file:
            return decode_source(name, file.read())
    except (OSError, ValueError) as error:
        raise Error(f"can't read {name}: {getattr(error, 'strerror', None) or error}") from None


def decode_source(name: str, data: bytes) -> Source:
    """Bytes that aren't UTF-8, as in a Latin-1 comment, are kept as they are."""
    if data.startswith(_BYTECODE_MAGIC):
        raise Error(
            f"{name} is MLIR bytecode, but Tilery reads text; convert it with `mlir-opt {name} -o text.mlir`"
        )
    encoding = _wide_encoding(data)
    try:
        return text_source(
            name, data.decode(encoding) if encoding else data.decode("utf-8", "surrogateescape")
        )
    except UnicodeDecodeError as error:
        raise Error(f"{name} starts as {encoding} text, but is damaged at byte {error.start}") from None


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
