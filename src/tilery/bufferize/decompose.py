"""Rewrites the ops that have no form on buffers as empty tensors, slices and structured ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilery.bufferize.elementwise import is_elementwise, lower_elementwise
from tilery.bufferize.ownership_ops import lower_clone, lower_dealloc
from tilery.dialects import affine, arith, bufferization, linalg, scf, tensor, ub
from tilery.dialects.slices import without
from tilery.dialects.tensor.canonical.dims import size_from_producers
from tilery.ir import INDEX, Operation, Value, as_static, is_tensor
from tilery.rewrite import Rewriter
from tilery.transforms.builders.destination_style import computed, tabulated, to_destination_style
from tilery.transforms.builders.views import empty_like
from tilery.transforms.structured.layout.lower_pack import lower_pack, lower_unpack
from tilery.transforms.structured.softmax import decompose_softmax
from tilery.transforms.structured.winograd import decompose_winograd


def decompose(
    root: Operation, rewriter: Rewriter, keep: Callable[[Operation], bool] = lambda op: False
) -> None:
    for op in [op for op in root.walk(linalg.Relayout) if not keep(op)]:
        if isinstance(op, linalg.Pack):
            lower_pack(rewriter, op)
        elif isinstance(op, linalg.UnPack):
            lower_unpack(rewriter, op)
    decompose_tensor_ops(root, rewriter, keep)


def decompose_tensor_ops(
    root: Operation, rewriter: Rewriter, keep: Callable[[Operation], bool] = lambda op: False
) -> None:
    """All but pack and unpack, which a schedule can still tile and vectorize as they are."""
    for op in root.walk(post_order=True):
        if op.parent is not None and op is not root and not keep(op):
            _decompose(op, rewriter.before(op))
    for dim in root.walk(tensor.Dim):
        if dim.parent is not None:
            size_from_producers(dim, rewriter.before(dim))


def _decompose(op: Operation, rewriter: Rewriter) -> None:
    if is_elementwise(op):
        lower_elementwise(op, rewriter)
    elif isinstance(op, tensor.Splat | tensor.Generate | tensor.FromElements | tensor.Concat):
        to_destination_style(rewriter, op)
    elif isinstance(op, tensor.Pad):
        tensor.replace_through_cast(rewriter, op, _pad(op, rewriter))
    elif isinstance(op, tensor.Gather):
        tensor.replace_through_cast(rewriter, op, _gather(op, rewriter))
    elif isinstance(op, tensor.Scatter):
        tensor.replace_through_cast(rewriter, op, _scatter(op, rewriter))
    elif isinstance(op, linalg.Softmax):
        decompose_softmax(rewriter, op)
    elif isinstance(op, linalg.WinogradTransform):
        decompose_winograd(rewriter, op)
    elif isinstance(op, ub.Poison) and is_tensor(type := op.result.type) and type.has_rank:
        rewriter.replace(op, tensor.Empty(arith.as_values(rewriter, [0] * type.num_dynamic), result=type))
    elif isinstance(op, bufferization.Clone):
        lower_clone(op, rewriter)
    elif isinstance(op, bufferization.Dealloc):
        lower_dealloc(op, rewriter)


def _pad(op: tensor.Pad, rewriter: Rewriter) -> Value:
    """Writes each element once: the source in the middle, and slabs on both sides of each dimension."""
    if op.nofold and all(as_static(amount) == 0 for amount in (*op.mixed_low, *op.mixed_high)):
        return linalg.copy(rewriter, op.source, empty_like(rewriter, op.source)).result
    low, inner = op.mixed_low, tensor.sizes(rewriter, op.source)
    outer, rank = tensor.sizes(rewriter, op.result), len(inner)
    result = tensor.insert_slice(rewriter, op.source, empty_like(rewriter, op.result), low, inner)
    value = op.padding_value and tensor.outer_padding_value(rewriter, op)
    for i, high in enumerate(op.mixed_high):
        for is_high, size in enumerate((low[i], high)):
            if as_static(size) == 0:
                continue
            offsets = [
                *low[:i],
                affine.add(rewriter, low[i], inner[i]) if is_high else 0,
                *[0] * (rank - i - 1),
            ]
            sizes = [*inner[:i], size, *outer[i + 1 :]]
            slab = tensor.extract_slice(rewriter, result, offsets, sizes)
            if value is None:
                slab = computed(rewriter, op.body.block, slab, offsets)
            else:
                slab = linalg.fill(rewriter, value, slab).result
            result = tensor.insert_slice(rewriter, slab, result, offsets, sizes)
    return result


def _position(
    rewriter: Rewriter, indices: Value, dims: Sequence[int], rank: int, point: Sequence[Value]
) -> list[Value]:
    """Where, in the whole of that rank, an element of the slices that are gathered or scattered lies."""
    batch = indices.type.rank - 1
    position = list(point[batch:]) if len(point) < batch + rank else without(point[batch:], dims)
    for dim, column in zip(dims, arith.as_values(rewriter, range(len(dims)))):
        n = rewriter.value(tensor.Extract(indices, [*point[:batch], column]))
        position.insert(dim, n if n.type is INDEX else rewriter.value(arith.IndexCast(n, result=INDEX)))
    return position


def _gather(op: tensor.Gather, rewriter: Rewriter) -> Value:
    dims, batch = op.gather_dims, op.indices.type.rank - 1
    whole = tensor.sizes(rewriter, op.source)
    is_reduced = op.result.type.rank < batch + len(whole)
    part = without(whole, dims) if is_reduced else [1 if i in dims else size for i, size in enumerate(whole)]
    dest = tensor.empty(rewriter, [*tensor.sizes(rewriter, op.indices)[:-1], *part], op.source.type.element)

    def element(inside: Rewriter, point: list[Value]) -> Value:
        return inside.value(tensor.Extract(op.source, _position(inside, op.indices, dims, len(whole), point)))

    return tabulated(rewriter, dest, element)


def _scatter(op: tensor.Scatter, rewriter: Rewriter) -> Value:
    """A nest of loops over the source, which carries the result."""

    def insert(inside: Rewriter, point: list[Value], carried: list[Value]) -> list[Value]:
        position = _position(inside, op.indices, op.scatter_dims, op.dest.type.rank, point)
        element = inside.value(tensor.Extract(op.source, point))
        return [inside.value(tensor.Insert(element, carried[0], position))]

    batch = tensor.sizes(rewriter, op.indices)[:-1]
    sizes = [*batch, *tensor.sizes(rewriter, op.source)[len(batch) :]]
    return scf.loop_nest(rewriter, sizes, [op.dest], insert)[0]
