"""Checks a candidate's answer against the default's, at sizes that are too large to interpret often."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilery.arrays.dtypes import float_info, is_float
from tilery.interpreter.comparison import Outcome, Reference, observe
from tilery.ir import Operation

_ULPS = 16  # a long sum in one accumulator is that much less accurate than the default's in many
_COMMON_ULPS = 2  # all in one direction, since random nudges cancel in a long sum of positive terms


class CompiledReference(Reference):
    """Finds how far rounding moves a result by nudging the inputs, which redraws every rounding after."""

    def __init__(
        self, module: Operation, name: str, args: Sequence[Any], function: Callable[..., Any]
    ) -> None:
        self._function = function
        super().__init__(module, name, args)

    def interpret(self, module: Operation, **changes: Any) -> Outcome:
        if (seed := changes.get("rounding_noise")) is None:
            return observe(self._function, self.args)
        random = np.random.default_rng(seed)
        return observe(self._function, [_nudged(arg, random) for arg in self.args])


def _nudged(value: Any, random: np.random.Generator) -> Any:
    if not isinstance(value, np.ndarray | np.generic) or not is_float(value.dtype):
        return value
    info = float_info(value.dtype)
    steps = random.integers(-1, 2, value.shape, np.int8)
    ulps = _ULPS * steps + _COMMON_ULPS if info.bits >= 32 else steps
    factors = 1 + float(info.eps) * ulps
    with np.errstate(all="ignore"):
        nudged = np.asarray(value.astype(np.float64) * factors).astype(value.dtype)
    return nudged if isinstance(value, np.ndarray) else nudged[()]
