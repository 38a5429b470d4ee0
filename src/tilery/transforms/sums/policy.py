"""The one decision about accumulation, which a module carries through every schedule and fold.

It is an attribute rather than a rewrite, so that a schedule finds the ops as they were written. Whatever
takes a reduction apart asks here first, and widens it.
"""

from __future__ import annotations

from contextlib import suppress

from tilery.analysis.loop_roles import revisiting_loops
from tilery.analysis.reductions.accumulations import Accumulation, accumulation
from tilery.dialects import linalg
from tilery.ir import BF16, F16, F32, UNIT, FloatType, Operation, Refusal

ACCURATE_SUMS = "tilery.accurate_sums"
NARROW_FLOATS = (F16, BF16)
SERIAL_FLOATS = (F16, BF16, F32)  # accumulated in f64 where terms come one at a time, as that costs no more
ROUNDING_KINDS = ("add", "mul")  # a maximum or a minimum is exact in any type


def require_accurate_sums(module: Operation) -> None:
    module.attrs[ACCURATE_SUMS] = UNIT


def wants_accurate_sums(op: Operation) -> bool:
    return any(ACCURATE_SUMS in outer.attrs for outer in (op, *op.ancestors()))


def rounding_accumulations(op: linalg.StructuredOp) -> dict[int, Accumulation]:
    """By result, the float sums and products of more than one term, where they have to be accurate."""
    found: dict[int, Accumulation] = {}
    for i, argument in enumerate(op.init_args):
        if isinstance(argument.type, FloatType) and argument.users and _has_several_terms(op, i):
            with suppress(Refusal):
                found[i] = accumulation(op, i)
    if not found or not wants_accurate_sums(op):
        return {}
    return {i: each for i, each in found.items() if each.kind in ROUNDING_KINDS}


def _has_several_terms(op: linalg.StructuredOp, result_index: int) -> bool:
    return any(op.static_loop_sizes[loop] != 1 for loop in revisiting_loops(op, result_index))
