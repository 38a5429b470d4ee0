"""Structured ops that do less than they say: nothing at all, or what one simpler op does."""

from __future__ import annotations

from tilery import ir
from tilery.dialects import linalg, tensor
from tilery.dialects.linalg.accesses import drop_unnecessary_inputs
from tilery.ir import Value
from tilery.rewrite import Folded, Rewriter, canonicalizes, folds


@folds(linalg.Index)
def index_along_a_unit_loop(op: linalg.Index) -> Folded:
    parent = op.parent_op
    is_unit = isinstance(parent, linalg.StructuredOp) and parent.static_loop_sizes[op.dim] == 1
    return ir.IntegerAttr(0, ir.INDEX) if is_unit else None


@canonicalizes(linalg.StructuredOp)
def erase_an_empty_nest(op: linalg.StructuredOp, rewriter: Rewriter) -> None:
    if any(0 in value.type.shape for value in op.operands) and 0 in op.static_loop_sizes:
        rewriter.replace(op, op.inits if op.results else ())


def _forwarded(op: linalg.StructuredOp, result_index: int) -> Value | None:
    """The operand that a result is a plain copy of."""
    yielded, indexing = op.yielded[result_index], op.init_maps[result_index]
    if yielded is op.init_args[result_index]:
        return op.inits[result_index]
    if yielded not in op.body.block.args[: len(op.inputs)] or not indexing.is_permutation:
        return None
    source = op.inputs[yielded.index]
    return source if linalg.is_array(source) and op.indexing_maps[yielded.index] is indexing else None


@canonicalizes(linalg.StructuredOp)
def erase_an_identity(op: linalg.StructuredOp, rewriter: Rewriter) -> None:
    """A linalg.copy to another tensor stays: it is how a program asks for a buffer."""
    if op.body.block.first is not op.body.block.last:
        return
    sources = [source for i in range(len(op.inits)) if (source := _forwarded(op, i))]
    if tuple(sources) == op.inits:
        rewriter.replace(op, sources if op.results else ())
    elif len(sources) == len(op.results) > 0 and not isinstance(op, linalg.Copy):
        pairs = list(zip(sources, ir.types_of(op.results)))
        if all(_differ_only_in_known_sizes(source.type, type) for source, type in pairs):
            rewriter.replace(op, [tensor.cast(rewriter, source, type) for source, type in pairs])


def _differ_only_in_known_sizes(first: ir.Type, second: ir.Type) -> bool:
    return ir.compatible_shapes(first.shape, second.shape) and first.with_shape(second.shape) is second


@canonicalizes(linalg.Generic)
def drop_needless_inputs(op: linalg.Generic, rewriter: Rewriter) -> None:
    """Inputs that repeat another go, and so do unread ones, unless they alone give the size of a loop."""
    arguments = op.body.block.args[: len(op.inputs)]
    is_tidy = len(set(op.inputs)) == len(op.inputs) and all(argument.users for argument in arguments)
    if not is_tidy and _agree_on_sizes(op):
        drop_unnecessary_inputs(rewriter, op)


def _agree_on_sizes(op: linalg.StructuredOp) -> bool:
    """Whether the operands agree on each size that any of them knows, so that none is needed for that."""
    return all(len({value.type.shape[d] for value, d in extents}) == 1 for extents in op.loop_extents())


@canonicalizes(linalg.Transpose)
def merge_transposes(op: linalg.Transpose, rewriter: Rewriter) -> None:
    if first := op.input.defined_by(linalg.Transpose):
        permutation = [first.permutation[d] for d in op.permutation]
        rewriter.replace(op, linalg.Transpose([first.input], op.inits, permutation))


@canonicalizes(linalg.Broadcast)
def merge_broadcasts(op: linalg.Broadcast, rewriter: Rewriter) -> None:
    if first := op.input.defined_by(linalg.Broadcast):
        kept = op.indexing_maps[0].positions
        added = sorted([*op.dimensions, *(kept[d] for d in first.dimensions)])
        rewriter.replace(op, linalg.Broadcast([first.input], op.inits, added))


@canonicalizes(linalg.Transpose)
def transpose_before_a_broadcast(op: linalg.Transpose, rewriter: Rewriter) -> None:
    broadcast = op.input.defined_by(linalg.Broadcast)
    if broadcast is None or not op.input.has_one_use:
        return
    source, kept = broadcast.input, broadcast.indexing_maps[0].positions
    permutation = [kept.index(d) for d in op.permutation if d in kept]
    dest = tensor.empty(rewriter, [tensor.dim(rewriter, source, d) for d in permutation], source.type.element)
    dest = tensor.cast(rewriter, dest, source.type.with_shape(source.type.shape[d] for d in permutation))
    transposed = linalg.transpose(rewriter, source, dest, permutation)
    added = [i for i, d in enumerate(op.permutation) if d not in kept]
    rewriter.replace(op, linalg.Broadcast(transposed.results, op.inits, added))
