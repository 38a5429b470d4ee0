"""Lets an elementwise op look up the source of a pad itself, so that no padded copy is made."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tilery.affine import Expr, const, dim
from tilery.analysis.linear_forms.subscripts import even_steps
from tilery.analysis.lookups import PADDED
from tilery.analysis.loop_roles import writes_each_element_once
from tilery.dialects import affine, arith, linalg, scf, tensor
from tilery.dialects.linalg.accesses import accesses, with_accesses
from tilery.ir import UNIT, Index, Operation, Value, as_static
from tilery.rewrite import Rewriter
from tilery.transforms.builders.loop_indices import loop_index
from tilery.transforms.structured.kernel import PLAN


class PaddedRead(NamedTuple):
    """An input reads the pad's result at these subscripts, plus these offsets."""

    pad: tensor.Pad
    subscripts: Sequence[Expr]
    offsets: Sequence[Index]


def padded_read(op: linalg.StructuredOp, position: int) -> PaddedRead | None:
    """For an input that is the result of a pad, or a slice of that."""
    value, subscripts = op.inputs[position], op.input_maps[position].results
    offsets: Sequence[Index] = [0] * len(subscripts)
    if isinstance(part := value.op, tensor.ExtractSlice) and min(part.static_strides, default=0) > 0:
        kept = dict(zip(part.kept_dims, subscripts))
        subscripts = tuple(kept.get(d, const(0)) * step for d, step in enumerate(part.static_strides))
        value, offsets = part.source, part.mixed_offsets
    pad = value.defined_by(tensor.Pad)
    if pad is None or pad.padding_value is None or pad.nofold or not subscripts:
        return None
    return (
        PaddedRead(pad, subscripts, offsets) if all(even_steps(e) is not None for e in subscripts) else None
    )


def absorbing_readers(pad: tensor.Pad) -> list[linalg.Generic]:
    """The ops that read the pad; none, unless they can all do without it."""
    readers: dict[linalg.Generic, None] = {}
    for user, position in _reads(pad.result):
        if not isinstance(user, linalg.Generic) or not writes_each_element_once(user):
            return []
        if position >= len(user.inputs) or padded_read(user, position) is None:
            return []
        readers[user] = None
    return list(readers)


def _reads(value: Value) -> Iterator[tuple[Operation, int]]:
    for user, position in value.uses:
        if isinstance(user, tensor.ExtractSlice):
            yield from _reads(user.result)
        elif not isinstance(user, tensor.Dim):
            yield user, position


def absorb_pads(root: Operation) -> None:
    """Those whose readers all have their plans."""
    for pad in root.walk(tensor.Pad):
        readers = absorbing_readers(pad)
        if all(PLAN in op.attrs for op in readers):
            for op in readers:
                _absorb(Rewriter(), op, pad)


def _absorb(rewriter: Rewriter, op: linalg.Generic, pad: tensor.Pad) -> None:
    (inputs, inits), before, inside = accesses(op), rewriter.before(op), rewriter.at_start(op.body.block)
    loops = [loop_index(inside, loop) for loop in range(op.num_loops)]
    sizes, padding = tensor.sizes(before, pad.source), tensor.outer_padding_value(before, pad)
    is_padded = [any(as_static(n) != 0 for n in sides) for sides in zip(pad.mixed_low, pad.mixed_high)]
    offset, low = dim(op.num_loops), dim(op.num_loops + 1)
    kept = []
    for position, access in enumerate(inputs):
        read = padded_read(op, position)
        if read is None or read.pad is not pad:
            kept.append(access)
            continue
        indices = [
            arith.as_value(inside, affine.apply(inside, expr + offset - low, *loops, *shifts))
            for expr, *shifts in zip(read.subscripts, read.offsets, pad.mixed_low)
        ]
        tests = (
            arith.compare(inside, "ult", i, n)
            for i, n, is_tested in zip(indices, sizes, is_padded)
            if is_tested
        )
        rewriter.replace_uses(
            access.argument, _looked_up(inside, pad.source, indices, arith.all_of(inside, tests), padding)
        )
    sources = [value.op for value in op.inputs]
    rewriter.replace(op, with_accesses(before, op, kept, inits))
    rewriter.erase_if_dead(*sources)


def _looked_up(
    rewriter: Rewriter, table: Value, indices: list[Value], is_inside: Value | None, padding: Value
) -> Value:
    def look_up(here: Rewriter) -> list[Value]:
        return [here.value(tensor.Extract(table, indices))]

    if is_inside is None:
        return look_up(rewriter)[0]
    (element,) = scf.branch(rewriter, is_inside, [padding.type], look_up, lambda _: [padding])
    assert element.op is not None
    element.op.attrs[PADDED] = UNIT
    return element
