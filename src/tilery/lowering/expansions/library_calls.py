"""Turns structured ops on memrefs into calls of external functions, under the names that MLIR gives them."""

from __future__ import annotations

from tilery.dialects import func, linalg, memref
from tilery.ir import (
    DYNAMIC,
    UNIT,
    FunctionType,
    MemRefType,
    Trait,
    Type,
    VectorType,
    lookup_symbol,
    types_of,
)
from tilery.rewrite import Rewriter


def _mangled(type: Type) -> str:
    if isinstance(type, MemRefType):
        sizes = "".join(f"{'s' if size == DYNAMIC else size}x" for size in type.shape)
        space = "" if type.memory_space is None else f"as{getattr(type.memory_space, 'value', '')}"
        return f"view{sizes}{_mangled(type.element)}{space}"
    if isinstance(type, VectorType):
        return f"vector{'x'.join(map(str, type.shape))}{_mangled(type.element)}"
    return str(type)


def _callee_of(op: linalg.StructuredOp) -> str:
    if not isinstance(op, linalg.Generic):
        return "_".join([op.name.replace(".", "_"), *map(_mangled, types_of(op.operands))])
    if op.library_call is None:
        raise op.error("failed to legalize: it has no library_call that names its function")
    return op.library_call


def to_library_call(rewriter: Rewriter, op: linalg.StructuredOp) -> None:
    if not op.on_buffers:
        raise op.error("failed to legalize: only an op on memrefs can become a call, so bufferize it first")
    if not all(memref.STRIDED.accepts(value.type) for value in op.operands if linalg.is_array(value)):
        raise op.error("failed to legalize: a library takes only memrefs that have strides")
    name = _callee_of(op)
    arguments = [
        memref.cast(rewriter, value, memref.with_dynamic_layout(value.type))
        if linalg.is_array(value)
        else value
        for value in op.operands
    ]
    type, callee = FunctionType(types_of(arguments), ()), lookup_symbol(op, name)
    if callee is None:
        table = next(outer for outer in op.ancestors() if outer.traits & Trait.SYMBOL_TABLE)
        body = table.regions[0].block
        declaration = func.Func(name, type, "private", attrs={"llvm.emit_c_interface": UNIT})
        rewriter.before(body.terminator).insert(declaration)
    elif not isinstance(callee, func.Func) or callee.function_type is not type:
        raise op.error(f"failed to legalize: the module has a @{name} already, which is no function {type}")
    rewriter.replace(op, func.Call(name, arguments, outputs=()))
