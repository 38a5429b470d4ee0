"""Computes a cheap stage of a stencil again for each slice of it that the next stage reads.

Then reading and writing overlap, and the rows of a register tile still share most of that work.
"""

from __future__ import annotations

from tilery.analysis.graph_roles import free_ops, is_free
from tilery.analysis.loop_roles import writes_each_element_once
from tilery.dialects import arith, linalg, tensor
from tilery.ir import Operation, is_pure
from tilery.rewrite import Rewriter
from tilery.transforms.structured.elementwise import fuse_elementwise
from tilery.transforms.tiling.interface import Span
from tilery.transforms.tiling.structured import StructuredTiling

_MOST_READS = 16  # of the merged op
_MOST_REPEATED_OPS = 12  # for each result, where rows can't share them
_MOST_SHARED_OPS = 48


def merge_stages(root: Operation) -> None:
    for op in free_ops(root):
        slices = _slices_worth_computing(op) if op.parent is not None else []
        if not slices:
            continue
        rewriter = Rewriter()
        (reader,) = set(slices[0].result.users)
        for part in slices:
            here, tiling = rewriter.before(part), StructuredTiling(op)
            box = [Span(*pair) for pair in zip(part.mixed_offsets, part.mixed_sizes)]
            blank = tensor.empty(here, part.mixed_sizes, part.result.type.element)
            copy = tiling.on_slices(here, box, tiling.input_slices(here, box), [blank])
            rewriter.replace(part, copy.results)
            assert isinstance(reader, linalg.StructuredOp)
            while copy.result in reader.inputs:
                reader = fuse_elementwise(rewriter, reader, reader.inputs.index(copy.result))
        rewriter.erase_if_dead(op)


def _slices_worth_computing(op: linalg.StructuredOp) -> list[tensor.ExtractSlice]:
    """All the uses of the op, if they are overlapping slices that one elementwise op reads."""
    if len(op.results) != 1 or not _is_plain(op) or op.init_args[0].users or not op.result.type.is_static:
        return []
    slices = [user for user in op.result.users if isinstance(user, tensor.ExtractSlice)]
    readers = {user for part in slices for user in part.result.users}
    if len(slices) != len(op.result.users) or len(slices) < 2 or len(readers) != 1:
        return []
    (reader,) = readers
    if not isinstance(reader, linalg.StructuredOp) or not is_free(reader) or not _is_plain(reader):
        return []
    for part in slices:
        if not part.has_unit_strides or part.dropped_dims or len(part.operands) > 1 or not part.result.users:
            return []
        if part.result in reader.inits or part.parent is not op.parent or reader.parent is not op.parent:
            return []
    work = op.body.block.without_terminator()
    if len(op.inputs) * len(slices) > _MOST_READS or any(each.dialect == "math" for each in work):
        return []
    if len({part.static_offsets[-1] for part in slices}) == 1:
        return slices if len(work) * len(slices) <= _MOST_SHARED_OPS else []
    divides = any(isinstance(each, arith.DivF | arith.Division) for each in work)
    return slices if not divides and len(work) * len(slices) <= _MOST_REPEATED_OPS else []


def _is_plain(op: linalg.StructuredOp) -> bool:
    maps_are_plain = (
        all(map.is_projected_permutation() for map in op.input_maps) and op.init_maps[0].is_identity
    )
    return maps_are_plain and writes_each_element_once(op) and is_pure(op)
