"""Folds and canonical forms of the shape dialect. An op that would give an error is left for run time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

from tilery import ir
from tilery.dialects import arith, func, shape, tensor
from tilery.dialects.regions import take_branch
from tilery.dialects.scf.canonical.branches import drop_unused_results
from tilery.ir import INDEX, TRUE, Attribute, IntegerAttr, Operation, Type, Value, constant_int
from tilery.ir.symbols import symbol_references
from tilery.rewrite import IN_PLACE, Folded, Rewriter, canonicalizes, folds, materializes
from tilery.syntax import limits


@materializes("shape")
def build_constant(attribute: Attribute, type: Type) -> Operation | None:
    if isinstance(attribute, ir.DenseElements):
        return shape.ConstShape(attribute, result=type) if type in (shape.SHAPE, attribute.type) else None
    if type is shape.WITNESS:
        return shape.ConstWitness(attribute)
    return shape.ConstSize(attribute) if type is shape.SIZE else None


def _known(value: Value) -> Any:
    """A constant size as an int, or a constant shape as a list."""
    constant = value.constant
    if isinstance(constant, ir.DenseElements) and constant.type.num_elements <= limits.RANK:
        return [extent.value for extent in constant.elements()]
    return constant.value if isinstance(constant, IntegerAttr) else None


def _attribute(result: Any) -> Attribute:
    if isinstance(result, list):
        return shape.extents_attribute(result)
    return IntegerAttr(result, ir.I1 if isinstance(result, bool) else INDEX)


def _broadcast(*shapes: list[int]) -> list[int] | None:
    columns = [set(column) - {1} for column in zip_longest(*map(reversed, shapes), fillvalue=1)]
    return None if any(len(c) > 1 for c in columns) else [min(c, default=1) for c in reversed(columns)]


def _all_equal(*shapes: list[int]) -> bool:
    return all(each == shapes[0] for each in shapes)


_FUNCTIONS: dict[type, Callable[..., Any]] = {
    **dict.fromkeys((shape.IndexToSize, shape.SizeToIndex, shape.ToExtentTensor), lambda source: source),
    shape.Add: lambda a, b: a + b,
    shape.Mul: lambda a, b: a * b,
    shape.Div: lambda a, b: a // b if b else None,
    shape.Broadcast: _broadcast,
    shape.Concat: lambda a, b: a + b,
    shape.FromExtents: lambda *extents: list(extents),
    shape.GetExtent: lambda extents, i: extents[i] if 0 <= i < len(extents) else None,
    shape.NumElements: math.prod,
    shape.Rank: len,
    shape.SplitAt: lambda extents, i: (extents[:i], extents[i:]) if abs(i) <= len(extents) else None,
    shape.ShapeEq: _all_equal,
    shape.IsBroadcastable: lambda *shapes: _broadcast(*shapes) is not None,
    shape.CstrEq: lambda *shapes: _all_equal(*shapes) or None,
    shape.CstrRequire: lambda holds: bool(holds) or None,
}


@folds(*_FUNCTIONS)
def compute(op: Operation) -> Folded:
    operands = [_known(operand) for operand in op.operands]
    result = None if None in operands else _FUNCTIONS[type(op)](*operands)
    return (
        None if result is None else list(map(_attribute, result if isinstance(result, tuple) else [result]))
    )


def _converts(source: Type, target: Type) -> bool:
    """Whether the source is an extent tensor that `_as_type` can give the target type."""
    return source.element is INDEX and (
        target is shape.SHAPE or ir.compatible_shapes(source.shape, target.shape)
    )


def _as_type(rewriter: Rewriter, value: Value, type: Type) -> Value:
    """A shape that is no error, in another type."""
    if value.type is type:
        return value
    if type is shape.SHAPE:
        return rewriter.value(shape.FromExtentTensor(value))
    return rewriter.value(tensor.Cast(value, result=type))


def _constant_shape(rewriter: Rewriter, extents: Sequence[int], type: Type) -> Value:
    exact = type if type is shape.SHAPE else shape.extent_tensor(len(extents))
    return _as_type(
        rewriter, rewriter.value(shape.ConstShape(shape.extents_attribute(extents), result=exact)), type
    )


def _is_never_error(value: Value) -> bool:
    producer = value.op
    if not shape.can_be_error(value.type) or value.constant is not None:
        return True
    if isinstance(producer, shape.Computation) and not producer.regions:
        return not producer.failure and not any(shape.can_be_error(v.type) for v in producer.operands)
    function = value.owner
    if not isinstance(function, func.Func) or value.block is not function.body.block:
        return False
    name = ir.SymbolRef((function.sym_name,))  # only another function can pass an error in
    return not any(name in symbol_references(op) for op in (function.parent_op or function).walk())


@folds(shape.Add)
def add_nothing(op: shape.Add) -> Folded:
    return op.lhs if constant_int(op.rhs) == 0 else None


@folds(shape.Extremum)
def choose_between_equals(op: shape.Extremum) -> Folded:
    return op.lhs if op.lhs is op.rhs else None


@folds(shape.Any)
def prefer_a_constant(op: shape.Any) -> Folded:
    constant = next(filter(None, (value.constant for value in op.inputs)), None)
    return constant if constant and all(map(_is_never_error, op.inputs)) else None


@folds(shape.Broadcast, shape.SizeToIndex, shape.ToExtentTensor)
def pass_a_lone_operand_on(op: Operation) -> Folded:
    return op.operands[0] if len(op.operands) == 1 else None


@folds(shape.SizeToIndex)
def skip_a_size(op: shape.SizeToIndex) -> Folded:
    inner = op.source.defined_by(shape.IndexToSize)
    return inner.source if inner else None


@folds(shape.IndexToSize)
def skip_an_index(op: shape.IndexToSize) -> Folded:
    inner = op.source.defined_by(shape.SizeToIndex)
    return inner.source if inner and _is_never_error(inner.source) else None


@folds(shape.Dim)
def read_a_static_extent(op: shape.Dim) -> Folded:
    sizes, i = op.value.type.shape, constant_int(op.index)
    is_static = i is not None and 0 <= i < len(sizes) and sizes[i] != ir.DYNAMIC
    return _attribute(sizes[i]) if is_static and i is not None else None


def _static_extents(value: Value) -> list[int] | None:
    """The extents, of which some may be DYNAMIC, if the rank is known."""
    producer = value.defined_by(shape.ShapeOf)
    if producer and isinstance(producer.arg.type, ir.ShapedType) and producer.arg.type.has_rank:
        return list(producer.arg.type.shape)
    return _known(value)  # type: ignore[no-any-return]


def _always_broadcast(shapes: Sequence[Value]) -> bool:
    known = {value: _static_extents(value) for value in shapes}
    others = [value for value, extents in known.items() if extents != []]
    if len(others) <= 1:
        return all(map(_is_never_error, others))
    if None in known.values():
        return False
    for column in zip_longest(*(reversed(extents or ()) for extents in known.values()), fillvalue=1):
        if len(set(column) - {1}) > 1 or column.count(ir.DYNAMIC) > 1:
            return False
    return True


@folds(shape.CstrBroadcastable, shape.IsBroadcastable)
def know_that_shapes_broadcast(op: Operation) -> Folded:
    return TRUE if _always_broadcast(op.operands) else None


@canonicalizes(shape.CstrEq, shape.ShapeEq)
def know_that_a_shape_equals_itself(op: Operation, rewriter: Rewriter) -> None:
    if len(set(op.operands)) == 1:
        rewriter.replace(op, build_constant(TRUE, op.result.type) or arith.Constant(TRUE))


@canonicalizes(shape.Broadcast, shape.CstrBroadcastable, shape.IsBroadcastable)
def simplify_the_broadcast_shapes(op: Operation, rewriter: Rewriter) -> None:
    """Looks through casts that hide a rank, and drops repeated and empty shapes."""

    def uncast(value: Value) -> Value:
        cast = value.defined_by(tensor.Cast)
        return cast.source if cast and not value.type.is_static and cast.source.type.has_rank else value

    distinct = list(dict.fromkeys(map(uncast, op.operands)))
    kept = [value for value in distinct if value.type.shape != (0,) and _known(value) != []] or distinct[:1]
    if kept != list(op.operands) and len(kept) >= (2 if isinstance(op, shape.CstrBroadcastable) else 1):
        op.set_operands(kept)
        rewriter.modified(op)


@canonicalizes(shape.Broadcast)
def convert_a_lone_shape(op: shape.Broadcast, rewriter: Rewriter) -> None:
    if len(op.shapes) == 1 and _converts(op.shapes[0].type, op.result.type):
        rewriter.replace(op, _as_type(rewriter, op.shapes[0], op.result.type))


@canonicalizes(shape.Broadcast)
def merge_constant_shapes(op: shape.Broadcast, rewriter: Rewriter) -> None:
    constants = [value for value in op.shapes if _known(value) is not None]
    merged = _broadcast(*map(_known, constants))
    if len(constants) > 1 and merged is not None:
        others = [value for value in op.shapes if value not in constants]
        op.shapes = [*others, _constant_shape(rewriter, merged, shape.extent_tensor(len(merged)))]
        rewriter.modified(op)


@canonicalizes(shape.Broadcast)
def state_the_broadcast_rank(op: shape.Broadcast, rewriter: Rewriter) -> None:
    if not op.result.type.is_static and all(value.type.is_static for value in op.shapes):
        exact = shape.extent_tensor(max((value.type.shape[0] for value in op.shapes), default=0))
        rewriter.replace(op, _as_type(rewriter, rewriter.value(op.copy_with(result=exact)), op.result.type))


@canonicalizes(shape.Rank)
def read_the_rank_from_the_type(op: shape.Rank, rewriter: Rewriter) -> None:
    if (extents := _static_extents(op.shape)) is not None:
        rank = IntegerAttr(len(extents), INDEX)
        rewriter.replace(op, build_constant(rank, op.result.type) or arith.Constant(rank))


@canonicalizes(shape.ShapeOf)
def know_the_shape(op: shape.ShapeOf, rewriter: Rewriter) -> None:
    source, type = op.arg.type, op.result.type
    if isinstance(source, ir.ShapedType) and source.is_static:
        rewriter.replace(op, _constant_shape(rewriter, source.shape, type))
    elif (reshape := op.arg.defined_by(tensor.Reshape)) and _converts(reshape.shape.type, type):
        rewriter.replace(op, _as_type(rewriter, reshape.shape, type))


@canonicalizes(tensor.Cast)
def give_the_shape_in_the_cast_type(op: tensor.Cast, rewriter: Rewriter) -> None:
    producer, type = op.source.defined_by(shape.ShapeOf), op.result.type
    if producer and producer.arg.type.has_rank and type.shape == (producer.arg.type.rank,):
        rewriter.replace(op, producer.copy_with(result=type))


@canonicalizes(tensor.Extract, shape.GetExtent)
def ask_the_tensor_for_its_extent(op: Operation, rewriter: Rewriter) -> None:
    producer = op.operands[0].defined_by(shape.ShapeOf)
    if producer and op.result.type is INDEX and isinstance(producer.arg.type, ir.TensorType):
        i, rank = constant_int(op.operands[1]), producer.arg.type.rank
        if (0 <= i < rank) if i is not None else (rank and isinstance(op, tensor.Extract)):
            rewriter.replace(op, tensor.Dim(producer.arg, op.operands[1]))


@folds(shape.AssumingAll)
def simplify_the_witnesses(op: shape.AssumingAll) -> Folded:
    """Flattens nested conjunctions, and drops witnesses that repeat or always hold."""
    flat: list[ir.Value] = []
    for witness in op.inputs:
        flat += witness.op.inputs if isinstance(witness.op, shape.AssumingAll) else [witness]
    kept = [witness for witness in dict.fromkeys(flat) if witness.constant is not TRUE]
    if any(witness.constant is ir.FALSE for witness in kept):
        return ir.FALSE
    if len(kept) <= 1:
        return kept[0] if kept else TRUE
    if kept == list(op.inputs):
        return None
    op.set_operands(kept)
    return IN_PLACE


@canonicalizes(shape.Assuming)
def inline_what_is_known_to_hold(op: shape.Assuming, rewriter: Rewriter) -> None:
    if op.witness.constant is TRUE:
        take_branch(rewriter, op, op.body)


canonicalizes(shape.Assuming)(drop_unused_results)
