"""Takes a tensor.pad out of the loops around it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tilery import ir
from tilery.dialects import bounds, bufferization, linalg, scf, tensor
from tilery.dialects.scf.iterations import always_runs
from tilery.ir import Operation, Value
from tilery.rewrite import Rewriter
from tilery.transforms.structured.layout import before_loops
from tilery.transforms.structured.layout.packing_nest import hoist_into_packing

_COPIES = (linalg.Copy, bufferization.MaterializeInDestination)


def hoist_pad(rewriter: Rewriter, op: tensor.Pad, count: int, transpose: Sequence[int] = ()) -> tensor.Pad:
    """Takes the pad out of at most `count` loops, and returns it.

    The tiles of an input are all stored before the loops, each permuted by `transpose`. An accumulator is
    padded before the loops, and stays padded until they end.
    """
    nest = before_loops.enclosing_loops(op, count)
    part = op.source.defined_by(tensor.ExtractSlice)
    if (part.source if part and part.block is op.block else op.source) not in nest[-1].iter_args:
        return hoist_into_packing(rewriter, op, nest, transpose)
    if transpose:
        raise op.refusal("a tensor that the loop updates can't be stored transposed")
    return _carry_padded(rewriter, op, nest)


class _Update(NamedTuple):
    """Each iteration pads a tensor that the loops carry, or a slice of it, updates that, and puts it back."""

    extraction: tensor.ExtractSlice | None
    padded_result: Value
    way_back: list[Operation]  # from the padded result to what the innermost loop yields
    positions: list[int]  # among what each loop carries, outermost first


def _sole_user(value: Value) -> Operation | None:
    return next(iter(value.users)) if value.has_one_use else None


def _find_update(op: tensor.Pad, nest: Sequence[scf.For]) -> _Update:
    extraction = None if op.source.op is None else op.source.defined_by(tensor.ExtractSlice)
    carried = extraction.source if extraction else op.source
    update = _sole_user(op.result)
    if not (isinstance(update, linalg.StructuredOp) and update.inits == (op.result,) and ir.is_pure(update)):
        raise op.refusal("a carried tensor's pad must be the only init of an op whose body can't fault")
    cut = _sole_user(update.result)
    is_inverse = isinstance(cut, tensor.ExtractSlice) and _undoes(cut, op)
    if cut is None or not is_inverse or update.block is not op.block:
        raise op.refusal("the padded result must have one use, which slices the padding off")
    way_back = [cut]
    following = _sole_user(cut.result)
    if isinstance(following, _COPIES) and following.operands == (cut.result, op.source):
        way_back.append(following)
        following = _sole_user(following.results[0])
    if (
        extraction
        and isinstance(following, tensor.InsertSlice)
        and following.operands[:2] == (way_back[-1].result, carried)
        and following.is_same_slice(extraction)
    ):
        way_back.append(following)
    last, allowed = way_back[-1], [op, extraction, *way_back]
    others = [user for value in (carried, op.source) for user in value.users if user not in allowed]
    is_back = nest[-1].yielded[carried.index - 1] is last.result and last.result.has_one_use
    if not is_back or (extraction is None) == isinstance(last, tensor.InsertSlice):
        raise op.refusal("the loop doesn't put the result back where the padded tensor came from")
    if any(not isinstance(user, tensor.Dim) for user in others):
        raise op.refusal("the loop has other uses for the tensor that is padded")
    return _Update(extraction, update.result, way_back, _positions(op, nest, carried))


def _undoes(cut: tensor.ExtractSlice, op: tensor.Pad) -> bool:
    return (
        cut.result.type is op.source.type
        and cut.has_unit_strides
        and all(map(ir.same_index, cut.mixed_offsets, op.mixed_low))
        and all(tensor.has_size(op.source, d, size) for d, size in enumerate(cut.mixed_sizes))
    )


def _positions(op: tensor.Pad, nest: Sequence[scf.For], carried: Value) -> list[int]:
    positions = [carried.index - 1]
    for outer, inner in zip(nest[-2::-1], nest[:0:-1]):
        init, result = inner.inits[positions[0]], inner.results[positions[0]]
        is_passed_on = init in outer.iter_args and init.has_one_use and result.has_one_use
        if not is_passed_on or outer.yielded[init.index - 1] is not result:
            raise op.refusal("an outer loop does more with the tensor than to pass it to the inner one")
        positions.insert(0, init.index - 1)
    return positions


def _carry_padded(rewriter: Rewriter, op: tensor.Pad, nest: Sequence[scf.For]) -> tensor.Pad:
    """After the first iteration the padding holds leftovers, which only ever meet other padding."""
    update = _find_update(op, nest)
    extraction, outermost = update.extraction, nest[0]
    inputs = [*op.operands[1:], *ir.captured_values(op), *(extraction.operands[1:] if extraction else ())]
    needed = before_loops.dependencies(inputs, nest)
    if needed.loops:
        raise op.refusal("the loops pad another part of the tensor in each iteration")
    is_early = not all(map(always_runs, nest))
    if op.padding_value is None or (is_early and not _never_faults(op, extraction, needed.ops)):
        raise op.refusal("the pad may fault if it is computed for a loop that doesn't run")
    needed = needed if is_early else before_loops.with_guards(needed, op, nest)

    before, whole = rewriter.before(outermost), outermost.inits[update.positions[0]]
    mapping = {extraction.source if extraction else op.source: whole}
    *_, hoisted = (before.clone(each, mapping) for each in (*needed.ops, *filter(None, [extraction]), op))
    assert isinstance(hoisted, tensor.Pad)
    padded = hoisted.result
    for loop, position in zip(nest, update.positions):
        argument = loop.iter_args[position]
        rewriter.replace_uses(argument, whole, lambda user: isinstance(user, tensor.Dim))
        rewriter.set_operand(loop, 3 + position, padded)
        argument.type = loop.results[position].type = padded.type
        padded = argument
    rewriter.set_operand(nest[-1].body.block.terminator, update.positions[-1], update.padded_result)
    for each in reversed(update.way_back):
        rewriter.erase(each)
    rewriter.replace(op, padded)
    if extraction:
        rewriter.replace(extraction, hoisted.source)

    after, result = rewriter.after(outermost), outermost.results[update.positions[0]]
    users, source = dict(result.users), hoisted.source
    back = tensor.extract_slice(
        after, result, hoisted.mixed_low, tensor.sizes(after, source), type=source.type
    )
    if extraction and isinstance(source.op, tensor.ExtractSlice):
        back = tensor.insert_slice(after, back, whole, *source.op.mixed_lists)
    rewriter.replace_uses(result, back, users.__contains__)
    return hoisted


def _never_faults(
    op: tensor.Pad, extraction: tensor.ExtractSlice | None, others: Sequence[Operation]
) -> bool:
    """Whether the amounts are proved to fit the types, the slice to be in bounds, and the other ops safe."""
    facts = bounds.Facts()
    naturals = [facts.of(amount) for amount in (*op.mixed_low, *op.mixed_high)]
    for d, (low, high, total) in enumerate(zip(op.mixed_low, op.mixed_high, op.result.type.shape)):
        if total != ir.DYNAMIC:
            excess = facts.size(op.source, d).plus(facts.of(low)).plus(facts.of(high)).minus(facts.of(total))
            naturals += [excess, excess.times(-1)]
    if extraction is not None:
        if not extraction.has_unit_strides:
            return False
        for d, (offset, size) in enumerate(zip(extraction.mixed_offsets, extraction.mixed_sizes)):
            start, length = facts.of(offset), facts.of(size)
            naturals += [start, length, facts.size(extraction.source, d).minus(start).minus(length)]
    return all(facts.least(form) >= 0 for form in naturals) and all(map(ir.is_pure, others))
