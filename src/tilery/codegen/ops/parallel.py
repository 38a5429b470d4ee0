"""Parallel loops. The outermost becomes a function of a range of iterations, for the runtime to share."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack

from tilery.codegen import arithmetic, offsets, polls
from tilery.codegen.cells import Held, Record
from tilery.codegen.function import Function, emits
from tilery.codegen.offsets import ZERO, Offset, Point, register
from tilery.codegen.ops.control import STEP_FAULT, stepping
from tilery.codegen.work import Pace
from tilery.codegen.writer import THREAD_BUFFERS, Code
from tilery.dialects import func, scf, vector
from tilery.ir import INDEX, Operation, Trait, Value, captured_values, types_of


@emits(scf.Forall, scf.Parallel)
def emit_parallel(f: Function, op: scf.Forall | scf.Parallel) -> list[Held]:
    lowers = f.offsets(op.lower_bounds)
    uppers = f.offsets(op.upper_bounds)
    steps = f.offsets(op.steps)
    if op.results or f.is_threaded or not f.code.unit.parallel or _must_keep_order(f, op):
        return _emit_in_sequence(f, op, lowers, uppers, steps)
    counts = tuple(_trip_count(f.code, *bounds) for bounds in zip(lowers, uppers, steps))
    total = _iterations(f.code, counts)
    if total.static is not None and total.static <= 1:
        return _emit_in_sequence(f, op, lowers, uppers, steps)
    pace = f.symbols.work.flattened_pace(op)
    polls.pay_ahead(f.code, pace)
    captured = captured_values(op)
    passed = [value for value in captured if value.op is None or not value.op.traits & Trait.CONSTANT]
    shape = [field for field in (*lowers, *steps, *counts) if field.terms]
    environment = Record(f.code, [*types_of(passed), *[INDEX] * len(shape)])
    environment.store([*f.all(passed), *(register(f.code, field) for field in shape)])

    is_last_frame = not any(isinstance(nested, func.Call | func.CallIndirect) for nested in op.walk())
    body = Function(f.symbols, Code(f.code.unit, THREAD_BUFFERS if is_last_frame else 0), is_threaded=True)
    received = Record(body.code, environment.types, "%environment").load()
    body.bind(passed, received[: len(passed)])
    for value in captured:
        if value not in body.values and value.op is not None:
            body.emit(value.op)
    moved = dict(zip(shape, (Offset.of(str(each)) for each in received[len(passed) :])))
    limits = (tuple(moved.get(field, field) for field in fields) for fields in (lowers, steps, counts))
    _emit_range(body, op, pace, *limits)
    symbol = f.code.unit.new_symbol("parallel")
    body.code.jump("done")
    body.code.finish(symbol, "ptr noalias readonly %environment, i64 %begin, i64 %end")

    arguments = f"ptr %ctx, ptr @{symbol}, ptr {environment.pointer}, i64 {register(f.code, total)}"
    polls.call_with_fuel(f.code, f"call i32 @tilery_parallel({arguments})")
    return []


def _must_keep_order(f: Function, op: scf.Forall | scf.Parallel) -> bool:
    """What a loop prints should come out as it does in the interpreter."""
    names = ("vector.print", "func.call", "func.call_indirect")
    if not any(nested.name in names for nested in op.walk()):
        return False
    reached: list[Operation] = [op]
    for holder in reached:
        for nested in holder.walk():
            if isinstance(nested, vector.Print):
                return True
            callees = [nested.function] if isinstance(nested, func.Call) else []
            if isinstance(nested, func.CallIndirect):
                callees = [constant.function for constant in [*op.ancestors()][-1].walk(func.Constant)]
            if any(callee.is_external and not f.symbols.is_in_library(callee) for callee in callees):
                return True
            reached += (callee for callee in dict.fromkeys(callees) if callee not in reached)
    return False


def _trip_count(code: Code, lower: Offset, upper: Offset, step: Offset) -> Offset:
    extent = upper.minus(lower)
    if extent.static is not None and step.static is not None and step.static > 0:
        return Offset(max(-(-extent.static // step.static), 0))
    stride = register(code, step)
    code.require(offsets.less(code, ZERO, step), STEP_FAULT, stride)
    count = arithmetic.round_quotient(
        arithmetic.index_builder(code), register(code, extent), stride, signed=False, up=True
    )
    return offsets.choose(code, offsets.less(code, lower, upper), Offset.of(count), ZERO)


def _iterations(code: Code, counts: Point) -> Offset:
    """At most the greatest index: a longer loop can end only by a fault, but must not wrap around to none."""
    total = offsets.checked_product(code, counts)
    return offsets.choose(code, offsets.less(code, total, ZERO), Offset(2**63 - 1), total)


def _emit_range(
    f: Function, op: scf.Forall | scf.Parallel, pace: Pace, lowers: Point, steps: Point, counts: Point
) -> None:
    code = f.code
    with polls.counting(code, Offset.of("%begin"), Offset.of("%end"), 1, pace) as linear:
        trips = offsets.delinearize(code, linear, counts[1:])
        at = [
            lower.plus(offsets.multiply(code, trip, step)) for lower, trip, step in zip(lowers, trips, steps)
        ]
        f.emit_block(op.body.block, list(map(f.index, at)))


def _emit_in_sequence(f: Function, op: scf.Forall | scf.Parallel, *bounds: Point) -> list[Held]:
    code, totals = f.code, Record(f.code, types_of(op.results))
    inits: Sequence[Value] = op.inits
    totals.store(f.all(inits))
    limits = [[register(code, field) for field in fields] for fields in zip(*bounds)]
    with ExitStack() as loops:
        counters = [
            loops.enter_context(stepping(code, INDEX, lower, upper, step, pace))
            for (lower, upper, step), pace in zip(limits, f.symbols.work.paces(op))
        ]
        terminator = f.emit_block(op.body.block, counters)
        if inits:
            parts = zip(terminator.regions, totals.load(), f.all(terminator.operands))
            totals.store([f.yielded(region.block, [total, part])[0] for region, total, part in parts])
    return totals.load()
