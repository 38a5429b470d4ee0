"""The partial conversions. They leave alone each op whose operands or results can be errors."""

from __future__ import annotations

from collections.abc import Sequence

from tilery import ir
from tilery.dialects import arith, bufferization, cf, memref, scf, shape, tensor
from tilery.ir import I64, INDEX, Block, Operation, Value
from tilery.lowering.shape import extents
from tilery.rewrite import IN_PLACE, Patterns, Rewriter, apply_patterns
from tilery.rewrite.rules import fold


def _error_free_ops(root: Operation) -> list[Operation]:
    ops = (op for op in root.walk() if op.dialect == "shape")
    return [op for op in ops if not any(shape.can_be_error(v.type) for v in (*op.operands, *op.results))]


def _replace(op: Operation, values: Sequence[Value], rw: Rewriter) -> None:
    rw.replace(op, [extents.cast(rw, value, result.type) for value, result in zip(values, op.results)])


def convert_shape_to_scf(root: Operation, rewriter: Rewriter | None = None) -> None:
    """Turns shape.reduce, shape.shape_eq and the shape_of an unranked tensor into scf.for loops."""
    for op in _error_free_ops(root):
        rw = (rewriter or Rewriter()).before(op)
        if isinstance(op, shape.Reduce):
            _replace(op, extents.reduction_loop(rw, op), rw)
        elif isinstance(op, shape.ShapeEq):
            _replace(op, [extents.all_equal(rw, op.shapes)], rw)
        elif isinstance(op, shape.ShapeOf) and isinstance(op.arg.type, ir.UnrankedTensorType):
            _replace(op, [_shape_through_memory(rw, op.arg)], rw)


def _shape_through_memory(rw: Rewriter, value: Value) -> Value:
    rank = rw.value(tensor.Rank(value))
    memory = rw.value(memref.Alloca([rank], result=ir.MemRefType((ir.DYNAMIC,), I64)))
    loop = scf.For.build(rw, 0, rank, 1)
    inside, index = rw.at_start(loop.body.block), loop.induction_var
    extent = inside.value(arith.IndexCast(inside.value(tensor.Dim(value, index)), result=I64))
    inside.insert(memref.Store(extent, memory, [index]))
    integers = rw.value(bufferization.ToTensor(memory, result=ir.TensorType((ir.DYNAMIC,), I64)))
    return rw.value(arith.IndexCast(integers, result=shape.extent_tensor()))


def convert_shape_to_std(root: Operation, rewriter: Rewriter | None = None) -> None:
    """Turns the ops on extent tensors and indices into arith, scf and tensor ops. It adds no checks."""
    rewriter = rewriter or Rewriter()
    for op in root.walk():
        if op.dialect == "shape" and op.results and not shape.can_be_error(op.results[0].type):
            _fold(op, rewriter)
    # A get_extent looks at the shape_of that it reads, so it goes first.
    for op in sorted(_error_free_ops(root), key=lambda op: not isinstance(op, shape.GetExtent)):
        rw = rewriter.before(op)
        if (values := _standard_form(rw, op)) is not None:
            _replace(op, values, rw)
    for size in root.walk(shape.ConstSize):
        if size.is_unused:
            rewriter.replace(size, arith.constant(rewriter.before(size), size.value))


def _fold(op: Operation, rewriter: Rewriter) -> None:
    while (values := fold(op)) is IN_PLACE:
        rewriter.modified(op)
    if isinstance(values, list):
        rewriter.replace(op, rewriter.before(op).placed(values))


def _cast_always(rw: Rewriter, value: Value, type: ir.Type) -> Value:
    return rw.value(tensor.Cast(value, result=type))


def _extent(rw: Rewriter, value: Value | None, known: Value, index: Value) -> Value:
    """Extent `index` of the shape `known`, read from the tensor that has that shape where there is one."""
    if value is not None and ir.is_tensor(value.type) and (value.type.rank or not value.type.has_rank):
        return rw.value(tensor.Dim(value, index))
    return extents.at(rw, known, index)


def _shape_of(rw: Rewriter, value: Value, type: ir.Type | None) -> Value:
    computed = extents.shape_of(rw, value)
    return _cast_always(rw, computed, type or computed.type) if value.type.has_rank else computed


def _standard_form(rw: Rewriter, op: Operation) -> Sequence[Value] | None:
    match op:
        case shape.Add() | shape.Mul():
            return [rw.value((arith.AddI if isinstance(op, shape.Add) else arith.MulI)(op.lhs, op.rhs))]
        case shape.Any() | shape.ToExtentTensor():
            fits = op.operands and ir.compatible_shapes(op.operands[0].type.shape, op.result.type.shape)
            return op.operands[:1] if fits else None
        case shape.Broadcast():
            return [extents.broadcast(rw, op.shapes)]
        case shape.ConstShape():
            elements = [rw.value(arith.Constant(extent)) for extent in op.shape.elements()]
            return [_cast_always(rw, extents.from_elements(rw, elements), op.result.type)]
        case shape.Dim():
            return [_extent(rw, op.value, _shape_of(rw, op.value, None), op.index)]
        case shape.GetExtent():
            producer = op.shape.defined_by(shape.ShapeOf)
            return [_extent(rw, producer.arg if producer else None, op.shape, op.dim)]
        case shape.Predicate():
            return [extents.PREDICATES[type(op)](rw, op.shapes)]
        case shape.Rank():
            return [extents.rank_of(rw, op.shape)]
        case shape.Reduce():
            return extents.reduction_loop(rw, op)
        case shape.ShapeConstraint():
            return [rw.value(shape.CstrRequire(extents.PREDICATES[op.predicate](rw, op.shapes), op.failure))]
        case shape.ShapeOf():
            return [_shape_of(rw, op.arg, op.result.type)]
        case shape.SplitAt():
            return extents.split_at(rw, op.operand, op.index)
    return None


def lower_shape_to_shape(root: Operation, rewriter: Rewriter | None = None) -> None:
    """Writes shape.num_elements as a shape.reduce."""
    for op in root.walk(shape.NumElements):
        rw, type = (rewriter or Rewriter()).before(op), op.result.type
        one = rw.value(shape.ConstSize(1)) if type is shape.SIZE else arith.constant(rw, 1)
        body = Block([INDEX, shape.SIZE if op.shape.type is shape.SHAPE else INDEX, type])
        product = body.insert(shape.Mul(*body.args[1:], result=type))
        body.insert(shape.Yield(product.results))
        rw.replace(op, shape.Reduce(op.shape, [one], body, outputs=[type]))


_ASSERTING, _REMOVING = Patterns(), Patterns()


@_ASSERTING.on(shape.ShapeConstraint)
def _require_the_predicate(op: shape.ShapeConstraint, rewriter: Rewriter) -> None:
    rewriter.replace(op, shape.CstrRequire(rewriter.value(op.predicate(op.shapes)), op.failure))


@_ASSERTING.on(shape.CstrRequire)
def _assert(op: shape.CstrRequire, rewriter: Rewriter) -> None:
    rewriter.insert(cf.Assert(op.pred, op.msg))
    _take_for_granted(op, rewriter)


@_REMOVING.on(shape.ShapeConstraint)
def _take_for_granted(op: shape.Constraint, rewriter: Rewriter) -> None:
    rewriter.replace(op, shape.ConstWitness(True))


def convert_shape_constraints(root: Operation, rewriter: Rewriter | None = None) -> None:
    """Turns each constraint into a cf.assert and a witness that holds."""
    apply_patterns(root, [_ASSERTING], rewriter)


def remove_shape_constraints(root: Operation, rewriter: Rewriter | None = None) -> None:
    """Takes cstr_broadcastable and cstr_eq to hold, without checking."""
    apply_patterns(root, [_REMOVING], rewriter)
