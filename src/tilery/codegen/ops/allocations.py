"""New buffers, on the stack where they fit, and their end."""

from __future__ import annotations

import math

from tilery.codegen import buffers, offsets
from tilery.codegen.cells import Held
from tilery.codegen.function import Function, emits
from tilery.codegen.lanes import Unsupported
from tilery.codegen.offsets import ZERO, Offset, Point
from tilery.dialects import bounds, memref, scf
from tilery.ir import DYNAMIC, Trait, Value, is_memref, join_mixed

_LARGEST_ON_STACK = 32 * 1024
_SMALL_ON_STACK = 16 * 1024  # for a size that only run time knows


def _escapes(value: Value) -> bool:
    """Whether the buffer, or a view of it, may outlive the block that makes it, or be freed elsewhere."""
    aliases = [value]
    for alias in aliases:
        for user in alias.users:
            keeps = user.regions or user.name in ("func.call", "func.call_indirect", "memref.realloc")
            if user.traits & Trait.TERMINATOR or (keeps and any(is_memref(r.type) for r in user.results)):
                return True
            aliases += (result for result in user.results if is_memref(result.type))
    return False


def _most_bytes(op: memref.Alloc | memref.Alloca, shape: Point) -> int | None:
    """A bound on an allocation's size, if it has one and is known not to be negative."""
    ranges: list[tuple[int | None, int | None]] = [(size.static, size.static) for size in shape]
    if getattr(op.result.type, "layout", None) is None:
        ranges = list(map(bounds.constant_bounds, op.mixed_sizes))
    highs = [high for low, high in ranges if low is not None and high is not None and low >= 0]
    if len(highs) != len(ranges):
        return None
    return math.prod(highs) * buffers.element_bytes(op.result.type.element)


@emits(memref.Alloc, memref.Alloca)
def emit_allocation(f: Function, op: memref.Alloc | memref.Alloca) -> Held:
    code, type = f.code, op.result.type
    sizes, layout = f.offsets(op.mixed_sizes), buffers.layout_of(type)
    shape: Point = sizes
    if getattr(type, "layout", None) is not None:
        if DYNAMIC in (layout.offset, *layout.strides) or min((layout.offset, *layout.strides)) < 0:
            raise Unsupported("a new buffer's layout needs static strides and offset that aren't negative")
        last = offsets.dot(code, [size.plus(-1) for size in sizes], list(map(Offset, layout.strides)))
        shape = (offsets.maximum(code, last.plus(layout.offset + 1), ZERO),)
    is_local = not _escapes(op.result) and len(op.block.parent.blocks if op.block.parent else ()) == 1
    most = _most_bytes(op, shape) if is_local else None
    if most is not None and most <= _LARGEST_ON_STACK:
        return buffers.dense(code, type.element, "null", code.scratch(most), sizes).refined(type)
    # On its own stack, a thread takes no lock, and finds the memory in its own cache the next time.
    if most is not None and most <= code.buffer_room:
        return buffers.dense(code, type.element, "null", code.large_scratch(most), sizes).refined(type)
    # Threads would contend for the pool, and a loop would pay for it each time around.
    repeats = f.is_threaded or any(isinstance(outer, scf.Loop | scf.While) for outer in op.ancestors())
    may_be_small = is_local and repeats and any(each.terms for each in shape)
    block = buffers.allocate(code, type.element, shape, _SMALL_ON_STACK if may_be_small else 0)
    if is_local and isinstance(op, memref.Alloca):
        f.to_free.setdefault(op.block, []).append(block)
    return buffers.dense(code, type.element, block.block, block.base, sizes).refined(type)


@emits(memref.Dealloc)
def emit_dealloc(f: Function, op: memref.Dealloc) -> None:
    buffers.free(f.code, f.any_buffer(op.operands[0]))


@emits(memref.Realloc)
def emit_realloc(f: Function, op: memref.Realloc) -> Held:
    old, type = f.buffer(op.source), op.result.type
    new = buffers.allocate(f.code, type.element, f.offsets(join_mixed(op.operands[1:], type.shape)))
    kept = (offsets.minimum(f.code, old.sizes[0], new.sizes[0]),)
    buffers.copy(f.code, old._replace(sizes=kept), new._replace(sizes=kept))
    buffers.free(f.code, old)
    return new
