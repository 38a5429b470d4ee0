"""Passes, by the flags that name them. Every module here is found and imported when one is looked up."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from tilery.ir import Operation
from tilery.support import extensions
from tilery.support.catalog import Catalog

F = TypeVar("F", bound=Callable[..., Any])


class Option(NamedTuple):
    keyword: str  # of the pass's function
    type: str  # bool, int, float or str
    is_list: bool
    default: object


class Pass(NamedTuple):
    name: str
    function: Callable[..., object]
    options: dict[str, Option]  # by their names on the command line

    @property
    def summary(self) -> str:
        return (self.function.__doc__ or "").partition("\n")[0]

    @property
    def takes_context(self) -> bool:
        return self.function.__code__.co_argcount == 2


class Context:
    """What the passes of one pipeline share."""

    def __init__(self) -> None:
        self.libraries: list[Operation] = []


PASSES: Catalog[str, Pass] = Catalog(__name__)


def register_pass(name: str) -> Callable[[F], F]:
    """Registers `run(root, *, an_option: int = 0)`, or `run(root, context, *, ...)`.

    An option is a bool, int, float or str, or a tuple of one of them, and may be None by default.
    """

    def register(function: F) -> F:
        options = {}
        for keyword, default in (function.__kwdefaults__ or {}).items():
            annotation = str(function.__annotations__[keyword])
            type = re.search(r"\b(bool|int|float|str)\b", annotation)
            assert type is not None, f"the option {keyword} of {name} has the unknown type {annotation}"
            options[keyword.replace("_", "-")] = Option(keyword, type[0], "[" in annotation, default)
        extensions.note_pass(name)
        PASSES.add(name, Pass(name, function, options))
        return function

    return register
