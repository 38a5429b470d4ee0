"""Casts that forget sizes move towards the consumers, and those that assert sizes towards the producers."""

from __future__ import annotations

from tilery.dialects import tensor
from tilery.dialects.shaped import Sized
from tilery.dialects.slices import static_size
from tilery.ir import DYNAMIC, DenseElements, Index, Type, Value, compatible_shapes, split_mixed
from tilery.rewrite import Folded, Rewriter, canonicalizes, folds


def before_forgetting(value: Value) -> Value:
    """The source of the cast that made the value, if that cast only forgot sizes; else the value."""
    cast = value.defined_by(tensor.Cast)
    if cast is None or not cast.is_speculatable() or not cast.source.type.has_rank:
        return value
    same_encoding = getattr(cast.source.type, "encoding", None) is getattr(value.type, "encoding", None)
    return cast.source if same_encoding else value


def _combined(first: Type, second: Type) -> Type | None:
    """The type with the sizes that either has; None if they disagree."""
    if not (first.has_rank and second.has_rank):
        return first if first.has_rank else second
    if not compatible_shapes(first.shape, second.shape):
        return None
    return first.with_shape(map(max, first.shape, second.shape))


@folds(tensor.Cast, tensor.Bitcast)
def cast_to_the_same_type(op: tensor.Cast | tensor.Bitcast) -> Folded:
    return op.source


@folds(tensor.Cast)
def cast_of_a_constant(op: tensor.Cast) -> Folded:
    constant, type = op.source.constant, op.result.type
    return (
        DenseElements(constant.data, type) if isinstance(constant, DenseElements) and type.is_static else None
    )


@canonicalizes(tensor.Cast, tensor.Bitcast)
def merge_casts(op: tensor.Cast | tensor.Bitcast, rewriter: Rewriter) -> None:
    """The type in the middle goes, unless it asserts a size that neither end has."""
    if first := op.source.defined_by(type(op)):
        ends = _combined(first.source.type, op.result.type)
        middle = op.source.type
        if ends is not None and _combined(ends, middle) is ends:
            rewriter.set_operand(op, 0, first.source)


def _with_sizes(op: Sized, sizes: list[Index], rewriter: Rewriter) -> Value:
    dynamic, shape = split_mixed(sizes)
    operands = (*op.operands[: len(op.operands) - len(op.size_operands)], *dynamic)
    regions = [region.clone() for region in op.regions]
    return rewriter.value(op.create(operands, [op.result.type.with_shape(shape)], dict(op.attrs), regions))


@canonicalizes(tensor.Empty, tensor.Splat, tensor.Generate)
def constant_sizes_into_the_type(op: Sized, rewriter: Rewriter) -> None:
    sizes = [static_size(rewriter, size) for size in op.mixed_sizes]
    if sizes != op.mixed_sizes:
        tensor.replace_through_cast(rewriter, op, _with_sizes(op, sizes, rewriter))


def _asserted(sizes: list[Index], type: Type) -> list[Index]:
    return [size if known == DYNAMIC else known for size, known in zip(sizes, type.shape)]


@canonicalizes(tensor.Cast)
def asserted_sizes_into_the_producer(op: tensor.Cast, rewriter: Rewriter) -> None:
    producer, type = op.source.op, op.result.type
    if op.is_speculatable() or not type.has_rank:
        return
    if isinstance(producer, tensor.Empty):
        tensor.replace_through_cast(
            rewriter, op, _with_sizes(producer, _asserted(producer.mixed_sizes, type), rewriter)
        )
    elif isinstance(producer, tensor.Pad) and op.source.has_one_use:
        padded = rewriter.value(producer.copy_with(result=_combined(op.source.type, type)))
        tensor.replace_through_cast(rewriter, op, padded)


@canonicalizes(tensor.Extract)
def extract_before_a_cast(op: tensor.Extract, rewriter: Rewriter) -> None:
    if (source := before_forgetting(op.tensor)) is not op.tensor:
        rewriter.set_operand(op, 0, source)


@canonicalizes(tensor.Insert)
def insert_before_a_cast(op: tensor.Insert, rewriter: Rewriter) -> None:
    if (dest := before_forgetting(op.dest)) is not op.dest:
        tensor.replace_through_cast(rewriter, op, rewriter.value(op.copy_with(dest=dest, result=dest.type)))
