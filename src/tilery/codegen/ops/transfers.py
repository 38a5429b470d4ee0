"""The vector ops that touch memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tilery.arrays.vector_layout import has_gaps_between_rows, why_not_as_scalars
from tilery.codegen import buffers, lanes, offsets
from tilery.codegen.buffers import Buffer, load_word, store_word, word_variable
from tilery.codegen.cells import Held
from tilery.codegen.function import Function, emits
from tilery.codegen.lanes import Unsupported
from tilery.codegen.offsets import ONE, ZERO, Offset, Point
from tilery.codegen.vectors import shuffles, views
from tilery.codegen.vectors.recipe import CONTIGUOUS, SCATTERED, Vec, pieces, uniform
from tilery.codegen.vectors.storage import evaluated, overwrite, scratch_window, settle
from tilery.codegen.vectors.window import Window, address
from tilery.codegen.writer import Code
from tilery.dialects import memref, vector
from tilery.dialects.shaped import ALONG_ROW, CHECKED
from tilery.ir import I64, Type, Value


def _mask(f: Function, operand: Value | None) -> Vec | None:
    """The lanes that both the op's own mask and the `vector.mask` around it enable."""
    own = None if operand is None else f.vector(operand)
    if f.mask and own:
        return views.blend(f.mask, own, f.mask)
    return f.mask or own


def mask_axes(op: vector.Transfer) -> list[int | None]:
    """The axis of a transfer's mask that each axis of its vector runs along."""
    order = op.mask_dims
    return [order.index(axis) if axis in order else None for axis in range(op.vector_type.rank)]


def _transfer_window(f: Function, op: Any, shape: Sequence[int]) -> tuple[Window, list[int | None]]:
    """The memory, with its axes in the buffer's order, and the one that each vector axis runs along."""
    code = f.code
    outer = f.buffer(op.base)
    indices = f.offsets(op.indices)
    buffer = outer.of_scalars()
    dims = list(op.base_dims)
    inside = [*op.in_bounds, *[True] * (len(buffer.sizes) - len(indices))]
    dims += range(len(indices), len(buffer.sizes))
    used = sorted(dim for dim in dims if dim is not None)
    limits = tuple(None if inside[dims.index(dim)] else buffer.sizes[dim].minus(indices[dim]) for dim in used)
    sizes = tuple(shape[dims.index(dim)] for dim in used)
    strides = tuple(buffer.strides[dim] for dim in used)
    window = Window(outer.address(code, indices), buffer.element, sizes, strides, limits)
    mask = _mask(f, op.mask)
    if mask is not None and mask.shape != sizes:
        mask = views.reshaped(mask, sizes)
    return window.masked(code, mask), [None if dim is None else used.index(dim) for dim in dims]


@emits(vector.TransferRead)
def emit_transfer_read(f: Function, op: vector.TransferRead) -> Held:
    shape, padding = op.result.type.shape, f[op.padding]
    window, axes = _transfer_window(f, op, shape)
    if isinstance(padding, Vec):
        return views.view(window.read(views.broadcast(padding, window.shape)), shape, axes)
    return views.view(window.read(uniform(window.shape, window.element, str(padding))), shape, axes)


@emits(vector.TransferWrite)
def emit_transfer_write(f: Function, op: vector.TransferWrite) -> None:
    value = f.vector(op.operands[0])
    window, axes = _transfer_window(f, op, value.shape)
    value = views.view(value, window.shape, [axes.index(i) for i in range(len(window.shape))])
    if axes and axes[-1] == len(axes) - 2:  # its own lanes run along that axis
        window, value = shuffles.interleaved(f.code, window, value)
    overwrite(f.code, window, value)


def _trailing_window(f: Function, op: Any, type: Type) -> Window:
    """The vector lies along the buffer's last axes."""
    buffer = f.buffer(op.base)
    strides = buffer.of_scalars().strides
    start = buffer.address(f.code, f.offsets(op.indices))
    return Window(start, type.element, type.shape, ((ONE,) * type.rank + strides)[len(strides) :])


@emits(vector.Load)
def emit_load(f: Function, op: vector.Load) -> Held:
    return _trailing_window(f, op, op.result.type).read()


@emits(vector.MaskedLoad)
def emit_masked_load(f: Function, op: vector.MaskedLoad) -> Held:
    return (
        _trailing_window(f, op, op.result.type).masked(f.code, f.vector(op.mask)).read(f.vector(op.pass_thru))
    )


@emits(vector.Store, vector.MaskedStore)
def emit_store(f: Function, op: vector.Store | vector.MaskedStore) -> None:
    window = _trailing_window(f, op, op.value_to_store.type)
    mask = f.vector(op.mask) if isinstance(op, vector.MaskedStore) else None
    overwrite(f.code, window.masked(f.code, mask), f.vector(op.value_to_store))


@emits(vector.ExpandLoad, vector.CompressStore)
def emit_packed_access(f: Function, op: vector.ExpandLoad | vector.CompressStore) -> Held | None:
    """Each row of the vector is packed by itself, along the buffer's last axis."""
    code = f.code
    mask = f.vector(op.mask)
    loads = isinstance(op, vector.ExpandLoad)
    data = f.vector(op.operands[-1])
    memory = _trailing_window(f, op, op.operands[-1].type)
    copy = scratch_window(code, data.shape, data.element)
    copy.write(code, data)
    settle(code, mask)
    for row, _ in pieces(code, data.shape[:-1], 0, 1, 1):
        cursor = word_variable(code, ZERO)
        for lane, _ in pieces(code, data.shape[-1:], 0, 1):
            at = (*row, *lane)
            for enabled in code.arms(mask.fetch(code, at)):
                if enabled:
                    position = load_word(code, cursor)
                    if loads:
                        copy.store(code, memory.read().fetch(code, (*row, position)), at, 0, 1)
                    else:
                        memory.store(code, copy.read().fetch(code, at), (*row, position), 0, 1)
                    store_word(code, position.plus(1), cursor)
    return copy.read(private=True) if loads else None


def _scattered_address(
    code: Code, op: Any, buffer: Buffer, origin: Point, indices: Vec, at: Point, enabled: str
) -> str:
    """An index counts elements in row-major order from `origin`, whatever the buffer's strides."""
    index = lanes.resize(code, indices.fetch(code, at), indices.element, I64, 1, signed=True)
    linear = offsets.dot(code, origin, offsets.row_major(code, buffer.sizes)).plus(Offset.of(index))
    if CHECKED in op.attrs:
        size = offsets.product(code, buffer.sizes)
        with code.at(op.loc):
            buffers.require_within(code, linear, size, "a flattened tensor", enabled)
    if buffer.is_dense(code):
        return address(code, buffer.address(code), buffer.element, linear)
    sizes = [offsets.maximum(code, size, ONE) for size in buffer.sizes[1:]]
    return buffer.address(code, offsets.delinearize(code, linear, sizes))


@emits(vector.Gather)
def emit_gather(f: Function, op: vector.Gather) -> Held:
    buffer = f.buffer(op.base)
    origin = f.offsets(op.offsets)
    element = op.result.type.element
    indices = f.vector(op.indices)
    mask = _mask(f, op.mask)
    other = f.vector(op.pass_thru)
    assert mask is not None
    if ALONG_ROW in op.attrs and CHECKED not in op.attrs and indices.element.bits == 64:
        return _gather_along_row(f.code, buffer, origin, indices)

    def compute(code: Code, at: Point, axis: int, count: int) -> str:
        if count > 1:
            return result.fetch_by_lane(code, at, axis, count)
        enabled = mask.fetch(code, at)
        lane = Window(_scattered_address(code, op, buffer, origin, indices, at, enabled), element, (), ())
        lane = lane.masked(code, uniform((), mask.element, enabled))
        return lane.read(uniform((), element, other.fetch(code, at))).fetch(code, ())

    costs = [SCATTERED] * len(other.shape)
    result = Vec(other.shape, element, costs, compute, [indices, mask, other], reads_memory=True)
    # Each lane is checked as it is read, whether or not anything uses it.
    return evaluated(f.code, result) if CHECKED in op.attrs else result


def _gather_along_row(code: Code, buffer: Buffer, origin: Point, indices: Vec) -> Vec:
    row, element, stride = buffer.address(code, origin), buffer.element, buffer.strides[-1]
    can_permute = code.target.has_masked_loads and stride == ONE and element.bits in (32, 64)

    def compute(code: Code, at: Point, axis: int, count: int) -> str:
        if count == 1:
            offset = offsets.multiply(code, Offset.of(indices.fetch(code, at)), stride)
            return lanes.load(code, element, 1, address(code, row, element, offset))
        if not can_permute or count != lanes.native_count(code, element):
            return result.fetch_by_lane(code, at, axis, count)
        length, run = buffer.sizes[-1].minus(origin[-1]), indices.fetch(code, at, axis, count)
        return shuffles.gathered_from_row(code, row, length, element, run, count)

    result = Vec(
        indices.shape, element, [CONTIGUOUS] * len(indices.shape), compute, [indices], reads_memory=True
    )
    return result


@emits(vector.Scatter)
def emit_scatter(f: Function, op: vector.Scatter) -> None:
    code = f.code
    buffer = f.buffer(op.base)
    origin = f.offsets(op.offsets)
    indices = f.vector(op.indices)
    mask = f.vector(op.mask)
    value = f.vector(op.value_to_store)
    for operand in (indices, mask, value):
        settle(code, operand)
    for at, _ in pieces(code, value.shape, 0, 1):
        for enabled in code.arms(mask.fetch(code, at)):
            if enabled:
                pointer = _scattered_address(code, op, buffer, origin, indices, at, "true")
                lanes.store(code, value.element, 1, value.fetch(code, at), pointer)


_PLAIN_USES = (memref.Load, memref.Store, vector.Load, vector.Store, vector.Transfer, vector.TypeCast)


@emits(vector.TypeCast)
def emit_type_cast(f: Function, op: vector.TypeCast) -> Held:
    source = f.buffer(op.memref)
    old = op.memref.type
    new = op.result.type
    is_packed = source.is_packed or not has_gaps_between_rows(old)
    if not (is_packed or has_gaps_between_rows(new)):
        raise Unsupported(why_not_as_scalars(old))
    is_packed = is_packed and has_gaps_between_rows(new)
    if is_packed and not all(isinstance(user, _PLAIN_USES) for user in op.result.users):
        raise Unsupported(f"a {new} that is cast from scalars can only be loaded from and stored to")
    return buffers.of_static_type(f.code, new, source.block, source.address(f.code))._replace(
        is_packed=is_packed
    )
