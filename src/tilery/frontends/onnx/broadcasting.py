"""ONNX's broadcasting, in which a size that turns out to be 1 at run time stretches too."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce

from tilery.frontends import tensors as t
from tilery.frontends.onnx.memory import local_table_of, table_of
from tilery.frontends.onnx.operands import require
from tilery.ir import Error


def as_scalar(size: t.Size) -> t.Tensor:
    return t.as_tensor(size, t.I64)


def with_shape(x: t.Tensor, shape: Sequence[t.Size], message: str) -> t.Tensor:
    """Gives other names to sizes that must be equal."""
    if x.rank != len(shape):
        raise Error(message)
    for own, wanted in zip(x.shape, shape):
        if own != wanted:
            require(t.equal(as_scalar(own), wanted), message)
    return t.reindex(x, shape, lambda *at: at)


def along(vector: t.Tensor, axis: int, rank: int) -> t.Tensor:
    """Laid along that axis of a tensor, for broadcasting."""
    return t.expand_dims(vector, *range(axis % rank + 1 - rank, 0))


def take_along_axes(x: t.Tensor, positions: Mapping[int, t.Tensor]) -> t.Tensor:
    """Each of these axes has a vector of the positions to take."""
    if not positions:
        return x
    every = (positions[axis] if axis in positions else t.arange(n) for axis, n in enumerate(x.shape))
    return t.gather(x, [along(each, axis, x.rank) for axis, each in enumerate(every)])


def _is_cut_from(size: t.Size, whole: t.Size) -> bool:
    """Whether it is min(whole, something), as the length of a slice is."""
    if not isinstance(size, t.Symbolic) or len(size.terms) != 1:
        return False
    ((atoms, weight),) = size.terms
    return weight == len(atoms) == 1 and atoms[0].kind == "min" and whole in atoms[0].operands


def _common_size(first: t.Size, second: t.Size) -> t.Size:
    if first == 1 or (second != 1 and _is_cut_from(first, second)):
        return second
    if second in (1, first) or _is_cut_from(second, first):
        return first
    if isinstance(first, int) or isinstance(second, int):
        return first if isinstance(first, int) else second
    # One symbol for each set of sizes that have met, so that to meet one of them again changes nothing.
    members, symbols = table_of("sizes that met"), local_table_of("common sizes")
    ours, theirs = (members.get(each, frozenset([each])) for each in (first, second))
    if theirs <= ours or ours <= theirs:
        return first if theirs <= ours else second
    if ours | theirs not in symbols:
        value = t.where(t.equal(as_scalar(first), 1), second, as_scalar(first))
        symbols[ours | theirs] = common = t.as_size(value, may_be_negative=False)
        members[common] = ours | theirs
    found: t.Size = symbols[ours | theirs]
    return found


def common_shape(*shapes: Sequence[t.Size]) -> list[t.Size]:
    rank = len(t.broadcast_shapes(*shapes))
    padded = [(*[1] * (rank - len(shape)), *shape) for shape in shapes]
    return [reduce(_common_size, sizes) for sizes in zip(*padded)]


def fitted(x: t.Tensor, shape: Sequence[t.Size]) -> t.Tensor:
    """With each of its sizes 1, or provably that of the shape, so that the builder can broadcast it."""
    if x.rank > len(shape):
        raise Error(f"can't broadcast the shape {list(x.shape)} to {list(shape)}")
    positions = {}
    for axis, (own, wanted) in enumerate(zip(x.shape, shape[len(shape) - x.rank :])):
        if own not in (1, wanted):
            fits = t.equal(as_scalar(own), wanted) | t.equal(as_scalar(own), 1)
            require(fits, "the shapes of the operands don't broadcast")
            positions[axis] = t.minimum(t.arange(wanted), own - 1)
    return take_along_axes(x, positions)


def aligned(*tensors: t.Tensor) -> list[t.Tensor]:
    shape = common_shape(*(each.shape for each in tensors))
    return [fitted(each, shape) for each in tensors]


def aligned_batches(a: t.Tensor, b: t.Tensor) -> tuple[t.Tensor, t.Tensor]:
    """For a product of matrices."""
    batch = common_shape(a.shape[:-2], b.shape[:-2])
    return fitted(a, [*batch, *a.shape[-2:]]), fitted(b, [*batch, *b.shape[-2:]])
