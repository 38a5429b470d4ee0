"""The scf dialect."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tilery import ir
from tilery.dialects import scf
from tilery.interpreter import numbers
from tilery.interpreter.machine import Fault, Machine, evaluates
from tilery.ir import Operation


def stepping(lower: int, upper: int, step: int) -> range:
    if step <= 0:
        raise Fault(f"has the step {step}, which is not positive")
    return range(lower, upper, step)


def points(ranges: Sequence[range]) -> Iterator[list[Any]]:
    """Unlike `itertools.product`, this doesn't first list ranges, which may be huge."""
    if not ranges:
        yield []
    elif all(ranges):
        for index in ranges[0]:
            yield from ([np.int64(index), *rest] for rest in points(ranges[1:]))


def iterate(op: Operation, m: Machine, indices: Iterator[Any], inits: Sequence[ir.Value]) -> list[Any]:
    """Runs the op's body for each index, carrying values from one iteration to the next."""
    carried = [m.move(op, value) for value in inits]
    for index in indices:
        carried.insert(0, index)
        carried = m.run(op.regions[0], carried)
    return carried


@evaluates(scf.For)
def _for(op: scf.For, m: Machine) -> list[Any]:
    type = op.operands[0].type
    read = numbers.unsigned if op.unsigned_cmp else numbers.signed
    indices = stepping(*(int(read(m[bound], type)) for bound in op.operands[:3]))
    if type is ir.INDEX and not op.unsigned_cmp:  # the common case, which needs no wrapping
        return iterate(op, m, map(np.int64, indices), op.inits)
    return iterate(op, m, (numbers.wrap(index, type) for index in indices), op.inits)


def _parallel_points(op: scf.Forall | scf.Parallel, m: Machine, *, any_order: bool) -> Iterator[list[Any]]:
    """One pattern of undefined values goes backwards, to bring races to light."""
    ranges = list(map(stepping, m.ints(op.lower_bounds), m.ints(op.upper_bounds), m.ints(op.steps)))
    return points([each[::-1] for each in ranges] if any_order and m.options.undefined % 2 else ranges)


@evaluates(scf.Forall)
def _forall(op: scf.Forall, m: Machine) -> list[Any]:
    """Parallel inserts write to the results. Whether an iteration sees those of others is undefined."""
    shared = m.all(op.inits)
    results = [m.filled(array, value.type.element, array.shape) for array, value in zip(shared, op.inits)]
    m.values.update(zip(op.results, results))
    for point in _parallel_points(op, m, any_order=True):
        m.run(op.regions[0], point + ([r.view() for r in results] if m.options.undefined else shared))
    return results


@evaluates(scf.InParallel)
def _in_parallel(op: Operation, m: Machine) -> list[Any]:
    for insert in op.regions[0].block:  # a source may be a view of what an earlier insert overwrites
        if insert.prev is not None:
            m.values[insert.operands[0]] = np.array(m[insert.operands[0]])
    m.run(op.regions[0], [])
    return []


@evaluates(scf.Parallel)
def _parallel(op: scf.Parallel, m: Machine) -> list[Any]:
    totals, reductions = m.all(op.inits), op.regions[0].block.terminator.regions
    for point in _parallel_points(op, m, any_order=not totals):
        terms = m.run(op.regions[0], point)
        totals = [m.run(region, [total, term])[0] for region, total, term in zip(reductions, totals, terms)]
    return totals


@evaluates(scf.If)
def _if(op: Operation, m: Machine) -> list[Any]:
    region = op.regions[0 if m[op.operands[0]] else 1]
    return m.run(region, []) if region.blocks else []


@evaluates(scf.IndexSwitch)
def _index_switch(op: scf.IndexSwitch, m: Machine) -> list[Any]:
    return m.run(op.region_for(int(m[op.arg])), [])


@evaluates(scf.While)
def _while(op: Operation, m: Machine) -> list[Any]:
    before, after = op.regions
    carried = [m.move(op, value) for value in op.operands]
    while True:
        goes_on, *carried = m.run(before, carried)
        if not goes_on:
            return carried
        carried = m.run(after, carried)


@evaluates(scf.ExecuteRegion)
def _execute_region(op: Operation, m: Machine) -> list[Any]:
    return m.run(op.regions[0], [])
