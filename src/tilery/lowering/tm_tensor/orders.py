"""Sorting, and the best few, as a split reduction: each part of a row gives a sorted run, and runs merge.

Where few of a part's elements are wanted, two quick passes first find the candidates.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tilery.affine import dim, dims
from tilery.dialects import affine, arith, math, tensor, vector
from tilery.dialects.tilery import Argsort, SortKeys
from tilery.ir import I32, INDEX, DenseElements, Index, IntegerType, Type, Value, VectorType
from tilery.lowering.tm_tensor import merging
from tilery.lowering.tm_tensor.builder import Builder, runs_on_lanes
from tilery.lowering.tm_tensor.merging import Records, Run, lanes_of
from tilery.transforms.tiling.interface import Box, Span, slice_of

_LONGEST_ROW = 2**31 - 1024  # so that a position, even a filler's, is an i32
_TASKS_PER_THREAD = 2
_SHORTEST_PART = 4096
_VECTORS_PER_STEP = 4  # of the passes over all the elements
_GROUPS_PER_WANTED = 2  # then there are about 1.4 candidates for each
_SHORTEST_GROUP = 4  # for the passes to pay


def argsort(b: Builder, op: Argsort) -> list[Value]:
    if not runs_on_lanes(op):
        raise op.error("needs a body of elementwise ops that can't fault")
    (rows, length), (_, wanted) = b.sizes(op.inputs[0]), b.sizes(op.inits[0])
    b.require("sle", wanted, length, "can't take more elements than a row has")
    b.require("sle", length, _LONGEST_ROW, f"takes rows of at most {_LONGEST_ROW} elements")
    if 0 in (rows, wanted):
        return list(op.inits)
    part = _part_size(b, rows, length)
    width = _whole_vectors(b, affine.minimum(b.rewriter, dims(2), wanted, part))  # of a part's run
    parts = affine.maximum(b.rewriter, [dim(0), 1], affine.ceildiv(b.rewriter, length, part))

    def sort_part(b: Builder, box: Box, dests: Sequence[Value]) -> tuple[list[Value], list[Box]]:
        start = affine.mul(b.rewriter, box[1].offset, part)
        size = affine.minimum(b.rewriter, [dim(0) - dim(1), dim(2)], length, start, part)
        place = _place_of_run(b, box, width)
        run = Records(*(slice_of(b.rewriter, dest, place) for dest in dests))
        return [*_Part(box[0].offset, start, size, wanted).sort_into(b, run, width)], [place] * len(dests)

    blank = _blank(b, [rows, affine.mul(b.rewriter, parts, width)])
    runs = b.share([rows, parts], {0: 1, 1: 1}, blank, sort_part)
    if parts != 1:
        runs = _merge_parts(b, runs, rows, parts, width, wanted)
    return [tensor.extract_slice(b.rewriter, runs[-1], [0, 0], [rows, wanted], type=op.result.type)]


def _whole_vectors(b: Builder, size: Index) -> Index:
    return affine.maximum(b.rewriter, [dim(0).ceildiv(lanes_of(b)) * lanes_of(b), lanes_of(b)], size)


def _part_size(b: Builder, rows: Index, length: Index) -> Index:
    """Rows are split only if they are too few for the threads."""
    tasks = 1 if b.threads == 1 else _TASKS_PER_THREAD * b.threads
    enough = affine.ceildiv(b.rewriter, tasks, affine.maximum(b.rewriter, [dim(0), 1], rows))
    most = affine.maximum(b.rewriter, [dim(0) // _SHORTEST_PART, 1], length)
    parts = affine.minimum(b.rewriter, dims(2), enough, most)
    return _whole_vectors(b, affine.ceildiv(b.rewriter, length, parts))


def _key_type(b: Builder) -> Type:
    return b.op.regions[0].block.terminator.operands[0].type


def _blank(b: Builder, sizes: Sequence[Index]) -> Records:
    types = [_key_type(b)] if isinstance(b.op, SortKeys) else [_key_type(b), I32]
    return Records(*(tensor.empty(b.rewriter, sizes, type) for type in types))


def _place_of_run(b: Builder, box: Box, width: Index) -> Box:
    return [box[0], Span(affine.mul(b.rewriter, box[1].offset, width), width)]


def _merge_parts(
    b: Builder, runs: Sequence[Value], rows: Index, parts: Index, width: Index, wanted: Index
) -> list[Value]:
    """In each pass, a task writes one part's width of the result, so that all the threads stay busy."""
    length = affine.mul(b.rewriter, parts, width)

    def merge_runs(b: Builder, level: list[Value], sources: list[Value]) -> list[Value]:
        merged, source = b(arith.ShLI, width, level[0]), Records(*sources)

        def merge_piece(b: Builder, box: Box, dests: Sequence[Value]) -> tuple[list[Value], list[Box]]:
            place, row = _place_of_run(b, box, width), [box[0].offset]
            before = b(arith.RemUI, place[1].offset, b(arith.AddI, merged, merged))
            pair = merging.pair_of_runs(b, affine.sub(b.rewriter, place[1].offset, before), merged, length)
            rest = merging.after_first(b, source.keys, row, pair, before)
            piece = Records(*(slice_of(b.rewriter, dest, place) for dest in dests))
            return [*merging.merge(b, (source, row), rest, (piece, [0]), Run(0, width))], [place] * len(dests)

        return b.share([rows, parts], {0: 1, 1: 1}, _blank(b, [rows, length]), merge_piece)

    return b.loop((0, merging.passes_to_merge(b, parts), 1), runs, merge_runs)


class _Part:
    """`size` elements of a row, from `start` on."""

    def __init__(self, row: Index, start: Index, size: Index, wanted: Index) -> None:
        self.row, self.start, self.size, self.wanted = row, start, size, wanted

    def sort_into(self, b: Builder, run: Records, width: Index) -> Records:
        """The run gets the best records, and fillers after them if the part is short."""
        step = _VECTORS_PER_STEP * lanes_of(b)
        groups = affine.maximum(
            b.rewriter, [(dim(0) * _GROUPS_PER_WANTED).ceildiv(step) * step, step], self.wanted
        )
        scratch = _blank(b, [2, _whole_vectors(b, self.size)])
        is_long = b.compare("sge", self.size, affine.mul(b.rewriter, groups, _SHORTEST_GROUP))
        count, *records = b.branch(
            is_long,
            [arith.as_value(b.rewriter, self.size), *scratch],
            lambda b: self._candidates(b, scratch, self._threshold(b, groups)),
            lambda b: self._all(b, scratch),
        )
        scratch, row = merging.sort(b, Records(*records), count, width)

        def copy(b: Builder, at: list[Value], dests: list[Value]) -> Records:
            return merging.store(b, merging.load(b, scratch, [row], at[0], count), dests, [0, *at])

        return Records(*b.loop((0, width, lanes_of(b)), run, copy))

    def _keys(self, b: Builder, offset: Index, count: int, *, in_bounds: bool = True) -> Value:
        source, point = b.op.operands[0], [self.row, affine.add(b.rewriter, self.start, offset)]
        type, zero = (
            VectorType((count,), source.type.element),
            arith.constant(b.rewriter, 0, source.type.element),
        )
        return b.apply_body(
            vector.transfer_read(b.rewriter, source, type, point, padding=zero, in_bounds=[in_bounds])
        )

    def _position(self, b: Builder, offset: Index) -> Value:
        return b(partial(arith.IndexCast, result=I32), affine.add(b.rewriter, self.start, offset))

    def _all(self, b: Builder, scratch: Records) -> list[Value]:
        lanes = lanes_of(b)
        ramp = b.rewriter.value(
            arith.Constant(DenseElements.of(list(range(lanes)), VectorType((lanes,), I32)))
        )

        def take(b: Builder, at: list[Value], dests: list[Value]) -> Records:
            positions = b(arith.AddI, b.splat(self._position(b, at[0]), lanes), ramp)
            return merging.store(
                b, Records(self._keys(b, at[0], lanes, in_bounds=False), positions), dests, [0, *at]
            )

        return [arith.as_value(b.rewriter, self.size), *b.loop((0, self.size, lanes), scratch, take)]

    def _threshold(self, b: Builder, groups: Index) -> Value:
        """A key that at least the wanted number reach: so many of the groups' least keys do.

        Neighbours go to different groups, so a row that is in order has few candidates too.
        """
        key, step = _key_type(b), _VECTORS_PER_STEP * lanes_of(b)
        type, every = VectorType((step,), key), (0, groups, step)

        def start(b: Builder, at: list[Value], least: list[Value]) -> list[Value]:
            return [vector.transfer_write(b.rewriter, self._keys(b, at[0], step), least[0], at).result]

        def take_round(b: Builder, first: list[Value], least: list[Value]) -> list[Value]:
            def take(b: Builder, at: list[Value], least: list[Value]) -> list[Value]:
                keys = self._keys(b, affine.add(b.rewriter, first[0], at[0]), step)
                lesser = b(arith.MinSI, vector.transfer_read(b.rewriter, least[0], type, at), keys)
                return [vector.transfer_write(b.rewriter, lesser, least[0], at).result]

            return b.loop(every, least, take)

        started = b.loop(every, [tensor.empty(b.rewriter, [groups], key)], start)
        last_round = affine.apply(b.rewriter, dim(0) - dim(1) + 1, self.size, groups)
        (least,) = b.loop((groups, last_round, groups), started, take_round)

        def settle_bit(b: Builder, _: list[Value], carried: list[Value]) -> list[Value]:
            low, bit = carried
            trial = b(arith.AddI, low, bit)

            def count_below(b: Builder, at: list[Value], count: list[Value]) -> list[Value]:
                is_below = b.compare(
                    "slt", vector.transfer_read(b.rewriter, least, type, at), b.splat(trial, step)
                )
                return [b(arith.AddI, count[0], _count_ones(b, _bits(b, is_below)))]

            (count,) = b.loop(every, [arith.constant(b.rewriter, 0)], count_below)
            halved = b(arith.ShRUI, bit, arith.constant(b.rewriter, 1, key))
            return [b(arith.Select, b.compare("slt", count, self.wanted), trial, low), halved]

        lowest = arith.constant(b.rewriter, -(2 ** (key.bits - 1)), key)
        return b.loop((0, key.bits, 1), [lowest, lowest], settle_bit)[0]

    def _candidates(self, b: Builder, scratch: Records, threshold: Value) -> list[Value]:
        """Their number, and the records. Once there are enough, a key that only ties can't be wanted."""
        step = _VECTORS_PER_STEP * lanes_of(b)
        one = arith.constant(b.rewriter, 1, threshold.type)
        is_lowest = b.compare("sgt", b(arith.SubI, threshold, one), threshold)
        lower = b(arith.Select, is_lowest, threshold, b(arith.SubI, threshold, one))

        def look(b: Builder, at: list[Value], carried: list[Value]) -> list[Value]:
            offset = b(arith.MinSI, at[0], affine.sub(b.rewriter, self.size, step))  # the last step overlaps
            limit = b(arith.Select, b.compare("slt", carried[0], self.wanted), threshold, lower)
            hits = _bits(b, b.compare("sle", self._keys(b, offset, step), b.splat(limit, step)))
            hits = b(
                arith.ShRUI, hits, b(partial(arith.IndexCast, result=hits.type), b(arith.SubI, at[0], offset))
            )

            def append(b: Builder, _: list[Value], carried: list[Value]) -> list[Value]:
                hits, count, *stored = carried
                lane = b(partial(arith.IndexCastUI, result=INDEX), b(math.CountTrailingZeros, hits))
                offset = affine.add(b.rewriter, at[0], lane)
                element = b.read(b.op.operands[0], [self.row, affine.add(b.rewriter, self.start, offset)])
                record = b.apply_body(element), self._position(b, offset)
                return [
                    b(arith.AndI, hits, b(arith.SubI, hits, arith.constant(b.rewriter, 1, hits.type))),
                    b(arith.AddI, count, 1),
                    *(b.write(field, whole, [0, count]) for field, whole in zip(record, stored)),
                ]

            return b.loop((0, _count_ones(b, hits), 1), [hits, *carried], append)[1:]

        return b.loop((0, self.size, step), [arith.constant(b.rewriter, 0), *scratch], look)


def _bits(b: Builder, flags: Value) -> Value:
    """An integer whose lowest bit is the first lane."""
    word = VectorType((1,), IntegerType(flags.type.shape[0]))
    return vector.extract(b.rewriter, b.rewriter.value(vector.BitCast(flags, result=word)), [0])


def _count_ones(b: Builder, bits: Value) -> Value:
    return b(partial(arith.IndexCastUI, result=INDEX), b(math.CtPop, bits))
