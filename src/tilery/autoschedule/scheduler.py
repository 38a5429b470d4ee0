"""The order of the automatic scheduler's decisions."""

from __future__ import annotations

from collections.abc import Container

from tilery.analysis.aliasing.overlaps import find_overlap
from tilery.autoschedule.attention import (
    attention_groups,
    keep_attention,
    ops_of_softmaxes,
    reshape_softmaxes,
    tile_keys,
)
from tilery.autoschedule.choices import Choices
from tilery.autoschedule.epilogues import with_epilogue
from tilery.autoschedule.groups import find_groups
from tilery.autoschedule.narrow_factors import ready_narrow_factors
from tilery.autoschedule.pipelines import find_pipelines
from tilery.autoschedule.planning import remark_on_plan
from tilery.autoschedule.relayouts import schedule_relayout
from tilery.autoschedule.script import Script
from tilery.autoschedule.selections import pays_to_separate
from tilery.autoschedule.siblings import stack_short_products
from tilery.autoschedule.streaming import with_streams
from tilery.autoschedule.versions import versions_for
from tilery.autoschedule.windows import schedule_windows
from tilery.autoschedule.workload import Workload, is_on_one_thread
from tilery.dialects import linalg
from tilery.ir import DYNAMIC, UNIT, Operation, Refusal
from tilery.ir.remarks import Missed, are_remarks_wanted, remark
from tilery.target.processor import Target
from tilery.transforms.graph.large_copies import hidden_copies
from tilery.transforms.graph.versions import versions_attribute
from tilery.transforms.structured.kernel import PLAN, check_kernel, obstacle
from tilery.transforms.structured.schedule_attributes import (
    ASSUMED,
    GROUP,
    GROUP_TILE,
    GUARDED,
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
    if not scheduler.strict:
        keep_attention(script)
    schedule_windows(script, target, threads)
    script.run_pass("tilery-prepare")
    if not scheduler.strict:
        scheduler.separate_selections()
    ready_narrow_factors(script, target)
    stack_short_products(script, target, threads)
    scheduler.make_versions()
    scheduler.split_reductions()
    scheduler.schedule_relayouts()
    if not scheduler.strict:
        reshape_softmaxes(script, target, threads)
    scheduler.fuse_groups()
    if not scheduler.strict:
        tile_keys(script, target)
    if threads > 1 and hidden_copies(script.module):
        script.run_pass("tilery-spell-out-copies")
    scheduler.plan_kernels()


class _Scheduler:
    def __init__(self, script: Script, target: Target, threads: int, choices: Choices) -> None:
        self.script, self.target, self.threads, self.choices = script, target, threads, choices
        self.strict = not wants_accurate_sums(script.module)

    def separate_selections(self) -> None:
        with self.script.numbering():
            for op in self.script.module.walk(linalg.StructuredOp):
                if len(op.inits) != 2 or not _needs_a_plan(op):
                    continue
                if pays_to_separate(Workload(op, self.target, strict=self.strict), self._threads_for(op)):
                    self.script.separate_selection(op)

    def make_versions(self) -> None:
        has_versions = False
        for op, workload in self._workloads(without=self._ops_of_softmaxes()).items():
            if self._threads_for(op) == self.threads and (versions := versions_for(workload, self.threads)):
                self.script.annotate(op, VERSIONS, versions_attribute(versions))
                has_versions = True
        if has_versions:
            self.script.run_pass("tilery-make-versions")

    def split_reductions(self) -> None:
        has_split = False
        for op, workload in self._workloads(without=self._ops_of_softmaxes()).items():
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
        module = self.script.module
        groups = [] if self.strict else list(attention_groups(module, self.target, self.threads))
        grouped = {op for group in groups for op in (group.root, *group.producers)}
        fusable = {
            op: workload
            for op, workload in self._workloads(without=grouped).items()
            if workload.op.on_tensors and self._threads_for(op) == self.threads
        }
        for find in (find_pipelines, find_groups):
            grouped = {op for group in groups for op in (group.root, *group.producers)}
            groups += find({op: each for op, each in fusable.items() if op not in grouped}, self.threads)
        for group in groups:
            tile = self.choices.group_tile(Workload(group.root, self.target, strict=self.strict), group.tile)
            self.script.annotate(group.root, GROUP_TILE, SIZES.encode(tile))
            if any(
                DYNAMIC in op.static_loop_sizes
                for op in group.producers
                if isinstance(op, linalg.StructuredOp)
            ):
                self.script.annotate(group.root, GUARDED, UNIT)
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
            plan = with_epilogue(workload, self.choices.plan(workload, threads))
            plan = with_streams(workload, plan, self.threads)
            if reason := obstacle(op, plan):
                remark(op, Missed.PLAN, reason)
                continue
            self.script.annotate(op, PLAN, plan.attribute())
            if are_remarks_wanted():
                remark_on_plan(workload, plan, threads)

    def _threads_for(self, op: Operation) -> int:
        return 1 if is_on_one_thread(op) else self.threads

    def _ops_of_softmaxes(self) -> set[Operation]:
        return set() if self.strict else ops_of_softmaxes(self.script.module, self.target, self.threads)

    def _workloads(self, without: Container[Operation] = ()) -> dict[Operation, Workload]:
        ops = [
            op
            for op in self.script.module.walk(linalg.StructuredOp)
            if op not in without and _needs_a_plan(op)
        ]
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
