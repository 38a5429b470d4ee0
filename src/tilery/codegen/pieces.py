"""Cuts a unit's LLVM text into modules that can be compiled at the same time, and then linked."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

_LEAST_LENGTH = 1 << 18  # characters: LLVM needs longer for these than a process needs to start
_MOST_PIECES = 8  # each takes a process, with its memory

_FUNCTION = re.compile(
    r"^define (?:internal )?i32 @(\w+)\(ptr noalias nocapture %ctx, .*\n(?:[^}\n].*\n)*}$", re.M
)
_PARALLEL_BODY = re.compile(r"@tilery_parallel\(ptr %ctx, ptr @(\w+)")
_SYMBOL = re.compile(r"@(\w+)")


def cut_into_pieces(llvm: str, most: int) -> list[str]:
    """The bodies of parallel loops are shared out. They are called by address, so no inlining is lost."""
    bodies = dict.fromkeys(_PARALLEL_BODY.findall(llvm))
    count = min(most, _MOST_PIECES, len(llvm) // _LEAST_LENGTH, len(bodies) + 1)
    if count <= 1:
        return [llvm]
    functions = {match[1]: match[0] for match in _FUNCTION.finditer(llvm)}
    entries = [name for name, text in functions.items() if not text.startswith("define internal")]
    groups = [_with_callees(roots, functions, bodies) for roots in (entries, *([name] for name in bodies))]
    pieces: list[dict[str, str]] = [{} for _ in range(count)]
    for group in sorted(groups, key=_length, reverse=True):
        min(pieces, key=_length).update(group)
    common = _FUNCTION.sub("", llvm)
    return [_module(common, piece, bodies) for piece in pieces]


def _length(functions: Mapping[str, str]) -> int:
    return sum(map(len, functions.values()))


def _with_callees(
    roots: Iterable[str], functions: Mapping[str, str], bodies: Mapping[str, None]
) -> dict[str, str]:
    found, pending = {}, list(roots)
    while pending:
        if (name := pending.pop()) not in found:
            found[name] = functions[name]
            pending += (
                each for each in _SYMBOL.findall(found[name]) if each in functions and each not in bodies
            )
    return found


def _module(common: str, functions: Mapping[str, str], bodies: Mapping[str, None]) -> str:
    declared = (f"declare i32 @{name}(ptr, ptr, i64, i64)" for name in bodies if name not in functions)
    defined = (
        text.replace("internal ", "", 1) if name in bodies else text for name, text in functions.items()
    )
    return "\n".join([common, *declared, *defined]) + "\n"
