"""Primitives that rearrange, cut or join arrays, and those that change nothing."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from tilery.frontends import tensors as t
from tilery.frontends.jax.table import dtype_of, integers, lowers
from tilery.frontends.tensors import Tensor
from tilery.frontends.tensors.nodes import Literal


@lowers("copy", "device_put", "stop_gradient", "name", "optimization_barrier", "random_clone", "stage")
@lowers("sharding_constraint", "layout_constraint", "reshard")
def unchanged(*operands: Tensor, **_: Any) -> Sequence[Tensor]:
    return operands


@lowers("empty", "empty2")
def empty(*, out: Any, **_: Any) -> Tensor:
    return t.as_tensor(0, dtype_of(out.dtype))


@lowers("iota")
def iota(*, dimension: int, out: Any, **_: Any) -> Tensor:
    return t.iota(out.shape, dimension)


@lowers("broadcast_in_dim")
def broadcast_in_dim(x: Tensor, *, broadcast_dimensions: Sequence[int], out: Any, **_: Any) -> Tensor:
    axes = list(zip(integers(broadcast_dimensions), x.shape))
    return t.reindex(
        x, out.shape, lambda *at: [at[axis] if size == out.shape[axis] else 0 for axis, size in axes]
    )


@lowers("reshape", "squeeze")
def reshape(x: Tensor, *, out: Any, new_sizes: Any = None, dimensions: Any = None, **_: Any) -> Tensor:
    is_transposed = new_sizes is not None and dimensions is not None
    return t.reshape(t.transpose(x, integers(dimensions)) if is_transposed else x, out.shape)


@lowers("transpose")
def transpose(x: Tensor, *, permutation: Sequence[int], **_: Any) -> Tensor:
    return t.transpose(x, integers(permutation))


@lowers("rev")
def rev(x: Tensor, *, dimensions: Sequence[int], **_: Any) -> Tensor:
    return t.flip(x, integers(dimensions))


@lowers("tile")
def tile(x: Tensor, *, reps: Sequence[int], out: Any, **_: Any) -> Tensor:
    shape = [n for pair in zip(integers(reps), x.shape) for n in pair]
    return t.reshape(t.reindex(x, shape, lambda *at: at[1::2]), out.shape)


@lowers("slice")
def slice(x: Tensor, *, start_indices: Sequence[int], strides: Any, out: Any, **_: Any) -> Tensor:
    return t.extract_slice(x, integers(start_indices), out.shape, strides and integers(strides))


def clamped_start(start: Tensor, room: t.Size) -> Tensor:
    """JAX moves a window that reaches outside until it fits."""
    if isinstance(start.node, Literal):
        return t.as_tensor(t.min_size(max(int(start.node.number), 0), room), t.I64)
    wide = t.minimum(start, 2**62) if start.dtype == t.U64 else start
    return t.clamp(wide.cast(t.I64), 0, room)


def offsets(x: Tensor, starts: Sequence[Tensor], sizes: Sequence[t.Size]) -> list[t.Size]:
    rooms = (whole - size for whole, size in zip(x.shape, sizes))
    return [
        0 if room == 0 else t.as_size(clamped_start(start, room), may_be_negative=False)
        for start, room in zip(starts, rooms)
    ]


@lowers("dynamic_slice")
def dynamic_slice(x: Tensor, *starts: Tensor, out: Any, **_: Any) -> Tensor:
    return t.extract_slice(x, offsets(x, starts, out.shape), out.shape)


@lowers("dynamic_update_slice")
def dynamic_update_slice(x: Tensor, update: Tensor, *starts: Tensor, **_: Any) -> Tensor:
    return t.insert_slice(x, update, offsets(x, starts, update.shape))


@lowers("pad")
def pad(x: Tensor, value: Tensor, *, padding_config: Any, **_: Any) -> Tensor:
    config = list(map(integers, padding_config))
    return t.pad(x, [(low, high) for low, high, _ in config], value, [gap for *_, gap in config])


@lowers("concatenate")
def concatenate(*parts: Tensor, dimension: int, **_: Any) -> Tensor:
    return t.concatenate(parts, dimension)


@lowers("stack")
def stack(*parts: Tensor, axis: int, **_: Any) -> Tensor:
    return t.stack(parts, axis)


@lowers("unstack")
def unstack(x: Tensor, *, axis: int, **_: Any) -> list[Tensor]:
    return [t.select(x, axis, i) for i in range(*integers([x.shape[axis]]))]


@lowers("split")
def split(x: Tensor, *, sizes: Sequence[int], axis: int, **_: Any) -> list[Tensor]:
    lengths = integers(sizes)
    return [t.narrow(x, axis, end - length, length) for end, length in zip(accumulate(lengths), lengths)]
