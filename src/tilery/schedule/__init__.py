"""Applies schedules and passes.

The names are imported on first use, so that running a pass doesn't load the transform dialect.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tilery.passes import register_pass

if TYPE_CHECKING:
    from tilery.schedule.entry import apply_schedule, find_schedule, remove_schedule
    from tilery.schedule.state import State, applies
    from tilery.schedule.wiring import applies_to_each, pattern_set
else:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


_HOMES = {
    **dict.fromkeys(("apply_schedule", "find_schedule", "remove_schedule"), "entry"),
    **dict.fromkeys(("State", "applies"), "state"),
    **dict.fromkeys(("applies_to_each", "pattern_set"), "wiring"),
}
__all__ = [
    "State",
    "applies",
    "applies_to_each",
    "apply_schedule",
    "find_schedule",
    "pattern_set",
    "register_pass",
    "remove_schedule",
]
