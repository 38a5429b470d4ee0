"""Makes an op on memrefs work on dense copies of its tiles."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from tilery import ir
from tilery.analysis.aliasing.overlaps import accesses_of, check_no_overlap
from tilery.analysis.aliasing.views import memory_of
from tilery.dialects import bounds, linalg, memref, tensor
from tilery.ir import Index, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders.buffers import Storage
from tilery.transforms.builders.views import corner
from tilery.transforms.structured.layout.padding_values import Padding, plan_padding
from tilery.transforms.tiling.structured import StructuredTiling


def promote(
    rewriter: Rewriter,
    op: linalg.StructuredOp,
    positions: Collection[int] = (),
    storage: Storage = Storage(),  # noqa: B008
    *,
    full: Collection[int] = (),
    bounded: bool = True,
) -> linalg.StructuredOp:
    """Copies the operands at these positions, or all, that are subviews. Outputs are copied back after.

    With `bounded`, a buffer has the size of the largest tile. The op works on the part that the tile fills;
    or on all of the buffers in `full`, where padding them keeps the result.
    """
    chosen = _chosen(op, positions)
    storage.check(op)
    check_no_overlap(op)
    here, after = rewriter.before(op), rewriter.after(op)
    largest = {i: _largest_sizes(op.operands[i], bounded) for i in chosen}
    padding = _padding_for(op, {i: largest[i] for i in chosen if i in full})
    operands, buffers = list(op.operands), []
    for i in chosen:
        tile, element = op.operands[i], op.operands[i].type.element
        sizes = tensor.sizes(here, tile)
        room = [size if most is None else most for size, most in zip(sizes, largest[i])]
        buffers.append(storage.allocate(here, room, element))
        part = buffers[-1] if room == sizes else corner(here, buffers[-1], sizes)
        is_padded = padding is not None and i in full and part is not buffers[-1]
        if padding is not None and is_padded:
            linalg.fill(here, padding.value(here, i, element), buffers[-1])
        if _is_read(op, i):
            linalg.copy(here, tile, part)
        if i in op.init_positions:
            linalg.copy(after, part, tile)
        operands[i] = buffers[-1] if is_padded else part
    for buffer in buffers:
        storage.free(after, buffer)
    op.set_operands(_in_one_shape(here, op, operands))
    rewriter.modified(op)
    return op


def _chosen(op: linalg.StructuredOp, positions: Collection[int]) -> list[int]:
    if not op.on_buffers:
        raise op.refusal("the op must work on memrefs: bufferize it first, or pad it with 'nofold_flags'")
    if wrong := [i for i in positions if not 0 <= i < len(op.operands)]:
        raise op.refusal(f"the op has {ir.plural(len(op.operands), 'operand')}, so no #{wrong[0]}")
    wanted = sorted(set(positions)) or range(len(op.operands))
    chosen = [i for i in wanted if op.operands[i].defined_by(memref.SubView)]
    if not chosen:
        raise op.refusal("none of these operands is a memref.subview: tile the op first")
    written = [memory_of(access.memory) for access in accesses_of(op) if access.writes]
    for i in chosen:
        if i in op.init_positions and written.count(memory_of(op.operands[i])) > 1:
            raise op.refusal(f"copying operand #{i} back could undo another write to the same buffer")
    return chosen


def _is_read(op: linalg.StructuredOp, position: int) -> bool:
    if position not in op.init_positions:
        return True
    return StructuredTiling(op).reads_destination(position - len(op.inputs))


def _largest_sizes(tile: Value, bounded: bool) -> list[int | None]:
    if not bounded:
        return [None if size == ir.DYNAMIC else size for size in tile.type.shape]
    return [bounds.size_bounds(tile, d)[1] for d in range(tile.type.rank)]


def _padding_for(op: linalg.StructuredOp, full: Mapping[int, Sequence[int | None]]) -> Padding | None:
    """The values to fill these buffers with, if the op can then run on the whole of them."""
    grown: dict[int, int] = {}
    for i, largest in full.items():
        for d, (expr, most) in enumerate(zip(op.indexing_maps[i].results, largest)):
            if most is not None and bounds.size_bounds(op.operands[i], d)[0] != most:
                if not expr.is_dim:
                    return None
                grown[expr.value] = most
    for i, indexing in enumerate(op.indexing_maps):
        for d, expr in enumerate(indexing.results):
            follows = expr.is_dim and i in full and full[i][d] == grown.get(expr.value)
            if not follows and any(loop in grown for loop in expr.used_dims()):
                return None
    padding = plan_padding(op, list(grown))
    return None if padding.needs_mask else padding


def _in_one_shape(rewriter: Rewriter, op: linalg.StructuredOp, operands: list[Value]) -> list[Value]:
    """A primitive needs equal sizes to be equally static, and a buffer's type may know more than a tile's."""
    shapes: list[Sequence[Index]] = [value.type.shape for value in op.operands]
    changed = [i for i, value in enumerate(operands) if value.type.shape != shapes[i]]
    if not isinstance(op, linalg.Primitive):
        return operands
    for i in changed:
        type = operands[i].type
        assert isinstance(type, ir.MemRefType)
        layout = ir.strided_layout(type)
        loose = ir.MemRefType(op.operands[i].type.shape, type.element, layout, type.memory_space)
        operands[i] = memref.cast(rewriter, operands[i], loose)
    return operands


def copy_to_memref(rewriter: Rewriter, op: linalg.Copy) -> memref.Copy:
    source, dest = op.operands
    if not (ir.is_memref(source.type) and ir.is_memref(dest.type)):
        raise op.refusal("the copy must be from a memref to a memref")
    if source.type.element is not dest.type.element:
        raise op.refusal(f"memref.copy can't convert {source.type.element} to {dest.type.element}")
    check_no_overlap(op)
    copy = rewriter.before(op).insert(memref.Copy(source, dest))
    rewriter.erase(op)
    return copy
