"""The record of one run of a function: calls of the builder, apart from the sizes and numbers in them.

The function sees real sizes and numbers, so any Python works on them. Runs that differ only in those have
equal steps, and can share a program.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tilery.arrays.dtypes import Array
from tilery.frontends import tensors as t
from tilery.frontends.numpy.errors import BadValue, Place, Untraceable, here, users_place
from tilery.ir import Error

Shape = tuple[int, ...]

_LARGEST_COPIED = 1 << 16  # bytes; a larger array from outside is made read-only for the run instead
_MOST_STEPS = 50_000


class Value(NamedTuple):
    """An array that never changes."""

    number: int
    shape: Shape
    dtype: t.DType


class Sizes(tuple[int, ...]):
    """A step's parameter whose integers, if they are 2 or more, may turn symbolic."""


class Holes(tuple[int | None, ...]):
    """What a step keeps of `Sizes`. None stands for the next of the tape's sizes."""


class Step(NamedTuple):
    """`function(*operands, *parameters)` on the builder's tensors, or one of the three sources below."""

    function: Callable[..., Any] | str
    operands: tuple[int, ...]
    parameters: tuple[Hashable, ...]


ARGUMENT, CAPTURED, NUMBER = "argument", "captured", "number"

active: ContextVar[Tape | None] = ContextVar("the tape of the function that is being traced", default=None)


class Tape:
    def __init__(self, *, may_lock: bool) -> None:
        self._may_lock = may_lock
        self.error_state = np.geterr()
        self.steps: list[Step] = []
        self.places: list[Place] = []
        self.firsts: list[int] = []  # the number of each step's first result
        self.sizes: list[int] = []
        self.numbers: list[np.generic] = []
        self.captured: list[Array] = []
        self.written: list[Array] = []  # the arguments that have been assigned to
        self.faults: dict[str, Error] = {}  # what to raise for each message of a failed check
        self.refusal: Untraceable | None = None  # kept, since NumPy or the function may swallow it
        self.shapes: list[Shape] = []  # of every value
        self._locked: list[Array] = []
        self._known: dict[Hashable, list[Value]] = {}  # what is done twice is recorded once

    def refuse(self, message: str, kind: type[Untraceable] = Untraceable) -> Untraceable:
        self.refusal = kind(message, here())
        return self.refusal

    def _add(self, step: Step, specs: Sequence[tuple[Shape, t.DType]]) -> list[Value]:
        if len(self.steps) == _MOST_STEPS:
            raise self.refuse(
                f"the function does more than {_MOST_STEPS:,} operations on arrays, since its loops are "
                "traced in full; work on whole arrays, or apply tilery.jit to the body of the loop"
            )
        self.steps.append(step)
        self.places.append(users_place())
        first = len(self.shapes)
        self.firsts.append(first)
        self.shapes += [shape for shape, _ in specs]
        return [Value(number, *spec) for number, spec in enumerate(specs, first)]

    def _holes(self, sizes: Sequence[int]) -> Holes:
        self.sizes += [size for size in sizes if size > 1]
        return Holes([None if size > 1 else size for size in sizes])

    def record(
        self, function: Callable[..., Any], operands: Sequence[Value], *parameters: Any
    ) -> list[Value]:
        """The function must be the same object in every run, and the parameters hashable."""
        numbers = tuple([each.number for each in operands])
        results = self._known.get(key := (function, numbers, parameters))
        if results is None:
            specs = _result_specs(function, tuple([each[1:] for each in operands]), parameters)
            kept = tuple([self._holes(each) if type(each) is Sizes else each for each in parameters])
            results = self._known[key] = self._add(Step(function, numbers, kept), specs)
        return results

    def require(self, condition: Value, kind: type[Error], message: str) -> None:
        """The call raises that error unless every element is true."""
        text = "{}:{}: {}".format(*users_place(), message)
        self.faults[text] = kind(message, here())
        self.record(t.require, [condition], text)

    def supported(self, dtype: t.DType) -> t.DType:
        native = dtype if dtype.isnative else dtype.newbyteorder("=")
        if not (native.kind in "biu" or t.is_float(native)):
            raise self.refuse(f"tilery.jit computes with booleans, integers and floats, but not with {dtype}")
        return native

    def number(self, number: np.generic) -> Value:
        dtype = self.supported(number.dtype)
        key = dtype, number.tobytes(), users_place()  # equal numbers of other lines may be so by chance
        if key not in self._known:
            self.numbers.append(number)
            self._known[key] = self._add(Step(NUMBER, (), (dtype,)), [((), dtype)])
        return self._known[key][0]

    def argument(self, array: Array, order: Shape, source: str = ARGUMENT) -> Value:
        """The program takes `array.transpose(order)`."""
        dtype = self.supported(array.dtype)
        shape = self._holes([array.shape[axis] for axis in order])
        return self._add(Step(source, (), (shape, dtype, order)), [(array.shape, dtype)])[0]

    def capture(self, array: Array) -> Value:
        """An ordinary array, as it is now. The program will read it only after the function has returned."""
        if any(np.may_share_memory(array, each) for each in self.written):
            raise self.refuse("this array shares memory with an argument that was assigned to; pass a copy")
        if array.nbytes <= _LARGEST_COPIED or not (self._may_lock and self._lock(array)):
            array = array.copy("K")
        order = memory_order(array)
        self.captured.append(array.transpose(order))
        return self.argument(array, order, CAPTURED)

    def _lock(self, array: Array) -> bool:
        owners = [array]
        while isinstance(owners[-1].base, np.ndarray):
            owners.append(owners[-1].base)
        if not (owners[-1].flags.owndata and (owners[-1].flags.writeable or self._has_locked(owners[-1]))):
            return False  # NumPy would not let it be made writable again
        for each in reversed(owners):
            if each.flags.writeable:
                each.flags.writeable = False
                self._locked.append(each)
        return True

    def _has_locked(self, array: Array) -> bool:
        return any(each is array for each in self._locked)

    def unlock(self) -> bool:
        """Returns whether any array was locked."""
        locked, self._locked = self._locked, []
        for each in locked:
            each.flags.writeable = True
        return bool(locked)


def memory_order(array: Array) -> Shape:
    """The order of the axes in which it needs no copy, if there is one."""
    if not array.flags.c_contiguous:
        order = tuple(sorted(range(array.ndim), key=lambda axis: -array.strides[axis]))
        if array.transpose(order).flags.c_contiguous:
            return order
    return tuple(range(array.ndim))


def as_list(results: t.Tensor | Sequence[t.Tensor] | None) -> list[t.Tensor]:
    return [results] if isinstance(results, t.Tensor) else list(results or ())


@lru_cache(maxsize=8192)
def _result_specs(
    function: Callable[..., Any], operands: tuple[t.Spec, ...], parameters: tuple[Any, ...]
) -> list[tuple[Any, t.DType]]:
    try:
        with t.Function() as scratch:
            results = function(*(scratch.argument(*spec) for spec in operands), *parameters)
    except Error as error:
        raise BadValue(error.message, here()) from None
    return [t.spec_of(each) for each in as_list(results)]
