"""The order of the automatic scheduler's decisions."""

from __future__ import annotations

from contextlib import suppress

from tilery.analysis.overlaps import find_overlap
from tilery.autoschedule.choices import Choices
from tilery.autoschedule.groups import find_groups
from tilery.autoschedule.nest import Nest, is_on_one_thread
from tilery.autoschedule.relayouts import schedule_relayout
from tilery.autoschedule.script import Script
from tilery.autoschedule.versions import versions_for
from tilery.dialects import linalg
from tilery.ir import Operation, Refusal
from tilery.target.processor import Target
from tilery.transforms.graph.versions import versions_attribute
from tilery.transforms.structured.kernel import PLAN, check_kernel, obstacle
from tilery.transforms.structured.marks import ASSUMED, GROUP, GROUP_TILE, NUMBER, SIZES, VERSIONS
from tilery.transforms.sums.policy import wants_accurate_sums
from tilery.transforms.sums.widening import needs_widening


def schedule_automatically(
    script: Script, target: Target, threads: int, choices: Choices | None = None
) -> None:
    """Schedules the ops of the script's module that have no plan yet."""
    module, choices = script.module, choices or Choices()
    strict = not wants_accurate_sums(module)

    def threads_for(op: Operation) -> int:
        return 1 if is_on_one_thread(op) else threads

    def nests() -> dict[Operation, Nest]:
        return {
            op: Nest(op, target, strict=strict)
            for op in module.walk(linalg.StructuredOp)
            if _needs_a_plan(op)
        }

    if needs_widening(module):
        script.run_pass("tilery-widen-accumulators")
    script.run_pass("tilery-prepare")
    steps = len(script.lines)
    for op, nest in nests().items():
        if threads_for(op) == threads and _stands_alone(nest) and (versions := versions_for(nest, threads)):
            script.annotate(op, VERSIONS, versions_attribute(versions))
    if len(script.lines) > steps:
        script.run_pass("tilery-make-versions")

    steps = len(script.lines)
    for nest in nests().values():
        if (factor := choices.split_factor(nest, threads_for(nest.op))) > 1:
            with suppress(Refusal):
                partial = script.split_reduction(nest.op, factor)
                if not all(nest.is_static):
                    sizes = [
                        max(n // factor, 1) if d in nest.reduced else n for d, n in enumerate(nest.sizes)
                    ]
                    script.annotate(partial, ASSUMED, SIZES.encode([factor, *sizes]))
    if len(script.lines) > steps:
        script.run_pass("tilery-prepare")
    for relayout in module.walk(linalg.Relayout):
        with suppress(Refusal):
            schedule_relayout(script, relayout, threads_for(relayout))

    fusable = {op: nest for op, nest in nests().items() if nest.op.on_tensors and threads_for(op) == threads}
    groups = find_groups(fusable, threads)
    for group in groups:
        tile = choices.group_tile(fusable[group.root], group.tile)
        script.annotate(group.root, GROUP_TILE, SIZES.encode(tile))
        for producer in group.producers:
            script.annotate(producer, GROUP, group.root.attrs[NUMBER])
    if groups:
        script.run_pass("tilery-fuse-groups")

    for op, nest in nests().items():
        if not obstacle(nest.op, plan := choices.plan(nest, threads_for(op))):
            script.annotate(op, PLAN, plan.attribute())


def has_unplanned_ops(module: Operation) -> bool:
    return any(map(_needs_a_plan, module.walk(linalg.StructuredOp)))


def _needs_a_plan(op: linalg.StructuredOp) -> bool:
    if PLAN in op.attrs or op.enclosing(linalg.StructuredOp) or find_overlap(op):
        return False
    try:
        check_kernel(op)
    except Refusal:
        return False
    return True


def _stands_alone(nest: Nest) -> bool:
    """Whether no elementwise work follows. Versions of the op would keep that out of its tiles."""
    users = (user for result in nest.op.results for user in result.users)
    return not any(isinstance(user, linalg.StructuredOp) and not user.reduction_dims for user in users)
