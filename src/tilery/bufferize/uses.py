"""When each tensor is read: the order of the ops, and which operands they need the elements of."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tilery.analysis.aliasing.boxes import Boxes
from tilery.bufferize.coverage import is_tiled_over
from tilery.dialects import affine, bounds, bufferization, linalg, scf, tensor, vector
from tilery.dialects.shaped import Reassociating
from tilery.ir import Index, Operation, Value, as_static, is_tensor

VIEWS = (tensor.ExtractSlice, tensor.Cast, tensor.Reshape, Reassociating)
"""The ops whose result is their first operand, or part of it, seen in another way."""

_RUN_ONCE = (scf.If, scf.IndexSwitch, affine.If, scf.ExecuteRegion, scf.InParallel, vector.Mask)
_SLICES = (tensor.ExtractSlice, tensor.InsertsSlice)
_SHAPE_ONLY = (tensor.Dim, tensor.Rank, bufferization.DeallocTensor)


def overwrites_all(op: Operation, position: int) -> bool:
    """Whether the op's result owes nothing to the elements of that init."""
    if isinstance(op, linalg.StructuredOp):
        indexing = op.indexing_maps[position]
        if op.reads(position) or not indexing.is_projected_permutation():
            return False
        sizes = op.static_loop_sizes if len(indexing.results) < indexing.num_dims else ()
        return all(size > 0 for loop, size in enumerate(sizes) if loop not in indexing.positions)
    if isinstance(op, vector.TransferWrite):
        return _fills_its_tensor(op)
    if isinstance(op, tensor.InsertsSlice):
        return tensor.covers_whole(op)
    if isinstance(op, tensor.Insert):
        return op.dest.type.num_elements == 1
    return isinstance(op, bufferization.MaterializeInDestination)


def _fills_its_tensor(op: vector.TransferWrite) -> bool:
    """Whether the vector starts at the origin and reaches every end, and no lane before one is masked off."""
    base, mask = op.base, op.active_mask
    if op.vector_type.scalable or base.type.element is not op.vector_type.element:
        return False
    if any(as_static(index) != 0 for index in op.indices):
        return False
    for dim, length in enumerate(op.window):
        most = bounds.size_bounds(base, dim)[1]
        if most is None or most > length:
            return False
    if mask is None:
        return True
    if isinstance(mask.op, vector.CreateMask | vector.ConstantMask):
        sizes: Sequence[Index] = (
            mask.op.sizes if isinstance(mask.op, vector.CreateMask) else mask.op.mask_dim_sizes
        )
        dims = sorted(dim for dim in op.base_dims if dim is not None)
        return bool(dims) and all(tensor.has_size(base, dim, size) for dim, size in zip(dims, sizes))
    return False


class Read(NamedTuple):
    """`op` needs elements of a tensor. If `loop` is set, it needs them again in each iteration of that."""

    until: int  # the position after which it won't happen again
    op: Operation
    position: int  # among the operands; -1 where the op gets at the tensor through a memref
    loop: Operation | None


class Uses:
    """Ops are numbered in program order, and those nested in one run from its `start` to its `end`."""

    def __init__(self, ops: list[Operation], undefined: Collection[Value]) -> None:
        self.start = {op: i for i, op in enumerate(ops)}
        self.boxes = Boxes(ops)
        self.end: dict[Operation, int] = {}
        self.undefined = set(undefined)
        self.covering = {op for op in ops if isinstance(op, _SLICES) and tensor.covers_whole(op)}
        self._reads: dict[Value, list[Read]] = {}
        self._reading: set[tuple[Operation, int]] = set()
        for op in ops:
            if isinstance(op, VIEWS) and op.operands[0] in self.undefined:
                self.undefined.add(op.results[0])
            elif isinstance(op, scf.Forall):
                self.undefined.update(
                    arg for arg, init in zip(op.iter_args, op.inits) if init in self.undefined
                )
        for op in reversed(ops):
            last = next((b.last for r in reversed(op.regions) for b in reversed(r.blocks) if b.last), None)
            self.end[op] = self.start[op] if last is None else self.end[last]

    def find_reads(self) -> None:
        """Goes backwards, since a view or a loop reads its operand only if something reads it in turn."""
        for op in reversed(self.start):
            for position, value in enumerate(op.operands):
                if is_tensor(value.type) and value not in self.undefined and self._needs(op, position):
                    self._reading.add((op, position))
                    self.add_read(value, op, position)
        for reads in self._reads.values():
            reads.sort(key=lambda read: -read.until)

    def add_read(self, value: Value, op: Operation, position: int = -1) -> None:
        loop, holder, home = None, op, value.block
        while holder.parent is not home and (parent := holder.parent_op) is not None:
            if parent.regions[0] is home.parent:
                break
            holder = parent
            if not _runs_once(parent):
                loop = parent
        until = self.start[op] if loop is None else self.end[loop]
        self._reads.setdefault(value, []).append(Read(until, op, position, loop))

    def _needs(self, op: Operation, position: int) -> bool:
        if isinstance(op, VIEWS):
            return position > 0 or op.results[0] in self._reads
        if isinstance(op, linalg.StructuredOp):
            return position < len(op.inputs) or not overwrites_all(op, position)
        if isinstance(op, scf.For | scf.Forall | affine.For):
            return self._loop_needs(op, position - len(op.operands) + len(op.inits))
        if position == 1 and overwrites_all(op, position):
            return False
        return not isinstance(op, _SHAPE_ONLY)

    def _loop_needs(self, loop: scf.For | scf.Forall | affine.For, slot: int) -> bool:
        def readers(value: Value) -> list[Operation]:
            return [read.op for read in self.reads_of(value)]

        if not isinstance(loop, affine.For) and is_tiled_over(loop, slot, self.boxes, readers):
            return False
        may_skip = (
            isinstance(loop, affine.For) or not all(loop.static_trip_counts) or _is_passed_over(loop, slot)
        )
        return loop.iter_args[slot] in self._reads or (may_skip and loop.results[slot] in self._reads)

    def definition(self, value: Value) -> float:
        """The position of the value's op. An argument comes just before the ops of its block."""
        if value.op is not None:
            return self.start[value.op]
        return self.start[value.block.first] - 0.5 if value.block.first else -1

    def reads_of(self, value: Value) -> list[Read]:
        """The latest first."""
        return self._reads.get(value, [])

    def is_read(self, op: Operation, position: int) -> bool:
        """Whether the op needs the elements of that operand."""
        return (op, position) in self._reading

    def is_inside(self, op: Operation, outer: Operation) -> bool:
        return self.start[outer] < self.start[op] <= self.end[outer]

    def are_exclusive(self, first: Operation, later: Operation) -> bool:
        """Whether the two are in different branches of one op."""
        inner = first
        for outer in first.ancestors():
            if self.is_inside(later, outer):
                is_branching = isinstance(outer, scf.If | scf.IndexSwitch | affine.If)
                return is_branching and self.start[later] > self.end[inner.block.terminator]
            inner = outer
        return False


def _runs_once(op: Operation) -> bool:
    """Whether each nested op runs at most once. Several blocks may form a loop."""
    return isinstance(op, _RUN_ONCE) and all(len(region.blocks) <= 1 for region in op.regions)


def _is_passed_over(loop: Operation, slot: int) -> bool:
    """Whether a shared output becomes the result as it is, because nothing is inserted into it."""
    if not isinstance(loop, scf.Forall):
        return False
    return not any(isinstance(user, tensor.ParallelInsertSlice) for user in loop.iter_args[slot].users)
