"""Turns a transfer into loops, or a run, of transfers of lower rank."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilery.dialects import affine, arith, memref, scf, tensor, vector
from tilery.dialects.vector import positions, windows
from tilery.ir import Index, MemRefType, Operation, Type, Value, VectorType
from tilery.rewrite import Patterns, Rewriter
from tilery.transforms.builders.conditions import guarded
from tilery.transforms.vector.lowering.accesses import has_contiguous_rows, load_element
from tilery.transforms.vector.lowering.pieces import assemble, check_unrolling
from tilery.transforms.vector.patterns.transfers import read_in_order, write_in_order

Body = Callable[[Rewriter, Sequence[Index], Sequence[Value]], Sequence[Value]]
"""From a position and the values carried so far, builds the values to carry on."""


def transfer_loop_patterns(max_rank: int, *, unroll: bool) -> Patterns:
    patterns = Patterns()

    @patterns.on(vector.Transfer)
    def lower_transfer(op: vector.Transfer, rewriter: Rewriter) -> None:
        rank = op.vector_type.rank
        if rank > 1:
            depth = rank - max(max_rank, 1)
        else:
            depth = rank if max_rank < 1 or (max_rank == 1 and not has_contiguous_rows(op)) else 0
        if depth <= 0 or not windows.is_plain(op):
            return
        # Cut as it stands, a transposed row would go lane by lane, and a broadcast one be read many times.
        if op.mask_dims != list(range(rank)) and (op.mask_dims or op.active_mask is None):
            if isinstance(op, vector.TransferRead):
                read_in_order(op, rewriter)
            elif isinstance(op, vector.TransferWrite):
                write_in_order(op, rewriter)
            return
        dims = vector.extents(op.vector_type)[:depth]
        check_unrolling(op, dims if unroll else [(1, scalable) for _, scalable in dims])
        rewriter.replace(op.outer, _Pieces(rewriter.before(op.outer), op, depth, unroll).transfer())

    return patterns


def scratch_buffer(rewriter: Rewriter, op: Operation, shape: Sequence[int], element: Type) -> Value:
    """A buffer on the stack for the use of `op`, outside the sequential loops around it."""
    while isinstance(op.parent_op, scf.For | scf.If | affine.For | affine.If | vector.Mask):
        op = op.parent_op
    return rewriter.before(op).value(memref.Alloca(result=MemRefType(tuple(shape), element)))


class _Pieces:
    """A transfer, cut along its first `depth` dimensions into smaller vectors or scalars."""

    def __init__(self, rewriter: Rewriter, op: vector.Transfer, depth: int, unroll: bool) -> None:
        self.rewriter, self.op, self.depth, self.unroll = rewriter, op, depth, unroll
        self.shape, self.type = op.vector_type.shape[:depth], vector.part_type(op.vector_type, depth)
        self.unbounded = windows.unbounded_dims(op)
        dims = op.mask_dims
        self.mask_cuts = [d for d in dims if d < depth]
        order = [dims.index(d) for d in sorted(dims, key=lambda d: d >= depth)]
        self.mask_at = None
        box = op.active_mask and op.active_mask.defined_by(vector.CreateMask)
        # A mask that is made from sizes needs no buffer: a loop compares its counter with the size.
        self.mask_sizes = (
            box.sizes if box and dims == list(range(op.vector_type.rank)) and not unroll else None
        )
        if self.mask_sizes is None and op.active_mask is not None:
            mask = vector.transpose(rewriter, op.active_mask, order)
            self.mask_at = self._indexable(mask, len(self.mask_cuts))

    def _buffer(self, type: Type, depth: int) -> tuple[Value, Value]:
        """Room for a vector, and a view of it in pieces: no machine picks among rows by a variable."""
        buffer = scratch_buffer(self.rewriter, self.op, (), type)
        view = MemRefType(type.shape[:depth], vector.part_type(type, depth))
        return buffer, self.rewriter.value(vector.TypeCast(buffer, result=view))

    def _indexable(self, value: Value, depth: int) -> Callable[[Rewriter, Sequence[Index]], Value]:
        if self.unroll or not depth or value.type.rank == 1:
            return lambda here, at: vector.extract(here, value, at)
        split = min(depth, value.type.rank - 1)
        buffer, view = self._buffer(value.type, split)
        self.rewriter.insert(memref.Store(value=value, memref=buffer))
        return lambda here, at: vector.extract(
            here, load_element(here, view, arith.as_values(here, at[:split])), at[split:]
        )

    def _each(self, inits: Sequence[Value], body: Body) -> Sequence[Value]:
        if not self.unroll:
            return scf.loop_nest(self.rewriter, self.shape, inits, body)
        for at in positions(self.shape):
            inits = body(self.rewriter, at, inits)
        return inits

    def _access(self, here: Rewriter, at: Sequence[Index]) -> tuple[list[Value], Value | None, Value | None]:
        """The indices of a piece, its mask, and the condition under which it is transferred at all."""
        op, indices, condition = self.op, list(self.op.indices), None
        for i, (dim, offset) in enumerate(zip(op.base_dims, at)):
            if dim is not None:
                indices[dim] = arith.as_value(here, affine.add(here, indices[dim], offset))
                if i in self.unbounded:
                    size = arith.as_value(here, tensor.dim(here, op.base, dim))
                    condition = arith.all_of(
                        here, [condition, here.folded(arith.CmpI("ult", indices[dim], size))]
                    )
        if self.mask_sizes is not None:
            tests = [arith.compare(here, "slt", *pair) for pair in zip(at, self.mask_sizes)]
            rest = self.mask_sizes[self.depth :]
            row = vector.create_mask(here, rest, self.type) if isinstance(self.type, VectorType) else None
            return indices, row, arith.all_of(here, [condition, *tests])
        if self.mask_at is None:
            return indices, None, condition
        mask = self.mask_at(here, [at[d] for d in self.mask_cuts] if op.mask_dims else [0])
        if isinstance(mask.type, VectorType):
            return indices, mask, condition
        return indices, None, arith.all_of(here, [condition, mask])

    def _smaller(self, **fields: object) -> Operation:
        map, depth = self.op.permutation_map, self.depth
        return self.op.copy_with(
            permutation_map=map.with_results(map.results[depth:]),
            in_bounds=self.op.in_bounds[depth:],
            **fields,
        )

    def transfer(self) -> Sequence[Value]:
        """The results of the whole transfer."""
        if isinstance(self.op, vector.TransferRead):
            return [self._read(self.op.padding)]
        piece_at = self._indexable(self.op.vector, self.depth)
        inits = [self.op.base] if self.op.on_tensor else []
        return self._each(
            inits, lambda here, at, bases: self._write_piece(here, at, piece_at(here, at), bases)
        )

    def _read(self, padding: Value) -> Value:
        rewriter, type = self.rewriter, self.op.vector_type
        fallback = vector.broadcast(rewriter, padding, self.type)
        if self.unroll:
            return assemble(rewriter, type, self.depth, lambda at: self._read_piece(rewriter, at, fallback))
        if type.rank == 1:
            return self._each(
                [vector.broadcast(rewriter, padding, type)],
                lambda here, at, so_far: [
                    vector.insert(here, self._read_piece(here, at, fallback), so_far[0], at)
                ],
            )[0]
        buffer, view = self._buffer(type, self.depth)

        def store(here: Rewriter, at: Sequence[Index], carried: Sequence[Value]) -> Sequence[Value]:
            here.insert(memref.Store(value=self._read_piece(here, at, fallback), memref=view, indices=at))
            return carried

        self._each((), store)
        return load_element(rewriter, buffer, ())

    def _read_piece(self, here: Rewriter, at: Sequence[Index], fallback: Value) -> Value:
        indices, mask, condition = self._access(here, at)

        def read(inside: Rewriter) -> Sequence[Value]:
            if not self.type.rank:
                return [load_element(inside, self.op.base, indices)]
            return inside.insert(self._smaller(indices=indices, mask=mask, result=self.type)).results

        return guarded(here, condition, read, [fallback])[0]

    def _write_piece(
        self, here: Rewriter, at: Sequence[Index], piece: Value, tensors: Sequence[Value]
    ) -> Sequence[Value]:
        indices, mask, condition = self._access(here, at)
        base = tensors[0] if tensors else self.op.base

        def write() -> Operation:
            if self.type.rank:
                return self._smaller(value_to_store=piece, base=base, indices=indices, mask=mask)
            if tensors:
                return tensor.Insert(piece, base, indices)
            return memref.Store(value=piece, memref=base, indices=indices)

        return guarded(here, condition, lambda inside: inside.insert(write()).results, tensors)
