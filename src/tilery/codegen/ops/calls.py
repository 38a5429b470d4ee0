"""Calls: to the module's functions, and to Python for printing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from tilery.arrays import printing
from tilery.codegen import abi, buffers, cells, polls
from tilery.codegen.buffers import Buffer, Unranked
from tilery.codegen.cells import Held, Record
from tilery.codegen.function import Function, emits
from tilery.codegen.lanes import Unsupported
from tilery.codegen.printouts import Printout
from tilery.dialects import func, vector
from tilery.ir import UnrankedMemRefType, Value, is_memref, types_of

_STACK_RESERVE = 256 * 1024  # more than one frame takes


@emits(func.Constant)
def emit_function_value(f: Function, op: func.Constant) -> Held:
    return f"@{_symbol(f, op.function)}"


def _symbol(f: Function, function: func.Func) -> str:
    if function.is_external:
        raise Unsupported(f"the external function @{function.sym_name} has no definition")
    return f.symbols.function_symbol(function)


@emits(func.Call)
def emit_call(f: Function, op: func.Call) -> list[Held]:
    function = op.function
    if function.is_external and printing.is_helper(op.callee, function.function_type):
        _print(f, printing.HELPERS[op.callee], op.arguments)
        return []
    return _call(f, f"@{_symbol(f, function)}", op)


@emits(func.CallIndirect)
def emit_indirect_call(f: Function, op: func.CallIndirect) -> list[Held]:
    return _call(f, f.scalar(op.callee), op)


def _call(f: Function, callee: str, op: func.Call | func.CallIndirect) -> list[Held]:
    code, arguments = f.code, op.arguments
    if steps := f.symbols.work.charge_for(op):
        polls.charge(code, steps)
    limit = code.emit(f"load ptr, ptr {cells.word(code, '%ctx', abi.STACK_LIMIT_OFFSET // 8)}")
    top = code.emit(code.call("ptr", "llvm.stacksave.p0"))
    room = code.emit(f"getelementptr i8, ptr {top}, i64 -{_STACK_RESERVE}")
    fault = "calls are nested too deeply for this thread's stack: is the recursion endless?"
    code.require(code.emit(f"icmp ugt ptr {room}, {limit}"), fault)
    frame = Record(code, [*types_of(arguments), *types_of(op.results)])
    frame.store(f.all(arguments))
    attributes = " noinline" if isinstance(op, func.Call) and op.function.no_inline else ""
    polls.call_with_fuel(code, f"call i32 {callee}(ptr %ctx, ptr {frame.pointer}){attributes}")
    return frame.load(len(arguments))


@emits(vector.Print)
def emit_print(f: Function, op: vector.Print) -> None:
    text = partial(printing.vector_print_text, op)
    _print(f, text if op.operands else partial(text, None), op.operands)


def _print(f: Function, text: Callable[..., str], operands: Sequence[Value]) -> None:
    """Hands Python at most one value, as an unranked memref."""
    code, data = f.code, "null"
    printout = Printout(text)
    for operand in operands:
        type, held = operand.type, f[operand]
        if not isinstance(held, Buffer | Unranked):
            spilled = Record(code, [type])
            spilled.store([held])
            held = buffers.of_static_type(code, type, "null", spilled.pointer)
        record = Record(code, [UnrankedMemRefType(type.element)])
        record.store([buffers.unranked(code, held)])
        data, printout = record.pointer, Printout(text, type.element, is_memref(type))
    code.propagate(f"call i32 @tilery_host(ptr %ctx, i32 {f.symbols.add_printout(printout)}, ptr {data})")
