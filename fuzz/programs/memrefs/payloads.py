"""A few random statements on memrefs, compiled once and called in several ways."""

from __future__ import annotations

import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import tilery
from fuzz.programs.cases import Case, Failure, Payload, is_steps_own_check, random_registers
from fuzz.programs.memrefs import foralls, misuses, nests, structured
from fuzz.programs.memrefs.calls import OVERLAPS, Call, random_call
from fuzz.programs.memrefs.draft import Draft, Result
from fuzz.programs.memrefs.verdict import CallReference, run_compiled
from fuzz.programs.steps import kinds_named
from tilery.dialects.builtin import Module
from tilery.interpreter.comparison import Outcome
from tilery.ir import Error, Operation
from tilery.transforms.cleanup.dce import eliminate_dead_code

_WRITERS = {
    structured.generic: 4,
    structured.pointwise: 3,
    structured.copy: 2.5,
    structured.contraction: 2,
    structured.transpose: 1.5,
    structured.reduce: 1.5,
    structured.convolution: 0.7,
    structured.broadcast: 0.5,
    structured.fill: 0.5,
    structured.two_outputs: 0.6,
    nests.stencil: 5,
    nests.vector_tiles: 1,
    nests.search: 0.6,
    nests.vector_loop: 4,
    nests.running_total: 1,
    nests.indirect: 1,
    foralls.forall_on_memrefs: 1,
    foralls.forall_on_tensors: 1,
    misuses.double_free: 1,
    misuses.use_after_free: 1,
    misuses.scratch_in_loop: 0.6,
    misuses.write_to_constant: 1,
}
_ORIGINS = ("alloc", "alloca", "get_global", "view")
_ABOUT_OVERLAP = re.compile("overlap|share|these memrefs")
_LARGE_SHARE = 0.015
_LARGE_WRITERS = (structured.pointwise, structured.copy, structured.transpose, structured.contraction)
_STEP_KINDS = kinds_named("""tile_using_for tile_using_forall split interchange vectorize vectorize_children
apply_patterns apply_vector_patterns apply_registered_pass peel unroll fuse_sibling forall_to_for generalize
specialize scalarize flatten_elementwise convert_to_loops hoist_redundant_vector_transfers
buffer_loop_hoisting erase_dead_alloc_and_stores coalesce forall_to_parallel apply_licm apply_cse
apply_dce unroll_and_jam pipeline promote linalg_copy_to_memref alloca_to_global make_memref_loop_independent
multibuffer map_copy_to_threads pack_panels build_kernel apply_conversion_patterns""")
# Words of the interpreter's messages. Any other fault is one of sizes that are negative or disagree.
_FAULTS = {
    "frees memory": "a wrong free",
    "has been freed": "use after free",
    "constant memory": "write to a constant",
    "out of bounds": "out of bounds",
    "outside": "out of bounds",
}


@dataclass
class Statements(Payload):
    calls: list[Call]
    overlaps_itself: bool

    def check(self, case: Case) -> str | None:
        module, function, reasons = tilery.parse(self.text), case.compiled(), []
        for number, call in enumerate(self.calls):
            try:
                reasons.append(self._check_call(case, module, function, call, at_end=number % 2 == 0))
            except Failure as failure:
                raise Failure(f"{failure}; {call}") from None
        return next(filter(None, reasons), None)

    def _check_call(
        self, case: Case, module: Module, function: Callable[..., Any], call: Call, *, at_end: bool
    ) -> str | None:
        self.features.add(f"arguments: {call.placement if call.has_overlap else _apart(call)}")
        outcome = run_compiled(function, call, at_end=at_end)
        try:
            reference = CallReference(module, call)
        except Error as fault:
            kind = next((name for words, name in _FAULTS.items() if words in fault.message), None)
            self.features.add(f"fault: {kind or 'wrong sizes'}")
            # The sizes of a structured op are checked before any step, so no step can erase that fault.
            may_be_erased = kind is not None or fault.message.startswith("'memref.")
            if isinstance(outcome, Error) or (may_be_erased and _is_erased_by_steps(case, call, outcome)):
                return None
            raise Failure(f"missed fault: {fault.message}") from None
        if not isinstance(outcome, Error):
            if difference := reference.difference(outcome):
                raise Failure(f"wrong answer: {difference}")
            return None
        if _ABOUT_OVERLAP.search(outcome.message):
            is_excused = bool(case.steps) and (call.has_overlap or self.overlaps_itself)
        else:
            is_excused = is_steps_own_check(case, outcome)
        if is_excused:
            return outcome.message
        raise Failure(f"only in compiled code: {outcome.message}")

    def simplifications(self) -> Iterator[Payload]:
        for call in self.calls if len(self.calls) > 1 else ():
            yield replace(self, calls=[call], arguments=call.arguments(call.storage))
        for position in range(len(_statements(tilery.parse(self.text)))):
            module = tilery.parse(self.text)
            _statements(module)[position].erase()
            eliminate_dead_code(module)
            yield replace(self, text=str(module))


def _is_erased_by_steps(case: Case, call: Call, outcome: Outcome) -> bool:
    """A step may erase a dead op or fold a view into its users, and the fault goes with it."""
    try:
        return bool(case.steps) and CallReference(case.scheduled(), call).difference(outcome) is None
    except Error:
        return False


def _is_unused(op: Operation) -> bool:
    is_terminator = op.parent is None or op is list(op.parent)[-1]
    return not is_terminator and not any(result.users for result in op.results)


def _statements(module: Module) -> list[Operation]:
    """Those that can go. Without the ops that fill and free it, an allocation would be undefined or leak."""

    def keeps_allocation(op: Operation) -> bool:
        origin = op.operands[-1].op if op.name in ("linalg.fill", "memref.copy", "memref.dealloc") else None
        return origin is not None and origin.name.removeprefix("memref.") in _ORIGINS

    return [op for op in module.walk() if _is_unused(op) and not keeps_allocation(op)]


def _apart(call: Call) -> str:
    return "interleaved, sharing nothing" if call.placement == "interleaved" else "apart"


def _random_statements(rng: random.Random) -> Statements:
    draft = Draft(rng, is_large=rng.random() < _LARGE_SHARE)
    for _ in range(1 if draft.is_large else rng.choice([1, 1, 1, 2, 2, 3])):
        writer = rng.choice(_LARGE_WRITERS) if draft.is_large else draft.weighted(_WRITERS)
        draft.features.add(f"statement: {writer.__name__.replace('_', ' ')}")
        writer(draft)
    for buffer in draft.allocations:
        if draft.chance(0.5):
            draft.results.append(Result(buffer.name, buffer.type))
        else:
            draft.line(f"memref.dealloc {buffer.name} : {buffer.type}")
    calls = [random_call(draft, placement) for placement in rng.sample(OVERLAPS, 2)]
    calls += [random_call(draft, "apart", wild_count) for wild_count in (1, 1, 2) if draft.chance(0.8)]
    calls.append(random_call(draft, "apart"))  # the program still works after a fault
    if draft.is_large:
        draft.features.add("large")
        calls = [calls[0], calls[-1]]
    longest = max((size for buffer in draft.buffers for size in buffer.sizes), default=1)
    text, arguments = draft.text(draft.results), calls[-1].arguments(calls[-1].storage)
    return Statements(text, arguments, longest, draft.features, calls, draft.overlaps_itself)


def start_case(rng: random.Random) -> Case:
    return Case(
        _random_statements(rng),
        step_kinds=_STEP_KINDS,
        steps_to_try=rng.choice([0, 0, 0, 0, 1, 1, 2, 3]),
        auto=rng.random() < 0.7,
        strict=rng.random() < 0.1,
        threads=rng.choice([1, 2, 3, 8]),
        registers=random_registers(rng),
    )
