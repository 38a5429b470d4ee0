"""Computes, before a nest of loops, all the tiles that a tensor.pad gives inside it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tilery import ir
from tilery.affine import dim, invert_permutation, is_permutation
from tilery.dialects import affine, arith, bounds, scf, tensor
from tilery.ir import DYNAMIC, Index, Operation, Value, plural
from tilery.rewrite import Rewriter
from tilery.transforms.builders import views
from tilery.transforms.structured.layout.before_loops import (
    Dependencies,
    copied_out,
    dependencies,
    is_invariant,
    unproved_loops,
    with_guards,
)

_LONGEST_BOUNDED_RANGE = 2**24  # beyond this, a bound tells of the width of a type and not of the loop


class Packing(NamedTuple):
    pad: tensor.Pad  # the copy, in the new loops
    outermost: Operation  # the first new loop, or the pad if none is needed
    packed: Value  # a dimension for each of `loops`, and then those of a padded tile
    loops: list[scf.For]  # of the original nest


def build_packing_nest(
    rewriter: Rewriter, op: tensor.Pad, nest: Sequence[scf.For], transpose: Sequence[int] = ()
) -> Packing:
    """Builds, before the nest, a tensor of all that the pad gives in it. The nest stays as it is."""
    rank = op.result.type.rank
    if transpose and not is_permutation(transpose, rank):
        raise op.refusal(f"the pad has {plural(rank, 'dimension')}, which {list(transpose)} doesn't permute")
    if not ir.is_effect_free(op):
        raise op.refusal("the padding's region touches memory")
    needed = dependencies([*op.operands, *ir.captured_values(op)], nest, with_bounds=True)
    needed = with_guards(needed, op, nest)
    parts = [_size_parts(op, d, nest) for d in transpose or range(rank)]
    ranges = [_trip_range(loop, nest) for loop in needed.loops]
    doubtful = unproved_loops((loop for loop in nest if loop not in needed.loops), nest)

    here = rewriter.before(nest[0])
    counts = [_trip_count(here, *copied_out(here, each, nest)) for each in ranges]
    sizes = [_padded_size(here, each, nest) for each in parts]
    packed = tensor.empty(here, [*counts, *sizes], op.result.type.element)
    ends = (copied_out(here, loop.operands[:2], nest) for loop in doubtful)
    all_run = arith.all_of(here, (arith.compare(here, "slt", *each) for each in ends))
    if all_run is None:
        return _fill(here, op, needed, packed, transpose)
    branch = scf.If.build(here, all_run, [packed.type])
    taken, skipped = (region.block.terminator for region in branch.regions)
    skipped.set_operands([packed])
    packing = _fill(rewriter.before(taken), op, needed, packed, transpose)
    taken.set_operands([tensor.cast(rewriter.before(taken), packing.packed, packed.type)])
    return packing._replace(packed=branch.result)


class _SizeParts(NamedTuple):
    """A size is the sum of `terms`, and of dimension `position` of `whole` if there is one."""

    terms: list[Index]
    whole: Value | None = None
    position: int = 0


def _size_parts(op: tensor.Pad, d: int, nest: Sequence[scf.For]) -> _SizeParts:
    if op.result.type.shape[d] != DYNAMIC:
        return _SizeParts([op.result.type.shape[d]])
    parts = _SizeParts([op.mixed_low[d], op.mixed_high[d]], op.source, d)
    if part := op.source.defined_by(tensor.ExtractSlice):
        parts = _SizeParts([*parts.terms, part.mixed_sizes[part.kept_dims[d]]])
    if not is_invariant([*parts.terms, parts.whole or 0], nest):
        raise op.refusal(f"the size of dimension {d} may differ between iterations; pad it to a static size")
    return parts


def _padded_size(rewriter: Rewriter, parts: _SizeParts, nest: Sequence[scf.For]) -> Index:
    whole, *terms = copied_out(rewriter, [parts.whole or 0, *parts.terms], nest)
    size = tensor.dim(rewriter, whole, parts.position) if isinstance(whole, Value) else 0
    for term in terms:
        size = affine.add(rewriter, size, term)
    return size


def _trip_range(loop: scf.For, nest: Sequence[scf.For]) -> list[Index]:
    """Bounds and a step that are known before the nest, and give at least as many iterations."""
    lower, upper, step = loop.operands[:3]
    if is_invariant([lower, upper, step], nest):
        return [lower, upper, step]
    facts = bounds.Facts()
    least = facts.least(facts.of(lower).minus(facts.of(upper)))
    if not is_invariant([step], nest) or -least > _LONGEST_BOUNDED_RANGE:
        raise loop.refusal("the number of iterations of this loop has no bound that is known before the nest")
    return [0, -least, step]


def _trip_count(rewriter: Rewriter, lower: Index, upper: Index, step: Index) -> Index:
    length = affine.sub(rewriter, upper, lower)
    if not bounds.prove_le(0, length):
        length = affine.maximum(rewriter, [dim(0), 0], length)
    return affine.ceildiv(rewriter, length, step)


def _iteration(rewriter: Rewriter, loop: scf.For) -> Index:
    return affine.floordiv(rewriter, affine.sub(rewriter, loop.induction_var, loop.lower_bound), loop.step)


def _fill(
    rewriter: Rewriter, op: tensor.Pad, needed: Dependencies, packed: Value, transpose: Sequence[int]
) -> Packing:
    """Copies the loops that matter, with the ops between them, and puts each tile in its place."""
    mapping: dict[Value, Value] = {}
    loops: list[scf.For] = []
    pending = list(needed.ops)
    for loop in needed.loops:
        while pending and not loop.contains(pending[0]):
            rewriter.clone(pending.pop(0), mapping)
        lower, upper, step = (mapping.get(value, value) for value in loop.operands[:3])
        loops.append(scf.For.build(rewriter, lower, upper, step, [packed]))
        mapping[loop.induction_var], packed = loops[-1].induction_var, loops[-1].iter_args[0]
        rewriter = rewriter.before(loops[-1].body.block.terminator)
    for rest in pending:
        rewriter.clone(rest, mapping)
    pad = rewriter.clone(op, mapping)
    tile = views.transposed(rewriter, pad.result, transpose).result if transpose else pad.result
    if not loops:
        rewriter.erase_if_dead(packed.op)
        return Packing(pad, pad, tile, [])
    sizes = [tensor.dim(rewriter, packed, d) for d in range(len(loops), packed.type.rank)]
    offsets = [*(_iteration(rewriter, loop) for loop in loops), *[0] * len(sizes)]
    packed = tensor.insert_slice(rewriter, tile, packed, offsets, [*[1] * len(loops), *sizes])
    for loop in reversed(loops):
        loop.body.block.terminator.set_operands([packed])
        packed = loop.result
    return Packing(pad, loops[0], packed, needed.loops)


def hoist_into_packing(
    rewriter: Rewriter, op: tensor.Pad, nest: Sequence[scf.For], transpose: Sequence[int]
) -> tensor.Pad:
    """Makes the nest read each padded tile from a tensor that is filled before it."""
    packing = build_packing_nest(rewriter, op, nest, transpose)
    here, tile, outer = rewriter.before(op), packing.packed, len(packing.loops)
    if outer:
        sizes = [tensor.dim(here, tile, d) for d in range(outer, tile.type.rank)]
        offsets = [*(_iteration(here, loop) for loop in packing.loops), *[0] * len(sizes)]
        type = tile.type.with_shape(tile.type.shape[outer:])
        tile = tensor.extract_slice(here, tile, offsets, [*[1] * outer, *sizes], type=type)
    if transpose:
        tile = views.transposed(here, tile, invert_permutation(transpose)).result
    producers = [value.op for value in op.operands]
    tensor.replace_through_cast(here, op, tile)
    rewriter.erase_if_dead(*producers)
    return packing.pad
