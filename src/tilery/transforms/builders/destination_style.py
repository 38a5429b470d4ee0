"""Turns ops that make a tensor into ops that write into one."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from tilery import ir
from tilery.affine import AffineMap
from tilery.analysis.statements import statement_of
from tilery.dialects import affine, arith, linalg, tensor
from tilery.ir import Block, Index, Operation, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders.loop_indices import loop_index
from tilery.transforms.builders.views import empty_like

Maker = tensor.FromElements | tensor.Generate | tensor.Splat | tensor.Pad | tensor.Concat


def to_destination_style(rewriter: Rewriter, op: Maker) -> Operation:
    """Replaces the op by writes into a tensor.empty, and returns the last of them."""
    here = rewriter.before(op)
    if isinstance(op, tensor.Pad):
        result = _pad(here, op)
    elif isinstance(op, tensor.Concat):
        result = _concat(here, op)
    elif isinstance(op, tensor.Generate):
        result = computed(here, op.body.block, empty_like(here, op.result))
    elif isinstance(op, tensor.Splat):
        result = linalg.fill(here, op.input, empty_like(here, op.result)).result
    else:
        result = empty_like(here, op.result)
        numbers = arith.as_values(here, range(max(result.type.shape, default=0)))
        for element, place in zip(op.elements, itertools.product(*map(range, result.type.shape))):
            result = here.value(tensor.Insert(element, result, [numbers[i] for i in place]))
    rewriter.replace(op, result)
    assert result.op is not None
    return result.op


def tabulated(rewriter: Rewriter, dest: Value, element: Callable[[Rewriter, list[Value]], Value]) -> Value:
    """`dest` with each element computed from its indices."""
    rank = dest.type.rank

    def body(inside: Rewriter, arguments: list[Value]) -> list[Value]:
        return [element(inside, [loop_index(inside, loop) for loop in range(rank)])]

    return linalg.generic(
        rewriter, [], [dest], [AffineMap.identity(rank)], [linalg.PARALLEL] * rank, body
    ).result


def computed(rewriter: Rewriter, body: Block, dest: Value, offsets: Sequence[Index] = ()) -> Value:
    """`dest` with the elements that a region gives for the box that starts at `offsets`."""

    def element(inside: Rewriter, point: list[Value]) -> Value:
        shifted = [affine.add(inside, *pair) for pair in zip(point, offsets)] or point
        return inside.clone_body(body, arith.as_values(inside, shifted))[0]

    return tabulated(rewriter, dest, element)


def _pad(rewriter: Rewriter, op: tensor.Pad) -> Value:
    formula = op.body.block
    if not all(map(ir.is_pure, formula.without_terminator())):
        raise op.refusal("the padding's region may fault or have effects, so it can't run for every element")
    dest = empty_like(rewriter, op.result)
    if all(ir.constant_int(amount) == 0 for amount in (*op.mixed_low, *op.mixed_high)):
        return linalg.copy(rewriter, tensor.cast(rewriter, op.source, dest.type), dest).result
    if op.padding_value is None:
        dest = computed(rewriter, formula, dest)
    else:
        dest = linalg.fill(rewriter, tensor.outer_padding_value(rewriter, op), dest).result
    return tensor.insert_slice(rewriter, op.source, dest, op.mixed_low, tensor.sizes(rewriter, op.source))


def _concat(rewriter: Rewriter, op: tensor.Concat) -> Value:
    result = empty_like(rewriter, op.result)
    offsets: list[Index] = [0] * result.type.rank
    for part in op.inputs:
        sizes = tensor.sizes(rewriter, part)
        if 0 not in sizes:
            result = tensor.insert_slice(rewriter, part, result, offsets, sizes)
            offsets[op.dim] = affine.add(rewriter, offsets[op.dim], sizes[op.dim])
    return result


def insert_slice_to_copy(rewriter: Rewriter, op: tensor.InsertsSlice) -> linalg.Copy:
    """Makes the insertion's source a linalg.copy into the slice that it replaces."""
    if existing := op.source.defined_by(linalg.Copy):
        return existing
    here = rewriter.before(statement_of(op))
    place = tensor.extract_slice(here, op.dest, *op.mixed_lists, type=op.source.type)
    copy = linalg.copy(here, op.source, place)
    rewriter.set_operand(op, 0, copy.result)
    return copy
