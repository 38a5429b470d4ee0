"""Folds and canonical forms of the bufferization dialect."""

from __future__ import annotations

from tilery.dialects import bufferization, tensor
from tilery.dialects.slices import static_size
from tilery.ir import FALSE, constant_int, join_mixed, split_mixed
from tilery.rewrite import Folded, Rewriter, canonicalizes, folds


@folds(bufferization.ToTensor)
def tensor_that_the_memref_came_from(op: bufferization.ToTensor) -> Folded:
    """Only if nothing can have written to the memref since."""
    source = op.buffer.defined_by(bufferization.ToBuffer)
    return source.tensor if source and (source.read_only or source.next is op) else None


@canonicalizes(bufferization.AllocTensor)
def constant_sizes_into_the_type(op: bufferization.AllocTensor, rewriter: Rewriter) -> None:
    type = op.result.type
    sizes = join_mixed(op.dynamic_sizes, type.shape) if op.dynamic_sizes else ()
    dynamic, shape = split_mixed(static_size(rewriter, size) for size in sizes)
    if dynamic != op.dynamic_sizes:
        static = rewriter.value(op.copy_with(dynamic_sizes=dynamic, result=type.with_shape(shape)))
        tensor.replace_through_cast(rewriter, op, static)


@folds(bufferization.Dealloc)
def nothing_to_free(op: bufferization.Dealloc) -> Folded:
    return None if op.memrefs else [FALSE] * len(op.results)


@canonicalizes(bufferization.Dealloc)
def drop_memrefs_that_are_never_freed(op: bufferization.Dealloc, rewriter: Rewriter) -> None:
    pairs = list(dict.fromkeys(pair for pair in zip(op.memrefs, op.conditions) if constant_int(pair[1]) != 0))
    if len(pairs) < len(op.memrefs):
        op.memrefs, op.conditions = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        rewriter.modified(op)
