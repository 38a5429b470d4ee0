"""The standard streams, when the command was started without them."""

from __future__ import annotations

import os
import sys


def stand_in_for_closed_streams() -> None:
    """Each closed descriptor is taken, or the next file to be opened would receive the stream's text.

    Standard input is then empty, messages are dropped, and writing to standard output fails.
    """
    for name, access, mode in (
        ("stdin", os.O_RDONLY, "r"),
        ("stdout", os.O_RDONLY, "w"),
        ("stderr", os.O_WRONLY, "w"),
    ):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, access), mode, errors="replace", closefd=False))
