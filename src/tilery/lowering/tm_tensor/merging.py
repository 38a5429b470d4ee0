"""A merge sort whose steps are sorting networks on whole vectors."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from tilery.affine import dim, dims
from tilery.dialects import affine, arith, math, vector
from tilery.dialects.tilery import SortKeys
from tilery.ir import I1, I64, INDEX, DenseElements, Index, Type, Value, VectorType
from tilery.lowering.tm_tensor.builder import Builder


class Records(tuple[Value, ...]):
    """Two vectors, or two tensors whose last dimension runs along the records. No two are equal but fillers.

    A filler has the greatest key and position, so it comes after all others. Where only the keys are wanted,
    there are no positions.
    """

    def __new__(cls, *fields: Value) -> Records:
        return super().__new__(cls, fields)

    @property
    def keys(self) -> Value:
        return self[0]


class Run(NamedTuple):
    """Sorted records in a tensor."""

    start: Index
    stop: Index


def lanes_of(b: Builder) -> int:
    """A vector of positions, which are i32. Keys alone are less work, so twice as many hide its latency."""
    return b.vector_bytes // (2 if isinstance(b.op, SortKeys) else 4)


def greatest(b: Builder, type: Type) -> Value:
    return arith.constant(b.rewriter, 2 ** (type.element.bits - 1) - 1, type)


def load(b: Builder, stored: Records, row: Sequence[Index], start: Index, stop: Index) -> Records:
    """One vector, with fillers from `stop` on."""
    type = VectorType((lanes_of(b),), I1)
    mask = vector.create_mask(b.rewriter, [affine.sub(b.rewriter, stop, start)], type)

    def read(whole: Value) -> Value:
        element = whole.type.element
        return vector.transfer_read(
            b.rewriter,
            whole,
            type.with_element(element),
            [*row, start],
            padding=greatest(b, element),
            mask=mask,
        )

    return Records(*map(read, stored))


def store(b: Builder, records: Records, stored: Sequence[Value], point: Sequence[Index]) -> Records:
    return Records(*(vector.transfer_write(b.rewriter, *each, point).result for each in zip(records, stored)))


def _precedes(b: Builder, first: Records, second: Records) -> Value:
    by_key, by_position = (b.compare("slt", *each) for each in zip(first, second))
    return b(arith.OrI, by_key, b(arith.AndI, b.compare("eq", first.keys, second.keys), by_position))


def _chosen(b: Builder, condition: Value, first: Records, second: Records) -> Records:
    return Records(*(b(arith.Select, condition, *each) for each in zip(first, second)))


def _in_order(b: Builder, first: Records, second: Records) -> tuple[Records, Records]:
    """The lower and the upper record of each lane."""
    if len(first) == 1:
        return Records(b(arith.MinSI, *first, *second)), Records(b(arith.MaxSI, *first, *second))
    is_lower = _precedes(b, first, second)
    return _chosen(b, is_lower, first, second), _chosen(b, is_lower, second, first)


def _partners(b: Builder, records: Records, flipped_bits: int) -> Records:
    picks = tuple(lane ^ flipped_bits for lane in range(lanes_of(b)))
    return Records(*(b.rewriter.value(vector.Shuffle(x, x, picks, result=x.type)) for x in records))


def _exchange(b: Builder, records: Records, flipped_bits: int) -> Records:
    """Puts in order each pair of lanes whose numbers differ in those bits."""
    partners, lanes = _partners(b, records, flipped_bits), lanes_of(b)
    flags = DenseElements.of(
        [int(lane > lane ^ flipped_bits) for lane in range(lanes)], VectorType((lanes,), I1)
    )
    is_later = b.rewriter.value(arith.Constant(flags))
    if len(records) == 1:
        lower, upper = _in_order(b, records, partners)
        return _chosen(b, is_later, upper, lower)
    return _chosen(b, b(arith.XOrI, _precedes(b, records, partners), is_later), records, partners)


def _sort_bitonic(b: Builder, records: Records, size: int) -> Records:
    """Sorts each group of so many lanes, which rises and then falls, or the reverse."""
    while (size := size // 2) >= 1:
        records = _exchange(b, records, size)
    return records


def _sort_lanes(b: Builder, records: Records) -> Records:
    size = 1
    while size < lanes_of(b):
        records = _sort_bitonic(b, _exchange(b, records, 2 * size - 1), size)
        size *= 2
    return records


def _merge_lanes(b: Builder, first: Records, second: Records) -> tuple[Records, Records]:
    """The lower and the upper half of two sorted vectors."""
    lower, upper = _in_order(b, first, _partners(b, second, lanes_of(b) - 1))
    return _sort_bitonic(b, lower, lanes_of(b)), _sort_bitonic(b, upper, lanes_of(b))


def merge(
    b: Builder,
    source: tuple[Records | None, Sequence[Index]],
    runs: tuple[Run, Run],
    dest: tuple[Records, Sequence[Index]],
    written: Run,
) -> Records:
    """Writes the start of two merged runs, in whole vectors. Of equal keys, the first run's go first.

    `source` and `dest` are tensors and a row of them. A source of None is another row of the destination.
    """
    (stored, row), (left, right), lanes = source, runs, lanes_of(b)
    ends = arith.as_values(b.rewriter, [left.stop, right.stop])
    fields = len(dest[0])

    def step(b: Builder, at: list[Value], carried: list[Value]) -> list[Value]:
        i, j, held, results = *carried[:2], Records(*carried[2:-fields]), Records(*carried[-fields:])
        records = stored or results
        has_left, has_right = b.compare("slt", i, ends[0]), b.compare("slt", j, ends[1])
        heads = [
            b.read(records.keys, [*row, b(arith.Select, has, index, left.start)])
            for has, index in ((has_left, i), (has_right, j))
        ]
        takes_left = b(arith.Select, has_right, b(arith.AndI, has_left, b.compare("sle", *heads)), has_left)
        next = load(b, records, row, b(arith.Select, takes_left, i, j), b(arith.Select, takes_left, *ends))
        lower, upper = _merge_lanes(b, held, next)
        return [
            b(arith.Select, takes_left, b(arith.AddI, i, lanes), i),
            b(arith.Select, takes_left, j, b(arith.AddI, j, lanes)),
            *upper,
            *store(b, lower, results, [*dest[1], at[0]]),
        ]

    first = load(b, stored or dest[0], row, *left)
    cursors = arith.as_values(b.rewriter, [affine.add(b.rewriter, left.start, lanes), right.start])
    return Records(*b.loop((*written, lanes), [*cursors, *first, *dest[0]], step)[-fields:])


def passes_to_merge(b: Builder, runs: Index) -> Value:
    """How often their number must be halved to leave one."""
    last = b(arith.MaxSI, affine.sub(b.rewriter, runs, 1), 0)
    zeros = b(math.CountLeadingZeros, b(partial(arith.IndexCast, result=I64), last))
    return b(arith.SubI, 64, b(partial(arith.IndexCast, result=INDEX), zeros))


def pair_of_runs(b: Builder, start: Index, width: Index, length: Index) -> tuple[Run, Run]:
    middle, stop = (
        affine.minimum(b.rewriter, [dim(0) + dim(1) * count, dim(2)], start, width, length)
        for count in (1, 2)
    )
    return Run(start, middle), Run(middle, stop)


def sort(b: Builder, scratch: Records, length: Index, wanted: Index) -> tuple[Records, Value]:
    """Sorts the start of row 0, which is in the order of its positions. Rows 0 and 1 take turns.

    Returns the row that then begins with the first `wanted` records.
    """
    lanes = lanes_of(b)

    def sort_vector(b: Builder, at: list[Value], carried: list[Value]) -> Records:
        return store(b, _sort_lanes(b, load(b, Records(*carried), [0], at[0], length)), carried, [0, *at])

    def shortened(b: Builder, run: Run) -> Run:
        return Run(
            run.start, affine.minimum(b.rewriter, [dim(0) + dim(1), dim(2)], run.start, wanted, run.stop)
        )

    def merge_runs(b: Builder, level: list[Value], carried: list[Value]) -> list[Value]:
        width, row = b(arith.ShLI, lanes, level[0]), b(arith.AndI, level[0], 1)
        other = b(arith.XOrI, row, 1)

        def merge_pair(b: Builder, at: list[Value], carried: list[Value]) -> Records:
            left, right = pair_of_runs(b, at[0], width, length)
            runs, written = (shortened(b, left), shortened(b, right)), shortened(b, Run(at[0], right.stop))
            return merge(b, (None, [row]), runs, (Records(*carried), [other]), written)

        return b.loop((0, length, b(arith.AddI, width, width)), carried, merge_pair)

    passes = passes_to_merge(b, affine.ceildiv(b.rewriter, length, lanes))
    merged = b.loop((0, passes, 1), b.loop((0, length, lanes), scratch, sort_vector), merge_runs)
    return Records(*merged), b(arith.AndI, passes, 1)


def after_first(
    b: Builder, keys: Value, row: Sequence[Index], runs: tuple[Run, Run], count: Index
) -> tuple[Run, Run]:
    """What is left of two runs once so many records have been merged, by bisection."""
    left, right = runs
    total = affine.apply(b.rewriter, sum(dims(3)), left.start, right.start, count)  # of the two cursors
    low = affine.maximum(b.rewriter, [dim(0), dim(1) - dim(2)], left.start, total, right.stop)
    high = affine.minimum(b.rewriter, [dim(0), dim(1) - dim(2)], left.stop, total, right.start)

    def halve(b: Builder, _: list[Value], bounds: list[Value]) -> list[Value]:
        def narrowed(b: Builder) -> list[Value]:
            i = b(arith.ShRUI, b(arith.AddI, *bounds), 1)
            j = affine.apply(b.rewriter, dim(0) - dim(1) - 1, total, i)
            is_taken = b.compare("sle", b.read(keys, [*row, i]), b.read(keys, [*row, j]))
            return [
                b(arith.Select, is_taken, b(arith.AddI, i, 1), bounds[0]),
                b(arith.Select, is_taken, bounds[1], i),
            ]

        return b.branch(b.compare("slt", *bounds), bounds, narrowed)

    steps = passes_to_merge(b, affine.apply(b.rewriter, dim(1) - dim(0) + 1, low, high))
    i, _ = b.loop((0, steps, 1), arith.as_values(b.rewriter, [low, high]), halve)
    return Run(i, left.stop), Run(affine.sub(b.rewriter, total, i), right.stop)
