"""The order of the automatic scheduler's decisions."""

from __future__ import annotations

from tilery.analysis.aliasing.overlaps import find_overlap
from tilery.autoschedule.choices import Choices
from tilery.autoschedule.groups import find_groups
from tilery.autoschedule.planning import remark_on_plan
from tilery.autoschedule.relayouts import schedule_relayout
from tilery.autoschedule.script import Script
from tilery.autoschedule.versions import versions_for
from tilery.autoschedule.workload import Workload, is_on_one_thread
from tilery.dialects import linalg
from tilery.ir import Operation, Refusal
from tilery.ir.remarks import Missed, are_remarks_wanted, remark
from tilery.target.processor import Target
from tilery.transforms.graph.versions import versions_attribute
from tilery.transforms.structured.kernel import PLAN, check_kernel, obstacle
from tilery.transforms.structured.schedule_attributes import (
    ASSUMED,
    GROUP,
    GROUP_TILE,
    NUMBER,
    SIZES,
    VERSIONS,
)
from tilery.transforms.sums.policy import wants_accurate_sums
from tilery.transforms.sums.widening import needs_widening


def schedule_automatically(
    script: Script, target: Target, threads: int, choices: Choices | None = None
) -> None:
    """Schedules the ops of the script's module that have no plan yet."""
    scheduler = _Scheduler(script, target, threads, choices or Choices())
    if needs_widening(script.module):
        script.run_pass("tilery-widen-accumulators")
    script.run_pass("tilery-prepare")
    scheduler.make_versions()
    scheduler.split_reductions()
    scheduler.schedule_relayouts()
    scheduler.fuse_groups()
    scheduler.plan_kernels()


class _Scheduler:
    def __init__(self, script: Script, target: Target, threads: int, choices: Choices) -> None:
        self.script, self.target, self.threads, self.choices = script, target, threads, choices
        self.strict = not wants_accurate_sums(script.module)

    def make_versions(self) -> None:
        has_versions = False
        for op, workload in self._workloads().items():
            if self._threads_for(op) == self.threads and (versions := versions_for(workload, self.threads)):
                self.script.annotate(op, VERSIONS, versions_attribute(versions))
                has_versions = True
        if has_versions:
            self.script.run_pass("tilery-make-versions")

    def split_reductions(self) -> None:
        has_split = False
        for op, workload in self._workloads().items():
            factor = self.choices.split_factor(workload, self._threads_for(op))
            if factor == 1:
                continue
            try:
                partial = self.script.split_reduction(workload.op, factor)
            except Refusal as refusal:
                remark(op, Missed.SPLIT, refusal.message)
                continue
            has_split = True
            if not all(workload.is_static):
                self.script.annotate(partial, ASSUMED, SIZES.encode(_sizes_after_split(workload, factor)))
        if has_split:
            self.script.run_pass("tilery-prepare")

    def schedule_relayouts(self) -> None:
        for op in self.script.module.walk(linalg.Relayout):
            try:
                schedule_relayout(self.script, op, self.target, self._threads_for(op))
            except Refusal as refusal:
                remark(op, Missed.PLAN, refusal.message)

    def fuse_groups(self) -> None:
        fusable = {
            op: workload
            for op, workload in self._workloads().items()
            if workload.op.on_tensors and self._threads_for(op) == self.threads
        }
        groups = find_groups(fusable, self.threads)
        for group in groups:
            tile = self.choices.group_tile(fusable[group.root], group.tile)
            self.script.annotate(group.root, GROUP_TILE, SIZES.encode(tile))
            for producer in group.producers:
                self.script.annotate(producer, GROUP, group.root.attrs[NUMBER])
        if groups:
            self.script.run_pass("tilery-fuse-groups")

    def plan_kernels(self) -> None:
        for op in self.script.module.walk(linalg.StructuredOp):
            if PLAN in op.attrs:
                continue
            if reason := why_no_plan_suits(op):
                remark(op, Missed.PLAN, reason)
                continue
            workload, threads = Workload(op, self.target, strict=self.strict), self._threads_for(op)
            plan = self.choices.plan(workload, threads)
            if reason := obstacle(op, plan):
                remark(op, Missed.PLAN, reason)
                continue
            self.script.annotate(op, PLAN, plan.attribute())
            if are_remarks_wanted():
                remark_on_plan(workload, plan, threads)

    def _threads_for(self, op: Operation) -> int:
        return 1 if is_on_one_thread(op) else self.threads

    def _workloads(self) -> dict[Operation, Workload]:
        ops = filter(_needs_a_plan, self.script.module.walk(linalg.StructuredOp))
        return {op: Workload(op, self.target, strict=self.strict) for op in ops}


def has_unplanned_ops(module: Operation) -> bool:
    return any(map(_needs_a_plan, module.walk(linalg.StructuredOp)))


def _needs_a_plan(op: linalg.StructuredOp) -> bool:
    return PLAN not in op.attrs and why_no_plan_suits(op) is None


def why_no_plan_suits(op: linalg.StructuredOp) -> str | None:
    if op.enclosing(linalg.StructuredOp):
        return "it is in the body of another structured op"
    if overlap := find_overlap(op):
        return f"{overlap}, so the iterations must keep their order"
    try:
        check_kernel(op)
    except Refusal as refusal:
        return refusal.message
    return None


def _sizes_after_split(workload: Workload, factor: int) -> list[int]:
    """The loop over the parts comes first."""
    sizes = enumerate(workload.sizes)
    return [factor, *(max(size // factor, 1) if loop in workload.reduced else size for loop, size in sizes)]
