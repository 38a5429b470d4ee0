"""Decides whether a changed or compiled function did what the original does, but for rounding.

How far rounding may move a result is measured, not assumed: the original runs again with an error of about
one ulp in every float operation. So a long sum that cancels gets room, and a copy or a maximum gets none.
"""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from tilery import interpreter
from tilery.arrays.dtypes import Array, float_info, is_float
from tilery.arrays.functions import defined_functions
from tilery.interpreter import Options
from tilery.ir import Error, Operation, is_memref, is_tensor

Outcome = dict[str, Array]
"""All that a call left behind, by a name such as "result 1"."""

UNDEFINED_PATTERNS = (1, 2)
_NOISY_RUNS = 3
_RUNS_FOR_A_LAST_DIGIT = 12  # since a few may by chance leave a short sum just as it was
_LAST_DIGIT_ULPS = 4
_PRINTED_PRECISION = 1e-5  # relative: numbers are printed with six digits
_MARGIN = 16  # times the largest deviation seen in those runs
_MEMREF_PLACE = re.compile(r"base@ = \S+|offset = \S+|strides = \[.*?\]")
_NUMBER = re.compile(r"-?(?:\d+\.?\d*(?:e[-+]\d+)?|\binf\b|\bnan\b)")


class DependsOnUndefined(Error):
    """There is no one right answer to compare with."""


def observe(function: Callable[..., Any], args: Sequence[Any]) -> Outcome:
    """Calls the function on copies of the arguments."""
    copies = [arg.copy() if isinstance(arg, np.ndarray) else arg for arg in args]
    with redirect_stdout(io.StringIO()) as output:
        returned = function(*copies)
    if returned is None:
        returned = ()
    results = returned if isinstance(returned, tuple) else (returned,)
    printed = _MEMREF_PLACE.sub("", output.getvalue())
    return {
        **{f"result {i}": np.asarray(result) for i, result in enumerate(results, 1)},
        **{f"argument {i}": copy for i, copy in enumerate(copies, 1) if isinstance(copy, np.ndarray)},
        "the printed text": np.array(_NUMBER.sub("#", printed)),
        "the printed numbers": np.array([float(number) for number in _NUMBER.findall(printed)]),
    }


class Reference:
    """What a function does with these arguments. Building one raises whatever Error the function does."""

    def __init__(
        self, module: Operation, name: str, args: Sequence[Any], options: Options | None = None
    ) -> None:
        self.name, self.args, self._module, self._options = name, args, module, options or Options()
        self._noisy: dict[int, Outcome] = {}
        self.outcome = self.interpret(module)
        for pattern in UNDEFINED_PATTERNS:
            try:
                other = self.interpret(module, undefined=pattern)
            except Error as error:
                raise DependsOnUndefined(f"an undefined value leads to a fault: {error.message}") from None
            for part, array in self.outcome.items():
                if array.shape != other[part].shape or _differing(other[part], array).any():
                    raise DependsOnUndefined(f"{part} depends on undefined values")

    @property
    def has_seen_rounding(self) -> bool:
        """Whether anything that was compared with it was not exactly the same."""
        return bool(self._noisy)

    def interpret(self, module: Operation, **changes: Any) -> Outcome:
        return observe(interpreter.load(module, replace(self._options, **changes))[self.name], self.args)

    def difference_in(
        self, module: Operation, patterns: Sequence[int] = UNDEFINED_PATTERNS, **changes: Any
    ) -> str | None:
        """Interprets the function in another module, with each of these patterns of undefined values."""
        outcomes = (self.interpret(module, undefined=pattern, **changes) for pattern in patterns)
        return next(filter(None, (self.difference(outcome, module) for outcome in outcomes)), None)

    def difference(self, outcome: Outcome, module: Operation | None = None) -> str | None:
        """The first thing in `outcome` that rounding doesn't explain.

        If it is from a `module` in which a tensor argument has become a memref, that may be overwritten.
        """
        before, after = (
            defined_functions(m)[self.name].function_type for m in (self._module, module or self._module)
        )
        for i, (old, new) in enumerate(zip(before.inputs, after.inputs), 1):
            if is_tensor(old) and is_memref(new):
                outcome = outcome | {f"argument {i}": self.outcome[f"argument {i}"]}
        if outcome.keys() != self.outcome.keys():
            return "the number of results differs"
        for part, expected in self.outcome.items():
            actual = outcome[part]
            if part == "the printed text" and actual != expected:
                return f"{part} differs"
            if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
                return f"{part} is {_kind(actual)}, but should be {_kind(expected)}"
            wrong = _differing(actual, expected)
            for runs in range(1, _RUNS_FOR_A_LAST_DIGIT + 1):
                if wrong.any() and (runs <= _NOISY_RUNS or _is_last_digit(actual[wrong], expected[wrong])):
                    wrong = wrong & ~self._is_rounding(part, actual, runs)
            if wrong.any():
                index = tuple(np.argwhere(wrong)[0])
                place = f"{part} at {[int(i) for i in index]}" if index else part
                count = f" ({wrong.sum()} of {wrong.size} elements differ)" if index else ""
                return f"{place} is {actual[index]!s}, but should be {expected[index]!s}{count}"
        return None

    def _noisy_outcome(self, seed: int) -> Outcome:
        if seed not in self._noisy:
            self._noisy[seed] = self.outcome
            with suppress(Error):
                self._noisy[seed] = self.interpret(self._module, rounding_noise=seed)
        return self._noisy[seed]

    def _is_rounding(self, part: str, actual: Array, runs: int) -> Any:
        expected = self.outcome[part]
        noisy = (self._noisy_outcome(seed)[part] for seed in range(1, runs + 1))
        samples = [sample for sample in noisy if sample.shape == expected.shape]
        moved = np.any([_differing(sample, expected) for sample in samples], axis=0)
        if not is_float(expected.dtype) or not moved.any():
            return moved  # an integer that rounding can change came from comparing or truncating floats
        with np.errstate(all="ignore"):
            exact = expected.astype(np.float64)
            spread = np.max([abs(sample.astype(np.float64) - exact) for sample in samples], axis=0)
            spread = np.where(moved, np.nan_to_num(spread, nan=np.inf, posinf=np.inf), 0)
            finite = spread[moved & np.isfinite(spread)]
            # A few runs may by chance leave an element nearly as it was, so each gets the usual room.
            usual = np.median(finite) if finite.size else 0
            info = float_info(expected.dtype)
            last_digit = (
                _PRINTED_PRECISION if part == "the printed numbers" else _LAST_DIGIT_ULPS * float(info.eps)
            )
            room = _MARGIN * np.maximum(spread, usual) + last_digit * abs(exact) + float(info.smallest_normal)
            return np.isinf(spread) | (np.isfinite(exact) & (abs(actual.astype(np.float64) - exact) <= room))


def _differing(first: Array, second: Array) -> Any:
    """NaNs equal each other, and so do the two zeros."""
    with np.errstate(all="ignore"):
        return np.asarray((first != second) & ((first == first) | (second == second)))


def _is_last_digit(actual: Array, expected: Array) -> bool:
    if not is_float(expected.dtype):
        return False
    with np.errstate(all="ignore"):
        error = abs(actual.astype(np.float64) / expected.astype(np.float64) - 1)
    return bool(np.all(error <= _LAST_DIGIT_ULPS * float(float_info(expected.dtype).eps)))


def _kind(array: Array) -> str:
    return f"{array.dtype} of shape {list(array.shape)}"
