"""Puts the channels last where vectors should run along them, across a whole graph.

A convolution writes its result with the channels last, and a transposition follows it. That transposition
sinks through the ops after it, until the next convolution cancels it or an op needs the old layout.
Elementwise fusion then moves each one that is left into a neighbour.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from tilery.affine import AffineMap, invert_permutation
from tilery.analysis.graph_roles import is_free, only_moves_data
from tilery.analysis.loop_roles import writes_each_element_once
from tilery.analysis.windows import Windows, windows_of
from tilery.dialects import linalg, tensor
from tilery.dialects.shaped import Groups
from tilery.ir import DYNAMIC, UNIT, Operation, TensorType, Value
from tilery.ir.remarks import Missed, remark
from tilery.rewrite import Rewriter
from tilery.transforms.builders.views import consecutive, empty_of_type, transposed
from tilery.transforms.graph.channels_last import LAID_OUT
from tilery.transforms.structured.loop_order import generic_like

T = TypeVar("T")
Order = tuple[int, ...]  # the dimensions of a tensor, from the slowest in memory to the fastest

_FEWEST_LANES = 8  # fewer channels, or shorter rows, wouldn't fill a vector
_WIDE_VECTOR, _LONG_ROW = 16, 24  # lanes
_FURTHEST_WINDOW = 32  # ops to look through for a window that reads a result


class Stored(NamedTuple):
    """`source` holds the elements of another tensor, whose dimensions it has in that order."""

    source: Value
    order: Order


def choose_layouts(root: Operation) -> None:
    windowed = {op: found for op in root.walk(linalg.StructuredOp) if (found := windows_of(op))}
    if not windowed or LAID_OUT in root.attrs:
        return
    root.attrs[LAID_OUT] = UNIT
    layouts = _Layouts(windowed)
    for op in root.walk():
        if op.parent is not None and op.results and all(map(_is_plain_tensor, op.results)):
            layouts.visit(op)


def _is_plain_tensor(value: Value) -> bool:
    return isinstance(value.type, TensorType) and value.type.has_rank and value.type.encoding is None


def _picked(items: Sequence[T], order: Sequence[int]) -> list[T]:
    return [items[d] for d in order]


def _is_identity(order: Order) -> bool:
    return order == tuple(range(len(order)))


def _as_stored(value: Value) -> Stored | None:
    """If the value is a transposition."""
    op = value.defined_by(linalg.StructuredOp)
    if op is None or len(op.inputs) != 1 or len(op.inits) != 1 or not only_moves_data(op):
        return None
    read, written = op.indexing_maps
    if op.yielded[0] is not op.body.block.args[0] or not (read.is_permutation and written.is_permutation):
        return None
    if not _is_plain_tensor(op.inputs[0]):
        return None
    return Stored(op.inputs[0], tuple(written.results.index(expr) for expr in read.results))


def _last_in_memory(value: Value) -> bool:
    """Whether the value's last dimension is also last in the tensor that it is a view of."""
    while isinstance(value.op, tensor.Pad | tensor.ExpandShape | tensor.CollapseShape | tensor.Cast):
        value = value.op.operands[0]
    stored = _as_stored(value)
    return stored is None or not stored.order or stored.order[-1] == value.type.rank - 1


def _has_rows_last(op: linalg.StructuredOp, windows: Windows) -> bool:
    """Whether the windows slide along what is last in the image's memory."""
    image = op.inputs[windows.image]
    return windows.slides[-1].dimension == image.type.rank - 1 and _last_in_memory(image)


def _suits_rows(op: linalg.StructuredOp, windows: Windows, lanes: Sequence[int]) -> bool:
    """Whether its rows would fill wide vectors better than its channels."""
    along = windows.slides[-1]
    is_narrow = DYNAMIC not in lanes and math.prod(lanes) < _WIDE_VECTOR
    return is_narrow and along.stride == 1 and op.static_loop_sizes[along.position] >= _LONG_ROW


def _has_channels_last(op: linalg.StructuredOp, windows: Windows) -> bool:
    last = op.init_maps[0].positions[-1]
    is_channel = all(last != slide.position for slide in windows.slides)
    return is_channel and _fills_vectors([op.static_loop_sizes[last]])


def _channels_last(rank: int, channels: Sequence[int]) -> Order:
    return (*(d for d in range(rank) if d not in channels), *channels)


def _regrouped(order: Order, groups: Groups, shape: Sequence[int]) -> tuple[Order, Order] | None:
    """The orders of a reshape's groups and of their dimensions, if it takes no more than moving unit ones."""
    long = [d for d in order if shape[d] != 1]

    def position(group: Sequence[int]) -> int:
        return order.index(next((d for d in group if d in long), group[0]))

    coarse = tuple(sorted(range(len(groups)), key=lambda i: position(groups[i])))
    fine = tuple(d for i in coarse for d in groups[i])
    return (coarse, fine) if groups and [d for d in fine if d in long] == long else None


def _fills_vectors(sizes: Sequence[int]) -> bool:
    return DYNAMIC in sizes or math.prod(sizes) >= _FEWEST_LANES


class _Layouts:
    def __init__(self, windowed: dict[linalg.StructuredOp, Windows]) -> None:
        self.rewriter, self.windowed = Rewriter(), windowed
        self.sinking: set[Value] = set()  # the transpositions that are on their way down
        self.copies: dict[tuple[Value, Order], Value] = {}

    def visit(self, op: Operation) -> None:
        if isinstance(op, linalg.StructuredOp):
            if not is_free(op) or not all(map(_is_plain_tensor, filter(linalg.is_array, op.inputs))):
                return
            if op in self.windowed:
                self._lay_out_windows(op, self.windowed[op])
            elif writes_each_element_once(op):
                self._sink_through_elementwise(op)
        elif found := next((_as_stored(value) for value in op.operands if value in self.sinking), None):
            self._sink_through_view(op, found)

    def _lay_out_windows(self, op: linalg.StructuredOp, windows: Windows) -> None:
        image, written, sizes = op.inputs[windows.image], op.init_maps[0].positions, op.static_loop_sizes
        positions = [slide.position for slide in windows.slides]
        if not set(positions) <= set(written):
            return
        weighted = {
            loop for i, map in enumerate(op.input_maps) if i != windows.image for loop in map.used_dims()
        }

        def channels(map: AffineMap) -> list[int]:
            """The dimensions before those of the image, but for a batch."""
            first = min(d for d, expr in enumerate(map.results) if set(expr.used_dims()) & set(positions))
            has_batch = first > 1 and weighted.isdisjoint(map.results[0].used_dims())
            return list(range(has_batch, first))

        own, read = channels(op.init_maps[0]), channels(op.input_maps[windows.image])
        if not own or len(set(op.init_maps)) > 1 or _has_channels_last(op, windows):
            return
        lanes = [sizes[loop] for loop in windows.output_channels]
        is_mixing = DYNAMIC in lanes or math.prod(lanes) > 1
        if is_mixing:
            reason = self._why_mixing_stays(op, windows, lanes)
            moves_image = _fills_vectors([sizes[loop] for loop in windows.input_channels])
        else:
            reason = _why_separate_channels_stay(op, windows, [sizes[written[d]] for d in own])
            moves_image = True
        if reason:
            remark(op, Missed.CHANNELS_LAST, reason)
            return
        inputs, maps = list(op.inputs), list(op.input_maps)
        if windows.slides[-1].dimension == image.type.rank - 1 and (
            moves_image or not _last_in_memory(image)
        ):
            order, map = _channels_last(image.type.rank, read), maps[windows.image]
            inputs[windows.image] = self._laid_out(image, order)
            maps[windows.image] = map.with_results(_picked(map.results, order))
        for position, map in enumerate(op.input_maps):
            if position != windows.image and op.reads(position) and not is_mixing:  # a product packs its own
                along = [
                    d for d, expr in enumerate(map.results) if expr in _picked(op.init_maps[0].results, own)
                ]
                order = _channels_last(len(map.results), along)
                inputs[position] = self._laid_out(inputs[position], order)
                maps[position] = map.with_results(_picked(map.results, order))
        self._write_in_order(op, inputs, maps, _channels_last(len(written), own))

    def _why_mixing_stays(self, op: linalg.StructuredOp, windows: Windows, lanes: list[int]) -> str | None:
        """For a convolution, each of whose output channels has weights of its own for the same windows."""
        if not _fills_vectors(lanes):
            return f"it has fewer than {_FEWEST_LANES} output channels, or fewer in each group"
        if _suits_rows(op, windows, lanes) and _has_rows_last(op, windows) and not self._feeds_a_window(op):
            return "its input has the channels first, and its rows fill vectors better"
        is_plain_product = windows.area == 1 and all(slide.stride == 1 for slide in windows.slides)
        if is_plain_product and _has_rows_last(op, windows) and not self._feeds_a_window(op):
            return "it is a matrix product as it is"
        return None

    def _feeds_a_window(self, op: Operation) -> bool:
        reached = [op]
        for each in reached:
            for user in (user for result in each.results for user in result.users):
                if user in self.windowed and self.windowed[user].area != 1:
                    return True
                if len(reached) < _FURTHEST_WINDOW and user not in reached:
                    reached.append(user)
        return False

    def _sink_through_elementwise(self, op: linalg.StructuredOp) -> None:
        written = op.init_maps[0]
        if len(set(op.init_maps)) > 1 or op.num_loops < 2:
            return
        stored = _as_stored(op.results[0])
        if stored is not None and stored.source in self.sinking:
            first = _as_stored(stored.source)
            assert first is not None
            self._replace(op, [first.source], tuple(_picked(stored.order, first.order)))
            return
        for value, map in zip(op.inputs, op.input_maps):
            stored = _as_stored(value) if value in self.sinking and map.is_permutation else None
            if stored is not None:
                order = tuple(written.results.index(expr) for expr in _picked(map.results, stored.order))
                self._write_in_order(op, op.inputs, op.input_maps, order)
                return
        self._sink_through_lookups(op)

    def _sink_through_lookups(self, op: linalg.StructuredOp) -> None:
        """As in resizing, where each channel of the result comes from the same channel of the source."""
        order = None
        for lookup in op.body.block.without_terminator():
            stored = _as_stored(lookup.operands[0]) if isinstance(lookup, tensor.Extract) else None
            if stored is None or lookup.operands[0] not in self.sinking or not stored.order:
                continue
            former, *indices = lookup.operands
            lookup.set_operands([stored.source, *_picked(indices, stored.order)])
            self.rewriter.erase_if_dead(former.op)
            if along := lookup.operands[-1].defined_by(linalg.Index):
                order = _channels_last(op.num_loops, [op.init_maps[0].positions.index(along.dim)])
        if order is not None:
            self._write_in_order(op, op.inputs, op.input_maps, order)

    def _write_in_order(
        self, op: linalg.StructuredOp, inputs: Sequence[Value], maps: Sequence[AffineMap], order: Order
    ) -> None:
        if _is_identity(order) and tuple(inputs) == op.inputs:
            return
        inits = [self._laid_out(init, order) for init in op.inits]
        written = [map.with_results(_picked(map.results, order)) for map in op.init_maps]
        new = generic_like(self.rewriter.before(op), op, [*inputs, *inits], [*maps, *written])
        self._replace(op, new.results, order)

    def _sink_through_view(self, op: Operation, stored: Stored) -> None:
        here, (source, order) = self.rewriter.before(op), stored
        if isinstance(op, tensor.Cast | tensor.Concat):
            parts = [self._laid_out(value, order) for value in op.operands]
            type = op.result.type.with_shape(_picked(op.result.type.shape, order))
            if isinstance(op, tensor.Cast):
                new = tensor.cast(here, parts[0], type)
            else:
                new = here.value(op.copy_with(inputs=parts, dim=order.index(op.dim), result=type))
        elif isinstance(op, tensor.ExtractSlice) and not op.dropped_dims:
            offsets, sizes, strides = (_picked(indices, order) for indices in op.mixed_lists)
            new = tensor.extract_slice(here, source, offsets, sizes, strides)
        elif isinstance(op, tensor.ExpandShape) and op.reassociation:
            groups = _picked(op.reassociation, order)
            order = tuple(d for group in groups for d in group)
            new = tensor.expand_shape(
                here, source, consecutive(groups), _picked(op.mixed_output_shape, order)
            )
        elif isinstance(op, tensor.CollapseShape) and (
            orders := _regrouped(order, op.reassociation, op.src.type.shape)
        ):
            order, source = orders[0], self._laid_out(op.src, orders[1])
            new = tensor.collapse_shape(here, source, consecutive(_picked(op.reassociation, order)))
        else:
            return
        self._replace(op, [new], order)

    def _replace(self, op: Operation, stored: Sequence[Value], order: Order) -> None:
        """Replaces the op by the tensors that hold its results in that order."""
        here, sources, results = self.rewriter.before(op), [value.op for value in op.operands], []
        for value, old in zip(stored, op.results):
            value = tensor.cast(here, value, old.type.with_shape(_picked(old.type.shape, order)))
            if not _is_identity(order):
                value = transposed(here, value, invert_permutation(order)).result
                self.sinking.add(value)
            results.append(value)
        self.rewriter.replace(op, results)
        self.rewriter.erase_if_dead(*sources)

    def _laid_out(self, value: Value, order: Order) -> Value:
        """A tensor that holds the value's elements in that order, made where the value is."""
        if _is_identity(order):
            return value
        known = self.copies.get((value, order))
        if known is None or (known.op is not None and known.op.parent is None):
            here = self.rewriter.after_value(value)
            type = value.type.with_shape(_picked(value.type.shape, order))
            known = self.copies[value, order] = tensor.cast(here, self._made(here, value, order), type)
        return known

    def _made(self, here: Rewriter, value: Value, order: Order) -> Value:
        op, type = value.op, value.type.with_shape(_picked(value.type.shape, order))
        if (stored := _as_stored(value)) is not None:
            return self._laid_out(stored.source, tuple(map(stored.order.index, order)))
        if isinstance(op, tensor.Empty):
            return empty_of_type(here, _picked(op.mixed_sizes, order), type)
        if isinstance(op, linalg.Fill):
            return linalg.fill(here, op.inputs[0], self._laid_out(op.inits[0], order)).result
        if isinstance(op, tensor.Cast) and _is_plain_tensor(op.source):
            return self._laid_out(op.source, order)
        if isinstance(op, tensor.Pad) and op.padding_value is not None and not op.nofold:
            low, high = _picked(op.mixed_low, order), _picked(op.mixed_high, order)
            source = self._laid_out(op.source, order)
            return tensor.pad(here, source, low, high, tensor.outer_padding_value(here, op), type=type)
        if isinstance(op, tensor.ExpandShape) and (
            orders := _regrouped(order, op.reassociation, value.type.shape)
        ):
            coarse, fine = orders
            split, sizes = (
                consecutive(_picked(op.reassociation, coarse)),
                _picked(op.mixed_output_shape, fine),
            )
            expanded = tensor.expand_shape(here, self._laid_out(op.src, coarse), split, sizes)
            return expanded if fine == order else transposed(here, expanded, [*map(fine.index, order)]).result
        if isinstance(op, tensor.CollapseShape) and op.reassociation:
            groups = _picked(op.reassociation, order)
            if all(sum(op.src.type.shape[d] != 1 for d in group) <= 1 for group in groups):
                source = self._laid_out(op.src, tuple(d for group in groups for d in group))
                return tensor.collapse_shape(here, source, consecutive(groups))
        return transposed(here, value, order).result


def _why_separate_channels_stay(op: linalg.StructuredOp, windows: Windows, channels: list[int]) -> str | None:
    """For a pooling or a depthwise convolution, whose vectors can run along rows just as well."""
    if not _fills_vectors(channels):
        return f"it has fewer than {_FEWEST_LANES} channels"
    row = op.static_loop_sizes[windows.slides[-1].position]
    if _has_rows_last(op, windows) and _fills_vectors([row]):
        return "its input has the channels first, and its rows fill vectors"
    return None
