"""A call of a NumPy function: trace it unless that would surely give the same tape, and run the program."""

from __future__ import annotations

import hashlib
import math
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np

from tilery.arrays.dtypes import Array
from tilery.dialects.builtin import Module
from tilery.frontends.jitted import Jitted, compiled
from tilery.frontends.numpy.environment import Environment
from tilery.frontends.numpy.errors import NeedsCopies, NeedsTracedArrays
from tilery.frontends.numpy.lowering import Lowering, Version
from tilery.frontends.numpy.programs import Programs
from tilery.frontends.numpy.run import Manner, Run
from tilery.frontends.numpy.tape import active
from tilery.frontends.numpy.trees import Leaves, all_distinct
from tilery.ir import Error

_MOST_REPLAYS = 64
_MOST_STRUCTURES = 128
_MOST_COUNTED = 4096
_FREELY_COMPILED = 24  # structures, for arguments of the same dtypes and ranks
_CALLS_IN_NUMPY = 8

Call = Callable[[Sequence[Array]], tuple[Any, ...]]


class _Replay:
    """Does what a run recorded, with other arrays."""

    def __init__(self, run: Run, call: Call, calls_left: float, when_due: Callable[[], None]) -> None:
        self._call, self._outcome, self._written, self._faults = (
            call,
            run.outcome,
            run.written,
            run.tape.faults,
        )
        self._orders = run.orders if any(list(each) != sorted(each) for each in run.orders) else None
        self._calls_left, self._when_due = calls_left, when_due
        self.traced_globals = run.traced_globals
        self.environment: Environment | None = None

    def suits(self, arrays: Sequence[Array]) -> bool:
        """Whether it does, given that the arrays have the right shapes, strides and dtypes."""
        self._calls_left -= 1
        if self._calls_left < 0:
            self._when_due()
            return False
        for position in self._written:
            others = [*arrays, *self.traced_globals]
            own = others.pop(position)
            if not own.flags.writeable or any(np.may_share_memory(each, own) for each in others):
                return False
        return self.environment is not None and self.environment.is_unchanged()

    def __call__(self, arrays: Sequence[Array]) -> Any:
        arrays = [*arrays, *self.traced_globals]
        try:
            results = self._call(list(map(np.transpose, arrays, self._orders)) if self._orders else arrays)
        except Error as error:
            fault = next((each for text, each in self._faults.items() if text in error.message), None)
            if fault is None:
                raise
            raise type(fault)(fault.message, fault.location) from None
        return self._outcome.filled(results, arrays, is_again=self.environment is not None)


class NumPyFunction(Jitted):
    def __init__(self, function: Callable[..., Any], options: Mapping[str, Any]) -> None:
        super().__init__(function, options)
        self._has_schedule = not isinstance(options.get("schedule"), bool | None)
        self._traces_globals = not self._has_schedule
        self._replays: dict[Hashable, _Replay] = {}
        self._programs = lru_cache(_MOST_STRUCTURES)(partial(Programs, options=self.options))
        self._scheduled: dict[Hashable, Callable[..., tuple[Any, ...]]] = {}
        self._needs: frozenset[type] = frozenset()
        self._structures: dict[Hashable, set[int]] = defaultdict(set)  # for each kind of arguments, by id
        self._calls: Counter[Hashable] = Counter()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if active.get() is not None:  # it becomes part of the function that calls it
            return self.function(*args, **kwargs)
        if self._has_schedule:
            args, kwargs = all_distinct((args, kwargs))
        leaves = Leaves()
        key = (*map(leaves.describe, args), leaves.describe(kwargs) if kwargs else None)
        replay = self._replays.get(key)
        if replay is None or not replay.suits(leaves.arrays):
            if replay is None and not self._is_worth_compiling(key, leaves):
                return self.function(*args, **kwargs)
            replay = self._traced(key, args, kwargs, leaves)
        return replay(leaves.arrays)

    def trace(self, /, *args: Any, **kwargs: Any) -> Module:
        leaves = Leaves()
        args, kwargs = all_distinct((args, kwargs))
        leaves.describe((args, kwargs))
        return _frozen(self._run(args, kwargs, leaves, Manner())).module()

    def _run(self, args: Sequence[Any], kwargs: Mapping[str, Any], leaves: Leaves, manner: Manner) -> Run:
        """A function that turns out to need more than NumPy's protocols is run again, and remembered."""
        needs = self._needs
        while True:
            manner = manner._replace(
                replaces_numpy=NeedsTracedArrays in needs, copies_all=NeedsCopies in needs
            )
            try:
                run = Run(self.function, args, kwargs, leaves, manner)
            except (NeedsTracedArrays, NeedsCopies) as error:
                if type(error) in needs:
                    raise
                needs |= {type(error)}
            else:
                self._needs = needs
                return run

    def _vouched_run(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], leaves: Leaves
    ) -> tuple[Run, Environment | None]:
        """And what must stay as it is for the run to be repeated, if that is known."""
        environment = Environment.of(self.function, leaves.others)
        manner = Manner(keeps_layouts=not self._has_schedule)
        if environment is None or not environment.large:
            return self._run(args, kwargs, leaves, manner), environment
        if self._traces_globals:
            with suppress(
                Exception
            ):  # the function may need their values, and an error of its own will recur
                return self._run(
                    args, kwargs, leaves, manner._replace(traced_globals=environment.large)
                ), environment
        run = self._run(args, kwargs, leaves, manner)
        self._traces_globals = False
        return run, None

    def _is_worth_compiling(self, key: Hashable, leaves: Leaves) -> bool:
        """Python's loops are unrolled, so a function that loops over a size does other steps for each."""
        if len(self._structures[_kinds(leaves)]) < _FREELY_COMPILED:
            return True
        if not self._calls:
            warnings.warn(
                f"tilery.jit: {self.function!r} does other operations for each size or number that it is "
                f"given, so new ones now run in NumPy for their first {_CALLS_IN_NUMPY} calls",
                stacklevel=3,
            )
        if len(self._calls) >= _MOST_COUNTED:
            self._calls.clear()
        self._calls[key] += 1
        return self._calls[key] > _CALLS_IN_NUMPY

    def _traced(
        self, key: Hashable, args: Sequence[Any], kwargs: Mapping[str, Any], leaves: Leaves
    ) -> _Replay:
        self._replays.pop(key, None)
        run, environment = self._vouched_run(args, kwargs, leaves)
        if self._has_schedule:
            replay = _Replay(run, self._under_schedule(run), math.inf, lambda: None)
        else:
            programs = self._programs(run.structure)
            self._structures[_kinds(leaves)].add(id(programs))
            program, calls_left = programs.program_for(run.tape)
            when_due = partial(programs.count_calls, run.tape.sizes, calls_left)
            replay = _Replay(run, program.bound(run.tape), calls_left, when_due)
        if environment is not None and environment.is_unchanged() and run.outcome.is_repeatable:
            if len(self._replays) >= _MOST_REPLAYS:
                self._replays.clear()
            replay.environment = environment
            self._replays[key] = replay
        return replay

    def _under_schedule(self, run: Run) -> Call:
        """A schedule is written for the program that `trace` gives, which has everything compiled in."""
        contents = tuple(hashlib.sha256(each.tobytes()).digest() for each in run.tape.captured)
        key = run.structure, Version.of(run.tape), contents
        call = self._scheduled.get(key)
        if call is None:
            if len(self._scheduled) >= _MOST_STRUCTURES:
                self._scheduled.clear()
            call = self._scheduled[key] = compiled(_frozen(run).module, self.options)
        return lambda arrays: call(*arrays)


def _frozen(run: Run) -> Lowering:
    return Lowering(run.structure, Version.of(run.tape), run.tape, run.tape.captured)


def _kinds(leaves: Leaves) -> Hashable:
    return tuple([(each.dtype, each.ndim) for each in leaves.arrays])
