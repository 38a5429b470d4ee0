"""From text to a verified module."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from tilery.dialects.builtin import Module
from tilery.ir import Source, verify
from tilery.syntax import Parser


@contextmanager
def collector_paused() -> Iterator[None]:
    """IR is one big cycle, which the garbage collector would scan again and again while it grows."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def read_module(source: Source | str, *, allow_unregistered: bool = False) -> Module:
    if isinstance(source, str):
        source = Source("<string>", source)
    with collector_paused():
        module = Parser(source, allow_unregistered=allow_unregistered).module()
        verify(module)
    assert isinstance(module, Module)
    return module
