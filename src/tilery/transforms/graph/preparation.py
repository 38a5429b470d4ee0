"""Brings a program into the form in which kernels are planned."""

from __future__ import annotations

from contextlib import suppress

from tilery.analysis.graph_roles import free_ops
from tilery.dialects import arith, linalg
from tilery.ir import Operation, Refusal
from tilery.rewrite import Rewriter, canonicalize
from tilery.transforms.cleanup.cse import eliminate_common_subexpressions
from tilery.transforms.graph.constants import fold_constant_subgraphs, reshape_resources
from tilery.transforms.graph.reshapes import drop_all_unit_dims, move_reshapes, reshape_empty_tensors
from tilery.transforms.graph.transposes import write_transposed
from tilery.transforms.structured.elementwise import fuse_elementwise
from tilery.transforms.structured.marks import NUMBER, number_ops, schedulable_ops
from tilery.transforms.structured.operands import (
    erase_an_unused_result,
    overwrite_an_empty_tensor,
    writes_each_element_once,
)

_LONGEST_FUSED_BODY = 200
_WIDENINGS = (arith.ExtF, arith.ExtSI, arith.ExtUI)


def prepare(root: Operation) -> None:
    """Simplifies the graph, fuses elementwise ops into their consumers, and numbers the ops that are left."""
    rewriter = Rewriter()
    for op in schedulable_ops(root):
        op.attrs.pop(NUMBER, None)
    for op in free_ops(root):
        if isinstance(op, linalg.Generic):
            if all(init.defined_by(linalg.Fill) for init in op.inits):
                overwrite_an_empty_tensor(op, rewriter.before(op))
            erase_an_unused_result(op, rewriter.before(op))
    fold_constant_subgraphs(root)
    drop_all_unit_dims(root)
    _tidy(root)
    eliminate_common_subexpressions(root)
    _fuse_elementwise_ops(root)
    if move_reshapes(root):
        _tidy(root)
        _fuse_elementwise_ops(root)
    write_transposed(root)
    _tidy(root)
    for fill in root.walk(linalg.Fill):
        _copy_to_each_use(rewriter, fill)
    number_ops(root)


def _tidy(root: Operation) -> None:
    canonicalize(root)
    reshape_resources(root)
    reshape_empty_tensors(root)


def _fuse_elementwise_ops(root: Operation) -> None:
    for op in reversed(root.walk(linalg.StructuredOp)):
        if op.parent is not None and op.on_tensors:
            _absorb_producers(Rewriter(), op)


def _absorb_producers(rewriter: Rewriter, op: linalg.StructuredOp) -> None:
    position = 0
    while position < len(op.inputs):
        if _pays_to_fuse(op, position):
            with suppress(Refusal):
                op, position = fuse_elementwise(rewriter, op, position), 0
                continue
        position += 1


def _pays_to_fuse(consumer: linalg.StructuredOp, position: int) -> bool:
    producer = consumer.inputs[position].defined_by(linalg.StructuredOp)
    if producer is None or producer.parent is not consumer.parent or not writes_each_element_once(producer):
        return False
    work, read = producer.body.block.without_terminator(), consumer.input_maps[position]
    if not read.is_projected_permutation(allow_zeros=True) and any(
        not m.is_identity for m in producer.indexing_maps
    ):
        return False
    # The consumer can read in place what is only moved, and widening an element costs less than loading it.
    if not work or (len(work) == 1 and isinstance(work[0], _WIDENINGS) and len(producer.inputs) == 1):
        return True
    reads = {(value, map) for value, map in zip(consumer.inputs, consumer.input_maps) if value.op is producer}
    users = {user for result in producer.results for user in result.users}
    if (
        users != {consumer}
        or len({map for _, map in reads}) > 1
        or any(v.op is producer for v in consumer.inits)
    ):
        return False
    sizes = consumer.static_loop_sizes
    is_repeated = any(size != 1 and loop not in read.used_dims() for loop, size in enumerate(sizes))
    is_repeated |= not read.is_projected_permutation(allow_zeros=True)
    return (
        not is_repeated and len(work) + len(consumer.body.block.without_terminator()) <= _LONGEST_FUSED_BODY
    )


def _copy_to_each_use(rewriter: Rewriter, fill: linalg.Fill) -> None:
    """Just before the op that starts from it, a fill costs nothing."""
    for user, position in fill.result.uses if fill.on_tensors else ():
        if isinstance(user, linalg.StructuredOp) and position in user.init_positions:
            rewriter.set_operand(user, position, rewriter.before(user).clone(fill).result)
    rewriter.erase_if_dead(fill)
