"""The stages that apply the user's schedule and the automatic one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tilery.ir import FALSE, Attribute, Diagnostic, Operation, is_tensor, plural
from tilery.passes import register_stage
from tilery.passes.context import Context
from tilery.passes.record import stages_done
from tilery.passes.saved_ops import CHECK_OPS
from tilery.schedule.entry import apply_schedule, find_schedule, remove_schedule

if TYPE_CHECKING:
    from tilery.autoschedule import Script
    from tilery.autoschedule.choices import Choices
    from tilery.dialects import func


@register_stage("tilery-apply-schedule")
def apply_users_schedule(root: Operation, context: Context) -> None:
    """Applies and erases the module's schedule, if any. What its steps assume is checked at run time."""
    from tilery.arrays.functions import defined_functions
    from tilery.lowering.shared_memory.assumptions import checking_assumptions

    schedule, watcher = context.schedule, context.watcher
    separate = schedule if isinstance(schedule, Operation) else None
    if separate is not None or (schedule and find_schedule(root) is not None):
        for function in defined_functions(root).values():
            _protect_tensor_arguments(function)
        with checking_assumptions(root):
            watcher.before_schedule()
            match = apply_schedule(root, separate, context=context, after_step=watcher.after_step)
        if match:
            message = "the schedule matches nothing: no op of the program fits this step, or any other match"
            watcher.warn(Diagnostic("warning", message, match.loc))
        if not context.auto:
            _warn_of_ops_left_out(root, context)
    remove_schedule(root)


def _protect_tensor_arguments(function: func.Func) -> None:
    """A schedule may bufferize the function's boundary itself, and must not write to them even then."""
    types = function.function_type.inputs
    attrs: Sequence[dict[str, Attribute]] = function.arg_attrs or [{}] * len(types)
    function.arg_attrs = [
        each | {"bufferization.writable": FALSE} if is_tensor(type) else each
        for each, type in zip(attrs, types)
    ] or None


@register_stage("tilery-auto-schedule")
def auto_schedule(root: Operation, context: Context) -> None:
    """Fuses, splits and plans the ops that have no plan yet, for this machine."""
    from tilery.autoschedule import Script

    schedule_the_rest(Script(root), context)


def schedule_the_rest(script: Script, context: Context, choices: Choices | None = None) -> None:
    from tilery import runtime
    from tilery.autoschedule import schedule_automatically

    target, threads = context.target or runtime.host_target(), context.threads or runtime.available_cpus()
    schedule_automatically(script, target, threads, choices)


def _warn_of_ops_left_out(root: Operation, context: Context) -> None:
    """For a schedule that plans ops by number without listing them, when no automatic one follows."""
    from tilery.autoschedule.scheduler import has_unplanned_ops
    from tilery.dialects import linalg
    from tilery.transforms.structured.kernel import PLAN
    from tilery.transforms.structured.schedule_attributes import NUMBER

    numbered = [op for op in root.walk(linalg.StructuredOp) if NUMBER in op.attrs]
    if CHECK_OPS in stages_done(root) or not any(PLAN in op.attrs for op in numbered):
        return
    if left_out := list(filter(has_unplanned_ops, numbered)):
        message = (
            f"the schedule has no plan for {plural(len(left_out), 'op')}, such as this one, which will run "
            "as plain loops; if it was made for another program, make one for this program with "
            "`tilery explain --schedule` or `tilery tune`"
        )
        context.watcher.warn(Diagnostic("warning", message, left_out[0].loc))
