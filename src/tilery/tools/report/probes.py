"""Measures each kernel where it runs, in a copy of the program that prints marks around it.

One copy times the kernels. Another counts their work, which may depend on sizes and branches.
"""

from __future__ import annotations

import io
import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import partial
from statistics import median
from typing import Any, NamedTuple

from tilery.arrays.functions import defined_functions
from tilery.bufferize import Copy
from tilery.codegen.lanes import byte_size
from tilery.dialects import affine, arith, linalg, memref, tensor, vector
from tilery.dialects import math as math_ops
from tilery.dialects.builtin import Module
from tilery.driver import compiler
from tilery.driver.options import Options
from tilery.ir import I1, I64, INDEX, Index, MemRefType, Operation, Value, captured_values
from tilery.passes.context import Watcher
from tilery.rewrite import Rewriter
from tilery.timing import sample_times
from tilery.tools.report.kernels import CONTROL, kernels_of

_MARK = "\x01tilery "
_NOTHING = -1  # stands for a kernel's number in the marks that time the marks themselves
_SHORTEST = 5e-8  # seconds; what the marks can still tell from nothing

Probe = Callable[[int, Sequence[Operation]], None]


class Measurement(NamedTuple):
    seconds: float
    operations: int
    bytes: int  # in the buffers that it uses, each counted once


def measure_kernels(
    module: Module, options: Options, entry: str, arguments: Sequence[Any], seconds: float
) -> dict[int, Measurement]:
    """By their position in the function, the kernels that these arguments make it run."""

    def log_of(probe: Probe, run: Callable[[Callable[[], object]], object]) -> _Log:
        payload = module.clone()
        generated = compiler.lower(payload, options, _Prober(payload, entry, probe))
        program = compiler.load(generated, options)
        with redirect_stdout(_Log()) as log:
            run(partial(program[entry], *arguments))
        return log

    counts: dict[int, list[tuple[int, ...]]] = defaultdict(list)
    entries = log_of(_count, lambda call: call()).entries
    for position, (_, text) in enumerate(entries):
        if text.startswith(_MARK):
            counts[_number(text)].append(tuple(int(each) for _, each in entries[position + 1 : position + 3]))
    times: dict[int, list[float]] = defaultdict(list)
    log = log_of(_time, lambda call: sample_times(call, seconds))
    marks = [(moment, _number(text)) for moment, text in log.entries if text.startswith(_MARK)]
    running: list[tuple[float, int]] = []  # a stack, since a kernel may call its own function
    for moment, number in marks:
        if running and running[-1][1] == number:
            times[number].append(moment - running.pop()[0])
        else:
            running.append((moment, number))
    return {
        number: Measurement(max(median(times[number]) - median(times[_NOTHING]), _SHORTEST), *each[0])
        for number, each in counts.items()
        if number in times
    }


class _Log(io.TextIOBase):
    """Stands in for standard output."""

    def __init__(self) -> None:
        self.entries: list[tuple[float, str]] = []

    def write(self, text: str) -> int:
        self.entries.append((time.perf_counter(), text))
        return len(text)


class _Prober(Watcher):
    def __init__(self, payload: Module, entry: str, probe: Probe) -> None:
        self._payload, self._entry, self._probe = payload, entry, probe

    def after_bufferizing(self, copies: list[Copy]) -> None:
        function = defined_functions(self._payload).get(self._entry)
        for number, ops in enumerate(kernels_of(function) if function else ()):
            self._probe(number, ops)


def _mark(rewriter: Rewriter, number: int) -> None:
    rewriter.insert(vector.Print(string_literal=f"{_MARK}{number}"))


def _number(mark: str) -> int:
    return int(mark.removeprefix(_MARK))


def _time(number: int, ops: Sequence[Operation]) -> None:
    for mark in (_NOTHING, _NOTHING, number):
        _mark(Rewriter().before(ops[0]), mark)
    _mark(Rewriter().after(ops[-1]), number)


def _count(number: int, ops: Sequence[Operation]) -> None:
    used = dict.fromkeys(value for op in ops for value in (*op.operands, *captured_values(op)))
    buffers = [value for value in used if isinstance(value.type, MemRefType)]
    constants = {
        each.symbol: each.result.type for op in ops if op.regions for each in op.walk(memref.GetGlobal)
    }
    before, after = Rewriter().before(ops[0]), Rewriter().after(ops[-1])
    counter = memref.alloc(before, [], I64)
    before.insert(memref.Store(arith.constant(before, 0, I64), counter, []))
    _count_operations(before, ops, counter)
    size: Index = sum(math.prod(type.shape) * _item_bytes(type) for type in constants.values())
    for buffer in buffers:
        size = affine.add(
            after, size, affine.product(after, [_item_bytes(buffer.type), *tensor.sizes(after, buffer)])
        )
    _mark(after, number)
    after.insert(vector.Print(after.value(memref.Load(counter, []))))
    after.insert(vector.Print(arith.as_value(after, size)))
    after.insert(memref.Dealloc(counter))


def _item_bytes(type: Any) -> int:
    return math.prod(type.element.shape) * byte_size(type.element.element)


def _count_operations(rewriter: Rewriter, ops: Sequence[Operation], counter: Value) -> None:
    def add(here: Rewriter, count: Index) -> None:
        if count != 0:
            amount = here.value(arith.IndexCast(arith.as_value(here, count), result=I64))
            here.insert(memref.AtomicRMW(value=amount, memref=counter, indices=[], kind="addi"))

    add(rewriter, sum(_operations(op) for op in ops if not isinstance(op, (*CONTROL, linalg.StructuredOp))))
    for op in ops:
        if isinstance(op, linalg.StructuredOp):
            here = rewriter.before(op)
            add(here, affine.product(here, [_operations(op), *op.loop_sizes(here)]))
        elif isinstance(op, CONTROL):
            for block in [block for region in op.regions for block in region.blocks]:
                _count_operations(rewriter.at_start(block), list(block), counter)


def _operations(root: Operation) -> int:
    """Of arithmetic on data: a multiply-add is two, a function such as exp is one, and a conversion none."""
    count = 0
    for op in root.walk():
        if isinstance(op, vector.Contraction):
            count += 2 * math.prod(op.mask_type.shape)
        elif isinstance(op, vector.Reduction | vector.MultiDimReduction):
            count += math.prod(op.mask_type.shape)
        elif isinstance(op, vector.FMA | math_ops.Fma | vector.OuterProduct):
            count += math.prod(op.result.type.shape) * (len(op.operands) - 1)
        elif op.dialect in ("arith", "math") and op.operands:
            type = op.results[0].type
            if type is op.operands[0].type and type.element not in (INDEX, I1):
                count += math.prod(type.shape)
    return count
