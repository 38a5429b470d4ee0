"""Divides a softmax's weighted sums by its total, and not each of its weights."""

from __future__ import annotations

from tilery.affine import AffineMap, dim
from tilery.analysis.reductions.rescalings import Division, Rescaling, Scalar, behind_casts, find_rescaling
from tilery.analysis.reductions.score_bounds import computation_of
from tilery.dialects import arith, bounds, linalg
from tilery.dialects.linalg.accesses import drop_unnecessary_inputs
from tilery.ir import F32, Index, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders.views import empty_like
from tilery.transforms.structured.elementwise import fuse_elementwise
from tilery.transforms.structured.loop_order import generalize, generic_like
from tilery.transforms.sums.widening import resized, widen_accumulators


def defer_division(rewriter: Rewriter, maximum: linalg.StructuredOp) -> list[linalg.Generic]:
    """Returns the ops that divide the sums. Those then no longer wait for the total."""
    found = find_rescaling(maximum)
    if not found.divisions:
        raise maximum.refusal("no op sums this softmax's weights after they are divided by their total")
    for division in found.divisions:
        start = linalg.uniform_constant(division.sum.inits[0])
        if start is None or start.value != 0:
            raise division.sum.refusal("the sum must start from zero, since all of it is divided")
    quotients = []
    while found.divisions:
        quotients.append(_defer(rewriter, found, found.divisions[0]))
        found = find_rescaling(maximum)
    return quotients


def _defer(rewriter: Rewriter, found: Rescaling, division: Division) -> linalg.Generic:
    total, holder, scalar, _ = division
    widen_accumulators(rewriter, total)
    quotient = _divide_after(rewriter, found, division)
    position = holder.body.block.without_terminator().index(scalar)
    undivided = 1 if scalar.operands[0] is division.divisor else 0
    if holder is total:
        copy = generalize(rewriter, total)
    else:
        copy = generic_like(rewriter.before(holder), holder, holder.operands, holder.indexing_maps)
    inside = copy.body.block.without_terminator()
    rewriter.replace(inside[position], inside[position].operands[undivided])
    rewriter.erase_if_dead(*inside[:position])
    drop_unnecessary_inputs(rewriter, copy)
    if holder is not total:
        _read_instead(rewriter, total, holder, copy)
    return quotient


def _read_instead(
    rewriter: Rewriter, total: linalg.StructuredOp, holder: linalg.StructuredOp, copy: linalg.Generic
) -> None:
    sources = [value.op for value in total.inputs]
    positions = [i for i, value in enumerate(total.inputs) if behind_casts(value) is holder.result]
    for position in positions:
        rewriter.set_operand(total, position, copy.result)
    rewriter.erase_if_dead(*sources)
    if not copy.body.block.without_terminator():
        fuse_elementwise(rewriter, total, positions[0])


def _divide_after(rewriter: Rewriter, found: Rescaling, division: Division) -> linalg.Generic:
    total, holder, scalar, divisor = division
    here, users = rewriter.after(total), list(total.result.users)
    written, rank = total.init_maps[0].positions, total.result.type.rank
    row_dims = {found.loops[holder][axis]: written.index(found.loops[total][axis]) for axis in found.rows}
    loops = [dim(row_dims.get(loop, 0)) for loop in range(holder.num_loops)]
    arguments, ops = computation_of(Scalar(holder, divisor))
    maps = [holder.indexing_maps[each.index].replace(loops, (), rank, 0) for each in arguments]
    is_empty = has_no_keys(here, found.maximum.loop_sizes(here)[found.key])

    def body(inside: Rewriter, elements: list[Value]) -> list[Value]:
        mapping = dict(zip(arguments, elements[1:]))
        for op in ops:
            inside.clone(op, mapping)
        wide = max(elements[0].type, divisor.type, F32, key=lambda type: type.bits)
        operands = [resized(inside, value, wide) for value in (elements[0], mapping[divisor])]
        result = resized(inside, inside.value(scalar.create(operands, [wide], {})), elements[0].type)
        return [result if is_empty is None else inside.value(arith.Select(is_empty, elements[0], result))]

    inputs, whole = (
        [total.result, *(holder.operands[each.index] for each in arguments)],
        AffineMap.identity(rank),
    )
    init = empty_like(here, total.result)
    quotient = linalg.generic(here, inputs, [init], [whole, *maps, whole], [linalg.PARALLEL] * rank, body)
    for user in users:
        rewriter.replace_operand(user, total.result, quotient.result)
    return quotient


def has_no_keys(rewriter: Rewriter, count: Index) -> Value | None:
    """None if there are known to be some."""
    return None if bounds.prove_le(1, count) else arith.compare(rewriter, "eq", count, 0)
