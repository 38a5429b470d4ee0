"""From text to a verified module."""

from __future__ import annotations

import re
from contextlib import AbstractContextManager

from tilery.dialects.builtin import Module
from tilery.ir import Error, Operation, Source, lookup_op, verify
from tilery.support.borrowing import collector_off
from tilery.syntax import Parser, limits

_PAYLOAD_OP_NAME = re.compile(r'"((?:arith|bufferization|linalg|math|memref|scf|std|tensor|vector)\.[\w.]+)"')


def collector_paused() -> AbstractContextManager[None]:
    """IR is one big cycle, which the garbage collector would scan again and again while it grows."""
    return collector_off


@limits.deep_nesting
def read_module(source: Source | str, *, allow_unregistered: bool = False) -> Module:
    if isinstance(source, str):
        source = Source("<string>", source)
    with collector_paused():
        module = _read_as_current(source, allow_unregistered) or _read_as_older(source, allow_unregistered)
    assert isinstance(module, Module)
    return module


def _names_unknown_ops(text: str) -> bool:
    """Whether there is a schedule, and a string that names an op which its dialect doesn't have."""
    if "transform." not in text and "pdl." not in text:
        return False
    quoted = dict.fromkeys(_PAYLOAD_OP_NAME.findall(text))
    return any(lookup_op(name) is None for name in quoted)


def _read_as_current(source: Source, allow_unregistered: bool) -> Operation | None:
    """None if the text is faulty or old. A schedule can be old in nothing but the names that it matches."""
    if _names_unknown_ops(source.text):
        return None
    try:
        module = Parser(source, allow_unregistered=allow_unregistered).module()
        verify(module)
    except Error:
        return None
    return module


def _read_as_older(source: Source, allow_unregistered: bool) -> Operation:
    """It reads today's syntax too, and gives the same errors for it."""
    from tilery.dialects.older_spellings import OlderParser, upgrade

    module = OlderParser(source, allow_unregistered=allow_unregistered).module()
    upgrade(module)
    verify(module)
    return module
