"""A kernel's loop nest, in outline."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from tilery.analysis.bounds.loop_sizes import longest_extent
from tilery.autoschedule.sizes import ceil_div
from tilery.autoschedule.workload import Workload, is_on_one_thread
from tilery.dialects import bounds, func, linalg, memref, scf, vector
from tilery.ir import DYNAMIC, INDEX, Index, Operation, Trait, as_static, is_memref, plural
from tilery.target.processor import Target
from tilery.tools.report.kernels import CONTROL, LOOPS, is_heavy, merged_fills, plan_of, vector_types
from tilery.transforms.structured.kernel import Plan
from tilery.transforms.structured.kernel.tiles import panel_loop

_LETTERS = "ijklmnpqrs"
_MOST_NAMES, _MOST_LABELS = 6, 4


class Line(NamedTuple):
    depth: int
    code: str
    note: str = ""


def title(ops: Sequence[Operation]) -> str:
    """What the kernel computes."""
    inner = [each for op in ops for each in op.walk()]
    structured = [op for op in inner if isinstance(op, linalg.StructuredOp)]
    labels = ["vector code"] if any(map(vector_types, inner)) else []
    main = [op for op in structured if not isinstance(op, linalg.Fill)]
    if not main and not labels:
        main = structured
    labels += dict.fromkeys(map(label, main))
    if not labels:
        return ops[-1].name if isinstance(ops[-1], memref.Copy | func.Call) else "scalar loops"
    sizes = _sizes(main[0]) if main == [ops[-1]] else []
    return f"{_few(labels, ' + ', _MOST_LABELS)} {'x'.join(sizes)}".rstrip()


def label(op: linalg.StructuredOp) -> str:
    if not isinstance(op, linalg.Generic):
        return op.name
    names = dict.fromkeys(_names(_work(op.body.block.without_terminator())))
    if not names:
        return "copy"
    kind = "reduce" if op.reduction_dims else "map"
    return f"{kind}({_few(list(names), ', ', _MOST_LABELS)})"


class Outliner:
    def __init__(self, target: Target, threads: int) -> None:
        self._target, self._threads = target, threads

    def lines(self, ops: Sequence[Operation], depth: int = 0) -> Iterator[Line]:
        merged = merged_fills(ops[0].block) if ops else set()
        for are_heavy, run in groupby(ops, is_heavy):
            if not are_heavy:
                yield from _straight_code(list(run), depth)
                continue
            for op in run:
                if op in merged:
                    yield Line(depth, op.name, "merged into the next op")
                elif isinstance(op, linalg.StructuredOp):
                    yield from self._structured(op, depth)
                elif isinstance(op, CONTROL):
                    yield from self._control(op, depth)
                elif isinstance(op, func.Call):
                    yield Line(depth, f"call @{op.callee}")
                else:
                    yield Line(depth, op.name, str(op.operands[0].type) if op.operands else "")

    def _parallel(self, op: Operation, extents: Sequence[tuple[str, Index]]) -> str:
        if self._threads == 1 or is_on_one_thread(op):
            return "on one thread"
        counts = [
            ceil_div(int(size), step) if size.isdecimal() and isinstance(step, int) and step > 0 else None
            for size, step in extents
        ]
        known = [count for count in counts if count is not None]
        tasks = plural(math.prod(known), "task") if len(known) == len(counts) else "tasks"
        return f"{tasks} on {self._threads} threads"

    def _control(self, op: Operation, depth: int) -> Iterator[Line]:
        heads = [op.name, *["else"] * len(op.regions)]
        note = ""
        if isinstance(op, scf.Loop):
            ranges = zip(op.lower_bounds, op.upper_bounds, op.steps)
            extents = [(_extent(lower, upper), as_static(step)) for lower, upper, step in ranges]
            outer = sum(each.rank for each in op.ancestors() if isinstance(each, scf.Loop))
            loops = ", ".join(_range(f"t{i}", *extent) for i, extent in enumerate(extents, outer))
            if isinstance(op, scf.For):
                heads[0] = f"for {loops}"
            else:
                heads[0], note = f"parallel {loops}", self._parallel(op, extents)
        elif isinstance(op, LOOPS):
            heads[1] = "do"
        elif isinstance(op, scf.If):
            heads[0], note = "if ...", "decided at run time"
        for head, region in zip(heads, op.regions):
            body = [line for block in region.blocks for line in self.lines(list(block), depth + 1)]
            if body or region is op.regions[0]:
                yield from (Line(depth, head, note), *body)
            note = ""

    def _structured(self, op: linalg.StructuredOp, depth: int) -> Iterator[Line]:
        plan, extents = plan_of(op), _sizes(op)
        names = _LETTERS if op.num_loops <= len(_LETTERS) else [f"d{i}" for i in range(op.num_loops)]
        work = _tally(_work(op.body.block.without_terminator()))
        body = f"{op.name}: {work}" if work else op.name
        if not isinstance(plan, Plan):
            for loop, extent in enumerate(extents):
                yield Line(depth + loop, f"for {_range(names[loop], extent, 1)}")
            yield Line(depth + len(extents), body, f"scalar: {plan}")
            return

        workload = Workload(op, self._target, strict=False)
        order = sorted(plan.order, key=workload.reduced.__contains__)

        def cut(sizes: Sequence[int]) -> list[int]:
            fits = [extent.isdecimal() and size >= int(extent) for size, extent in zip(sizes, extents)]
            return [loop for loop in order if sizes and sizes[loop] and not fits[loop]]

        if shared := cut(plan.threads):
            loops = ", ".join(_range(names[loop], extents[loop], plan.threads[loop]) for loop in shared)
            note = self._parallel(op, [(extents[loop], plan.threads[loop]) for loop in shared])
            if plan.tasks:
                note += f", merged into about {plan.tasks}"
            yield Line(depth, f"parallel {loops}", note)
            depth += 1
            for loop in shared:
                extents[loop] = "?" if plan.tasks and loop == shared[0] else str(plan.threads[loop])
        for loop in cut(plan.cache):
            yield Line(depth, f"for {_range(names[loop], extents[loop], plan.cache[loop])}", "cache block")
            extents[loop] = str(plan.cache[loop])
            depth += 1
        for position in plan.packed:
            yield Line(depth, f"pack input {position}", _packing(op, plan, position))
        ahead = [f"input {position}" for position in plan.prefetched]
        ahead += [f"input {position}" for position in plan.streamed if position < len(op.inputs)]
        if plan.prefetch_output or any(position >= len(op.inputs) for position in plan.streamed):
            ahead.append("the output")
        if ahead:
            yield Line(depth, f"prefetch {' and '.join(ahead)}")
        for loop in cut(plan.registers):
            note = "reduction" if loop in workload.reduced else ""
            yield Line(depth, f"for {_range(names[loop], extents[loop], plan.registers[loop])}", note)
            depth += 1
        yield Line(depth, body, _register_tile(workload, plan, names[plan.lanes]))


def _packing(op: linalg.StructuredOp, plan: Plan, position: int) -> str:
    loop = panel_loop(op, plan, position)
    layout = "a tile's rows at a time" if loop is None else f"into panels {plan.registers[loop]} wide"
    return f"converted, {layout}" if position in plan.converted else layout


def _register_tile(workload: Workload, plan: Plan, lanes_name: str) -> str:
    tile, length = "x".join(map(str, plan.registers)), plan.registers[plan.lanes]
    if length == 1:
        return f"tile {tile}: scalar"
    width, element = workload.vector_width, workload.op.init_args[0].type
    sums = math.prod(plan.registers) // plan.dot
    if plan.lanes in workload.reduced:
        length = ceil_div(length, plan.dot)
    vectors = plural(sums // length * ceil_div(length, width), "vector")
    notes = [f"tile {tile}: {vectors} of {min(length, width)} x {element} along {lanes_name}"]
    if plan.dot > 1:
        notes.append(f"dot products of {plan.dot}")
    if plan.epilogue:
        notes.append("then the next op")
    return ", ".join(notes)


def _straight_code(ops: Sequence[Operation], depth: int) -> Iterator[Line]:
    inner = [each for op in ops for each in op.walk() if not isinstance(each, vector.Mask)]
    if work := _work(inner):
        types = [type for op in work for type in vector_types(op)]
        note = str(max(types, key=lambda type: (math.prod(type.shape), type.bits))) if types else "scalar"
        masked = any(isinstance(op, vector.CreateMask | vector.Mask) for op in ops)
        yield Line(depth, _tally(work), f"{note}, masked" if masked else note)


def _work(ops: Sequence[Operation]) -> list[Operation]:
    """Leaves out the bookkeeping: constants, indices, masks, views and allocations."""

    def is_bookkeeping(op: Operation) -> bool:
        if op.has(Trait.TERMINATOR) or op.has(Trait.CONSTANT) or op.regions or op.dialect == "cf":
            return True
        if isinstance(op, memref.Dealloc | vector.CreateMask | vector.ConstantMask):
            return True
        is_on_indices = bool(op.operands) and all(value.type is INDEX for value in op.operands)
        return is_on_indices or any(value.type is INDEX or is_memref(value.type) for value in op.results)

    return [op for op in ops if not is_bookkeeping(op)]


def _names(ops: Sequence[Operation]) -> list[str]:
    return [op.name.partition(".")[2] for op in ops]


def _tally(ops: Sequence[Operation]) -> str:
    counted = [name if count == 1 else f"{count} {name}" for name, count in Counter(_names(ops)).items()]
    return _few(counted, ", ", _MOST_NAMES)


def _few(items: Sequence[str], separator: str, most: int) -> str:
    return separator.join(items if len(items) <= most else [*items[:most], "..."])


def _sizes(op: linalg.StructuredOp) -> list[str]:
    def bounded(loop: int) -> str:
        longest = longest_extent(op, loop)
        return "?" if longest is None else f"<={longest}"

    return [bounded(loop) if size == DYNAMIC else str(size) for loop, size in enumerate(op.static_loop_sizes)]


def _extent(lower: Index, upper: Index) -> str:
    (low, _), (_, high) = bounds.constant_bounds(lower), bounds.constant_bounds(upper)
    if low is None or high is None:
        return "?"
    is_exact = isinstance(as_static(lower), int) and isinstance(as_static(upper), int)
    length = max(high - low, 0)
    return str(length) if is_exact else f"<={length}"


def _range(name: str, extent: str, step: Index) -> str:
    if step == 1:
        return f"{name} in {extent}"
    return f"{name} in {extent} step {step if isinstance(step, int) else '?'}"
