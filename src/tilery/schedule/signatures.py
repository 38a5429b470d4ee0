"""Callers from Python keep the signature that was written, whatever the schedule does to a function."""

from __future__ import annotations

from tilery.dialects import func
from tilery.ir import UNIT, Operation
from tilery.passes.record import stages_done
from tilery.transforms.cleanup.signatures import rename

_NEW_SIGNATURE = "tilery.new_signature"


def _is_being_compiled(root: Operation) -> bool:
    return any(map(stages_done, (root, *root.ancestors())))


def check_signature_may_change(root: Operation, function: func.Func) -> None:
    if function.is_public and _is_being_compiled(root):
        raise function.refusal(
            f"callers of the compiled @{function.sym_name} pass the arguments that it was written with: "
            "only a private function can change"
        )


def note_new_signature(root: Operation, function: func.Func) -> None:
    if _is_being_compiled(root):
        function.attrs[_NEW_SIGNATURE] = UNIT


def hide_new_signatures(root: Operation) -> None:
    """Once no step can ask for them by name, these functions give up the names that Python knows."""
    for function in root.walk(func.Func):
        if function.attrs.pop(_NEW_SIGNATURE, None):
            rename(function, f"{function.sym_name}_rescheduled")
