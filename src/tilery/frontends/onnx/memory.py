"""What has been worked out about the tensors of the model that is being imported."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from tilery.frontends import tensors as t
from tilery.frontends.tensors.nodes import current_scope

_tables: ContextVar[defaultdict[object, dict[Any, Any]]] = ContextVar("what is known of the model")


@contextmanager
def remembering() -> Iterator[None]:
    token = _tables.set(defaultdict(dict))
    try:
        yield
    finally:
        _tables.reset(token)


def table_of(subject: str) -> dict[Any, Any]:
    return _tables.get()[subject]


def local_table_of(subject: str) -> dict[Any, Any]:
    """For values that can't be used outside the loop or the branch that is being built."""
    return _tables.get()[subject, current_scope()]


class Origin(NamedTuple):
    """The node that made a tensor."""

    operator: str
    inputs: list[Any]
    attributes: dict[str, Any]


def origin_of(x: t.Tensor, operator: str) -> Origin | None:
    origin: Origin | None = table_of("origins").get(x)
    return origin if origin and origin.operator == operator else None
