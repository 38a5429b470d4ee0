"""Replaces a structured op by a call of a function that the user supplies."""

from __future__ import annotations

from tilery.dialects import bufferization, func, linalg, memref
from tilery.ir import (
    DYNAMIC,
    UNIT,
    FunctionType,
    MemRefType,
    Operation,
    Region,
    StridedLayout,
    Trait,
    Type,
    Value,
    captured_values,
    is_memref,
    is_tensor,
    strided_layout,
)
from tilery.ir.symbols import symbol_in
from tilery.rewrite import Rewriter


def replace_with_call(rewriter: Rewriter, op: linalg.StructuredOp, name: str) -> func.Call:
    """The function gets the op's inputs and outputs, as memrefs, and must update the outputs as the op would.

    Unless the module has it, it is declared as a C function that takes any sizes and strides.
    """
    table = next((outer for outer in op.ancestors() if outer.traits & Trait.SYMBOL_TABLE), None)
    if table is None:
        raise op.refusal("the op is in no module that could declare the function")
    if op.uses_index or any(v.op is None or not v.op.traits & Trait.CONSTANT for v in captured_values(op)):
        raise op.refusal(
            "the op's body uses its indices or values from outside, which the function wouldn't get"
        )
    callee = symbol_in(table, name)
    if callee is None:
        callee = _declare(
            rewriter, table, name, FunctionType(tuple(_general(v.type) for v in op.operands), ())
        )
    else:
        _check_callee(op, callee, name)
    assert isinstance(callee, func.Func)
    here = rewriter.before(op)
    inputs = callee.function_type.inputs
    buffers = [
        _as_buffer(here, value, type, is_output=position in op.init_positions)
        if is_tensor(value.type)
        else value
        for position, (value, type) in enumerate(zip(op.operands, inputs))
    ]
    passed = [
        memref.cast(here, value, type) if is_memref(type) else value for value, type in zip(buffers, inputs)
    ]
    call = here.insert(func.Call(name, passed, outputs=[]))
    results = [
        here.value(
            bufferization.ToTensor(buffers[position], restrict=True, writable=True, result=result.type)
        )
        for position, result in zip(op.init_positions, op.results)
    ]
    rewriter.replace(op, results)
    return call


def _general(type: Type) -> Type:
    if not (is_tensor(type) or is_memref(type)):
        return type
    return MemRefType((DYNAMIC,) * type.rank, type.element, _any_layout(type.rank))


def _any_layout(rank: int) -> StridedLayout:
    return StridedLayout((DYNAMIC,) * rank, DYNAMIC)


def _declare(rewriter: Rewriter, table: Operation, name: str, type: FunctionType) -> func.Func:
    function = func.Func(sym_name=name, function_type=type, sym_visibility="private", body=Region())
    function.attrs["llvm.emit_c_interface"] = UNIT
    return rewriter.at_start(table.regions[0].block).insert(function)


def _check_callee(op: linalg.StructuredOp, callee: Operation, name: str) -> None:
    if not isinstance(callee, func.Func):
        raise op.refusal(f"@{name} is not a function")
    type = callee.function_type
    if type.results or len(type.inputs) != len(op.operands):
        raise op.refusal(
            f"@{name} must take the op's {len(op.operands)} operands and return nothing, but is {type}"
        )
    for position, (value, wanted) in enumerate(zip(op.operands, type.inputs)):
        if not _always_fits(value.type, wanted):
            raise op.refusal(f"operand #{position} is a {value.type}, which may not fit @{name}'s {wanted}")


def _always_fits(given: Type, wanted: Type) -> bool:
    """A tensor is copied if its buffer has another layout."""
    if not (is_tensor(given) or is_memref(given)):
        return given is wanted
    if not isinstance(wanted, MemRefType) or (given.rank, given.element) != (wanted.rank, wanted.element):
        return False
    known, needed = list(given.shape), list(wanted.shape)
    for numbers, type in ((known, given), (needed, wanted)):
        layout = strided_layout(
            type if isinstance(type, MemRefType) else MemRefType(type.shape, type.element)
        )
        if layout is None:
            return False
        numbers += (layout.offset, *layout.strides)
    return all(need in (DYNAMIC, have) for have, need in zip(known, needed))


def _as_buffer(here: Rewriter, tensor: Value, wanted: Type, *, is_output: bool) -> Value:
    """Where any layout will do, a slice needs no copy."""
    type = MemRefType(tensor.type.shape, tensor.type.element)
    if getattr(wanted, "layout", None) is _any_layout(type.rank) and not is_output:
        type = MemRefType(type.shape, type.element, _any_layout(type.rank))
    return here.value(bufferization.ToBuffer(tensor, read_only=not is_output, result=type))
