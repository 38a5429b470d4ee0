"""Values of any type in memory: how they cross loop iterations, branches, calls and threads.

LLVM turns the cells that stay inside one function back into registers.
"""

from __future__ import annotations

from collections.abc import Sequence

from tilery.arrays.dtypes import POINTER
from tilery.codegen import buffers, lanes, offsets
from tilery.codegen.buffers import TABLE_BYTES, Buffer, Unranked, load_word, store_word
from tilery.codegen.lanes import Unsupported
from tilery.codegen.offsets import ZERO, Offset
from tilery.codegen.vectors.recipe import Vec
from tilery.codegen.vectors.storage import evaluated
from tilery.codegen.vectors.window import Window, address
from tilery.codegen.writer import Code
from tilery.ir import DYNAMIC, I8, I64, FunctionType, MemRefType, Type, VectorType, is_memref

Held = str | Vec | Buffer | Unranked
"""What stands for a value during code generation. A scalar is an LLVM operand."""

_WIDEST_LANE = 8192  # bits: the most that a window reads at a time

# The words of a memref's cell. After the offset come its sizes and strides, or else its rank and its table.
_BLOCK, _BASE, _OFFSET = 0, 1, 2
_SIZES = _RANK = 3
_TABLE = 4


def check_type(type: Type) -> None:
    if isinstance(type, VectorType) and type.scalable:
        raise Unsupported(f"scalable vectors, such as {type}, can't be compiled")
    if isinstance(type, VectorType) and type.element.bits > _WIDEST_LANE:
        raise Unsupported(f"a vector's lanes can have at most {_WIDEST_LANE} bits, unlike those of {type}")


def _is_pointer(type: Type) -> bool:
    return type is POINTER or isinstance(type, FunctionType)


def size_of(type: Type) -> int:
    check_type(type)
    if is_memref(type):
        return 8 * (_SIZES + 2 * type.rank) if type.has_rank else 8 * _TABLE + TABLE_BYTES
    return 8 if _is_pointer(type) else buffers.element_bytes(type)


def word(code: Code, pointer: str, index: int) -> str:
    return address(code, pointer, I64, Offset(index))


def store(code: Code, type: Type, value: Held, cell: str) -> None:
    if isinstance(value, Vec):
        Window.dense(code, cell, value.element, value.shape).write(code, value)
    elif isinstance(value, str) and _is_pointer(type):
        code.do(f"store ptr {value}, ptr {cell}")
    elif isinstance(value, str):
        lanes.store(code, type, 1, value, cell)
    elif isinstance(value, Buffer) and value.is_packed:
        raise Unsupported(f"a {type} that is cast from scalars can't be passed on; cast it where it is used")
    else:
        code.do(f"store ptr {value.block}, ptr {cell}")
        code.do(f"store ptr {value.base}, ptr {word(code, cell, _BASE)}")
        fields = (value.rank,) if isinstance(value, Unranked) else (*value.sizes, *value.strides)
        for i, field in enumerate((value.offset, *fields), _OFFSET):
            store_word(code, field, word(code, cell, i))
        if isinstance(value, Unranked):
            buffers.move_bytes(code, word(code, cell, _TABLE), value.table, Offset(TABLE_BYTES))


def load(code: Code, type: Type, cell: str) -> Held:
    """The value outlasts any later store to the cell."""
    if isinstance(type, VectorType):
        return evaluated(code, Window.dense(code, cell, type.element, type.shape).read())
    if _is_pointer(type):
        return code.emit(f"load ptr, ptr {cell}")
    if not is_memref(type):
        return lanes.load(code, type, 1, cell)
    block, base = (code.emit(f"load ptr, ptr {word(code, cell, i)}") for i in (_BLOCK, _BASE))

    def field(index: int, static: int = DYNAMIC) -> Offset:
        return load_word(code, word(code, cell, index)) if static == DYNAMIC else Offset(static)

    if not isinstance(type, MemRefType):
        table = code.scratch(TABLE_BYTES)
        buffers.move_bytes(code, table, word(code, cell, _TABLE), Offset(TABLE_BYTES))
        return Unranked(type.element, block, base, field(_OFFSET), field(_RANK), table)
    layout = buffers.layout_of(type)
    sizes = tuple(field(_SIZES + i, size) for i, size in enumerate(type.shape))
    if type.layout is None:
        return Buffer(type.element, block, base, ZERO, sizes, offsets.row_major(code, sizes))
    strides = tuple(field(_SIZES + type.rank + i, stride) for i, stride in enumerate(layout.strides))
    return Buffer(type.element, block, base, field(_OFFSET, layout.offset), sizes, strides)


class Record:
    """Cells for a list of types, one after another: in new scratch memory, or at `pointer`."""

    def __init__(self, code: Code, types: Sequence[Type], pointer: str | None = None) -> None:
        self.code, self.types, self.starts = code, types, [0]
        for type in types:
            self.starts.append(self.starts[-1] + -(-size_of(type) // 8) * 8)
        self.pointer = pointer or (code.scratch(self.starts[-1]) if types else "null")

    def _cell(self, index: int) -> str:
        return address(self.code, self.pointer, I8, Offset(self.starts[index]))

    def store(self, values: Sequence[Held], first: int = 0) -> None:
        for index, value in enumerate(values, first):
            store(self.code, self.types[index], value, self._cell(index))

    def load(self, first: int = 0, stop: int | None = None) -> list[Held]:
        return [load(self.code, self.types[i], self._cell(i)) for i in range(len(self.types))[first:stop]]
