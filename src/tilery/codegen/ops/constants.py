"""Constants and globals. Large ones stay out of the LLVM text, and are reached through a table."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.arrays.constants import to_array
from tilery.arrays.memory import PHYSICAL_MEMORY
from tilery.codegen import abi, buffers, cells, lanes, offsets
from tilery.codegen.cells import Held
from tilery.codegen.function import Function, emits
from tilery.codegen.lanes import Unsupported
from tilery.codegen.offsets import Offset, Point
from tilery.codegen.vectors.recipe import CONTIGUOUS, Vec, uniform
from tilery.codegen.vectors.window import Window
from tilery.codegen.writer import Code
from tilery.dialects import arith, index, memref, ub
from tilery.ir import (
    Attribute,
    DenseElements,
    Op,
    Operation,
    Type,
    TypedAttr,
    VectorType,
    is_memref,
    row_major_strides,
    scalar_of,
)

_MOST_INLINE_ELEMENTS = 1024


def constant_pointer(f: Function, owner: Operation | Attribute, type: Type, value: Attribute | None) -> str:
    """The address of the owner's elements, which are zeros unless `value` gives them."""

    def data() -> Any:
        size = buffers.element_bytes(type.element)
        if size * type.num_elements > PHYSICAL_MEMORY:
            raise Unsupported(f"a {type} is larger than this machine's memory")
        if not isinstance(value, TypedAttr):
            return np.zeros(size * type.num_elements, np.uint8)
        array = to_array(value)
        if array.dtype.hasobject:
            return b"".join((number % 256**size).to_bytes(size, "little") for number in array.flat)
        return array

    position = f.symbols.constant_index(owner, data)
    if isinstance(owner, Operation) and not (isinstance(owner, memref.Global) and owner.constant):
        f.code.unit.variables.add(position)
    return table_entry(f.code, position)


def table_entry(code: Code, position: int) -> str:
    table = code.pure(f"load ptr, ptr {cells.word(code, '%ctx', abi.CONSTANTS_OFFSET // 8)}")
    return code.pure(f"load ptr, ptr {cells.word(code, table, position)}")


def _filled(type: Type, scalar: str) -> Held:
    return uniform(type.shape, type.element, scalar) if isinstance(type, VectorType) else scalar


@emits(arith.Constant, index.Constant, index.BoolConstant)
def emit_constant(f: Function, op: Op) -> Held:
    value, type = op.constant_value(), op.result.type
    if (scalar := scalar_of(value)) is not None:
        return _filled(type, lanes.literal(scalar))

    def in_memory(code: Code) -> Vec:
        pointer = constant_pointer(f, value, type, value)
        return Window.dense(code, pointer, type.element, type.shape).read(private=True)

    if not isinstance(value, DenseElements) or type.num_elements > _MOST_INLINE_ELEMENTS:
        return in_memory(f.code)
    literals = list(map(lanes.literal, value.elements()))
    strides = row_major_strides(type.shape)

    def compute(code: Code, at: Point, axis: int, count: int) -> str:
        first = offsets.dot(code, at, list(map(Offset, strides))).static
        if first is None:
            return in_memory(code).fetch(code, at, axis, count)
        return lanes.pack(code, type.element, [literals[first + i * strides[axis]] for i in range(count)])

    return Vec(type.shape, type.element, [CONTIGUOUS] * type.rank, compute, is_view=True)


@emits(ub.Poison)
def emit_poison(f: Function, op: ub.Poison) -> Held:
    """Zero is one of the values that poison may take, and it is safe to branch on."""
    type = op.result.type
    if is_memref(type):
        return cells.load(f.code, type, f.code.scratch(cells.size_of(type)))
    return _filled(type, lanes.constant(0, type.element))


@emits(index.SizeOf)
def emit_index_width(f: Function, op: Op) -> Held:
    return "64"


@emits(memref.GetGlobal)
def emit_global(f: Function, op: memref.GetGlobal) -> Held:
    type, definition = op.result.type, op.definition
    initial = definition.initial_value
    if initial is None:
        raise Unsupported(f"the external global @{definition.sym_name} has no definition")
    pointer = constant_pointer(f, definition, type, initial)
    return buffers.of_static_type(f.code, type, "null", pointer)
