"""Lays out the tensors between convolutions with their channels last, so that vectors can run along those.

A structured op reads and writes through any map, so a new layout costs no transposition: only maps change.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from tilery.dialects import linalg, tensor
from tilery.ir import DYNAMIC, Operation, TensorType, Value, split_mixed
from tilery.rewrite import Rewriter
from tilery.transforms.structured.loop_order import generalize

T = TypeVar("T")
_FEWEST_CHANNELS = 8


def put_channels_last(root: Operation) -> None:
    """Changes only tensors that nothing but structured ops, pads and concatenations make and use.

    Their sizes must be static, except for those before the channels.
    """
    if not any(map(_windowed_operands, root.walk(linalg.StructuredOp))):
        return
    rewriter = Rewriter()
    for maker in reversed(root.walk()):
        if isinstance(maker, tensor.Empty | linalg.Fill) and maker.results:
            for user, position in maker.result.uses[1:]:  # each use may get a layout of its own
                rewriter.set_operand(user, position, rewriter.before(maker).clone(maker).result)
    waiting = [seed for op in root.walk(linalg.StructuredOp) for seed in _windowed_operands(op)]
    channels: dict[Value, int] = {}
    seen: set[Value] = set()
    for value, channel in waiting:
        if value in seen:
            continue
        tied = _tied_values(value)
        seen.update(tied)
        if all(_is_free(each, channel) for each in tied) and value.type.shape[channel] >= _FEWEST_CHANNELS:
            channels.update(dict.fromkeys(tied, channel))
            waiting += ((other, channel) for each in tied for other in _indexed_alike(each))
    _relay(rewriter, channels)


def _windowed_operands(op: linalg.StructuredOp) -> list[tuple[Value, int]]:
    """If windows slide along an input's last dimensions: it and the results, with the one before those."""
    for value, map in zip(op.inputs, op.input_maps) if op.on_tensors else ():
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


def _is_free(value: Value, channel: int) -> bool:
    def can_follow(op: Operation | None) -> bool:
        if isinstance(op, tensor.Dim):
            return op.position is not None and op.position < channel
        return isinstance(op, linalg.StructuredOp | tensor.Concat) or (
            isinstance(op, tensor.Pad) and op.padding_value is not None
        )

    is_plain = isinstance(value.type, TensorType) and value.type.encoding is None
    return (
        is_plain
        and DYNAMIC not in value.type.shape[channel:]
        and (isinstance(value.op, tensor.Empty) or can_follow(value.op))
        and all(map(can_follow, value.users))
    )


def _indexed_alike(value: Value) -> list[Value]:
    """The operands that an op goes through in step with this one."""
    found: list[Value] = []
    for user in value.users:
        if isinstance(user, linalg.StructuredOp) and not user.reduction_dims:
            found += (operand for operand in user.operands if operand.type.shape == value.type.shape)
    return found


def _moved(items: Sequence[T], channel: int) -> tuple[T, ...]:
    return (*items[:channel], *items[channel + 1 :], items[channel])


def _relay(rewriter: Rewriter, channels: dict[Value, int]) -> None:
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
