"""Gives a structured op's sums and products a wider accumulator, so that each result is rounded once.

Ops change in place, so a schedule's handles to them stay valid.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TypeGuard

from tilery import ir
from tilery.analysis.aliasing.overlaps import find_overlap
from tilery.analysis.reductions.accumulations import Accumulation
from tilery.dialects import arith, linalg, memref, tensor
from tilery.ir import F32, Operation, Type, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders.in_order_versions import add_in_order_version
from tilery.transforms.builders.views import empty_of_type
from tilery.transforms.sums.policy import NARROW_FLOATS, rounding_accumulations, wants_accurate_sums

# On a cast of a tensor that widening added. It gets no number until a schedule has asked for the widening,
# so that the numbers by which a schedule names the other ops stay the same.
ADDED_CAST = "tilery.added_cast"


def widen_all_accumulators(root: Operation) -> None:
    """Of the structured ops and softmaxes inside."""
    rewriter = Rewriter()
    for op in root.walk()[1:]:
        if _is_narrow_softmax(op):
            _widen_softmax(rewriter, op)
        else:
            widen_accumulators(rewriter, op)


def needs_widening(root: Operation) -> bool:
    """Whether something inside is yet to be widened, or has left casts that have no number."""
    return any(
        ADDED_CAST in op.attrs or _is_narrow_softmax(op) or accumulations_to_widen(op) for op in root.walk()
    )


def _is_narrow_softmax(op: Operation) -> TypeGuard[linalg.Softmax]:
    return (
        isinstance(op, linalg.Softmax) and op.input.type.element in NARROW_FLOATS and wants_accurate_sums(op)
    )


def accumulations_to_widen(op: Operation, types: Collection[Type] = NARROW_FLOATS) -> dict[int, Accumulation]:
    if not isinstance(op, linalg.StructuredOp) or not any(arg.type in types for arg in op.init_args):
        return {}
    found = {i: each for i, each in rounding_accumulations(op).items() if op.init_args[i].type in types}
    # A copy of an output would hide its updates from an operand that shares its memory.
    return {} if found and find_overlap(op) else found


def widen_accumulators(
    rewriter: Rewriter, op: Operation, types: Collection[Type] = NARROW_FLOATS, wide: Type = F32
) -> None:
    """Any op may be given."""
    found = accumulations_to_widen(op, types)
    if not found:
        return
    assert isinstance(op, linalg.StructuredOp)
    add_in_order_version(op)  # for an overlap that only run time can see
    for i, accumulation in found.items():
        op.init_args[i].type = wide
        compute_in(rewriter, [*_own_products(accumulation), *accumulation.ops], wide)
        _widen_output(rewriter, op, op.init_positions[i], wide)


def _widen_softmax(rewriter: Rewriter, op: linalg.Softmax) -> None:
    """All of it, since the sum that it divides by may be out of the narrow type's range."""
    source = _wide_copy(rewriter.before(op), op.input, F32)
    rewriter.set_operand(op, 0, source)
    if ir.is_memref(source.type):
        rewriter.after(op).insert(memref.Dealloc(source))
    _widen_output(rewriter, op, op.init_positions[0], F32)


def compute_in(rewriter: Rewriter, ops: Sequence[Operation], wide: Type) -> None:
    """Changes scalar ops, given in order, to work on the wide type. Other values are converted for them."""
    for op in ops:
        narrow, here = op.result.type, rewriter.before(op)
        op.result.type = wide
        op.set_operands([resized(here, v, wide) if v.type is narrow else v for v in op.operands])
        rewriter.modified(op)


def resized(rewriter: Rewriter, value: Value, element: Type) -> Value:
    """A float, or a vector or tensor of floats, with another element type."""
    if value.type.element is element:
        return value
    kind = arith.ExtF if element.bits > value.type.element.bits else arith.TruncF
    cast = rewriter.insert(kind(value, result=value.type.with_element(element)))
    if ir.is_tensor(value.type):
        cast.attrs[ADDED_CAST] = ir.UNIT
    return cast.result


def widen_result(rewriter: Rewriter, result: Value, wide: Type) -> None:
    """Gives the result the wide type. Its users get it rounded to the type that it had."""
    narrow, users = result.type.element, list(result.users)
    result.type = result.type.with_element(wide)
    rounded = resized(rewriter.after_value(result), result, narrow)
    for user in users:
        rewriter.replace_operand(user, result, rounded)


def _own_products(accumulation: Accumulation) -> list[Operation]:
    """Those that only the accumulation uses. They are exact in the wide type, and fuse with the sum."""
    block = accumulation.ops[0].parent
    terms = (v.defined_by(arith.MulF) for op in accumulation.ops for v in op.operands if v.has_one_use)
    return [term for term in terms if term and term.parent is block and term not in accumulation.ops]


def _widen_output(
    rewriter: Rewriter, op: linalg.StructuredOp | linalg.Softmax, position: int, wide: Type
) -> None:
    narrow = op.operands[position]
    copy = _wide_copy(rewriter.before(op), narrow, wide)
    rewriter.set_operand(op, position, copy)
    if ir.is_memref(copy.type):
        after = rewriter.after(op)
        linalg.copy(after, copy, narrow)
        after.insert(memref.Dealloc(copy))
    else:
        widen_result(rewriter, op.results[op.init_positions.index(position)], wide)


def _wide_copy(rewriter: Rewriter, source: Value, wide: Type) -> Value:
    if ir.is_memref(source.type):
        buffer = memref.alloc(rewriter, tensor.sizes(rewriter, source), wide)
        linalg.copy(rewriter, source, buffer)
        return buffer
    if isinstance(source.op, linalg.Fill):
        return _wide_fill(rewriter, source.op, wide)
    return resized(rewriter, source, wide)


def _wide_fill(rewriter: Rewriter, fill: linalg.Fill, wide: Type) -> Value:
    """A fill stays one, since a kernel starts from it for nothing."""
    here, type = rewriter.before(fill), fill.result.type.with_element(wide)
    value = here.folded(arith.ExtF(fill.value, result=wide))
    empty = empty_of_type(here, tensor.sizes(here, fill.inits[0]), type)
    if not fill.result.has_one_use:
        return linalg.fill(here, value, empty).result
    fill.set_operands([value, empty])
    for argument in fill.body.block.args:
        argument.type = wide
    fill.result.type = type
    rewriter.modified(fill)
    return fill.result
