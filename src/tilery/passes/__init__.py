"""Passes, by the flags that name them. Every module here is found and imported when one is looked up."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from tilery.support import extensions
from tilery.support.catalog import Catalog

F = TypeVar("F", bound=Callable[..., Any])

Count = int  # as the type of an option: 0 or more
Size = int  # 1 or more
_LEAST = {"Count": 0, "Size": 1}


class Option(NamedTuple):
    keyword: str  # of the pass's function
    type: str  # bool, int, float or str
    is_list: bool
    default: object
    choices: tuple[str, ...] = ()  # all that a str may be
    least: int | None = None  # of an int


class Pass(NamedTuple):
    name: str
    function: Callable[..., object]
    options: dict[str, Option]  # by their names on the command line
    is_stage: bool  # whether a module records that it has been through the pass

    @property
    def summary(self) -> str:
        return (self.function.__doc__ or "").partition("\n")[0]

    @property
    def takes_context(self) -> bool:
        return self.function.__code__.co_argcount == 2


PASSES: Catalog[str, Pass] = Catalog(
    __name__,
    # These have passes too, which need the layers above this one.
    "tilery.schedule.passes",
    "tilery.driver.scheduling",
    "tilery.driver.pipeline",
    "tilery.frontends.tosa.passes",
)


def register_pass(name: str) -> Callable[[F], F]:
    """Registers `run(root, *, an_option: int = 0)`, or `run(root, context, *, ...)`.

    An option is a bool, int, float or str, or a tuple of one of them, and may be None by default. `Count`,
    `Size` and `Literal["a", "b"]` narrow those types.
    """
    return _registering(name, is_stage=False)


def register_stage(name: str) -> Callable[[F], F]:
    """Registers a pass of the default pipeline that must run just once, and in its turn."""
    return _registering(name, is_stage=True)


def _registering(name: str, *, is_stage: bool) -> Callable[[F], F]:
    def register(function: F) -> F:
        options = {
            keyword.replace("_", "-"): _option(keyword, str(function.__annotations__[keyword]), default)
            for keyword, default in (function.__kwdefaults__ or {}).items()
        }
        extensions.note_pass(name)
        PASSES.add(name, Pass(name, function, options, is_stage))
        return function

    return register


def _option(keyword: str, annotation: str, default: object) -> Option:
    if choices := re.findall(r"'([\w-]+)'", annotation) if "Literal[" in annotation else ():
        return Option(keyword, "str", annotation.startswith("tuple"), default, tuple(choices))
    type = re.search(r"\b(bool|int|float|str|Count|Size)\b", annotation)
    assert type is not None, f"the option {keyword} has the unknown type {annotation}"
    least = _LEAST.get(type[0])
    return Option(keyword, type[0] if least is None else "int", "[" in annotation, default, least=least)
