"""ml_program globals become constants, or memref globals if they are mutable."""

from __future__ import annotations

from tilery import ir
from tilery.dialects import arith, bufferization, memref, ml_program, tensor
from tilery.ir import Operation, Value
from tilery.rewrite import Rewriter


def lower_ml_program(root: Operation, rewriter: Rewriter | None = None) -> None:
    """A global that nothing loads or stores stays as it is."""
    rewriter = rewriter or Rewriter()
    accesses = [(op, op.definition) for op in root.walk(ml_program.Access)]
    initial = {variable: variable.initial_value() for _, variable in accesses}
    for op, variable in accesses:
        if variable.is_mutable and ir.lookup_symbol(op, variable.sym_name) is not variable:
            raise op.refusal("a mutable global can be reached only from the module that defines it")
    for op, variable in accesses:
        before = rewriter.before(op)
        if not variable.is_mutable:
            constant = before.value(arith.Constant(initial[variable]))
            is_exact = constant.type is variable.type
            rewriter.replace(op, constant if is_exact else tensor.cast(before, constant, variable.type))
            continue
        buffer = before.value(memref.GetGlobal(variable.sym_name, result=_buffer_type(variable)))
        if isinstance(op, ml_program.GlobalStore):
            _store(before, op.value, buffer)
            rewriter.erase(op)
        else:
            rewriter.replace(op, _load(before, buffer, variable.type))
    for variable, value in initial.items():
        before = rewriter.before(variable)
        if variable.is_mutable:
            if isinstance(value, ir.IntegerAttr | ir.FloatAttr):
                value = ir.DenseElements.of([value], ir.TensorType((), variable.type))
            contents = ir.UNIT if value is None else value
            before.insert(memref.Global(variable.sym_name, "private", _buffer_type(variable), contents))
        rewriter.erase(variable)


def _buffer_type(variable: ml_program.Global) -> ir.Type:
    return ir.MemRefType(variable.type.shape, variable.type.element)


def _load(rewriter: Rewriter, buffer: Value, type: ir.Type) -> Value:
    """A copy, which later stores leave alone."""
    if not ir.is_tensor(type):
        return rewriter.value(memref.Load(buffer, []))
    view = rewriter.value(bufferization.ToTensor(buffer, restrict=True, result=type))
    return rewriter.value(bufferization.AllocTensor([], view, None))


def _store(rewriter: Rewriter, value: Value, buffer: Value) -> None:
    if ir.is_tensor(value.type):
        rewriter.insert(bufferization.MaterializeInDestination(value, buffer, writable=True))
    else:
        rewriter.insert(memref.Store(value, buffer, []))
