"""Lets a kernel take over the elementwise op after it, which then works on results still in registers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tilery.affine import AffineMap, const
from tilery.analysis.aliasing.overlaps import find_overlap
from tilery.analysis.aliasing.views import root_of
from tilery.dialects import linalg, memref, vector
from tilery.ir import Effect, Operation, Trait, Value, all_effects, is_memref
from tilery.rewrite import Rewriter
from tilery.transforms.structured.kernel.plan import PLAN
from tilery.transforms.vector.vectorize.accesses import Access
from tilery.transforms.vector.vectorize.body import Body
from tilery.transforms.vector.vectorize.space import Space

_FURTHEST_EPILOGUE = 64  # ops to look ahead over


def is_epilogue(op: linalg.StructuredOp, follower: Operation, result: Value) -> bool:
    """Whether the maps and the body let the follower take each element of `result` as it is finished."""
    if not isinstance(follower, linalg.StructuredOp) or follower.parent is not op.parent:
        return False
    if len(op.inits) != 1 or not op.init_maps[0].is_projected_permutation():
        return False
    reads = {map for value, map in zip(follower.operands, follower.indexing_maps) if value is result}
    body = follower.body.block.without_terminator()
    return (
        len(reads) == 1
        and all(map.is_permutation for map in (*reads, *follower.init_maps))
        and all(map.is_projected_permutation(allow_zeros=True) for map in follower.input_maps)
        and all(nested.has(Trait.ELEMENTWISE) or nested.has(Trait.CONSTANT) for nested in body)
    )


def following_epilogue(op: linalg.StructuredOp) -> linalg.StructuredOp | None:
    """The planned op on buffers that comes just after this one, if the two can run tile by tile."""
    follower = op.next
    for _ in range(_FURTHEST_EPILOGUE):
        effects = None if follower is None else all_effects(follower)
        if follower is None or effects is None or any(effect is not Effect.ALLOCATE for effect, _ in effects):
            break
        follower = follower.next
    if not isinstance(follower, linalg.StructuredOp) or PLAN not in follower.attrs or not follower.on_buffers:
        return None
    result = op.inits[0]
    if not is_epilogue(op, follower, result) or find_overlap(follower):
        return None
    if not all(vector.is_lane_type(argument.type) for argument in follower.body.block.args):
        return None
    read = [value for nested in op.walk() for value in nested.operands if value is not result]
    pairs = [(written, value) for written in follower.inits for value in read]
    pairs += [(result, value) for value in follower.operands if value is not result]
    return follower if all(_are_apart(*pair) for pair in pairs if is_memref(pair[1].type)) else None


def _are_apart(first: Value, second: Value) -> bool:
    """Arguments may share memory, and no test at run time covers two ops, so one must be a new buffer."""
    roots = root_of(first), root_of(second)
    return roots[0] is not roots[1] and any(_is_newer(*pair) for pair in (roots, roots[::-1]))


def _is_newer(buffer: Value, other: Value) -> bool:
    if not isinstance(buffer.op, memref.Allocation):
        return False
    if isinstance(other.op, memref.Allocation | memref.GetGlobal):
        return True
    later = other.block.ancestor_of(buffer.op)
    return later is not None and (other.op is None or other.op.is_before(later))


class Epilogue(NamedTuple):
    """The op's operands ride along as further inputs of the kernel's op, so that tiling slices them too."""

    op: linalg.StructuredOp
    result: Value  # the kernel's output
    first: int  # the position of the first of those inputs
    needs_result: bool  # whether anything may read the kernel's own result later

    def memories(self, kernel: linalg.StructuredOp) -> list[tuple[Value, AffineMap]]:
        """The operands of the op that are as large as the kernel's output, but for that output."""
        rank = len(kernel.init_maps[0].results)
        return [
            (part, map)
            for operand, (part, map) in zip(self.op.operands, self._slices(kernel))
            if len(map.used_dims()) == rank and operand is not self.result
        ]

    def _slices(self, kernel: linalg.StructuredOp) -> list[tuple[Value, AffineMap]]:
        return list(zip(kernel.inputs, kernel.input_maps))[self.first :]

    def run(self, space: Space, kernel: linalg.StructuredOp, output: Access, value: Value) -> None:
        """`value` is the tile of the result, as `output` would write it."""
        op, body = self.op, Body(space)
        if self.needs_result:
            output.write(value)
        lanes = vector.shape_cast(space.rewriter, value, space.type(value.type.element))
        slices = self._slices(kernel)
        for argument, operand, (part, map) in zip(op.body.block.args, op.operands, slices):
            if operand is self.result:
                body.bind(argument, lanes)
            elif argument.users:
                body.read(argument, part, map)
        for nested in op.body.block.without_terminator():
            body.run(nested)
        for yielded, (part, map) in zip(op.yielded, slices[len(op.inputs) :]):
            access = Access.following(space, part, map)
            access.write(access.own_lanes(body.lanes(yielded)))

    def erase(self, rewriter: Rewriter) -> None:
        """Also the buffer between the two ops, if it has no use left."""
        sources = [value.op for value in self.op.operands]
        rewriter.erase(self.op)
        users = list(self.result.users)
        if isinstance(self.result.op, memref.Alloc) and all(isinstance(u, memref.Dealloc) for u in users):
            for user in users:
                rewriter.erase(user)
        rewriter.erase_if_dead(*sources)


def take_over_epilogue(
    rewriter: Rewriter, op: linalg.StructuredOp, follower: linalg.StructuredOp, fills: Sequence[linalg.Fill]
) -> tuple[linalg.Generic, Epilogue]:
    """Replaces the op by one that stands just before the follower, and carries its operands."""
    result, count = op.inits[0], len(op.inputs)
    read = follower.indexing_maps[follower.operands.index(result)]
    loops = [const(0)] * follower.num_loops
    for own, shared in zip(read.results, op.init_maps[0].results):
        loops[own.value] = shared
    carried = [
        AffineMap(op.num_loops, 0, [loops[expr.value] if expr.is_dim else expr for expr in map.results])
        for map in follower.indexing_maps
    ]
    body = op.body.clone()
    for offset, argument in enumerate(follower.body.block.args):
        body.block.add_arg(argument.type, count + offset)
    maps = (*op.input_maps, *carried, *op.init_maps)
    merged = linalg.Generic([*op.inputs, *follower.operands], op.inits, body, maps, op.iterator_types)
    own_users = (op, merged, follower, *fills)
    is_private = isinstance(result.op, memref.Alloc) and all(
        user in own_users or isinstance(user, memref.Dealloc | memref.Dim) for user in result.users
    )
    # In a loop, the next iteration would add to what this one leaves, unless a fill starts it afresh.
    is_dead = (is_private and bool(fills)) or result in follower.inits
    rewriter.before(follower).insert(merged)
    rewriter.erase(op)
    return merged, Epilogue(follower, result, count, needs_result=not is_dead)
