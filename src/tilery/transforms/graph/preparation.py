"""Brings a program into the form in which kernels are planned."""

from __future__ import annotations

from tilery.analysis.graph_roles import free_ops
from tilery.analysis.loop_roles import writes_each_element_once
from tilery.dialects import arith, linalg, tensor
from tilery.ir import Operation, Refusal
from tilery.ir.remarks import Missed, remark, retract_remarks
from tilery.rewrite import Rewriter, canonicalize
from tilery.transforms.cleanup.cse import eliminate_common_subexpressions
from tilery.transforms.graph.channels_last import LAID_OUT
from tilery.transforms.graph.constants import fold_constant_subgraphs, reshape_resources
from tilery.transforms.graph.reshapes import drop_all_unit_dims, move_reshapes, reshape_empty_tensors
from tilery.transforms.graph.transposes import write_transposed
from tilery.transforms.structured.elementwise import fuse_elementwise
from tilery.transforms.structured.operands import erase_an_unused_result, overwrite_an_empty_tensor
from tilery.transforms.structured.schedule_attributes import NUMBER, number_ops, schedulable_ops

_LONGEST_FUSED_BODY = 200  # ops; a kernel repeats its body for each vector of a tile
_WIDENINGS = (arith.ExtF, arith.ExtSI, arith.ExtUI)


def prepare(root: Operation) -> None:
    """Simplifies the graph, fuses elementwise ops into their consumers, and numbers the ops that are left."""
    fold_and_fuse(root)
    if move_reshapes(root):
        _tidy(root)
        _fuse_elementwise_ops(root)
    write_transposed(root)
    _tidy(root)
    for fill in root.walk(linalg.Fill):
        _copy_to_each_use(Rewriter(), fill)
    number_ops(root)


def fold_and_fuse(root: Operation) -> None:
    """The steps that keep the shapes of the ops, but for their unit dimensions."""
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


def _tidy(root: Operation) -> None:
    canonicalize(root)
    reshape_resources(root)
    reshape_empty_tensors(root)


def _fuse_elementwise_ops(root: Operation) -> None:
    retract_remarks(Missed.FUSION)
    for op in reversed(root.walk(linalg.StructuredOp)):
        if op.parent is not None and op.on_tensors:
            _absorb_producers(Rewriter(), op)


def fuse_into_reader(op: linalg.StructuredOp) -> None:
    """If just one elementwise op reads the op, and that pays."""
    readers = {user for result in op.results for user in result.users if not isinstance(user, tensor.Dim)}
    reader = readers.pop() if len(readers) == 1 else None
    if isinstance(reader, linalg.StructuredOp) and writes_each_element_once(reader):
        _absorb_producers(Rewriter(), reader)


def _absorb_producers(rewriter: Rewriter, op: linalg.StructuredOp) -> None:
    """A fusion can allow another, so the inputs are tried again after each."""
    declined: dict[Operation, str] = {}
    position = 0
    while position < len(op.inputs):
        producer = op.inputs[position].defined_by(linalg.StructuredOp)
        if producer is not None and writes_each_element_once(producer):
            reason = _why_fusion_would_not_pay(producer, op, position)
            if reason is None:
                try:
                    op = fuse_elementwise(rewriter, op, position)
                except Refusal as refusal:
                    reason = refusal.message
                else:
                    declined.clear()
                    position = 0
                    continue
            declined[producer] = reason
        position += 1
    for unfused, reason in declined.items():
        remark(op, Missed.FUSION, reason, unfused)


def _why_fusion_would_not_pay(
    producer: linalg.StructuredOp, consumer: linalg.StructuredOp, position: int
) -> str | None:
    if producer.parent is not consumer.parent:
        return "it is in another block"
    work, read = producer.body.block.without_terminator(), consumer.input_maps[position]
    reads_windows = not read.is_projected_permutation(allow_zeros=True)
    if reads_windows and not all(map.is_identity for map in producer.indexing_maps):
        return "it moves elements that are then read through an index expression"
    if not work and _readies_weights(producer, consumer, position):
        return "it lays out weights, which many windows then read"
    # The consumer can read in place what is only moved, and widening an element costs less than loading it.
    if not work or (len(work) == 1 and isinstance(work[0], _WIDENINGS) and len(producer.inputs) == 1):
        return None
    if any(user is not consumer for result in producer.results for user in result.users):
        return "its result has other uses"
    if any(value.op is producer for value in consumer.inits):
        return "its result is also an init"
    maps = {map for value, map in zip(consumer.inputs, consumer.input_maps) if value.op is producer}
    sizes = enumerate(consumer.static_loop_sizes)
    is_broadcast = any(size != 1 and loop not in read.used_dims() for loop, size in sizes)
    if reads_windows or is_broadcast or len(maps) > 1:
        return "each element would be computed several times"
    if len(work) + len(consumer.body.block.without_terminator()) > _LONGEST_FUSED_BODY:
        return f"the fused body would have more than {_LONGEST_FUSED_BODY} ops"
    return None


def _readies_weights(mover: linalg.StructuredOp, consumer: linalg.StructuredOp, position: int) -> bool:
    """Only since `tilery-simplify-graph`: saved schedules without that pass expect these ops to fuse."""
    is_reread = not set(consumer.parallel_dims) <= set(consumer.input_maps[position].used_dims())
    slides = any(
        expr.depth for i, map in enumerate(consumer.input_maps) if i != position for expr in map.results
    )
    if not (is_reread and slides and any(LAID_OUT in outer.attrs for outer in consumer.ancestors())):
        return False
    last = mover.init_maps[0].results[-1:]
    return any(
        map.results and (map.results[-1:] != last or not map.is_projected_permutation(allow_zeros=True))
        for map in mover.input_maps
    )


def _copy_to_each_use(rewriter: Rewriter, fill: linalg.Fill) -> None:
    """Just before the op that starts from it, a fill costs nothing."""
    if fill.on_tensors:
        for user, position in fill.result.uses:
            if isinstance(user, linalg.StructuredOp) and position in user.init_positions:
                rewriter.set_operand(user, position, rewriter.before(user).clone(fill).result)
    rewriter.erase_if_dead(fill)
