"""The stages that keep a program's meaning: its accuracy, its faults, and its order of accesses."""

from __future__ import annotations

from tilery.ir import Operation
from tilery.passes import register_stage


@register_stage("tilery-request-accurate-sums")
def request_accurate_sums(root: Operation) -> None:
    """Lets later passes reorder float reductions, if they keep them accurate. `strict` leaves it out."""
    from tilery.transforms.sums.other_reductions import widen_other_reductions
    from tilery.transforms.sums.policy import require_accurate_sums

    require_accurate_sums(root)
    widen_other_reductions(root)


@register_stage("tilery-request-memory-checks")
def request_memory_checks(root: Operation) -> None:
    """Notes which checks on memrefs the program needs, as it is written. `unchecked` leaves it out."""
    from tilery.lowering import safety

    safety.request_memory_checks(root)


@register_stage("tilery-insert-guards")
def insert_guards(root: Operation) -> None:
    """Checks at run time the sizes and slices that can't be proved to fit."""
    from tilery.lowering import guards

    guards.insert_guards(root)


@register_stage("tilery-insert-memory-checks")
def insert_memory_checks(root: Operation) -> None:
    """Inserts the checks on memrefs that were requested, outside loops where it can."""
    from tilery.bufferize.ownership_ops import lower_dealloc
    from tilery.dialects import bufferization
    from tilery.lowering import safety
    from tilery.rewrite import Rewriter

    for op in root.walk(bufferization.Dealloc):  # the checks know only memref.dealloc
        lower_dealloc(op, Rewriter().before(op))
    safety.insert_memory_checks(root)


@register_stage("tilery-note-shared-memory")
def note_shared_memory(root: Operation) -> None:
    """Notes the program's own parallel loops, and copies what must be read before it may be overwritten."""
    from tilery.lowering.shared_memory import stages

    stages.note_shared_memory(root)


@register_stage("tilery-protect-shared-memory")
def protect_shared_memory(root: Operation) -> None:
    """Runs in order the parallel loops whose iterations may collide, and notes the ops that may overlap."""
    from tilery.lowering.shared_memory import stages

    stages.protect_shared_memory(root)


@register_stage("tilery-add-in-order-versions")
def add_in_order_versions(root: Operation) -> None:
    """Gives each op whose memrefs may overlap a version in plain loops, which run time chooses if they do."""
    from tilery.lowering.shared_memory import stages

    stages.add_in_order_versions(root)
