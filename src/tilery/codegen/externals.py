"""The bodies of external functions: a call of C by MLIR's conventions, or of a runner utility in Python."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tilery.arrays.dtypes import POINTER, dtype_of, is_unsigned
from tilery.arrays.functions import written_type
from tilery.arrays.signature import MAX_UNRANKED_RANK
from tilery.codegen import abi, buffers, lanes
from tilery.codegen.buffers import Buffer, Unranked, load_word
from tilery.codegen.cells import Held, Record, word
from tilery.codegen.function import Function
from tilery.codegen.host_calls import HostCall, Passed
from tilery.codegen.lanes import Unsupported
from tilery.codegen.offsets import Offset, register
from tilery.codegen.vectors.recipe import Vec
from tilery.codegen.vectors.window import address
from tilery.codegen.writer import Code
from tilery.dialects import func
from tilery.ir import (
    BF16,
    I1,
    I64,
    Attribute,
    FunctionType,
    IntegerType,
    Type,
    UnrankedMemRefType,
    VectorType,
    is_memref,
    is_tensor,
)

_C_INTERFACE = "llvm.emit_c_interface"
_HEAD_WORDS = 3  # of a descriptor: the allocation, the base and the offset. The sizes and the strides follow.


def c_symbol(function: func.Func) -> str:
    return f"_mlir_ciface_{function.sym_name}" if _C_INTERFACE in function.attrs else function.sym_name


def call_python(
    f: Function, name: str, types: Sequence[Type], values: Sequence[Held], style: tuple[object, ...] = ()
) -> str:
    """Returns the address of the result's word."""
    code = f.code
    elements = [I64 if type is POINTER else type.element for type in types]
    record = Record(code, [I64, *map(UnrankedMemRefType, elements)])
    for position, (type, value) in enumerate(zip(types, values), 1):
        if not isinstance(value, Buffer | Unranked):
            spilled = Record(code, [type])
            spilled.store([value])
            value = buffers.of_static_type(code, I64 if type is POINTER else type, "null", spilled.pointer)
        record.store([buffers.unranked(code, value)], position)
    arguments = tuple(
        Passed(dtype_of(element).name, lanes.byte_size(element), is_unsigned(element), is_memref(type))
        for type, element in zip(types, elements)
    )
    site = f.symbols.add_host_call(HostCall(name, arguments, style))
    code.propagate(f"call i32 @tilery_host(ptr %ctx, i32 {site}, ptr {record.pointer})")
    return record.pointer


def call_c(code: Code, function: func.Func, callee: str, values: Sequence[Held]) -> list[Held]:
    """`callee` is the C function's address."""
    type, has_interface = function.function_type, _C_INTERFACE in function.attrs
    attributes: Sequence[Mapping[str, Attribute]] = function.arg_attrs or [{}] * len(values)
    arguments: list[str] = []
    for input, value, own in zip(type.inputs, values, attributes):
        if isinstance(value, Buffer | Unranked):
            arguments += _memref_arguments(code, value, has_interface)
        else:
            arguments.append(f"{_c_type(input)}{_extension(input, own)} {_to_c(code, input, value)}")
    results = list(map(_c_type, type.results))
    returns = f"{{{', '.join(results)}}}" if len(results) > 1 else "".join(results) or "void"
    if has_interface and returns.startswith("{"):
        place = code.scratch_for(returns)
        code.do(f"call void {callee}({', '.join([f'ptr {place}', *arguments])})")
        returned = code.emit(f"load {returns}, ptr {place}")
    elif results:
        returned = code.emit(f"call {returns} {callee}({', '.join(arguments)})")
    else:
        code.do(f"call void {callee}({', '.join(arguments)})")
        return []
    parts = [returned]
    if len(results) > 1:
        parts = [code.emit(f"extractvalue {returns} {returned}, {i}") for i in range(len(results))]
    lent = [value.base for value in values if isinstance(value, Buffer | Unranked)]
    held = [_from_c(code, result, part, lent) for result, part in zip(type.results, parts)]
    return [_own_copy(code, v) if is_tensor(t) else v for t, v in zip(written_type(function).results, held)]


def _c_type(type: Type) -> str:
    if type is POINTER:
        return "ptr"
    if is_memref(type):
        if not type.has_rank:
            return "{i64, ptr}"
        return "{ptr, ptr, i64" + (f", [{type.rank} x i64]" * 2 if type.rank else "") + "}"
    if isinstance(type, FunctionType) or (
        isinstance(type, VectorType) and (type.rank > 1 or type.element is I1)
    ):
        raise Unsupported(f"a {type} can't be passed to or from C")
    scalar = "bfloat" if type.element is BF16 else lanes.llvm_type(type.element)
    return f"<{type.num_elements} x {scalar}>" if isinstance(type, VectorType) else scalar


def _extension(type: Type, attributes: Mapping[str, Attribute]) -> str:
    """A C compiler may count on a narrow integer to fill 32 bits."""
    if not isinstance(type, IntegerType) or type.width >= 32:
        return ""
    return " zeroext" if type is I1 or is_unsigned(type) or "llvm.zeroext" in attributes else " signext"


def _to_c(code: Code, type: Type, value: str | Vec) -> str:
    if isinstance(value, str):
        return code.pure(f"bitcast i16 {value} to bfloat") if type is BF16 else value
    if lanes.container(type.element).bits != type.element.bits:
        raise Unsupported(f"a {type} can't be passed to C")
    record = Record(code, [type])
    record.store([value])
    return code.emit(f"load {_c_type(type)}, ptr {record.pointer}, align 1")


def _from_c(code: Code, type: Type, value: str, lent: Sequence[str]) -> Held:
    if is_memref(type):
        return _returned_memref(code, type, value, lent)
    if not isinstance(type, VectorType):
        return code.pure(f"bitcast bfloat {value} to i16") if type is BF16 else value
    if lanes.container(type.element).bits != type.element.bits:
        raise Unsupported(f"a {type} can't be returned from C")
    record = Record(code, [type])
    code.do(f"store {_c_type(type)} {value}, ptr {record.pointer}, align 1")
    return record.load()[0]


def _memref_arguments(code: Code, memref: Buffer | Unranked, has_interface: bool) -> list[str]:
    """C never frees an argument, so the base stands for the allocation too."""
    if isinstance(memref, Buffer) and memref.is_packed:
        raise Unsupported("a memref that is cast from scalars can't be passed to C")
    fields = [f"ptr {memref.base}", f"ptr {memref.base}", f"i64 {register(code, memref.offset)}"]
    if isinstance(memref, Buffer):
        fields += (f"i64 {register(code, each)}" for each in (*memref.sizes, *memref.strides))
    else:
        descriptor = _in_memory(code, fields, _HEAD_WORDS + 2 * MAX_UNRANKED_RANK)
        for is_stride, place in _lists(code, descriptor, memref.rank):
            buffers.move_bytes(
                code, place, memref.slot(code, Offset(0), stride=is_stride), memref.rank.times(8)
            )
        fields = [f"i64 {register(code, memref.rank)}", f"ptr {descriptor}"]
    return [f"ptr {_in_memory(code, fields, len(fields))}"] if has_interface else fields


def _in_memory(code: Code, fields: Sequence[str], words: int) -> str:
    pointer = code.scratch(8 * words)
    for index, field in enumerate(fields):
        code.do(f"store {field}, ptr {word(code, pointer, index)}")
    return pointer


def _lists(code: Code, descriptor: str, rank: Offset) -> list[tuple[bool, str]]:
    """The addresses of a descriptor's sizes and of its strides."""
    sizes = word(code, descriptor, _HEAD_WORDS)
    return [(False, sizes), (True, address(code, sizes, I64, rank))]


def _returned_memref(code: Code, type: Type, value: str, lent: Sequence[str]) -> Held:
    """Freeing it calls C's `free`, unless it is a view of an argument."""
    memref: Held
    if type.has_rank:  # a descriptor has the words of a cell
        cell = Record(code, [type])
        code.do(f"store {_c_type(type)} {value}, ptr {cell.pointer}")
        memref = cell.load()[0]
        assert isinstance(memref, Buffer)
    else:
        rank, descriptor = (code.emit(f"extractvalue {_c_type(type)} {value}, {i}") for i in range(2))
        fault = f"C has returned a memref of rank {{0}}; the limit is {MAX_UNRANKED_RANK}"
        code.require(code.emit(f"icmp ule i64 {rank}, {MAX_UNRANKED_RANK}"), fault, rank)
        block, base = (code.emit(f"load ptr, ptr {word(code, descriptor, i)}") for i in range(2))
        offset, table = load_word(code, word(code, descriptor, 2)), code.scratch(buffers.TABLE_BYTES)
        memref = Unranked(type.element, block, base, offset, Offset.of(rank), table)
        for is_stride, place in _lists(code, descriptor, memref.rank):
            buffers.move_bytes(
                code, memref.slot(code, Offset(0), stride=is_stride), place, memref.rank.times(8)
            )
        code.do(code.call("void", "free", ("ptr", descriptor)))  # by MLIR's convention, it is the caller's
    block = code.emit(f"getelementptr i8, ptr {memref.block}, i64 {abi.FROM_MALLOC}")
    for base in lent:
        block = code.select(code.emit(f"icmp eq ptr {memref.block}, {base}"), "ptr", "null", block)
    return memref._replace(block=block)


def _own_copy(code: Code, value: Held) -> Held:
    """A tensor may become a result, which must lie in a block of the runtime's."""
    assert isinstance(value, Buffer | Unranked)
    copy = buffers.duplicate(code, value)
    buffers.free(code, value)
    return copy
