"""The tm_tensor ops that visit their elements in order. Saved schedules depend on just these loops."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tilery.dialects import affine, arith, tensor, tm_tensor
from tilery.ir import F64, I32, INDEX, Index, Type, Value
from tilery.lowering.tm_tensor.builder import Builder
from tilery.lowering.tm_tensor.merging import passes_to_merge
from tilery.transforms.sums.other_reductions import widen_combiner
from tilery.transforms.sums.policy import wants_accurate_sums
from tilery.transforms.sums.widening import resized


def _moved(op: tm_tensor.AlongDimension, point: Sequence[Index], index: Index) -> list[Index]:
    """The point, with another index in the op's dimension."""
    return [*point[: op.dimension], index, *point[op.dimension + 1 :]]


def scan(b: Builder, op: tm_tensor.Scan) -> list[Value]:
    """The running totals are kept on the side, where they can have a wider type than the results."""
    source, (output, last) = op.inputs[0], op.inits
    sizes, element, block = b.sizes(source), source.type.element, op.regions[0].block
    is_widened = wants_accurate_sums(op) and widen_combiner(b.rewriter, block)

    def converted(b: Builder, value: Value, type: Type) -> Value:
        return resized(b.rewriter, value, type) if is_widened else value

    def line_of(point: list[Value]) -> list[Value]:
        return [point[i] for i in op.other_dims]

    def start(b: Builder, point: list[Value], carried: list[Value]) -> list[Value]:
        output, totals = carried
        first = b.read(source, point) if op.inclusive else b.read(last, line_of(point))
        return [b.write(first, output, point), b.write(converted(b, first, F64), totals, line_of(point))]

    def step(b: Builder, point: list[Value], carried: list[Value]) -> list[Value]:
        output, last, totals = carried
        following, line = _moved(op, point, b(arith.AddI, point[op.dimension], 1)), line_of(point)
        term = b.read(source, following if op.inclusive else point)
        total = b.apply_body(b.read(totals, line), converted(b, term, F64))
        rounded = converted(b, total, element)
        return [
            b.write(rounded, output, following),
            b.write(rounded, last, line),
            b.write(total, totals, line),
        ]

    firsts = b(arith.MinSI, sizes[op.dimension], 1)
    totals = tensor.empty(b.rewriter, b.sizes(last), block.args[0].type)
    output, totals = b.nest(_moved(op, sizes, firsts), [output, totals], start)
    others = b(arith.SubI, sizes[op.dimension], firsts)
    return b.nest(_moved(op, sizes, others), [output, last, totals], step)[:2]


def scatter(b: Builder, op: tm_tensor.Scatter) -> list[Value]:
    limits = b.sizes(op.inits[0])

    def update(b: Builder, point: list[Value], carried: list[Value]) -> list[Value]:
        place: list[Index] = [*[0] * op.unsliced_rank, *point[1:]]
        for column, dim in enumerate(op.dimension_map):
            start = b(partial(arith.IndexCast, result=INDEX), b.read(op.indices, [point[0], column]))
            place[dim] = b(arith.AddI, start, place[dim])
        for dim, (index, limit) in enumerate(zip(place, limits)):
            b.require("ult", index, limit, f"has an index that is out of bounds for dimension {dim}")
        return [
            b.write(b.apply_body(b.read(op.updates, point), b.read(carried[0], place)), carried[0], place)
        ]

    return b.nest(b.sizes(op.updates), op.inits, update)


def sort(b: Builder, op: tm_tensor.Sort) -> list[Value]:
    """A merge sort: each pass merges pairs of sorted runs into new tensors."""
    sizes = b.sizes(op.inits[0])
    length = sizes[op.dimension]
    last = b(arith.MaxSI, affine.sub(b.rewriter, length, 1), 0)

    def merge_runs(b: Builder, level: list[Value], sources: list[Value]) -> list[Value]:
        width = b(arith.ShLI, 1, level[0])
        span = b(arith.AddI, width, width)

        def merge_pair(b: Builder, point: list[Value], merged: list[Value]) -> list[Value]:
            start = b(arith.MulI, point[op.dimension], span)
            middle, end = (b(arith.MinSI, b(arith.AddI, start, reach), length) for reach in (width, span))

            def take_next(b: Builder, place: list[Value], carried: list[Value]) -> list[Value]:
                i, j, *merged = carried
                heads = [_moved(op, point, b(arith.MinSI, index, last)) for index in (i, j)]
                pairs = [[b.read(source, head) for head in heads] for source in sources]
                in_order = b.apply_body(*(element for pair in pairs for element in pair))
                in_reverse = b.apply_body(*(element for pair in pairs for element in pair[::-1]))
                right_wins = b(arith.AndI, b.compare("slt", j, end), b.compare("ugt", in_reverse, in_order))
                take_right = b(arith.OrI, b.compare("sge", i, middle), right_wins)
                return [
                    b(arith.Select, take_right, i, b(arith.AddI, i, 1)),
                    b(arith.Select, take_right, b(arith.AddI, j, 1), j),
                    *(
                        b.write(b(arith.Select, take_right, right, left), dest, _moved(op, point, place[0]))
                        for (left, right), dest in zip(pairs, merged)
                    ),
                ]

            return b.loop((start, end, 1), [start, middle, *merged], take_next)[2:]

        blanks = [tensor.empty(b.rewriter, sizes, source.type.element) for source in sources]
        blanks = [tensor.cast(b.rewriter, blank, source.type) for blank, source in zip(blanks, sources)]
        return b.nest(_moved(op, sizes, b(arith.CeilDivUI, length, span)), blanks, merge_pair)

    return b.loop((0, passes_to_merge(b, length), 1), op.inits, merge_runs)


def topk(b: Builder, op: tm_tensor.Topk) -> list[Value]:
    values, *indices = op.inputs
    count = b.sizes(op.inits[0])[op.dimension]

    def insert(b: Builder, point: list[Value], lists: list[Value]) -> list[Value]:
        def compete(b: Builder, rank: list[Value], carried: list[Value]) -> list[Value]:
            value, index, best, best_indices = carried
            place = _moved(op, point, rank[0])
            held, held_index = b.read(best, place), b.read(best_indices, place)
            is_better, is_worse = b.apply_body(value, held), b.apply_body(held, value)
            wins_tie = b.compare("ugt", b.compare("slt", index, held_index), is_worse)
            is_ahead = b(arith.OrI, is_better, wins_tie)
            return [
                b(arith.Select, is_better, held, value),
                b(arith.Select, is_ahead, held_index, index),
                b.write(b(arith.Select, is_better, value, held), best, place),
                b.write(b(arith.Select, is_ahead, index, held_index), best_indices, place),
            ]

        index = (
            b.read(indices[0], point)
            if indices
            else b(partial(arith.IndexCast, result=I32), point[op.dimension])
        )
        return b.loop((0, count, 1), [b.read(values, point), index, *lists], compete)[2:]

    return b.nest(b.sizes(values), op.inits, insert)
