"""The memref ops that describe a buffer or view it anew, and touch none of its elements."""

from __future__ import annotations

from tilery.arrays.signature import MAX_UNRANKED_RANK
from tilery.arrays.vector_layout import why_not_in_bytes
from tilery.codegen import buffers, lanes, offsets
from tilery.codegen.buffers import Buffer, Unranked
from tilery.codegen.cells import Held
from tilery.codegen.function import Function, emits
from tilery.codegen.lanes import Unsupported
from tilery.codegen.offsets import ONE, ZERO, Offset
from tilery.codegen.vectors.window import address
from tilery.codegen.writer import Code
from tilery.dialects import memref
from tilery.ir import I8, I64, Op


@emits(memref.Dim)
def emit_dim(f: Function, op: memref.Dim) -> Held:
    buffer = f.any_buffer(op.operands[0])
    axis = f.offset(op.operands[1])
    if isinstance(buffer, Buffer) and axis.static in range(len(buffer.sizes)):
        return f.index(buffer.sizes[axis.constant])
    buffer = buffers.unranked(f.code, buffer)
    buffers.require_within(f.code, axis, buffer.rank, "a shape")
    return f.index(buffer.size(f.code, axis))


@emits(memref.Rank)
def emit_rank(f: Function, op: memref.Rank) -> Held:
    buffer = f.any_buffer(op.operands[0])
    return f.index(buffer.rank if isinstance(buffer, Unranked) else Offset(len(buffer.sizes)))


@emits(memref.AssumeAlignment, memref.DistinctObjects, memref.MemorySpaceCast)
def emit_same_buffers(f: Function, op: Op) -> list[Held]:
    return f.all(op.operands)


@emits(memref.Cast)
def emit_cast(f: Function, op: memref.Cast) -> Held:
    code = f.code
    buffer = f.any_buffer(op.source)
    type = op.result.type
    if not type.has_rank:
        return buffers.unranked(code, buffer)
    if isinstance(buffer, Unranked):
        buffers.require_equal(code, Offset(type.rank), buffer.rank, "the cast's source has another rank")
        buffer = buffer.ranked(code, type.rank)
    result = buffer.refined(type)
    for axis, (expected, size) in enumerate(zip(result.sizes, buffer.sizes)):
        buffers.require_equal(code, expected, size, f"the cast's source has another size in dimension {axis}")
    if getattr(type, "layout", None) is None:
        result = result._replace(strides=offsets.row_major(code, result.sizes))
    # A stride matters only along an axis of several elements, and only in a buffer that has any.
    is_empty = offsets.less(code, offsets.product(code, result.sizes), ONE)
    for axis, (expected, stride, size) in enumerate(zip(result.strides, buffer.strides, result.sizes)):
        if expected != stride:
            used = offsets.choose(code, offsets.less(code, ONE, size), stride, expected)
            what = f"the cast's source has another stride in dimension {axis}"
            buffers.require_equal(code, expected, offsets.choose(code, is_empty, expected, used), what)
    if result.offset == buffer.offset:
        return result
    return result._replace(base=buffer._replace(offset=buffer.offset.minus(result.offset)).address(code))


@emits(memref.SubView)
def emit_subview(f: Function, op: memref.SubView) -> Held:
    code = f.code
    source = f.buffer(op.source)
    kept = op.kept_dims
    offset = source.offset.plus(offsets.dot(code, f.offsets(op.mixed_offsets), source.strides))
    sizes = f.offsets(op.mixed_sizes)
    steps = f.offsets(op.mixed_strides)
    strides = tuple(offsets.multiply(code, steps[axis], source.strides[axis]) for axis in kept)
    return source._replace(offset=offset, sizes=tuple(sizes[axis] for axis in kept), strides=strides)


@emits(memref.ReinterpretCast)
def emit_reinterpret_cast(f: Function, op: memref.ReinterpretCast) -> Held:
    source = f.any_buffer(op.source)
    (offset,) = f.offsets(op.mixed_offsets)
    return Buffer(*source[:3], offset, f.offsets(op.mixed_sizes), f.offsets(op.mixed_strides))


@emits(memref.View)
def emit_view(f: Function, op: memref.View) -> Held:
    source, type = f.buffer(op.source), op.result.type
    if reason := why_not_in_bytes(type.element):
        raise Unsupported(reason)
    base = address(f.code, source.address(f.code), I8, f.offset(op.byte_shift))
    return buffers.dense(f.code, type.element, source.block, base, f.offsets(op.mixed_sizes))


@emits(memref.Transpose)
def emit_transpose(f: Function, op: memref.Transpose) -> Held:
    source, order = f.buffer(op.operands[0]), op.permutation.positions
    return source._replace(
        sizes=tuple(source.sizes[i] for i in order), strides=tuple(source.strides[i] for i in order)
    )


@emits(memref.ExpandShape)
def emit_expand_shape(f: Function, op: memref.ExpandShape) -> Held:
    code, source = f.code, f.buffer(op.operands[0])
    sizes = f.offsets(op.mixed_output_shape)
    strides = [ONE] * len(sizes)
    for group, stride in zip(op.reassociation, source.strides):
        for axis, inner in zip(group, offsets.row_major(code, [sizes[axis] for axis in group])):
            strides[axis] = offsets.multiply(code, inner, stride)
    return source._replace(sizes=sizes, strides=tuple(strides)).refined(op.result.type)


@emits(memref.CollapseShape)
def emit_collapse_shape(f: Function, op: memref.CollapseShape) -> Held:
    code, source = f.code, f.buffer(op.operands[0])
    sizes, strides = [], []
    for group in op.reassociation:
        sizes.append(offsets.product(code, [source.sizes[axis] for axis in group]))
        stride = source.strides[group[0]]
        for axis in group[1:]:  # the last axis that has several elements decides
            stride = offsets.choose(
                code, offsets.less(code, ONE, source.sizes[axis]), source.strides[axis], stride
            )
        strides.append(stride)
    if getattr(op.result.type, "layout", None) is None:
        strides = list(offsets.row_major(code, sizes))
    return source._replace(sizes=tuple(sizes), strides=tuple(strides)).refined(op.result.type)


@emits(memref.Reshape)
def emit_reshape(f: Function, op: memref.Reshape) -> Held:
    code = f.code
    source = f.any_buffer(op.source)
    shape = f.buffer(op.shape)
    type = op.result.type
    (rank,) = shape.sizes
    buffers.require_within(code, rank, Offset(MAX_UNRANKED_RANK + 1), "a table of dimensions")
    result = Unranked(*source[:4], rank, code.scratch(buffers.TABLE_BYTES))
    with result.each_axis(code) as axis:
        size = lanes.load(code, shape.element, 1, shape.address(code, [axis]))
        size = lanes.resize(code, size, shape.element, I64, 1, signed=True)
        code.require(code.emit(f"icmp sge i64 {size}, 0"), "cannot reshape to a negative size, {0}", size)
        buffers.store_word(code, Offset.of(size), result.slot(code, axis))
    before = _element_count(code, source)
    after = result.lay_out_densely(code)
    code.require(offsets.less(code, Offset(-1), after), "cannot reshape to sizes this large")
    buffers.require_equal(code, before, after, "a reshape changes the number of elements")
    if not type.has_rank:
        return result
    ranked = result.ranked(code, type.rank)
    for i, (expected, actual) in enumerate(zip(ranked.refined(type).sizes, ranked.sizes)):
        buffers.require_equal(code, expected, actual, f"a reshape's result has another size in dimension {i}")
    return ranked._replace(base=ranked.address(code)).refined(type)  # an unranked source may have an offset


def _element_count(code: Code, buffer: Buffer | Unranked) -> Offset:
    if isinstance(buffer, Buffer):
        return offsets.product(code, buffer.sizes)
    total = buffers.word_variable(code, ONE)
    with buffer.each_axis(code) as axis:
        grown = offsets.multiply(code, buffers.load_word(code, total), buffer.size(code, axis))
        buffers.store_word(code, grown, total)
    return buffers.load_word(code, total)


@emits(memref.ExtractStridedMetadata)
def emit_metadata(f: Function, op: memref.ExtractStridedMetadata) -> list[Held]:
    source = f.buffer(op.source)
    fields = map(f.index, (source.offset, *source.sizes, *source.strides))
    return [source._replace(offset=ZERO, sizes=(), strides=()), *fields]


@emits(memref.ExtractAlignedPointerAsIndex)
def emit_pointer(f: Function, op: memref.ExtractAlignedPointerAsIndex) -> Held:
    return f.code.pure(f"ptrtoint ptr {f.any_buffer(op.source).base} to i64")
