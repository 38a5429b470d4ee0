"""Calls of functions, and printing."""

from __future__ import annotations

from tilery.arrays.printing import vector_print_style
from tilery.arrays.utilities import utility_for
from tilery.codegen import abi, cells, polls
from tilery.codegen.cells import Held, Record
from tilery.codegen.externals import call_python
from tilery.codegen.function import Function, emits
from tilery.codegen.host_calls import VECTOR_PRINT
from tilery.codegen.lanes import Unsupported
from tilery.codegen.writer import THREAD_BUFFERS
from tilery.dialects import func, vector
from tilery.ir import types_of

_STACK_RESERVE = 256 * 1024 + THREAD_BUFFERS  # more than one frame takes, with a parallel loop's on top


@emits(func.Constant)
def emit_function_value(f: Function, op: func.Constant) -> Held:
    return f"@{_symbol(f, op.function)}"


def _symbol(f: Function, function: func.Func) -> str:
    is_undefined = function.is_external and not f.symbols.is_in_library(function)
    if is_undefined and utility_for(function.sym_name, function.function_type) is None:
        raise Unsupported(f"the external function @{function.sym_name} has no definition")
    return f.symbols.function_symbol(function)


@emits(func.Call)
def emit_call(f: Function, op: func.Call) -> list[Held]:
    return _call(f, f"@{_symbol(f, op.function)}", op)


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
    call_python(f, VECTOR_PRINT, types_of(op.operands), f.all(op.operands), vector_print_style(op))
