"""Spells out reshapes, reallocations and layouts of memrefs."""

from __future__ import annotations

from tilery.affine import AffineMap
from tilery.dialects import affine, arith, bounds, memref, scf
from tilery.ir import DYNAMIC, INDEX, AffineMapAttr, Index, MemRefType, Operation, Value, strided_layout
from tilery.lowering.expansions.strided_metadata import metadata_of
from tilery.lowering.safety import check_before_expanding
from tilery.rewrite import Rewriter


def expand_reshape(rewriter: Rewriter, op: memref.Reshape) -> None:
    type = op.result.type
    if not type.has_rank:
        raise op.refusal("its result has no rank")
    check_before_expanding(rewriter, op)
    sizes: list[Index] = []
    strides: list[Index] = []
    stride: Index = 1
    for axis in reversed(range(type.rank)):
        size: Index = type.shape[axis]
        if size == DYNAMIC:
            size = rewriter.value(memref.Load(op.shape, [arith.constant(rewriter, axis)]))
            size = size if size.type is INDEX else rewriter.value(arith.IndexCast(size, result=INDEX))
        sizes.insert(0, size)
        strides.insert(0, stride)
        if isinstance(stride, int) and isinstance(size, int):
            stride *= size
        elif axis:
            stride = rewriter.value(arith.MulI(*arith.as_values(rewriter, [stride, size])))
    rewriter.replace(op, memref.ReinterpretCast.of([0], sizes, strides, source=op.source, result=type))


def expand_realloc(rewriter: Rewriter, op: memref.Realloc, *, frees: bool = True) -> None:
    type = op.result.type
    old: Index = op.source.type.shape[0]
    if old == DYNAMIC:
        old = rewriter.value(memref.Dim(op.source, arith.constant(rewriter, 0)))
    new: Index = op.dynamic_result_size or type.shape[0]

    def grow(inside: Rewriter) -> list[Value]:
        buffer = inside.value(memref.Alloc(op.operands[1:], alignment=op.alignment, result=type))
        view = memref.subview_type(type, [0], [DYNAMIC if isinstance(old, Value) else old], [1])
        inside.insert(
            memref.Copy(
                op.source, inside.value(memref.SubView.of([0], [old], [1], source=buffer, result=view))
            )
        )
        if frees:
            inside.insert(memref.Dealloc(op.source))
        return [buffer]

    def shrink(inside: Rewriter) -> list[Value]:
        return [inside.value(memref.ReinterpretCast.of([0], [new], [1], source=op.source, result=type))]

    rewriter.replace(op, scf.branch(rewriter, arith.compare(rewriter, "ult", old, new), [type], grow, shrink))


def flatten_access(rewriter: Rewriter, op: memref.Load | memref.Store) -> None:
    """Makes the op index a view of one dimension."""
    type = memref.ranked(op.memref.type)
    layout = strided_layout(type)
    if type.rank < 2 or op.is_checked:
        return
    if layout is None or any(DYNAMIC != stride < 0 for stride in layout.strides):
        raise op.refusal("its memref has no strides, or negative ones")
    check_before_expanding(rewriter, op)
    base, offset, sizes, strides = metadata_of(rewriter, op.memref)
    position: Index = 0
    length: Index = 1
    for index, size, stride in zip(op.indices, sizes, strides):
        position = affine.add(rewriter, position, affine.mul(rewriter, index, stride))
        length = affine.add(rewriter, length, affine.mul(rewriter, affine.sub(rewriter, size, 1), stride))
    shape = [DYNAMIC if isinstance(length, Value) else max(length, 0)]
    flat = memref.restrided(type, shape, [1], DYNAMIC if isinstance(offset, Value) else offset)
    size = length if isinstance(length, Value) else shape[0]
    op.memref = rewriter.value(memref.ReinterpretCast.of([offset], [size], [1], source=base, result=flat))
    op.indices = [arith.as_value(rewriter, position)]
    rewriter.modified(op)


def normalize_layout(rewriter: Rewriter, op: memref.Allocation) -> None:
    """Moves the affine map of a buffer's layout into the subscripts of its accesses."""
    type = memref.ranked(op.result.type)
    if not isinstance(type.layout, AffineMapAttr):
        return
    layout, users = type.layout.value, list(op.result.users)
    if layout.num_symbols or not type.is_static or 0 in type.shape:
        raise op.refusal("its layout has symbols, or its sizes aren't static and positive")
    if not all(_only_indexes(user, op.result) for user in users):
        raise op.refusal("the buffer has other uses than loads, stores and its deallocation")
    shape = _extents(op, layout)
    new = rewriter.value(op.copy_with(result=MemRefType(shape, type.element, None, type.memory_space)))
    for user in users:
        if isinstance(user, affine.Load | affine.Store):
            user.map = layout.compose(user.map).simplified()
        elif isinstance(user, memref.Access):
            here = rewriter.before(user)
            user.indices = arith.as_values(here, affine.apply_map(here, layout, user.indices))
    rewriter.replace(op, new)


def _only_indexes(user: Operation, buffer: Value) -> bool:
    if isinstance(user, affine.Store | memref.Store):
        return user.value is not buffer
    return isinstance(user, affine.Load | memref.Load | memref.Dealloc)


def _extents(op: memref.Allocation, layout: AffineMap) -> tuple[int, ...]:
    facts, point = bounds.Facts(), [Value(INDEX, None, 0) for _ in op.result.type.shape]
    for index, size in zip(point, op.result.type.shape):
        facts.assume(index, 0, size - 1)
    forms = facts.results(layout, point)
    if any(facts.least(form) < 0 or facts.greatest(form) >= 2**62 for form in forms):
        raise op.refusal("its layout may give a negative or unbounded position")
    return tuple(facts.greatest(form) + 1 for form in forms)
