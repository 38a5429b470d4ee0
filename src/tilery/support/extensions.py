"""What code other than Tilery's has registered. It can change between runs, unknown to any cache."""

from __future__ import annotations

import os
import sys
from types import FrameType

_PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep

passes: set[str] = set()
"""The names of their passes."""

rules: set[object] = set()
"""Tilery's own ops that they have given a rule or an implementation, and any dialect or syntax of theirs."""


def is_foreign(op_class: type) -> bool:
    return not op_class.__module__.startswith("tilery.")


def is_tilery_loading() -> bool:
    """Whether the caller was reached from the top level of one of Tilery's modules, through Tilery alone."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
        if frame.f_code.co_name == "<module>":
            return True
        frame = frame.f_back
    return False


def note_pass(name: str) -> None:
    if not is_tilery_loading():
        passes.add(name)


def note_rule(*subjects: object) -> None:
    """A rule for someone's own op class matters only to the programs that have such an op."""
    if not is_tilery_loading():
        rules.update(each for each in subjects if not (isinstance(each, type) and is_foreign(each)))
