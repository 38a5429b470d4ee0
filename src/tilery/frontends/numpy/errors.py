"""Errors that point at the user's line, and are of the kinds that NumPy raises."""

from __future__ import annotations

import os
import sys
from types import FrameType

import numpy as np

from tilery.frontends import tensors as t
from tilery.ir import Error, Location

Place = tuple[str, int]
"""A file and a line."""

_LIBRARIES = (os.path.dirname(os.path.dirname(__file__)) + os.sep, os.path.dirname(np.__file__) + os.sep)


class Untraceable(Error, TypeError):
    """NumPy can do this, but a traced function can't."""


class NeedsTracedArrays(Untraceable):
    """A traced array met an ordinary one where NumPy's protocols give it no say."""


class NeedsCopies(Untraceable):
    """The function writes to an array that the tape had made read-only."""


class BadValue(Error, ValueError):
    pass


class BadIndex(Error, IndexError):
    pass


class BadDivision(Error, ZeroDivisionError):
    pass


class BadType(Error, TypeError):
    pass


def users_place() -> Place:
    frame: FrameType = sys._getframe(1)
    while frame.f_code.co_filename.startswith(_LIBRARIES) and frame.f_back:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def here() -> Location:
    return t.python_line(*users_place())
