"""Ops that move elements. Each writer adds an op that uses `x`, and returns its result."""

from __future__ import annotations

import math
from collections.abc import Sequence

from fuzz.programs.tensors.draft import Draft, Tensor
from fuzz.programs.text import Dim, listed, tensor_type, volume

_LARGEST_TILE = 4096  # elements; each piece of a tiled unpack copies the whole tiles that it touches


def _moved(draft: Draft, text: str, x: Tensor, dims: Sequence[Dim], *others: Tensor) -> Tensor:
    """`text` lacks only the result's type."""
    is_exact = all(tensor.is_exact for tensor in (x, *others))
    return draft.tensor(f"{text} {tensor_type(dims, x.element)}", dims, x.element, is_exact)


def _small(draft: Draft, least: int, most: int) -> Dim:
    return Dim(draft.rng.randint(least, most), draft.chance(draft.dynamic_share / 3))


def _indices(draft: Draft, dims: Sequence[Dim]) -> str:
    return f"[{listed(map(draft.index, dims))}]"


def _tiling(draft: Draft, order: list[int], axes: list[int], tiles: Sequence[Dim]) -> str:
    permutation = f"outer_dims_perm = {order} " if order != sorted(order) or draft.chance(0.2) else ""
    return f"{permutation}inner_dims_pos = {axes} inner_tiles = {_indices(draft, tiles)}"


def pack(draft: Draft, x: Tensor) -> Tensor:
    rng, rank = draft.rng, len(x.dims)
    if not 0 < rank < 4:
        return collapse(draft, x)
    axes, outer = rng.sample(range(rank), rng.randint(1, min(rank, 2))), list(x.dims)
    tiles = [Dim(rng.choice([4, 8, 16, 32])) if draft.is_large else _small(draft, 1, 4) for _ in axes]
    needs_padding = False
    for axis, tile in zip(axes, tiles):
        size, is_dynamic = x.dims[axis]
        outer[axis] = Dim(-(-size // tile.size), is_dynamic or tile.is_dynamic)
        needs_padding |= size % tile.size != 0
    order = draft.shuffled(range(rank)) if draft.chance(0.5) else list(range(rank))
    out = draft.empty([*(outer[axis] for axis in order), *tiles], x.element)
    pads = needs_padding or draft.chance(0.3)
    padding = f"padding_value({draft.constant(x.element)} : {x.element}) " if pads else ""
    text = f"linalg.pack {x.name} {padding}{_tiling(draft, order, axes, tiles)} into {out.name} : {x.type} ->"
    return _moved(draft, text, x, out.dims)


def unpack(draft: Draft, x: Tensor) -> Tensor:
    rng = draft.rng
    if len(x.dims) < 2 or any(not dim.size for dim in x.dims[1:]):
        return pack(draft, x)
    rank = len(x.dims) - rng.randint(1, len(x.dims) // 2)
    tiles = x.dims[rank:]
    if volume(tiles) > _LARGEST_TILE:
        return pack(draft, x)
    axes = rng.sample(range(rank), len(tiles))
    order = draft.shuffled(range(rank)) if draft.chance(0.5) else list(range(rank))
    dims = [x.dims[order.index(axis)] for axis in range(rank)]
    for axis, tile in zip(axes, tiles):
        size = dims[axis].size * tile.size - rng.choice([0, rng.randrange(tile.size)])
        dims[axis] = Dim(max(size, 0), dims[axis].is_dynamic or tile.is_dynamic)
    out = draft.empty(dims, x.element)
    text = f"linalg.unpack {x.name} {_tiling(draft, order, axes, tiles)} into {out.name} : {x.type} ->"
    return _moved(draft, text, x, dims)


def pad(draft: Draft, x: Tensor) -> Tensor:
    if not 0 < len(x.dims) < 4:
        return collapse(draft, x)
    lows, highs = ([_small(draft, 0, most) for _ in x.dims] for most in (draft.rng.choice([0, 2]), 3))
    dims = [Dim(sum(d.size for d in ds), any(d.is_dynamic for d in ds)) for ds in zip(lows, x.dims, highs)]
    arguments = listed(f"{draft.name()}: index" for _ in dims)
    region = f"{{ ^bb0({arguments}): tensor.yield {draft.constant(x.element)} : {x.element} }}"
    text = (
        f"tensor.pad {x.name} low{_indices(draft, lows)} high{_indices(draft, highs)} {region} : {x.type} to"
    )
    return _moved(draft, text, x, dims)


def _slice_of(draft: Draft, x: Tensor) -> tuple[str, list[Dim]]:
    """The offsets, sizes and strides, and the dimensions of the part, which may lack those of size 1."""
    offsets, sizes, strides = [], [], []
    for size, is_dynamic in x.dims:
        offsets.append(_small(draft, 0, size // 3))
        strides.append(_small(draft, 1, draft.rng.choice([1, 1, 3])))
        room = -(-(size - offsets[-1].size) // strides[-1].size)
        sizes.append(Dim(draft.rng.randint((room + 1) // 2, room), is_dynamic))
    kept = [size for size in sizes if size != Dim(1)] if draft.chance(0.5) else sizes
    return " ".join(_indices(draft, each) for each in (offsets, sizes, strides)), kept


def extract_slice(draft: Draft, x: Tensor) -> Tensor:
    if Dim(0) in x.dims:
        return cast(draft, x)
    lists, dims = _slice_of(draft, x)
    return _moved(draft, f"tensor.extract_slice {x.name}{lists} : {x.type} to", x, dims)


def insert_slice(draft: Draft, x: Tensor) -> Tensor:
    if Dim(0) in x.dims:
        return cast(draft, x)
    lists, dims = _slice_of(draft, x)
    earlier = [tensor for tensor in draft.tensors if tensor.type == tensor_type(dims, x.element)]
    part = next((tensor for tensor in earlier if list(tensor.dims) == dims), None) or draft.input(
        dims, x.element
    )
    return _moved(
        draft, f"tensor.insert_slice {part.name} into {x.name}{lists} : {part.type} into", x, x.dims, part
    )


def concat(draft: Draft, x: Tensor) -> Tensor:
    if not x.dims:
        return cast(draft, x)
    axis, dims = draft.rng.randrange(len(x.dims)), list(x.dims)
    dims[axis] = _small(draft, 0, 4)
    parts = draft.shuffled([x, draft.input(dims, x.element)])
    dims[axis] = Dim(dims[axis].size + x.dims[axis].size, dims[axis].is_dynamic or x.dims[axis].is_dynamic)
    text = f"tensor.concat dim({axis}) {listed(p.name for p in parts)} : ({listed(p.type for p in parts)}) ->"
    return _moved(draft, text, x, dims)


def _groups(rank: int, axis: int) -> list[list[int]]:
    """Of `rank` dimensions, with `axis` and the next one together."""
    return [[i, i + 1] if i == axis else [i] for i in range(rank) if i != axis + 1]


def collapse(draft: Draft, x: Tensor) -> Tensor:
    if len(x.dims) < 2:
        return cast(draft, x)
    groups = _groups(len(x.dims), draft.rng.randrange(len(x.dims) - 1))
    dims = [Dim(math.prod(x.dims[i].size for i in g), any(x.dims[i].is_dynamic for i in g)) for g in groups]
    return _moved(draft, f"tensor.collapse_shape {x.name} {groups} : {x.type} into", x, dims)


def expand(draft: Draft, x: Tensor) -> Tensor:
    if not 0 < len(x.dims) < 4:
        return collapse(draft, x)
    axis = draft.rng.randrange(len(x.dims))
    size, is_dynamic = x.dims[axis]
    factor = draft.rng.choice([n for n in range(1, 9) if size % n == 0])
    dims = [
        *x.dims[:axis],
        *draft.shuffled([Dim(size // factor, is_dynamic), Dim(factor)]),
        *x.dims[axis + 1 :],
    ]
    shape = f"{_groups(len(dims), axis)} output_shape {_indices(draft, dims)}"
    return _moved(draft, f"tensor.expand_shape {x.name} {shape} : {x.type} into", x, dims)


def cast(draft: Draft, x: Tensor) -> Tensor:
    return _moved(
        draft, f"tensor.cast {x.name} : {x.type} to", x, [Dim(n, draft.chance(0.4)) for n, _ in x.dims]
    )
