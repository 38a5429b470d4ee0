"""The graph that a front end builds. No IR exists until a function is finished."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from tilery.affine import Expr, const
from tilery.frontends.tensors.dtypes import DType, Number
from tilery.frontends.tensors.sizes import Shape
from tilery.ir import Error, Location, Value

Subscripts: TypeAlias = tuple[Expr, ...]
"""One for each dimension of a tensor, in terms of the loops of whatever reads it."""


class Scope:
    """The nodes of a function's body or of a region's, in the order in which they were made."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.measured: list[Array] = []  # those that a size is taken from


_scope: ContextVar[Scope] = ContextVar("the scope that is being built")
_location: ContextVar[Location | None] = ContextVar("the place of new nodes", default=None)


def current_scope() -> Scope:
    scope = _scope.get(None)
    if scope is None:
        raise Error("a traced value was used after the tracing of its function had ended")
    return scope


@contextmanager
def building(scope: Scope) -> Iterator[Scope]:
    token = _scope.set(scope)
    try:
        yield scope
    finally:
        _scope.reset(token)


@contextmanager
def located(location: Location | None) -> Iterator[None]:
    """Faults and reports of what is built meanwhile name this place."""
    token = _location.set(location)
    try:
        yield
    finally:
        _location.reset(token)


class Array:
    """One result of a node. `Tensor` adds the operators."""

    __slots__ = ("dtype", "node", "shape")

    def __init__(self, node: Node, shape: Sequence[Any], dtype: DType) -> None:
        self.node, self.dtype = node, dtype
        self.shape: Shape = tuple(shape)
        node.results.append(self)

    @property
    def rank(self) -> int:
        return len(self.shape)

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


@dataclass(eq=False)
class Node:
    def __post_init__(self) -> None:
        self.results: list[Array] = []
        self.scope, self.location = current_scope(), _location.get()
        self.scope.nodes.append(self)


@dataclass(eq=False)
class Parameter(Node):
    """Its results are given from outside: arguments of a function or of a region."""


@dataclass(eq=False)
class Literal(Node):
    number: Number


@dataclass(eq=False)
class Iota(Node):
    """The positions along its one dimension, as int64."""


@dataclass(eq=False)
class View(Node):
    """The source's elements at these subscripts, whose loops are the result's dimensions."""

    source: Array
    subscripts: Subscripts

    def source_subscripts(self, own: Subscripts) -> Subscripts:
        return tuple(each.replace(own) for each in self.subscripts)


@dataclass(eq=False)
class Pointwise(Node):
    """`compute(rewriter, *values)` gets an element of each operand, which broadcast, and then each table."""

    operation: str
    operands: Sequence[Array]
    compute: Callable[..., Value]
    tables: Sequence[Array] = ()
    destination: Array | None = None  # what it is to overwrite, if it is stored

    def operand_subscripts(self, operand: Array, own: Subscripts) -> Subscripts:
        skipped = len(own) - operand.rank
        aligned = zip(operand.shape, self.results[0].shape[skipped:], own[skipped:])
        return tuple(const(0) if size == 1 and whole != 1 else each for size, whole, each in aligned)


@dataclass
class ScalarFunction:
    """Pointwise nodes of rank 0, from which the body of an op is made. `captured` come from outside."""

    parameters: Sequence[Array]
    scope: Scope
    results: Sequence[Array]
    captured: Sequence[Array]


@dataclass(eq=False)
class Reduction(Node):
    """Runs `combine(*totals, *terms)` at each point of the loops. Its results have the `kept` ones."""

    loops: Shape
    terms: Sequence[tuple[Array, Subscripts]]
    kept: Sequence[int]
    starts: Sequence[Array]
    combine: ScalarFunction


@dataclass(eq=False)
class Opaque(Node):
    """`build(emitter)` writes any IR, from operands that are whole. A result of rank 0 may be a scalar."""

    operation: str
    operands: Sequence[Array]
    build: Callable[..., Sequence[Value]]
    regions: Sequence[Region] = ()
    has_effects: bool = False
    details: dict[str, Any] = field(default_factory=dict)  # for primitives that look at their producers


@dataclass
class Region:
    parameters: Sequence[Array]
    scope: Scope
    results: Sequence[Array]
