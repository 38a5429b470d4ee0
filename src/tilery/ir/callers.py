"""Places in the user's Python, for the ops that it builds."""

from __future__ import annotations

import linecache
import sys
from itertools import islice
from types import FrameType

from tilery.ir.diagnostics import Location, Source


def _is_within(frame: FrameType, package: str) -> bool:
    module = frame.f_globals.get("__name__", "")
    return f"{module}.".startswith((f"{package}.", "contextlib."))


def location_outside(package: str) -> Location:
    """Of the innermost call from any other package."""
    frame, method = sys._getframe(1), ""
    while frame.f_back is not None and _is_within(frame, package):
        frame, method = frame.f_back, frame.f_code.co_name
    name, number = frame.f_code.co_filename, frame.f_lineno
    line = linecache.getline(name, number, frame.f_globals).rstrip("\n")
    _, last_line, _, end = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    # In a chain, every call starts where the chain does, so look for the method's name from the call's end.
    call = line.encode()[:end].decode(errors="ignore") if last_line == number else line
    dot = call.rfind(f".{method}(")
    return Location(Source(name, line, number), dot + 1 if dot >= 0 else len(line) - len(line.lstrip()))
