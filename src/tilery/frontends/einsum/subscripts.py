"""Reads einsum's subscripts, and checks them against the operands' shapes."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Sequence
from string import ascii_letters
from typing import Any, NamedTuple

from tilery.ir import Error, plural

Term = tuple[int, ...]
"""An index for each axis. A letter is its character's code, and an ellipsis counts up to -1."""

_ELLIPSIS = "."
_NO_SUBSCRIPTS = (
    "einsum needs subscripts such as 'ij,jk->ik' first, or a list of numbers from 0 to 51 after each operand"
)


class BadEinsum(Error, ValueError):
    """Also a ValueError, which is what NumPy raises."""


class Equation(NamedTuple):
    inputs: tuple[Term, ...]
    output: Term
    sizes: dict[int, int]  # after broadcasting


def split_arguments(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and the operands, from either of NumPy's two spellings."""
    if arguments and isinstance(arguments[0], str):
        return arguments[0], arguments[1:]
    if len(arguments) < 2:
        raise BadEinsum(_NO_SUBSCRIPTS)
    inputs = ",".join(map(_letters, arguments[1::2]))
    if len(arguments) % 2:
        return f"{inputs}->{_letters(arguments[-1])}", arguments[:-1:2]
    return inputs, arguments[::2]


def _letters(labels: Any) -> str:
    """Capitals come first, as they do in an implicit output."""
    letters: dict[object, str] = dict([*enumerate(sorted(ascii_letters)), (..., "...")])
    try:
        return "".join(letters[each if each is ... else operator.index(each)] for each in labels)
    except (TypeError, KeyError):
        raise BadEinsum(_NO_SUBSCRIPTS) from None


def read_equation(subscripts: str, shapes: Sequence[tuple[int, ...]]) -> Equation:
    try:
        return _read(subscripts, shapes)
    except BadEinsum as error:
        raise BadEinsum(f"einsum({subscripts!r}): {error.message}") from None


def _read(subscripts: str, shapes: Sequence[tuple[int, ...]]) -> Equation:
    left, arrow, right = subscripts.partition("->")
    texts = list(map(_symbols, left.split(",")))
    if len(texts) != len(shapes):
        raise BadEinsum(f"the subscripts are for {plural(len(texts), 'operand')}, but it got {len(shapes)}")
    inputs = tuple(_input(text, shape, number) for number, (text, shape) in enumerate(zip(texts, shapes), 1))
    sizes = _sizes(inputs, shapes)
    broadcast = sum(index < 0 for index in sizes)
    if not arrow:
        counts = Counter("".join(texts).replace(_ELLIPSIS, ""))
        right = "..." + "".join(sorted(letter for letter, count in counts.items() if count == 1))
    return Equation(inputs, _output(_symbols(right), sizes, broadcast), sizes)


def _symbols(text: str) -> str:
    """Letters, and at most one `_ELLIPSIS`."""
    if "." in text.replace("...", "", 1):
        raise BadEinsum(f"a '.' must be part of the only '...' in its term, but there is '{text.strip()}'")
    symbols = text.replace("...", _ELLIPSIS).replace(" ", "")
    for symbol in symbols:
        if symbol not in ascii_letters + _ELLIPSIS:
            raise BadEinsum(f"expected a letter or '...', but got {symbol!r} in {text.strip()!r}")
    return symbols


def _term(symbols: str, broadcast: int) -> Term:
    before, ellipsis, after = symbols.partition(_ELLIPSIS)
    return (*map(ord, before), *range(-broadcast if ellipsis else 0, 0), *map(ord, after))


def _input(symbols: str, shape: tuple[int, ...], number: int) -> Term:
    term = _term(symbols, len(shape) - len(symbols) + 1)
    if len(term) != len(shape):
        written = symbols.replace(_ELLIPSIS, "...")
        named = plural(len(term), "dimension")
        raise BadEinsum(f"'{written}' names {named}, but operand {number} has the shape {shape}")
    return term


def _output(symbols: str, sizes: dict[int, int], broadcast: int) -> Term:
    if broadcast and _ELLIPSIS not in symbols:
        raise BadEinsum(f"the output needs a '...' for {plural(broadcast, 'dimension')} of the inputs")
    term = _term(symbols, broadcast)
    for index, count in Counter(term).items():
        if index not in sizes:
            raise BadEinsum(f"{_name(index)} is in the output, but in no input")
        if count > 1:
            raise BadEinsum(f"{_name(index)} is in the output more than once")
    return term


def _sizes(inputs: Sequence[Term], shapes: Sequence[tuple[int, ...]]) -> dict[int, int]:
    sizes: dict[int, int] = {}
    origins: dict[int, int] = {}
    for number, (term, shape) in enumerate(zip(inputs, shapes), 1):
        own: dict[int, int] = {}
        for index, size in zip(term, shape):
            if own.setdefault(index, size) != size:
                raise BadEinsum(f"{_name(index)} has the sizes {own[index]} and {size} in operand {number}")
            if sizes.get(index, 1) == 1:
                sizes[index], origins[index] = size, number
            elif size not in (1, sizes[index]):
                first = f"{sizes[index]} in operand {origins[index]}"
                raise BadEinsum(f"{_name(index)} has the size {first}, but {size} in operand {number}")
    return sizes


def _name(index: int) -> str:
    return f"dimension {index} of '...'" if index < 0 else f"'{chr(index)}'"
