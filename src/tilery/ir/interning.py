"""The base of types and attributes: immutable, and built once for each value, so that `is` compares them."""

from __future__ import annotations

from collections.abc import Callable, MutableMapping
from typing import Any, ClassVar, dataclass_transform

Show = Callable[["Interned"], str]

_DEEPEST_RECURSION = 8  # each level passes through C, and so takes up the thread's stack, which may be small


@dataclass_transform(eq_default=False)
class _Interning(type):
    """Takes a class's annotations as its fields, like a dataclass but far quicker to import."""

    _fields: tuple[str, ...] = ()
    _instances: MutableMapping[tuple[Any, ...], Any]

    def __init__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any]) -> None:
        super().__init__(name, bases, namespace)
        own = [f for f, kind in cls.__annotations__.items() if not str(kind).startswith("ClassVar")]
        cls._fields = (*cls._fields, *(field for field in own if field not in cls._fields))
        cls._instances = namespace.get("_instances", {})

    def __call__(cls, *args: Any, **named: Any) -> Any:
        if not named:
            try:
                return cls._instances[args]
            except (KeyError, TypeError):
                pass
        self = super().__call__()
        for field, value in (*zip(cls._fields, args), *named.items()):
            setattr(self, field, tuple(value) if isinstance(value, list) else value)
        self.normalize()
        key = tuple(getattr(self, field) for field in cls._fields)
        self = cls._instances.setdefault(key, self)
        if not named and key[: len(args)] == args:
            cls._instances[args] = self
        return self


class Interned(metaclass=_Interning):
    _instances: ClassVar[MutableMapping[tuple[Any, ...], Any]]

    def normalize(self) -> None:
        """Rewrites the fields into the one form that equal values share."""

    def text(self, show: Show) -> str:
        """MLIR's spelling, with `show` spelling nested types and attributes."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.text(Spellings(lambda item, show: item.text(show)).__getitem__)


class Spellings(dict[Interned, str]):
    """Each item's text, made once by `spell`: through aliases, one part may occur millions of times."""

    def __init__(self, spell: Callable[[Interned, Show], str]) -> None:
        self._spell = spell
        self._depth = 0

    def __missing__(self, item: Interned) -> str:
        if self._depth >= _DEEPEST_RECURSION:
            self._spell_innermost_first(item)
            return self[item]
        self._depth += 1
        text = self[item] = self._spell(item, self.__getitem__)
        self._depth -= 1
        return text

    def _spell_innermost_first(self, root: Interned) -> None:
        pending = [root]
        while pending:
            item = pending.pop()
            if item in self:
                continue
            if unspelled := [part for part in _parts_of(item) if part not in self]:
                pending += [item, *reversed(unspelled)]
            else:
                self[item] = self._spell(item, self.__getitem__)


def _parts_of(item: Interned) -> list[Interned]:
    """The types and attributes that the item's text shows, in order."""
    parts: list[Interned] = []

    def note(part: Interned) -> str:
        parts.append(part)
        return ""

    item.text(note)
    return parts


class Attribute(Interned):
    """A compile-time value."""
