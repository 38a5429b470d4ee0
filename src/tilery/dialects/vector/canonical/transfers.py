"""Proves transfers in bounds, looks through casts, and forwards what is written to a tensor to readers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from tilery.dialects import linalg, memref, tensor, vector
from tilery.dialects.vector import windows
from tilery.ir import Operation, Value
from tilery.rewrite import IN_PLACE, Folded, Patterns, Rewriter, canonicalizes, folds

F = TypeVar("F", bound=Callable[..., Any])

FORWARDING = Patterns()
"""The canonical patterns that spare a tensor a read or a write."""

_MOST_WRITES_PASSED = 64


def _forwards(op_class: type[Operation]) -> Callable[[F], F]:
    return lambda pattern: canonicalizes(op_class)(FORWARDING.on(op_class)(pattern))


@folds(vector.Transfer)
def prove_in_bounds(op: vector.Transfer) -> Folded:
    if all(op.in_bounds) or op.base.type.element is not op.vector_type.element:
        return None
    unbounded = windows.unbounded_dims(op)
    flags = tuple(i not in unbounded for i in range(len(op.in_bounds)))
    if flags == op.in_bounds:
        return None
    op.in_bounds = flags
    return IN_PLACE


def _before_cast(value: Value) -> Value | None:
    """The source of a cast that only forgets what a type knows."""
    cast = value.op
    if isinstance(cast, tensor.Cast | memref.Cast) and cast.source.type.has_rank and cast.is_speculatable():
        return cast.source
    return None


@folds(vector.Transfer)
def look_through_a_cast(op: vector.Transfer) -> Folded:
    source = _before_cast(op.base)
    if source is None or (op.results and isinstance(op, vector.TransferWrite)):
        return None
    op.base = source
    return IN_PLACE


@canonicalizes(vector.TransferWrite)
def write_before_a_cast(op: vector.TransferWrite, rewriter: Rewriter) -> None:
    source = _before_cast(op.base)
    if source is not None and op.results and windows.is_plain(op):
        here = rewriter.before(op.outer)
        write = vector.masked(here, op.copy_with(base=source, output=source.type), op.region_mask)
        rewriter.replace(op.outer, tensor.cast(here, write.result, op.base.type))


def _write_of(value: Value) -> vector.TransferWrite | None:
    write = windows.transfer_in(value.op)
    return write if isinstance(write, vector.TransferWrite) and windows.is_plain(write) else None


def _is_within(part: vector.Transfer, write: vector.TransferWrite) -> bool:
    """Whether both run along the same dimensions of one window, and the write skips no lane of `part`."""
    return (
        part.mask_type is write.mask_type
        and {*part.base_dims, None} == {*write.base_dims, None}
        and (write.active_mask is None or windows.same_mask(part.active_mask, write.active_mask))
        and windows.all_equal(part.indices, write.indices)
    )


@_forwards(vector.TransferRead)
def read_what_was_written(op: vector.TransferRead, rewriter: Rewriter) -> None:
    if not op.on_tensor or not windows.is_plain(op):
        return
    here, write = rewriter.before(op.outer), _write_of(op.base)
    for _ in range(_MOST_WRITES_PASSED):
        if write is None or not windows.are_disjoint(windows.box(op), windows.box(write)):
            break
        write = _write_of(write.base)
    if write is not None and _is_within(op, write):
        value = windows.over_vector(here, vector.transpose(here, write.vector, write.mask_dims), op)
        rewriter.replace(op.outer, windows.as_read(here, op, value))


@_forwards(vector.TransferRead)
def read_a_fill(op: vector.TransferRead, rewriter: Rewriter) -> None:
    fill = op.base.defined_by(linalg.Fill)
    if fill and fill.value.type is op.vector_type.element and windows.is_plain(op):
        here = rewriter.before(op.outer)
        rewriter.replace(
            op.outer, windows.as_read(here, op, vector.broadcast(here, fill.value, op.vector_type))
        )


@_forwards(vector.TransferWrite)
def write_what_was_read(op: vector.TransferWrite, rewriter: Rewriter) -> None:
    read = windows.transfer_in(op.vector.op)
    if op.on_tensor and read is not None and read.base is op.base and windows.same_access(read, op):
        rewriter.replace(op.outer, op.base)


@_forwards(vector.TransferWrite)
def skip_an_overwritten_write(op: vector.TransferWrite, rewriter: Rewriter) -> None:
    earlier = _write_of(op.base)
    if earlier is not None and op.base.has_one_use and windows.is_plain(op) and _is_within(earlier, op):
        rewriter.set_operand(op, 1, earlier.base)
