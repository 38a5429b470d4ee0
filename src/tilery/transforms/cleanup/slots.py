"""Turns buffers on the stack into values."""

from __future__ import annotations

from itertools import takewhile

from tilery.dialects import affine, arith, cf, memref, scf, ub
from tilery.ir import Block, FloatType, IndexType, IntegerType, Operation, Region, Value, constant_int
from tilery.ir.dominance import reverse_post_order
from tilery.rewrite import Rewriter
from tilery.transforms.builders.carrying import carry

_CHOICES = (scf.If, affine.If, scf.IndexSwitch)
_IN_ORDER = (scf.For, affine.For, scf.While, *_CHOICES)


def _accesses(allocation: memref.Alloca) -> list[memref.Load | memref.Store]:
    users = list(allocation.result.users)
    found = [user for user in users if isinstance(user, memref.Load | memref.Store)]
    if len(found) < len(users) or any(
        isinstance(op, memref.Store) and op.value is allocation.result for op in found
    ):
        raise allocation.refusal("it has other uses than loads and stores")
    shape = allocation.result.type.shape
    for op in found:
        if not all(constant_int(index) in range(size) for index, size in zip(op.indices, shape)):
            raise allocation.refusal("a subscript isn't a constant within a static size")
    return found


def split_into_elements(rewriter: Rewriter, allocation: memref.Alloca) -> None:
    """Gives each element that is used a buffer of its own."""
    type = memref.ranked(allocation.result.type)
    if type.num_elements == 1 or type.layout is not None:
        return
    slots: dict[object, Value] = {}
    for op in sorted(
        _accesses(allocation), key=lambda op: [constant_int(index) or 0 for index in op.indices]
    ):
        place = tuple(map(constant_int, op.indices))
        if place not in slots:
            slots[place] = rewriter.value(memref.Alloca(result=type.with_shape(())))
        op.memref, op.indices = slots[place], ()
        rewriter.modified(op)
    rewriter.erase(allocation)


def promote_to_value(rewriter: Rewriter, allocation: memref.Alloca) -> None:
    """Loops, branches and blocks then carry the one element of the buffer."""
    if allocation.result.type.num_elements != 1:
        raise allocation.refusal("it has more than one element")
    region, writers = allocation.block.parent, set[Operation]()
    assert region is not None
    for op in _accesses(allocation):
        holders = list(takewhile(lambda outer: outer is not region.parent, op.ancestors()))
        if not all(isinstance(holder, _IN_ORDER) for holder in holders):
            raise allocation.refusal("it is used in a region that may not run in order")
        if isinstance(op, memref.Store):
            writers.update(holders)
    if len(region.blocks) > 1 and not _is_plain_graph(region):
        raise allocation.refusal("a block around it is unreachable, or branches in an unknown way")
    _Promotion(rewriter, allocation, writers).run(region)


def _is_plain_graph(region: Region) -> bool:
    ends = [block.terminator for block in region.blocks]
    is_known = all(isinstance(end, cf.BranchLike) or not end.successors for end in ends)
    return is_known and len(reverse_post_order(region)) == len(region.blocks)


class _Promotion:
    def __init__(self, rewriter: Rewriter, allocation: memref.Alloca, writers: set[Operation]) -> None:
        self._rewriter, self._allocation, self._writers = rewriter, allocation, writers
        self._slot, self._type = allocation.result, allocation.result.type.element

    def run(self, region: Region) -> None:
        start = self._rewriter.at_start(region.block)
        is_number = isinstance(self._type.element, IntegerType | IndexType | FloatType)
        is_signless = not getattr(self._type.element, "signedness", "")
        # Memory that was never written holds some number, which is less than poison would allow.
        unset = (
            arith.constant(start, 0, self._type)
            if is_number and is_signless
            else start.value(ub.Poison(result=self._type))
        )
        entering = {block: block.add_arg(self._type) for block in region.blocks[1:]}
        for block in reverse_post_order(region):
            value = self._through(block, entering.get(block, unset))
            if isinstance(end := block.last, cf.BranchLike):
                self._rewriter.replace(
                    end, end.with_edges([cf.Edge(to, (*args, value)) for to, args in end.edges])
                )
        self._rewriter.erase(self._allocation)
        self._rewriter.erase_if_dead(unset.op)

    def _through(self, block: Block, value: Value) -> Value:
        """What the slot holds at the end of the block."""
        for op in block:
            if isinstance(op, memref.Load) and op.memref is self._slot:
                self._rewriter.replace(op, value)
            elif isinstance(op, memref.Store) and op.memref is self._slot:
                value = op.value
                self._rewriter.erase(op)
            elif op in self._writers:
                value = self._past(op, value)
            else:
                for inner in (inner for region in op.regions for inner in region.blocks):
                    self._through(inner, value)
        return value

    def _yield(self, block: Block, value: Value) -> None:
        last = self._through(block, value)
        block.terminator.set_operands([*block.terminator.operands, last])

    def _past(self, op: Operation, value: Value) -> Value:
        if isinstance(op, scf.For | affine.For):
            self._yield(op.body.block, carry(self._rewriter, op, value))
            return op.results[-1]
        if isinstance(op, scf.While):
            op.inits = [*op.inits, value]
        for region in op.regions:
            if not region.blocks:
                self._rewriter.at_end(region.append(Block())).insert(op.regions[0].block.terminator.create())
            self._yield(
                region.block, region.block.add_arg(self._type) if isinstance(op, scf.While) else value
            )
        op.results += (Value(self._type, op, len(op.results)),)
        return op.results[-1]
