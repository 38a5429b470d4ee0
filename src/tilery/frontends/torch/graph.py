"""An FX graph as plain data, which pickles and holds no fake tensors."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any, NamedTuple, TypeAlias

import torch

from tilery.frontends.tensors import max_size, min_size

_FOLDS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "mul": operator.mul,
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "min": min_size,
    "max": max_size,
}
_UNDECLARED_VIEWS = ("aten._unsafe_view", "aten.unsafe_split", "aten.unsafe_split_with_sizes")


@dataclass(frozen=True)
class Formula:
    """An integer that depends on sizes."""

    operation: str
    operands: tuple[Integer, ...]


@dataclass(frozen=True)
class ScalarInfo:
    kind: type  # int, float or bool; or object, for what only PyTorch can use
    is_size: bool = False


@dataclass(frozen=True)
class TensorInfo:
    """A size or a stride is None if no formula gives it."""

    dtype: Any
    shape: tuple[Integer | None, ...]
    strides: tuple[Integer | None, ...]
    order: tuple[int, ...]  # the dimensions from the outermost in memory to the innermost
    is_dense: bool  # whether its elements fill a block of memory, once each
    has_plain_strides: bool  # whether it is dense, and its sizes of 1 have the strides that `order` implies
    obstacle: str | None  # why compiled code can't hold it


@dataclass(eq=False)
class Value:
    info: TensorInfo | ScalarInfo


Integer: TypeAlias = int | Value | Formula


def substitute(item: Any, values: Mapping[Value, Any]) -> Any:
    """Replaces the values and formulas in an argument. Integers may be Python's or the builder's."""
    if isinstance(item, Value):
        return values[item]
    if isinstance(item, Formula):
        return reduce(_FOLDS[item.operation], [substitute(each, values) for each in item.operands])
    if isinstance(item, list | tuple):
        items = [substitute(each, values) for each in item]
        return items if isinstance(item, list) else tuple(items)
    if isinstance(item, dict):
        return {key: substitute(each, values) for key, each in item.items()}
    return item


def values_in(item: Any) -> Iterator[Value]:
    if isinstance(item, Value):
        yield item
    elif isinstance(item, Formula):
        yield from values_in(item.operands)
    elif isinstance(item, dict):
        yield from values_in(list(item.values()))
    elif isinstance(item, list | tuple):
        for each in item:
            yield from values_in(each)


class SourceLine(NamedTuple):
    path: str
    line: int


@dataclass(eq=False)
class Step:
    """One call. `results` is a value, or a list of values and None."""

    target: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    results: Any
    source: SourceLine | None = None

    @cached_property
    def name(self) -> str:
        is_op = isinstance(self.target, torch._ops.OpOverload)
        return str(self.target.overloadpacket) if is_op else str(self.target.__name__)

    @cached_property
    def operands(self) -> list[Value]:
        return list(dict.fromkeys(values_in((self.args, self.kwargs))))

    @cached_property
    def outputs(self) -> list[Value]:
        return list(values_in(self.results))

    @property
    def is_view(self) -> bool:
        return getattr(self.target, "is_view", False) or self.name in _UNDECLARED_VIEWS

    @property
    def is_update(self) -> bool:
        """Whether it is how AOTAutograd gives an input its new contents."""
        return self.target is torch.ops.aten.copy_.default

    @property
    def mutates(self) -> bool:
        return isinstance(self.target, torch._ops.OpOverload) and bool(self.target._schema.is_mutable)

    def __getstate__(self) -> dict[str, Any]:
        """PyTorch's operators don't pickle, so they go by name."""
        is_op = isinstance(self.target, torch._ops.OpOverload)
        return vars(self) | {"target": str(self.target) if is_op else self.target}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(self.target, str):
            self.target = operator.attrgetter(self.target)(torch.ops)


@dataclass
class Graph:
    inputs: list[Value]
    constants: dict[Value, Any] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)


def tensor_info(value: Value) -> TensorInfo:
    assert isinstance(value.info, TensorInfo)
    return value.info


def sizes_in(value: Value) -> list[Value]:
    """The integers in terms of which its shape is given."""
    return list(values_in(value.info.shape)) if isinstance(value.info, TensorInfo) else []


def spelled(item: Any, names: dict[Value, str]) -> str:
    """Text that is equal for equal structures. A value that `names` lacks is described, and added to it."""
    if isinstance(item, Value):
        if item in names:
            return names[item]
        names[item] = f"%{len(names)}"
        return f"{names[item]}:{spelled(list(vars(item.info).values()), names)}"
    if isinstance(item, Formula):
        return item.operation + spelled(item.operands, names)
    if isinstance(item, Step):
        return f"{item.target}{spelled([item.args, list(item.kwargs.items()), item.results], names)}"
    if isinstance(item, list | tuple):
        return f"[{','.join([spelled(each, names) for each in item])}]"
    return repr(item)
