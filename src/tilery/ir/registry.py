"""Which dialects and ops exist. A dialect's module is imported when it is first mentioned."""

from __future__ import annotations

from importlib import import_module
from typing import Any, NamedTuple


class Dialect(NamedTuple):
    ops: str | None  # the module that declares the ops
    rules: str | None  # the module with their folds and canonical forms


DIALECTS: dict[str, Dialect] = {}
OPS: dict[str, Any] = {}


def register_dialect(name: str, ops: str | None = None, rules: str | None = None) -> None:
    DIALECTS[name] = Dialect(ops, rules)


def load_dialect(name: str) -> bool:
    """Imports the dialect, and says whether there is one of that name."""
    dialect = DIALECTS.get(name)
    if dialect is not None and dialect.ops is not None:
        import_module(dialect.ops)
    return dialect is not None


def load_rules(name: str) -> None:
    dialect = DIALECTS.get(name)
    if dialect is not None and dialect.rules is not None:
        import_module(dialect.rules)
