"""The passes between a parsed module and LLVM IR, from top to bottom."""

from __future__ import annotations

import gc
from collections.abc import Sequence

from tilery.dialects.builtin import Module
from tilery.ir import Error, Operation, suggestion
from tilery.passes import PASSES, register_pass
from tilery.passes.context import Context
from tilery.passes.frontends import has_tosa
from tilery.passes.record import stages_done
from tilery.passes.runner import parse_pass, run_pass
from tilery.schedule.entry import find_schedule
from tilery.support.progress import stage

PIPELINE = (
    # The program as it was written: what it means is made explicit, before anything reshapes it.
    "tilery-lower-tosa",
    "tilery-request-accurate-sums",
    "tilery-request-memory-checks",
    "tilery-lower-ml-program",
    "tilery-lower-tm-tensor",
    "tilery-insert-guards",
    "tilery-note-shared-memory",
    # Schedules.
    "tilery-apply-schedule",
    "lower-all-shapes",
    "tilery-insert-memory-checks",
    "tilery-auto-schedule",
    "tilery-review-plans",
    # From tensors to buffers.
    "tilery-widen-accumulators",
    "canonicalize",
    "cse",
    "tilery-protect-shared-memory",
    "tilery-bufferize",
    # From structured ops to loops and vectors.
    "tilery-add-in-order-versions",
    "tilery-add-unmasked-versions",
    "tilery-share-planned-kernels",
    "tilery-build-kernels",
    "tilery-lower-to-loops",
    # Less work for LLVM, and less memory.
    "tilery-share-equal-kernels",
    "tilery-plan-arenas",
    "tilery-cut-long-blocks",
)

_APPLY_SCHEDULE, _AUTO_SCHEDULE = "tilery-apply-schedule", "tilery-auto-schedule"
_MOST_UNCOLLECTED = 50_000  # objects
_PROGRESS = {
    "tilery-request-memory-checks": "checking",
    "tilery-apply-schedule": "scheduling",
    "tilery-bufferize": "bufferizing",
    "tilery-share-planned-kernels": "building kernels",
}


def passes_for(*, auto: bool = True, strict: bool = False, unchecked: bool = False) -> list[str]:
    is_left_out = {
        "tilery-auto-schedule": not auto,
        "tilery-request-accurate-sums": strict,
        "tilery-request-memory-checks": unchecked,
    }
    return [name for name in PIPELINE if not is_left_out.get(name)]


def passes_between(first: str, last: str) -> Sequence[str]:
    """Those after the first, up to and with the last."""
    return PIPELINE[PIPELINE.index(first) + 1 : PIPELINE.index(last) + 1]


def run_passes(module: Operation, names: Sequence[str], context: Context) -> None:
    """Runs those that the module hasn't been through already, in `tilery opt` or in a schedule's steps."""
    position = _first_undone(module, names)
    if _APPLY_SCHEDULE in names[:position] and _has_a_schedule_waiting(module, context):
        position = names.index(_APPLY_SCHEDULE)  # the later stages must then see what it has changed
    while position < len(names):
        name = names[position]
        if name in _PROGRESS:
            stage(_PROGRESS[name])
        run_pass(module, parse_pass(name), context)
        if (
            gc.get_count()[0] > _MOST_UNCOLLECTED
        ):  # the collector is paused; the next pass can reuse the memory
            gc.collect(0)
        position += 1
        if name == _APPLY_SCHEDULE:  # its steps may have run later stages
            position = max(position, _first_undone(module, names))


def interpretable(module: Module) -> Module:
    """The module, or a copy of it without TOSA, whose operators mean what they are lowered to."""
    if has_tosa(module):
        module = module.clone()
        run_pass(module, parse_pass("tilery-lower-tosa"), Context())
    return module


def _has_a_schedule_waiting(module: Operation, context: Context) -> bool:
    return isinstance(context.schedule, Operation) or find_schedule(module) is not None


def _first_undone(module: Operation, names: Sequence[str]) -> int:
    """The position after the last stage that has been run, after all the stages before it."""
    done = list(stages_done(module))
    position = 0
    for index, name in enumerate(names):
        definition = PASSES.get(name)
        if definition is None or not definition.is_stage:
            continue
        if name == _AUTO_SCHEDULE and name not in stages_done(module) and has_built_its_kernels(module):
            continue
        if name not in done:
            break
        done = done[done.index(name) + 1 :]
        position = index + 1
    return position


def has_built_its_kernels(module: Operation) -> bool:
    """Whether a schedule has gone so far that the automatic one would find nothing to do."""
    if "tilery-build-kernels" not in stages_done(module):
        return False
    from tilery.autoschedule.scheduler import has_unplanned_ops

    return not has_unplanned_ops(module)


@register_pass("tilery-pipeline")
def run_pipeline_until(
    root: Operation,
    context: Context,
    *,
    until: str = PIPELINE[-1],
    threads: int | None = None,
    auto: bool = True,
    strict: bool = False,
    unchecked: bool = False,
) -> None:
    """Runs the passes of compilation, as far as the one that `until` names. `tilery run` does the rest."""
    if until not in PIPELINE:
        raise Error(f"the pipeline has no pass '{until}'{suggestion(until, PIPELINE)}")
    if threads is not None and threads < 1:
        raise Error(f"--tilery-pipeline needs threads to be positive, not {threads}")
    context.threads, context.auto = threads or context.threads, auto
    wanted = passes_for(auto=auto, strict=strict, unchecked=unchecked)
    prefix = PIPELINE[: PIPELINE.index(until) + 1]
    run_passes(root, [name for name in prefix if name in wanted], context)
