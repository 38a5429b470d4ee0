"""Sequences and optional values. They exist only while a model is imported, so their lengths are constant."""

from __future__ import annotations

from tilery.frontends import tensors as t
from tilery.frontends.onnx.operands import numbers, scalar, sizes
from tilery.frontends.onnx.operators.shapes import pieces
from tilery.frontends.onnx.table import Subgraph, Value, lowers
from tilery.frontends.tensors import Tensor
from tilery.ir import Error

Tensors = tuple[Tensor, ...]


def _position(position: Tensor | None, length: int, last: int) -> int:
    at: int = last if position is None else numbers(position, "position")[0]
    if not -length <= at <= last or last < 0:
        raise Error(f"position {at} is out of bounds for a sequence of length {length}")
    return at + length if at < 0 else at


@lowers("SequenceConstruct", "SequenceEmpty")
def construct(*items: Tensor, dtype: int | None = None) -> Tensors:
    return items


@lowers("SequenceLength", takes=(tuple,))
def length(items: Tensors) -> Tensor:
    return scalar(len(items))


@lowers("SequenceAt", takes=(tuple,))
def item_at(items: Tensors, position: Tensor) -> Tensor:
    return items[_position(position, len(items), len(items) - 1)]


@lowers("SequenceInsert", takes=(tuple,))
def insert(items: Tensors, item: Tensor, position: Tensor | None = None) -> Tensors:
    at = _position(position, len(items), len(items))
    return (*items[:at], item, *items[at:])


@lowers("SequenceErase", takes=(tuple,))
def erase(items: Tensors, position: Tensor | None = None) -> Tensors:
    at = _position(position, len(items), len(items) - 1)
    return items[:at] + items[at + 1 :]


@lowers("SequenceMap", takes=(tuple,))
def mapped(items: Tensors, *others: Tensor | Tensors, body: Subgraph) -> list[Tensors]:
    columns = [(each,) * len(items) if isinstance(each, Tensor) else each for each in others]
    return list(zip(*(body(*arguments) for arguments in zip(items, *columns, strict=True))))


@lowers("ConcatFromSequence", takes=(tuple,))
def joined(items: Tensors, axis: int, new_axis: int) -> Tensor:
    return (t.stack if new_axis else t.concatenate)(items, axis)


@lowers("SplitToSequence")
def split(x: Tensor, split: Tensor | None = None, *, axis: int, keepdims: int) -> Tensors:
    if split is not None and split.rank:
        return tuple(pieces(x, axis, sizes(split)))
    if not isinstance(whole := x.shape[axis], int):
        raise Error("the axis that it splits into equal parts must have a fixed size")
    step = 1 if split is None else numbers(split, "length of a part")[0]
    parts = pieces(x, axis, [min(step, whole - start) for start in range(0, whole, step)])
    return tuple(parts if keepdims or split is not None else (t.squeeze(each, axis) for each in parts))


@lowers("Optional", takes=(tuple,))
def optional(value: Value = None, type: object = None) -> Value:
    return value


@lowers("OptionalHasElement", takes=(tuple,))
def has_element(value: Value = None) -> Tensor:
    return scalar(value is not None, t.BOOL)


@lowers("OptionalGetElement", takes=(tuple,))
def element(value: Value) -> Value:
    if value is None:
        raise Error("the optional value is empty")
    return value
