"""One run of a function on traced arrays, and how to finish a call from what it recorded."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from tilery.arrays.dtypes import Array
from tilery.frontends.numpy.array import Traced, is_traced, layout_of, traced
from tilery.frontends.numpy.environment import is_immutable
from tilery.frontends.numpy.errors import NeedsCopies, Untraceable
from tilery.frontends.numpy.lowering import Structure
from tilery.frontends.numpy.namespace import Copies, Table
from tilery.frontends.numpy.operators.masks import Selection, unknown_length
from tilery.frontends.numpy.tape import Tape, active, memory_order
from tilery.frontends.numpy.trees import Leaves, mapped


class _Result:
    """Stands for one of the program's results, or else for an argument, in what the function returned."""

    def __init__(self, position: int, *, is_argument: bool = False, is_array: bool = True) -> None:
        self.position, self.is_argument, self.is_array = position, is_argument, is_array


class Outcome(NamedTuple):
    """What the function returned, without its traced arrays."""

    template: Any
    is_repeatable: bool  # whether all else in it can be handed out again, or copied

    def filled(self, results: Sequence[Any], arrays: Sequence[Array], *, is_again: bool) -> Any:
        def fill(leaf: Any) -> Any:
            if type(leaf) is _Result:
                if leaf.is_argument:
                    return arrays[leaf.position]
                result = results[leaf.position]
                return np.asarray(result) if leaf.is_array else result[()]
            return np.array(leaf) if is_again and isinstance(leaf, np.ndarray) else leaf

        if type(self.template) is _Result:
            return fill(self.template)
        return mapped(fill, self.template, enters_objects=True)


class Manner(NamedTuple):
    """How a function is run."""

    keeps_layouts: bool = False  # whether the program takes a transposed argument as it lies
    replaces_numpy: bool = False
    copies_all: bool = False  # the ordinary arrays that traced operations read, however large
    traced_globals: Sequence[Array] = ()  # which become the program's last arguments


class Run:
    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        leaves: Leaves,
        manner: Manner,
    ) -> None:
        self.tape = tape = Tape(may_lock=not manner.copies_all)
        self.traced_globals = manner.traced_globals
        arrays = [*leaves.arrays, *manner.traced_globals]
        self.orders = [memory_order(x) if manner.keeps_layouts else tuple(range(x.ndim)) for x in arrays]
        token = active.set(tape)
        try:
            self._arguments = list(map(self._argument, arrays, self.orders))
            replaced = dict(zip(map(id, manner.traced_globals), self._arguments[len(leaves.arrays) :]))
            if replaced or manner.replaces_numpy:
                function = Copies(replaced, replaces_numpy=manner.replaces_numpy).of(function)
            self._finish(self._called(function, (args, kwargs), leaves))
        except Exception as error:
            if tape.refusal is not None and tape.refusal is not error:
                raise tape.refusal from None
            if tape.unlock() and isinstance(error, ValueError) and "read-only" in str(error):
                raise NeedsCopies(str(error)) from error
            raise
        finally:
            active.reset(token)
            tape.unlock()

    def _argument(self, array: Array, order: tuple[int, ...]) -> Traced:
        if isinstance(array, np.ma.MaskedArray | np.matrix):
            traced(array)  # which refuses it
        argument = Traced(self.tape.argument(array, order), layout_of(array))
        argument.argument = array
        return argument

    def _called(self, function: Callable[..., Any], given: tuple[Any, Any], leaves: Leaves) -> Any:
        numbers = leaves.numbers
        args, kwargs = mapped(lambda x: self._arguments[numbers[id(x)]] if id(x) in numbers else x, given)
        before = Leaves().describe((args, kwargs))
        returned = function(*args, **kwargs)
        if self.tape.refusal is not None:
            raise self.tape.refusal
        if Leaves().describe((args, kwargs)) != before:
            raise Untraceable(
                "the function adds, removes or replaces items of a list or dict among its arguments, which "
                "tilery.jit can't pass on; assign into the array with [...], or return the new items"
            )
        return returned

    def _finish(self, returned: Any) -> None:
        stand_ins = {id(each): _Result(i, is_argument=True) for i, each in enumerate(self._arguments)}
        results: list[int] = []
        others: list[Any] = []

        def taken(leaf: Any) -> Any:
            if type(leaf) is Selection:
                unknown_length()
            if not is_traced(leaf):
                others.append(leaf)
                return leaf.view(np.ndarray) if type(leaf) is Table else leaf
            if id(leaf) not in stand_ins:
                stand_ins[id(leaf)] = _Result(len(results), is_array=not leaf.is_scalar)
                results.append(leaf.value.number)
            return stand_ins[id(leaf)]

        template = mapped(taken, returned, enters_objects=True)
        self.outcome = Outcome(template, all(is_immutable(x) or isinstance(x, np.ndarray) for x in others))
        self._check_overlaps()
        self.written = [i for i, each in enumerate(self._arguments) if each.first_write]
        updates = tuple((i, self._arguments[i].value.number) for i in self.written)
        self.structure = Structure(tuple(self.tape.steps), tuple(results), updates)

    def _check_overlaps(self) -> None:
        """The program reads what each argument held at first, so one must not see another's changes."""
        if not self.tape.written:
            return
        for pair in combinations(self._arguments, 2):
            first, second = sorted(pair, key=lambda each: not each.first_write)
            is_seen = second.first_write or second.last_use >= first.first_write
            if first.first_write and is_seen and np.shares_memory(first.argument, second.argument):
                raise Untraceable(
                    "the function assigns to an argument and then uses another that shares its memory; "
                    "pass a copy, or pass the whole array and slice it inside"
                )
