"""Whole runs of memory, and shuffles, in place of an access for each lane."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.codegen import lanes, offsets
from tilery.codegen.lanes import llvm_type
from tilery.codegen.offsets import ONE, ZERO, Offset, Point
from tilery.codegen.vectors.recipe import CONTIGUOUS, Vec
from tilery.codegen.vectors.views import picked
from tilery.codegen.vectors.window import Window, address
from tilery.codegen.writer import Code
from tilery.ir import I32, I64, IntegerType, Type

_MOST_PHASES = 4  # with more, the rows are as quickly written one by one


def interleaved(code: Code, window: Window, vector: Vec) -> tuple[Window, Vec]:
    """For a vector that is cheap along its last axis but one: merges the two, if they are one run."""
    *outer, length, phases = window.shape
    limits = window.limits or (None,) * len(window.shape)
    is_one_run = window.strides[-2:] == (Offset(phases), ONE) and window.mask is None and limits[-1] is None
    if not is_one_run or not 1 < phases <= _MOST_PHASES or length == 1 or phases * vector.element.bits == 32:
        return window, vector
    element, axis, width = vector.element, len(outer), lanes.native_count(code, vector.element)

    def compute(code: Code, at: Point, along: int, count: int) -> str:
        row, place = offsets.divide(code, at[-1], phases * (width if count > 1 else 1))
        if count == 1:
            return vector.fetch(code, (*at[:-1], row, place))
        row, places = row.times(width), range(place.constant, place.constant + count)
        if along != axis or at[-1].terms or places[-1] >= phases * width:
            return merged.fetch_by_lane(code, at, along, count)
        rows = min(width, length - row.constant)
        runs = [vector.fetch(code, (*at[:-1], row, Offset(phase)), axis, rows) for phase in range(phases)]
        runs = [_widened(code, element, run, rows, width) for run in runs]
        order = [i % phases * width + i // phases for i in places]
        run = picked(code, element, runs, width, [*order, *order[:1] * (width - count)])
        return lanes.part(code, element, run, width, 0, count)

    shape, limit = (*outer, length * phases), limits[-2] and limits[-2].times(phases)
    merged = Vec(shape, element, [*vector.costs[:-2], CONTIGUOUS], compute, [vector])
    return Window(window.base, element, shape, (*window.strides[:-2], ONE), (*limits[:-2], limit)), merged


def _widened(code: Code, element: Type, run: str, count: int, width: int) -> str:
    if count == 1:
        return lanes.splat(code, element, run, width)
    picks: Sequence[int | None] = [*range(count), *[None] * (width - count)]
    return run if count == width else lanes.shuffle(code, llvm_type(element, count), run, "poison", picks)


def gathered_from_row(code: Code, row: str, length: Offset, element: Type, indices: str, count: int) -> str:
    """The elements at these indices, which are all within the row.

    Where an image is enlarged, they lie in the run that starts at the first. That is loaded and permuted.
    """
    type, wide, narrow = llvm_type(element, count), llvm_type(I64, count), llvm_type(I32, count)
    first = lanes.part(code, I64, indices, count, 0, 1)
    steps = code.pure(f"sub {wide} {indices}, {lanes.splat(code, I64, first, count)}")
    are_far = code.pure(f"icmp uge {wide} {steps}, {lanes.constant(count, I64, count)}")
    bits = llvm_type(IntegerType(count))
    is_near = code.pure(f"icmp eq {bits} {code.pure(f'bitcast <{count} x i1> {are_far} to {bits}')}, 0")
    picks, start = code.pure(f"trunc {wide} {steps} to {narrow}"), Offset.of(first)
    run = Window(address(code, row, element, start), element, (count,), (ONE,), (length.minus(start),))
    loaded, result = run.read().fetch(code, (ZERO,), 0, count), code.scratch_for(type)
    for near in code.arms(is_near):
        if near:
            chosen = (lanes.part(code, I32, picks, count, lane, 1) for lane in range(count))
            value = lanes.pack(
                code, element, [code.pure(f"extractelement {type} {loaded}, i32 {i}") for i in chosen]
            )
        else:
            pointers = code.pure(f"getelementptr {llvm_type(element)}, ptr {row}, {wide} {indices}")
            callee = f"llvm.masked.gather.{lanes.suffix(element, count)}.v{count}p0"
            every = (f"<{count} x i1>", "splat (i1 true)")
            value = code.emit(
                code.call(type, callee, (f"<{count} x ptr>", pointers), every, (type, "poison"))
            )
        code.do(f"store {type} {value}, ptr {result}")
    return code.emit(f"load {type}, ptr {result}")
