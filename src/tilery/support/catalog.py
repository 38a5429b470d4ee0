"""Tables that the modules of a package fill as they are imported."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from pkgutil import iter_modules
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Catalog(Generic[K, V]):
    """Imports the package's modules and then the others, but only until the wanted entry appears."""

    def __init__(self, package: str, *more_modules: str) -> None:
        self._package, self._more_modules = package, more_modules
        self._entries: dict[K, V] = {}

    def add(self, key: K, value: V) -> None:
        assert key not in self._entries, f"{key} is registered twice"
        self._entries[key] = value

    def get(self, key: K) -> V | None:
        modules = self._modules()
        while key not in self._entries and (module := next(modules, None)):
            import_module(module)
        return self._entries.get(key)

    def everything(self) -> dict[K, V]:
        for module in self._modules():
            import_module(module)
        return dict(self._entries)

    def _modules(self) -> Iterator[str]:
        for module in iter_modules(import_module(self._package).__path__):
            yield f"{self._package}.{module.name}"
        yield from self._more_modules
