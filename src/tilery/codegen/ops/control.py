"""Loops, branches and assertions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tilery.codegen import lanes, polls
from tilery.codegen.arithmetic import LaneBuilder
from tilery.codegen.cells import Held, Record
from tilery.codegen.function import Function, emits
from tilery.codegen.lanes import Unsupported
from tilery.codegen.offsets import Offset, multiply_with_overflow, register
from tilery.codegen.work import SHORT, Pace, loop_heads
from tilery.codegen.writer import Code
from tilery.dialects import cf, memref, scf, ub
from tilery.dialects.tilery import Guard
from tilery.ir import I64, INDEX, Block, Op, Region, Type, Value, types_of
from tilery.ir.dominance import reverse_post_order

STEP_FAULT = "a loop's step must be positive, but is {0}"


def _cannot_overflow(lower: str, upper: str, step: str) -> bool:
    """From a modest lower bound, a small step would take 2^46 iterations to reach the greatest index."""
    is_modest = any(bound[0] != "%" and int(bound) < 2**62 for bound in (lower, upper))
    return step == "1" or (is_modest and step.isdigit() and 0 < int(step) <= 2**16)


@contextmanager
def stepping(
    code: Code, type: Type, lower: str, upper: str, step: str, pace: Pace, *, unsigned: bool = False
) -> Iterator[str]:
    """A loop from `lower` up to `upper`, whose counter never wraps around."""
    is_paid = polls.pay_ahead(code, pace)
    if type.bits == 64 and not unsigned and _cannot_overflow(lower, upper, step):
        with polls.counting(code, Offset.of(lower), Offset.of(upper), int(step), pace) as counter:
            yield counter.terms[0][0]
        return
    builder = LaneBuilder(code, 1, type, type)
    sign = "u" if unsigned else "s"
    shown = lanes.resize(code, step, type, I64, 1, signed=True)
    code.require(builder.binary(f"icmp {sign}gt", step, "0"), STEP_FAULT, shown)

    def advance(counter: str, following: str) -> str:
        code.do(f"{following} = add {builder.type} {counter}, {step}")
        left = code.emit(f"sub {builder.type} {upper}, {counter}")
        return code.emit(f"icmp ugt {builder.type} {left}, {step}")

    with code.loop(builder.type, lower, builder.binary(f"icmp {sign}lt", lower, upper), advance) as current:
        yield current
        if not is_paid:
            polls.charge(code, pace.body)


@emits(scf.For)
def emit_for(f: Function, op: scf.For) -> list[Held]:
    carried = Record(f.code, types_of(op.results))
    carried.store(f.all(op.inits))
    lower, upper, step = map(f.scalar, op.operands[:3])
    type, (pace,) = op.induction_var.type, f.symbols.work.paces(op)
    with stepping(f.code, type, lower, upper, step, pace, unsigned=op.unsigned_cmp) as counter:
        carried.store(f.yielded(op.body.block, [counter, *carried.load()]))
    return carried.load()


@emits(scf.If)
def emit_if(f: Function, op: scf.If) -> list[Held]:
    results = Record(f.code, types_of(op.results))
    for holds in f.code.arms(f.scalar(op.condition)):
        for block in (op.then_region if holds else op.else_region).blocks:
            results.store(f.yielded(block))
    return results.load()


@emits(scf.While)
def emit_while(f: Function, op: scf.While) -> list[Held]:
    code = f.code
    entering = Record(code, types_of(op.inits))
    leaving = Record(code, types_of(op.results))
    test, body, done = (code.label() for _ in range(3))
    entering.store(f.all(op.inits))
    code.jump(test)
    code.begin(test)
    with code.scope():
        condition, *passed = f.yielded(op.before.block, entering.load())
        leaving.store(passed)
        code.branch(str(condition), body, done)
        code.begin(body)
        entering.store(f.yielded(op.after.block, leaving.load()))
        polls.charge(code, f.symbols.work.of_body(op))
        code.jump(test)
    code.begin(done)
    return leaving.load()


def _switch(code: Code, type: Type, flag: str, default: str, cases: Sequence[tuple[int, str]]) -> None:
    name = lanes.llvm_type(type)
    first = {lanes.constant(value, type): label for value, label in reversed(cases)}
    table = " ".join(f"{name} {value}, label %{label}" for value, label in first.items())
    code.do(f"switch {name} {flag}, label %{default} [{table}]")


@emits(scf.IndexSwitch)
def emit_index_switch(f: Function, op: scf.IndexSwitch) -> list[Held]:
    code, results = f.code, Record(f.code, types_of(op.results))
    labels = [code.label() for _ in op.regions]
    done = code.label()
    _switch(code, INDEX, f.scalar(op.arg), labels[0], list(zip(op.cases, labels[1:])))
    for label, region in zip(labels, (op.default_region, *op.case_regions)):
        code.begin(label)
        with code.scope():
            results.store(f.yielded(region.block))
        code.jump(done)
    code.begin(done)
    return results.load()


@emits(scf.ExecuteRegion, memref.AllocaScope)
def emit_inline_region(f: Function, op: Op) -> list[Held]:
    results, done = Record(f.code, types_of(op.results)), f.code.label()
    emit_region(f, op.regions[0], [], results.store, done)
    f.code.begin(done)
    return results.load()


def emit_region(
    f: Function, region: Region, arguments: Sequence[Held], leave: Callable[[list[Held]], None], done: str
) -> None:
    """Emits a graph of blocks. Where it ends, `leave` gets the values, and control goes to `done`."""
    code, blocks = f.code, reverse_post_order(region)
    entries = {block: (code.label(), Record(code, types_of(block.args))) for block in blocks[1:]}
    heads = loop_heads(region)
    for block in blocks:
        with code.scope():
            if block in entries:
                code.begin(entries[block][0])
                if block in heads:
                    polls.charge(code, min(f.symbols.work.of_region(region), SHORT))
                arguments = entries[block][1].load()
            terminator = f.emit_block(block, arguments)
            if isinstance(terminator, cf.BranchLike):
                _emit_branch(f, terminator, entries)
            elif isinstance(terminator, ub.Unreachable):
                code.require("false", "reached code that is marked as unreachable")
                code.jump("fault")
            elif terminator.successors:
                raise Unsupported(f"Tilery has no machine code for '{terminator.name}'")
            else:
                leave(f.all(terminator.operands))
                code.jump(done)


def _emit_branch(f: Function, op: cf.BranchLike, entries: dict[Block, tuple[str, Record]]) -> None:
    code = f.code
    edges: list[tuple[Block, Sequence[Value]]] = list(op.edges)
    labels = [code.label() for _ in edges]
    if isinstance(op, cf.CondBranch):
        code.branch(f.scalar(op.condition), *labels)
    elif isinstance(op, cf.Switch):
        cases = [(value, label) for (value, _), label in zip(op.cases, labels[1:])]
        _switch(code, op.flag.type, f.scalar(op.flag), labels[0], cases)
    else:
        code.jump(labels[0])
    for label, (block, values) in zip(labels, edges):
        code.begin(label)
        with code.scope():
            entries[block][1].store(f.all(values))
        code.jump(entries[block][0])


@emits(cf.Assert)
def emit_assert(f: Function, op: cf.Assert) -> None:
    text = op.msg.replace("{", "{{").replace("}", "}}")
    f.code.require(f.scalar(op.arg), f"assertion failed: {text}")


@emits(Guard)
def emit_guard(f: Function, op: Guard) -> None:
    code = f.code
    first, second, *sizes = (register(code, offset) for offset in f.offsets(op.indices))
    if op.predicate == "mul":
        _, overflows = multiply_with_overflow(code, first, second, signed=True)
        holds = code.pure(f"xor i1 {overflows}, true")
    else:
        holds = code.pure(f"icmp {op.predicate} i64 {first}, {second}")
    for size in sizes:
        holds = code.select(code.pure(f"icmp eq i64 {size}, 0"), "i1", "true", holds)
    code.require(holds, op.message, first, second)
