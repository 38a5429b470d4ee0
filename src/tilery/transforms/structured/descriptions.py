"""One line for an op, by which a saved schedule knows it again.

Saved schedules hold these lines, so their form must stay. They leave out what has no bearing on a plan, or
depends on the options: names, locations, the values of constants, and run-time checks.
"""

from __future__ import annotations

import re

from tilery.dialects import linalg
from tilery.ir import DYNAMIC, INDEX, MemRefType, Operation, Trait, Type, Value
from tilery.ir.layouts import strided_layout

_SIZES = re.compile(r"(?<=<)(?:(?:\d+|\?)x)+| strides \[[^\]]*\]")
_UNSAFE_IN_AN_OPTION = re.compile(r"[^\w.!<>]", re.ASCII)


def describe(op: linalg.StructuredOp | linalg.Relayout) -> str:
    """`linalg.dot(tensor<8xf32>[d0], tensor<8xf32>[d0] -> tensor<f32>[]) {addf, mulf}`."""
    if isinstance(op, linalg.Relayout):
        source, result = (_type_text(value.type) for value in op.operands[:2])
        return (
            f"{op.name}({source} -> {result}) {{tiled {list(op.tile_of_dim)}, outer {list(op.outer_order)}}}"
        )
    operands = [
        _type_text(value.type)
        + (f"[{', '.join(map(str, indexing.results))}]" if linalg.is_array(value) else "")
        for value, indexing in zip(op.operands, op.indexing_maps)
    ]
    inputs, outputs = ", ".join(operands[: len(op.inputs)]), ", ".join(operands[len(op.inputs) :])
    work = ", ".join(sorted({_plain(each.name.partition(".")[2]) for each in _work(op)}))
    return f"{op.name}({inputs} -> {outputs})" + (f" {{{work}}}" if work else "")


def without_sizes(description: str) -> str:
    return _SIZES.sub("", description)


def _type_text(type: Type) -> str:
    element = _plain(str(type.element))
    if type.element is type:
        return element
    sizes = "".join(f"{_size_text(size)}x" for size in type.shape)
    text = f"{str(type).partition('<')[0]}<{sizes}{element}>"
    if isinstance(type, MemRefType) and type.layout is not None and (layout := strided_layout(type)):
        text += f" strides [{', '.join(map(_size_text, layout.strides))}]"
    return text


def _size_text(size: int) -> str:
    return "?" if size == DYNAMIC else str(size)


def _plain(name: str) -> str:
    return _UNSAFE_IN_AN_OPTION.sub("_", name)


def _work(op: linalg.StructuredOp) -> list[Operation]:
    """The ops of the body that lead to its results, but for constants and the indices that tiling shifts."""
    body = op.body.block
    needed: set[Value] = set(body.terminator.operands)
    work = []
    for each in reversed(body.without_terminator()):
        if needed.isdisjoint(each.results):
            continue
        needed.update(each.operands)
        if not each.has(Trait.CONSTANT) and any(result.type is not INDEX for result in each.results):
            work.append(each)
    return work
