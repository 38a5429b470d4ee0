"""A second opinion, in f64, on what rounding and overflow leave open in shorter floats.

The room that a long sum needs in f32, or any sum in bf16, can hide a lost term; in f64 it can't. And an order
in which a product overflows in f16 is no fault, if it gives the same product in f64.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from tilery.arrays.dtypes import Array, float_info, is_float
from tilery.dialects import arith
from tilery.dialects.builtin import Module
from tilery.interpreter.comparison import Outcome, Reference
from tilery.ir import Error, Operation

_NEAR = 0.25  # loose, since all that is asked is whether a value has left its type's range


class TwofoldReference(Reference):
    """A reference that can ask `wide_module`, its own module widened, about results out of range."""

    def __init__(self, module: Module, wide_module: Module | None, name: str, args: Any) -> None:
        super().__init__(module, name, args)
        self._wide_module, self._narrows = wide_module, narrowing_casts(module) > 0
        self.order_may_overflow = False  # to be set once a new order has proved right in f64

    @cached_property
    def wide(self) -> Reference | None:
        if self._wide_module is None:
            return None
        try:
            return Reference(self._wide_module, self.name, list(map(_as_wide, self.args)))
        except Error:
            return None

    def difference(self, outcome: Outcome, module: Operation | None = None) -> str | None:
        reason = super().difference(outcome, module)
        if reason is None or self.wide is None or outcome.keys() != self.outcome.keys():
            return reason
        wide = self.wide.outcome
        excused = {part: self._excused(outcome[part], self.outcome[part], wide[part]) for part in outcome}
        return super().difference(excused, module)

    def _excused(self, actual: Array, expected: Array, wide: Array) -> Array:
        """`actual`, with the expected value wherever the type's range explains that they differ."""
        is_alike = actual.dtype == expected.dtype and actual.shape == expected.shape == wide.shape
        if not is_alike or not is_float(expected.dtype):
            return actual
        with np.errstate(all="ignore"):
            truth = wide.astype(expected.dtype).astype(np.float64)
            is_true = np.isclose(actual.astype(np.float64), truth, _NEAR, 0, equal_nan=True)
            explained = is_true & (_is_out_of_range(expected) | np.isinf(truth))
            if self.order_may_overflow:
                explained |= ~is_true & _is_out_of_range(actual)
            elif self._narrows:  # the program may have asked for this overflow
                return actual
        return np.where(explained, expected, actual)


def narrowing_casts(module: Operation) -> int:
    """How many uses they have, apart from those of casts that the program allows to be dropped."""
    kept = (op for op in module.walk(arith.TruncF) if "contract" not in (op.fastmath or ()))
    return sum(len(op.result.users) for op in kept)


def _is_out_of_range(array: Array) -> Any:
    size = abs(array.astype(np.float64))
    return ~np.isfinite(size) | (size < float(float_info(array.dtype).smallest_normal))


def _as_wide(value: Any) -> Any:
    is_short = isinstance(value, np.ndarray | np.generic) and is_float(value.dtype)
    return value.astype(np.float64) if is_short else value
