"""Lays out the tensors between convolutions with their channels last, so that vectors can run along those.

A structured op reads and writes through any map, so a new layout costs no transposition: only maps change.
Saved schedules number their ops after this, so it stays as it is. `layouts.py` makes the wider choice.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from tilery.dialects import linalg, tensor
from tilery.ir import DYNAMIC, Operation, TensorType, Value, split_mixed
from tilery.ir.remarks import Missed, remark, retract_remarks
from tilery.rewrite import Rewriter
from tilery.transforms.structured.loop_order import generalize

T = TypeVar("T")
LAID_OUT = "tilery.laid_out"  # on a module whose layouts `tilery-simplify-graph` has chosen
_FEWEST_CHANNELS = 8  # fewer wouldn't fill a vector


def put_channels_last(root: Operation) -> None:
    """Changes only tensors that nothing but structured ops, pads and concatenations make and use.

    Their sizes must be static, except for those before the channels.
    """
    if LAID_OUT in root.attrs:
        return
    retract_remarks(Missed.CHANNELS_LAST)
    if not any(map(_windowed_operands, root.walk(linalg.StructuredOp))):
        return
    rewriter = Rewriter()
    for maker in reversed(root.walk()):
        if isinstance(maker, tensor.Empty | linalg.Fill) and maker.results:
            for user, position in maker.result.uses[1:]:  # each use may get a layout of its own
                rewriter.set_operand(user, position, rewriter.before(maker).clone(maker).result)
    _change_layouts(rewriter, _movable_channels(root))


def _movable_channels(root: Operation) -> dict[Value, int]:
    """The tensors that get the new layout, each with its dimension of channels.

    It spreads from the operands of each convolution to those that are indexed alike.
    """
    waiting = [(op, *seed) for op in root.walk(linalg.StructuredOp) for seed in _windowed_operands(op)]
    own_operands = len(waiting)
    channels: dict[Value, int] = {}
    seen: set[Value] = set()
    for index, (convolution, value, channel) in enumerate(waiting):
        if value in seen:
            continue
        tied = _tied_values(value)
        seen.update(tied)
        if reason := _why_layout_stays(tied, channel):
            if index < own_operands:
                operand = "result" if value.op is convolution else "input"
                remark(convolution, Missed.CHANNELS_LAST, f"its {operand} {reason}")
            continue
        channels.update(dict.fromkeys(tied, channel))
        waiting += ((convolution, other, channel) for each in tied for other in _indexed_alike(each))
    return channels


def _windowed_operands(op: linalg.StructuredOp) -> list[tuple[Value, int]]:
    """If windows slide along an input's last dimensions: it and the results, with the one before those."""
    if not op.on_tensors:
        return []
    for value, map in zip(op.inputs, op.input_maps):
        plain = [d for d, expr in enumerate(map.results) if len(expr.used_dims()) < 2]
        if plain and plain[-1] < len(map.results) - 1:
            return [(each, plain[-1]) for each in (value, *op.results) if each.type.rank == value.type.rank]
    return []


def _tied_values(value: Value) -> list[Value]:
    """Those that must have its layout: a result and its init, or a pad or concatenation and its sources."""
    tied = {value: None}
    waiting = [value]
    for each in waiting:
        ops = [op for op in (each.op, *each.users) if op is not None]
        pairs = [(op.source, op.result) for op in ops if isinstance(op, tensor.Pad)]
        pairs += ((part, op.result) for op in ops if isinstance(op, tensor.Concat) for part in op.operands)
        pairs += (
            pair for op in ops if isinstance(op, linalg.StructuredOp) for pair in zip(op.inits, op.results)
        )
        for other in (other for pair in pairs if each in pair for other in pair if other not in tied):
            tied[other] = None
            waiting.append(other)
    return waiting


def _why_layout_stays(tied: Sequence[Value], channel: int) -> str | None:
    """What is said of the first of the tied values, to complete a sentence."""
    for value in tied:
        if not isinstance(value.type, TensorType) or value.type.encoding is not None:
            return "is not a plain tensor"
        if DYNAMIC in value.type.shape[channel:]:
            return "has a dynamic size in or after its channels"
        if value.op is None:
            return "has the layout of an argument"
        if not isinstance(value.op, tensor.Empty) and not _takes_any_layout(value.op, channel):
            return f"has the layout that '{value.op.name}' gives"
        for user in value.users:
            if not _takes_any_layout(user, channel):
                return f"has the layout that '{user.name}' needs"
    if tied[0].type.shape[channel] < _FEWEST_CHANNELS:
        return f"has fewer than {_FEWEST_CHANNELS} channels"
    return None


def _takes_any_layout(op: Operation, channel: int) -> bool:
    if isinstance(op, tensor.Dim):
        return op.position is not None and op.position < channel
    if isinstance(op, tensor.Pad):
        return op.padding_value is not None
    return isinstance(op, linalg.StructuredOp | tensor.Concat)


def _indexed_alike(value: Value) -> list[Value]:
    """The operands that an op goes through in step with this one."""
    found: list[Value] = []
    for user in value.users:
        if isinstance(user, linalg.StructuredOp) and not user.reduction_dims:
            found += (operand for operand in user.operands if operand.type.shape == value.type.shape)
    return found


def _moved(items: Sequence[T], channel: int) -> tuple[T, ...]:
    return (*items[:channel], *items[channel + 1 :], items[channel])


def _change_layouts(rewriter: Rewriter, channels: dict[Value, int]) -> None:
    for op in dict.fromkeys(user for value in channels for user in value.users):
        if isinstance(op, linalg.StructuredOp) and not isinstance(op, linalg.Fill | linalg.Generic):
            results = op.results
            for old, new in zip(results, generalize(rewriter, op).results):
                if old in channels:
                    channels[new] = channels.pop(old)
    for op in dict.fromkeys(user for value in channels for user in value.users):
        if isinstance(op, linalg.Generic):
            op.indexing_maps = [
                map.with_results(_moved(map.results, channels[value])) if value in channels else map
                for value, map in zip(op.operands, op.indexing_maps)
            ]
        elif isinstance(op, tensor.Concat):
            op.dim = _moved(range(op.result.type.rank), channels[op.result]).index(op.dim)
        elif isinstance(op, tensor.Pad):
            channel = channels[op.source]
            op.low, op.static_low = split_mixed(_moved(op.mixed_low, channel))
            op.high, op.static_high = split_mixed(_moved(op.mixed_high, channel))
    for value, channel in channels.items():
        value.type = value.type.with_shape(_moved(value.type.shape, channel))
