"""Lets the runtime end a long call. Code charges its work to the thread's fuel, and polls when that runs out.

A function keeps the fuel in a variable of its own, so a charge is a subtraction and a branch. Even that stays
out of innermost loops with light bodies.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from tilery.codegen import abi
from tilery.codegen.offsets import ZERO, Offset, counted_loop, less, register
from tilery.codegen.work import ELEMENTS_PER_STEP, SHORT, Charging, Pace, around
from tilery.codegen.writer import Code


def charge(code: Code, steps: int | str) -> None:
    """`steps` may be an unsigned i64."""
    amount = min(steps, abi.FUEL) if isinstance(steps, int) else steps
    fuel = code.emit(f"load i64, ptr {code.fuel()}")
    code.do(f"store i64 {code.emit(f'sub i64 {fuel}, {amount}')}, ptr {code.fuel()}")
    empty, done = code.label(), code.label()
    code.branch(_unlikely(code, code.emit(f"icmp ult i64 {fuel}, {amount}")), empty, done)
    code.begin(empty)
    code.do(f"store i64 {abi.FUEL}, ptr {code.fuel()}")
    code.branch(code.emit(f"icmp eq i32 {code.emit('call i32 @tilery_poll(ptr %ctx)')}, 0"), done, "fault")
    code.begin(done)


def _unlikely(code: Code, condition: str) -> str:
    return code.emit(code.call("i1", "llvm.expect.i1", ("i1", condition), ("i1", "false")))


def call_with_fuel(code: Code, call: str) -> None:
    """Like `Code.propagate`, for a callee that is generated code, and so takes its fuel from the context."""
    shared = code.pure(f"getelementptr i8, ptr %ctx, i64 {abi.FUEL_OFFSET}")
    code.do(f"store i64 {code.emit(f'load i64, ptr {code.fuel()}')}, ptr {shared}")
    code.propagate(call)
    code.do(f"store i64 {code.emit(f'load i64, ptr {shared}')}, ptr {code.fuel()}")


def pay_ahead(code: Code, pace: Pace) -> bool:
    """Charges for the whole loop if it is short enough, and says whether it is."""
    if pace.charging is Charging.AHEAD:
        charge(code, pace.total)
    return pace.charging in (Charging.NEVER, Charging.AHEAD)


@contextmanager
def counting(code: Code, start: Offset, stop: Offset, step: int, pace: Pace) -> Iterator[Offset]:
    """Like `counted_loop`, with the charges that `pay_ahead` has not made."""
    if pace.charging is Charging.BY_STRIP:
        with _strips(code, start, stop, step, pace.body) as counter:
            yield counter
        return
    with counted_loop(code, start, stop, step) as counter:
        yield counter
        if pace.charging is Charging.BY_ITERATION:
            charge(code, pace.body)
    if pace.charging is Charging.BY_LENGTH:
        first, last = register(code, start), register(code, stop)
        _charge_between(
            code, first, code.select(less(code, start, stop), "i64", last, first), step, pace.body
        )


def _charge_between(code: Code, first: str, last: str, step: int, body: int) -> None:
    trips = code.emit(f"lshr i64 {code.emit(f'sub i64 {last}, {first}')}, {step.bit_length() - 1}")
    charge(code, code.emit(f"shl i64 {trips}, {body.bit_length()}"))


@contextmanager
def _strips(code: Code, start: Offset, stop: Offset, step: int, body: int) -> Iterator[Offset]:
    first = register(code, start)
    last = register(code, stop)
    span = SHORT // body * step
    before, strip, latch, done = (code.label() for _ in range(4))
    begin, end = code.name(), code.name()
    code.branch(less(code, start, stop), before, done)
    code.begin(before)
    code.jump(strip)
    code.begin(strip)
    code.do(f"{begin} = phi i64 [{first}, %{before}], [{end}, %{latch}]")
    has_more = code.emit(f"icmp ugt i64 {code.emit(f'sub i64 {last}, {begin}')}, {span}")
    code.do(f"{end} = select i1 {has_more}, i64 {code.emit(f'add i64 {begin}, {span}')}, i64 {last}")

    def advance(counter: str, following: str) -> str:
        code.do(f"{following} = add nsw i64 {counter}, {step}")
        return code.emit(f"icmp slt i64 {following}, {end}")

    with code.loop("i64", begin, "true", advance) as current:
        yield Offset.of(current)
    _charge_between(code, begin, end, step, body)
    code.jump(latch)
    code.begin(latch)
    code.branch(_unlikely(code, has_more), strip, done)
    code.begin(done)


@contextmanager
def moving(code: Code, sizes: Sequence[Offset], run_bytes: Offset) -> Iterator[list[Offset]]:
    """A nest of loops over the sizes, whose body moves `run_bytes`."""
    steps = None if run_bytes.static is None else 1 + run_bytes.static // ELEMENTS_PER_STEP
    is_short = steps is not None and steps <= SHORT
    paces: list[Pace] = []
    for size in reversed(sizes):
        innermost = Pace(size.static, True, steps if steps and is_short else 1, is_short)
        paces.insert(0, around(paces[0], size.static, True) if paces else innermost)
    with ExitStack() as loops:
        indices = []
        for size, pace in zip(sizes, paces):
            pay_ahead(code, pace)
            indices.append(loops.enter_context(counting(code, ZERO, size, 1, pace)))
        yield indices
        if not is_short:
            charge(code, steps or code.emit(f"udiv i64 {register(code, run_bytes)}, {ELEMENTS_PER_STEP}"))
