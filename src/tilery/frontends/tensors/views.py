"""The same elements in another arrangement. Transposes, broadcasts and windows only change subscripts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

from tilery.affine import Expr, const, dim, dims
from tilery.dialects import tensor
from tilery.frontends.tensors.emission import Emitter
from tilery.frontends.tensors.nodes import Opaque, View
from tilery.frontends.tensors.sizes import Shape, Size, volume
from tilery.frontends.tensors.tensor import Tensor, broadcast_shapes, opaque
from tilery.ir import Error, Value


def reindex(x: Tensor, shape: Sequence[Size], subscripts: Callable[..., Iterable[Expr | int]]) -> Tensor:
    """The element at each position is that of `x` at `subscripts(*position)`: affine, and within bounds."""
    own = tuple(const(each) if isinstance(each, int) else each for each in subscripts(*dims(len(shape))))
    if tuple(shape) == x.shape and own == tuple(dims(x.rank)):
        return x
    if isinstance(x.node, View) and isinstance(x.node.source, Tensor):
        return reindex(x.node.source, shape, lambda *_, view=x.node: view.source_subscripts(own))
    return Tensor(View(x, own), shape, x.dtype)


def stored(view: Tensor) -> Tensor:
    """A copy, for a view whose reader needs its elements in this order."""
    return opaque("copy", [view], [(view.shape, view.dtype)], lambda emitter: [emitter.tensor(view)])[0]


def normalized_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Error(f"axis {axis} is out of bounds for a tensor of rank {rank}")
    return axis % rank


def transpose(x: Tensor, order: Sequence[int]) -> Tensor:
    """Dimension i of the result is dimension `order[i]`."""
    axes = [normalized_axis(axis, x.rank) for axis in order]
    if sorted(axes) != list(range(x.rank)):
        raise Error(f"{list(order)} is not an order of {x.rank} dimensions")
    return reindex(
        x, [x.shape[axis] for axis in axes], lambda *at: [at[axes.index(i)] for i in range(x.rank)]
    )


def move_axis(x: Tensor, source: int, destination: int) -> Tensor:
    order = list(range(x.rank))
    order.insert(normalized_axis(destination, x.rank), order.pop(normalized_axis(source, x.rank)))
    return transpose(x, order)


def swap_axes(x: Tensor, first: int, second: int) -> Tensor:
    order = list(range(x.rank))
    order[first], order[second] = order[second], order[first]
    return transpose(x, order)


def broadcast_to(x: Tensor, shape: Sequence[Size]) -> Tensor:
    skipped = len(shape) - x.rank
    fits = (old in (1, new) for old, new in zip(x.shape, shape[skipped:]) if isinstance(old + new, int))
    if skipped < 0 or not all(fits):
        raise Error(f"can't broadcast the shape {list(x.shape)} to {list(shape)}")
    sizes = list(enumerate(x.shape, skipped))
    return reindex(x, shape, lambda *at: [0 if n == 1 and shape[i] != 1 else at[i] for i, n in sizes])


def broadcast_together(*tensors: Tensor) -> list[Tensor]:
    shape = broadcast_shapes(*(each.shape for each in tensors))
    return [broadcast_to(each, shape) for each in tensors]


def expand_dims(x: Tensor, *axes: int) -> Tensor:
    """The axes are those of the result."""
    rank = x.rank + len(axes)
    new, sizes = {normalized_axis(axis, rank) for axis in axes}, iter(x.shape)
    shape = [1 if axis in new else next(sizes) for axis in range(rank)]
    return reindex(x, shape, lambda *at: [each for axis, each in enumerate(at) if axis not in new])


def squeeze(x: Tensor, *axes: int) -> Tensor:
    """Takes position 0 along each axis, whose size is to be 1."""
    gone = {normalized_axis(axis, x.rank) for axis in axes}
    kept = [axis for axis in range(x.rank) if axis not in gone]
    subscripts = [dim(kept.index(axis)) if axis in kept else 0 for axis in range(x.rank)]
    return reindex(x, [x.shape[axis] for axis in kept], lambda *_: subscripts)


def reshape(x: Tensor, shape: Sequence[Size]) -> Tensor:
    """In row-major order. One size may be -1. Symbolic sizes that don't agree are a fault at run time."""
    new = _with_inferred_size(x.shape, shape)
    if new == x.shape:
        return x
    if 0 in new:
        return opaque("empty", [], [(new, x.dtype)], lambda emitter: [emitter.empty(new, x)])[0]
    if _without_ones(new) == _without_ones(x.shape):
        places = iter(axis for axis, size in enumerate(new) if size != 1)
        subscripts = [0 if size == 1 else dim(next(places)) for size in x.shape]
        return reindex(x, new, lambda *_: subscripts)
    if (source := _before_reshape(x)) is not None:
        return reshape(source, new)
    return opaque("reshape", [x], [(new, x.dtype)], lambda emitter: [_reshaped(emitter, x, new)])[0]


def _without_ones(shape: Shape) -> list[Size]:
    return [size for size in shape if size != 1]


def _before_reshape(x: Tensor) -> Tensor | None:
    """The tensor of which this one is only a reshape, if any."""
    node, source = x.node, None
    if isinstance(node, Opaque) and node.operation == "reshape":
        source = node.operands[0]
    elif isinstance(node, View) and _without_ones(x.shape) == _without_ones(node.source.shape):
        long = [each for each, size in zip(node.subscripts, node.source.shape) if size != 1]
        if long == [dim(axis) for axis, size in enumerate(x.shape) if size != 1]:
            source = node.source
    return source if isinstance(source, Tensor) else None


def _with_inferred_size(old: Shape, new: Sequence[Size]) -> Shape:
    total, given = volume(old), volume(size for size in new if size != -1)
    shape = tuple(new)
    if shape.count(-1) == 1 and given != 0:
        shape = tuple(total // given if size == -1 else size for size in new)
    is_negative = any(isinstance(size, int) and size < 0 for size in shape)
    if is_negative or (isinstance(total, int) and isinstance(given, int) and volume(shape) != total):
        raise Error(f"can't reshape {list(old)} to {list(new)}")
    return shape


def _common_groups(old: Shape, new: Shape) -> tuple[list[list[int]], list[list[int]]]:
    """Runs of each shape's axes that hold equal numbers of elements, as short as the sizes can prove."""
    cuts = [(0, 0)]
    for i in range(1, len(old)):
        first, second = cuts[-1]
        wanted = volume(old[first:i])
        if wanted == 1 or volume(old[i:]) == 1:
            continue
        j = next((j for j in range(second + 1, len(new)) if volume(new[second:j]) == wanted), None)
        if j is not None:
            cuts.append((i, j))
    if len(cuts) == 1:  # the sizes in front may be equal under other names
        common = 0
        while common < min(len(old), len(new)) - 1 and old[-1 - common] == new[-1 - common] != 0:
            common += 1
        cuts += [(len(old) - left, len(new) - left) for left in range(common, 0, -1)]
    ends = [*cuts, (len(old), len(new))]
    return (
        [list(range(a[0], b[0])) for a, b in pairwise(ends)],
        [list(range(a[1], b[1])) for a, b in pairwise(ends)],
    )


def _reshaped(emitter: Emitter, x: Tensor, new: Shape) -> Value:
    rewriter, value = emitter.rewriter, emitter.tensor(x)
    if not x.shape:
        value = tensor.expand_shape(rewriter, value, [], [1])
    merged, split = _common_groups(x.shape or (1,), new or (1,))
    value = tensor.collapse_shape(rewriter, value, merged)
    value = tensor.expand_shape(rewriter, value, split, emitter.sizes(new or (1,)))
    return value if new else tensor.collapse_shape(rewriter, value, [])
