"""Gives one op on tensors a new buffer for its result, ahead of the program around it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tilery import ir
from tilery.analysis.statements import statement_of
from tilery.dialects import arith, bufferization, linalg, memref, scf, tensor, vector
from tilery.dialects.interfaces import DestinationStyle
from tilery.ir import DYNAMIC, Attribute, Operation, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders.buffers import Storage
from tilery.transforms.builders.destination_style import computed
from tilery.transforms.builders.views import empty_like
from tilery.transforms.tiling.structured import StructuredTiling

_WITH_A_FORM_ON_BUFFERS = (linalg.StructuredOp, tensor.Insert, tensor.InsertSlice, vector.TransferWrite)


class Request(NamedTuple):
    storage: Storage
    copy_op: str = "bufferization.materialize_in_destination"
    frees: bool = False  # at the end of the op's block
    destination_only: bool = False  # the op stays on tensors, and starts from the buffer's


def bufferize_to_allocation(rewriter: Rewriter, op: Operation, request: Request) -> list[Value]:
    """Returns a buffer for each result that is a tensor."""
    request.storage.check(op)
    if not request.destination_only:
        op = statement_of(op) if isinstance(op.parent_op, vector.Mask) else op
    inner = (op.masked_op if isinstance(op, vector.Mask) else None) or op
    tensors = [result for result in op.results if ir.is_tensor(result.type)]
    if not tensors or not all(result.type.has_rank for result in tensors):
        raise op.refusal(f"'{op.name}' has no result that is a tensor of known rank")
    maker = _Maker(rewriter.before(statement_of(op)), request)
    if isinstance(op, tensor.Pad | bufferization.AllocTensor):
        if request.destination_only:
            raise op.refusal(f"'{op.name}' has no destination")
        buffers = [maker.padded(op) if isinstance(op, tensor.Pad) else maker.allocated(op)]
    else:
        buffers = _in_new_destinations(maker, inner)
    if not request.destination_only:
        rewriter.replace(op, [maker.as_tensor(*pair) for pair in zip(buffers, ir.types_of(tensors))])
    for buffer in buffers if request.frees else ():
        request.storage.free(rewriter.before(buffer.block.terminator), buffer)
    return buffers


def _in_new_destinations(maker: _Maker, op: Operation) -> list[Value]:
    if isinstance(op, scf.For):
        positions: Sequence[int] = range(len(op.operands) - len(op.inits), len(op.operands))
    elif isinstance(op, DestinationStyle):
        positions = op.init_positions
    else:
        raise op.refusal(f"'{op.name}' has no destination, and is no tensor.pad or alloc_tensor")
    if not maker.request.destination_only and not isinstance(op, _WITH_A_FORM_ON_BUFFERS):
        raise op.refusal(f"only the destination of '{op.name}' can be bufferized by itself")
    buffers = []
    for result, position in enumerate(positions):
        init = op.operands[position]
        if not ir.is_tensor(init.type):
            continue
        buffers.append(maker.like(init))
        is_read = not isinstance(op, linalg.StructuredOp) or StructuredTiling(op).reads_destination(result)
        if is_read and not init.defined_by(tensor.Empty):
            maker.copy(init, buffers[-1])
        if maker.request.destination_only:
            maker.rewriter.set_operand(op, position, maker.as_tensor(buffers[-1], init.type))
    if not maker.request.destination_only:
        maker.write_into(op, buffers)
    return buffers


class _Maker:
    def __init__(self, rewriter: Rewriter, request: Request) -> None:
        self.rewriter, self.request = rewriter, request

    def like(self, value: Value) -> Value:
        sizes = tensor.sizes(self.rewriter, value)
        return self.request.storage.allocate(self.rewriter, sizes, value.type.element, value.type.shape)

    def as_tensor(self, buffer: Value, type: ir.Type) -> Value:
        return self.rewriter.value(bufferization.ToTensor(buffer, restrict=True, writable=True, result=type))

    def _as_buffer(self, value: Value) -> Value:
        layout = ir.StridedLayout((DYNAMIC,) * value.type.rank, DYNAMIC)
        type = ir.MemRefType(value.type.shape, value.type.element, layout)
        return self.rewriter.value(bufferization.ToBuffer(value, read_only=True, result=type))

    def copy(self, source: Value, buffer: Value) -> None:
        if self.request.copy_op == "memref.copy":
            self.rewriter.insert(memref.Copy(self._as_buffer(source), buffer))
        elif self.request.copy_op == "linalg.copy":
            linalg.copy(self.rewriter, self._as_buffer(source), buffer)
        else:
            self.rewriter.insert(bufferization.MaterializeInDestination(source, buffer, writable=True))

    def allocated(self, op: bufferization.AllocTensor) -> Value:
        buffer = self.like(op.result)
        if op.copy is not None:
            self.copy(op.copy, buffer)
        return buffer

    def padded(self, op: tensor.Pad) -> Value:
        here, formula = self.rewriter, op.body.block
        if not all(map(ir.is_pure, formula.without_terminator())):
            raise op.refusal(
                "the padding's region may fault or have effects, so it can't run for every element"
            )
        buffer = self.like(op.result)
        if op.padding_value is None:
            self.copy(computed(here, formula, empty_like(here, op.result)), buffer)
        elif any(ir.constant_int(amount) != 0 for amount in (*op.mixed_low, *op.mixed_high)):
            linalg.fill(here, tensor.outer_padding_value(here, op), buffer)
        self.copy(op.source, memref.subview(here, buffer, op.mixed_low, tensor.sizes(here, op.source)))
        return buffer

    def write_into(self, op: Operation, buffers: Sequence[Value]) -> None:
        """Does to the buffers what the op does to its destinations."""
        here = self.rewriter
        if isinstance(op, linalg.StructuredOp):
            inputs = [self._as_buffer(value) if ir.is_tensor(value.type) else value for value in op.inputs]
            here.insert(op.with_operands([*inputs, *buffers]))
        elif isinstance(op, tensor.Insert):
            here.insert(memref.Store(value=op.operands[0], memref=buffers[0], indices=op.indices))
        elif isinstance(op, tensor.InsertSlice):
            self.copy(op.source, memref.subview(here, buffers[0], *op.mixed_lists, op.dropped_dims))
        else:
            assert isinstance(op, vector.TransferWrite)
            write = op.copy_with(base=buffers[0], output=None)
            here.insert(write if op.region_mask is None else vector.Mask.around(write, op.region_mask))


def promote_tensor(rewriter: Rewriter, value: Value, memory_space: Attribute | None) -> Value:
    """Makes the uses of a tensor take a copy, for which bufferization allocates a buffer of its own."""
    owner = value.owner
    assert owner is not None
    if not ir.is_tensor(value.type) or not value.type.has_rank:
        raise owner.refusal(f"it applies to tensors of known rank, not to {value.type}")
    if isinstance(owner.parent_op, vector.Mask) or any(
        isinstance(u.parent_op, scf.InParallel) and u.operands[1] is value for u in value.users
    ):
        raise owner.refusal("nothing can come between this tensor and its uses")
    here, users = rewriter.after_value(value), dict(value.users)
    sizes = [tensor.dim(here, value, d) for d, size in enumerate(value.type.shape) if size == DYNAMIC]
    allocation = bufferization.AllocTensor(
        arith.as_values(here, sizes), memory_space=memory_space, result=value.type
    )
    promoted = here.value(allocation)
    if not value.defined_by(tensor.Empty):
        promoted = here.value(bufferization.MaterializeInDestination(value, promoted))
    rewriter.replace_uses(value, promoted, users.__contains__)
    return promoted
