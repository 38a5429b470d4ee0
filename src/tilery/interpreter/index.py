"""The index dialect. Its arithmetic is with arith's."""

from __future__ import annotations

import numpy as np

import tilery.interpreter.arith  # noqa: F401
from tilery.interpreter.machine import Machine, evaluates
from tilery.ir import INDEX, Operation


@evaluates("index.sizeof")
def _size_of(op: Operation, m: Machine) -> np.int64:
    return np.int64(INDEX.bits)
