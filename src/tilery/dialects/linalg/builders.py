"""Builds linalg ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilery import ir
from tilery.affine import AffineMap
from tilery.dialects import arith
from tilery.dialects.linalg.named import Copy, Fill
from tilery.dialects.linalg.primitives import Transpose
from tilery.dialects.linalg.relayout import Pack, UnPack
from tilery.dialects.linalg.structured import Generic, Index, StructuredOp, Yield, element_of
from tilery.ir import Block, Value
from tilery.rewrite import Rewriter

BodyBuilder = Callable[[Rewriter, list[Value]], Sequence[Value]]
"""Takes a rewriter at the end of a body and the body's arguments, and returns the values to yield."""


def generic(
    rewriter: Rewriter,
    inputs: Sequence[Value],
    inits: Sequence[Value],
    maps: Sequence[AffineMap],
    iterators: Sequence[str],
    build_body: BodyBuilder,
) -> Generic:
    block = Block(map(element_of, (*inputs, *inits)))
    op = rewriter.insert(Generic(inputs, inits, block, tuple(maps), tuple(iterators)))
    inside = rewriter.at_end(block)
    inside.insert(Yield(build_body(inside, list(block.args))))
    return op


def body_at(
    rewriter: Rewriter,
    op: StructuredOp,
    elements: dict[Value, Value],
    position: Callable[[Rewriter, int], ir.Index],
) -> list[Value]:
    """Copies the op's body for one point, and returns what it yields.

    `elements` has a value for each argument that is used, and `position` gives the point along a loop.
    """
    mapping = dict(elements)
    for scalar in op.body.block.without_terminator():
        if isinstance(scalar, Index):
            mapping[scalar.result] = arith.as_value(rewriter, position(rewriter, scalar.dim))
        else:
            rewriter.clone(scalar, mapping)
    return [mapping.get(value, value) for value in op.yielded]


def fill(rewriter: Rewriter, value: Value, dest: Value) -> Fill:
    return rewriter.insert(Fill([value], [dest]))


def uniform_constant(value: Value) -> ir.IntegerAttr | ir.FloatAttr | None:
    """The constant in every element of a fill's result, or of a splat."""
    filled = value.defined_by(Fill)
    return ir.scalar_of((filled.value if filled else value).constant)


def copy(rewriter: Rewriter, source: Value, dest: Value) -> Copy:
    return rewriter.insert(Copy([source], [dest]))


def transpose(rewriter: Rewriter, source: Value, dest: Value, permutation: Sequence[int]) -> Transpose:
    return rewriter.insert(Transpose([source], [dest], permutation))


def _tiling(
    inner_dims_pos: Sequence[int], tiles: Sequence[ir.Index], outer_dims_perm: Sequence[int]
) -> dict[str, Sequence[ir.Index]]:
    values, static = ir.split_mixed(tiles)
    return {
        "inner_dims_pos": tuple(inner_dims_pos),
        "outer_dims_perm": tuple(outer_dims_perm),
        "inner_tiles": values,
        "static_inner_tiles": static,
    }


def pack(
    rewriter: Rewriter,
    source: Value,
    dest: Value,
    inner_dims_pos: Sequence[int],
    tiles: Sequence[ir.Index],
    outer_dims_perm: Sequence[int] = (),
    padding_value: Value | None = None,
) -> Pack:
    tiling = _tiling(inner_dims_pos, tiles, outer_dims_perm)
    return rewriter.insert(Pack(source, dest, attrs=None, padding_value=padding_value, **tiling))


def unpack(
    rewriter: Rewriter,
    source: Value,
    dest: Value,
    inner_dims_pos: Sequence[int],
    tiles: Sequence[ir.Index],
    outer_dims_perm: Sequence[int] = (),
) -> UnPack:
    return rewriter.insert(
        UnPack(source, dest, attrs=None, **_tiling(inner_dims_pos, tiles, outer_dims_perm))
    )
