"""Runs regions op by op. The rules for the ops of dialect `d` are in the module `d` beside this one.

A number is a NumPy scalar, a vector or tensor is an array that no rule writes to (see `Machine.take`), and a
memref is a `memory.MemRef`. The dtypes are those of `dtype_of`, and narrow integers are sign-extended.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tilery import ir
from tilery.arrays.dtypes import Array, dtype_of, float_info
from tilery.arrays.memory import PHYSICAL_MEMORY
from tilery.ir import Block, Error, Index, Operation, Region, Trait, Type, Value
from tilery.support import extensions

Rule = Callable[[Any, "Machine"], Any]
T = TypeVar("T")
OpT = TypeVar("OpT", bound=Operation)
RuleT = TypeVar("RuleT", bound=Rule)

_ELEMENTS_PER_STEP = 512
_NOISE_OFFSETS = 4096
_MOST_ELEMENTS = 2**60  # NumPy counts an array's bytes in 63 bits, even if another size is 0
_HIGHEST_RANK = 32  # that NumPy broadcasts
_RULES: dict[str, Rule] = {}


class Unsupported(Error):
    """The program holds something that can't run."""


class OutOfSteps(Error):
    """The step budget ran out."""


class AssertionFailed(Error):
    """A check that the program itself makes has failed."""


class Fault(Exception):
    """Raised with a message that follows the op's name. The machine makes it a located Error."""


class Invalid(NamedTuple):
    """An error value of the shape dialect. Returning it to Python raises `error`."""

    error: Error


class Jump(NamedTuple):
    """What a branch evaluates to."""

    block: Block
    args: list[Any]


@dataclass(frozen=True)
class Options:
    """A result that is the same for `undefined` 0, 1 and 2 doesn't depend on what MLIR leaves open."""

    undefined: int = 0  # 0: zeros or the wrapped result; odd: large numbers; even: negative ones
    rounding_noise: int = 0  # if not 0, seeds an error of about one ulp in each rounded float
    exact_casts: bool = False  # whether `arith.truncf` is spared that error
    pairwise_sums: bool = False  # whether a structured op's sum is accurate, rather than in order
    max_steps: float = math.inf  # for one call; an op is a step, and so are a few hundred elements


def evaluates(*kinds: type[Operation] | str) -> Callable[[RuleT], RuleT]:
    """Registers `rule(op, machine)`, which gives a list of the op's results, or its lone result, or None."""

    def register(rule: RuleT) -> RuleT:
        extensions.note_rule(*kinds)
        _RULES.update((kind if isinstance(kind, str) else kind.name, rule) for kind in kinds)
        return rule

    return register


class Step(NamedTuple):
    op: Operation
    rule: Rule
    dying: list[Value]  # the block's values that no later op uses


class State:
    """What lasts from one call of a program to the next."""

    def __init__(self) -> None:
        self.plans: dict[Block, list[Step]] = {}
        self.last_users: dict[Value, Operation] = {}
        self.memo: dict[Operation, Any] = {}  # see `Machine.once`


class Machine:
    def __init__(self, state: State, options: Options) -> None:
        self.state, self.options = state, options
        self.values: dict[Value, Any] = {}
        self.stack: list[Any] = []  # the allocations of `memref.alloca` that are alive
        self.points: dict[Operation, list[Any]] = {}  # where each running structured op is in its loops
        self.steps_left = options.max_steps
        self.random = np.random.default_rng([options.undefined, options.rounding_noise])
        self._noise = np.empty(0, np.float32)  # drawn once and read at random offsets, which is quicker

    def __getitem__(self, value: Value) -> Any:
        return self.values[value]

    def all(self, values: Iterable[Value]) -> list[Any]:
        return [self.values[value] for value in values]

    def ints(self, indices: Iterable[Index]) -> list[int]:
        return [int(self.values[index]) if isinstance(index, Value) else index for index in indices]

    def once(self, op: OpT, compute: Callable[[OpT], T]) -> T:
        """What `compute` gave when the program first ran the op."""
        memo = self.state.memo
        if op not in memo:
            memo[op] = compute(op)
        return memo[op]  # type: ignore[no-any-return]

    def move(self, op: Operation, value: Value) -> Any:
        """An operand that the rule reads just once. If nothing needs it afterwards, the machine lets go."""
        is_last = self.state.last_users.get(value) is op and value.users[op] == 1
        if is_last and not (op.regions and any(user is not op and op.contains(user) for user in value.users)):
            return self.values.pop(value)
        return self.values[value]

    def take(self, op: Operation, value: Value) -> Array:
        """A tensor operand to write to: a copy, unless no other value and no view refers to the array."""
        array, unshared = self.move(op, value), object()
        is_own = isinstance(array, np.ndarray) and array.flags.owndata and array.flags.writeable
        if is_own and sys.getrefcount(array) == sys.getrefcount(unshared):
            return array  # type: ignore[no-any-return]
        return self.filled(array, value.type.element, array.shape)

    def filled(self, content: Any, element: Type, shape: Sequence[int]) -> Array:
        """A new array that holds `content`, broadcast."""
        self.spend(_checked_count(element, shape))
        array = np.empty(shape, dtype_of(element))
        array[...] = content
        return array

    def repeated(self, content: Any, element: Type, shape: Sequence[int]) -> Array:
        """A view of `content`, broadcast. One that could never be stored is a failed allocation."""
        _checked_count(element, shape)
        return np.broadcast_to(np.asarray(content, dtype_of(element)), shape)

    def undefined(self, element: Type) -> Any:
        """A scalar on which a correct program's results don't depend."""
        dtype, pattern = dtype_of(element), self.options.undefined
        if not pattern or element is ir.I1:
            return dtype.type(pattern % 2)
        fraction = self.random.uniform(0.5, 1)
        if isinstance(element, ir.FloatType):
            return dtype.type(fraction * float(float_info(dtype).max) if pattern % 2 else -math.inf)
        magnitude = int(fraction * 2 ** min(element.bits - 1, 63))
        return dtype.type(magnitude if pattern % 2 or dtype.kind == "u" else -magnitude - 1)

    def undefined_where(self, condition: Any, value: Any, element: Type) -> Any:
        if not self.options.undefined or not np.any(condition):
            return value
        return np.where(condition, np.asarray(self.undefined(element), dtype_of(element)), value)[()]

    def rounded(self, value: Any, magnitude: Any = None) -> Any:
        """A float result, with the noise that the options ask for: relative to itself or to `magnitude`."""
        if not self.options.rounding_noise:
            return value
        if len(self._noise) < value.size + _NOISE_OFFSETS:
            self._noise = self.random.uniform(-2, 2, value.size + _NOISE_OFFSETS).astype(np.float32)
        noise = self._noise[self.random.integers(_NOISE_OFFSETS) :][: value.size].reshape(value.shape)
        error = noise * np.float32(float_info(value.dtype).eps) * (value if magnitude is None else magnitude)
        return np.where(np.isfinite(error), value + error, value).astype(value.dtype, copy=False)[()]

    def spend(self, elements: int) -> None:
        """Charges the budget for work on this many elements."""
        self.steps_left -= elements // _ELEMENTS_PER_STEP
        if self.steps_left < 0:
            raise OutOfSteps(f"the program did not end within {self.options.max_steps} steps")

    def run(self, region: Region, args: list[Any]) -> list[Any]:
        """What the region yields. It empties `args`, so that tensors in it can be updated in place."""
        outcome = self._run_block(region.block, args)
        while isinstance(outcome, Jump):
            outcome = self._run_block(*outcome)
        return outcome  # type: ignore[no-any-return]

    def run_without(self, block: Block, args: list[Any], skipped: Collection[Operation]) -> None:
        """Runs a block but for some of its ops, and keeps all its values."""
        self.values.update(zip(block.args, args))
        self._execute([Step(op, rule, []) for op, rule, _ in self._plan(block) if op not in skipped])

    def _run_block(self, block: Block, args: list[Any]) -> Any:
        self.values.update(zip(block.args, args))
        args.clear()
        return self._execute(self._plan(block))

    def _execute(self, plan: list[Step]) -> Any:
        if not plan:
            return []
        values = self.values
        self.steps_left -= len(plan)
        op, outcome = plan[0].op, None
        try:
            self.spend(0)
            for op, rule, dying in plan:
                outcome = None
                outcome = rule(op, self)
                if op.results and isinstance(outcome, list):
                    values.update(zip(op.results, outcome))
                elif op.results:
                    values[op.results[0]] = outcome
                for value in dying:
                    values.pop(value, None)
        except Fault as fault:
            raise op.error(str(fault)) from None
        except MemoryError:
            raise op.error("can't allocate the memory that it needs") from None
        except Error as error:
            error.location = error.location or op.loc
            raise
        return outcome

    def _plan(self, block: Block) -> list[Step]:
        if block in self.state.plans:
            return self.state.plans[block]
        steps = {op: Step(op, _rule_for(op), []) for op in block}
        positions = {op: position for position, op in enumerate(steps)}
        for value in (*block.args, *(result for op in block for result in op.results)):
            _check_type(value)
            users = [block.ancestor_of(user) for user in value.users] or [value.op or block.first]
            if all(users):  # else another block needs it
                last = max(filter(None, users), key=positions.__getitem__)
                steps[last].dying.append(value)
                self.state.last_users[value] = last
        plan = self.state.plans[block] = list(steps.values())
        return plan


def _checked_count(element: Type, shape: Sequence[int]) -> int:
    check_sizes(shape)
    if math.prod(shape) * dtype_of(element).itemsize > PHYSICAL_MEMORY:
        raise MemoryError
    return math.prod(shape)


def check_sizes(sizes: Sequence[int]) -> None:
    if min(sizes, default=0) < 0:
        raise Fault(f"has a negative size in {list(sizes)}")
    if math.prod(size or 1 for size in sizes) >= _MOST_ELEMENTS:
        raise MemoryError


def check_shape(actual: Sequence[int], expected: Sequence[int], what: str) -> None:
    """Faults unless the sizes are those expected, which may be dynamic."""
    if not ir.compatible_shapes(actual, expected):
        wanted = ", ".join("?" if size == ir.DYNAMIC else str(size) for size in expected)
        raise Fault(f"expected {what} of shape [{wanted}], but got {list(actual)}")


def check_indices(indices: Sequence[Any], shape: Sequence[int]) -> tuple[Any, ...]:
    """The indices (numbers, or arrays of them) as a subscript, once they are known to be in bounds."""
    for axis, (index, size) in enumerate(zip(indices, shape)):
        extremes = [index]
        if isinstance(index, np.ndarray):
            extremes = [index.min(), index.max()] if index.size else []
        for extreme in extremes:
            if not 0 <= extreme < size:
                raise Fault(f"has the index {extreme}, out of bounds for dimension {axis} of size {size}")
    return tuple(indices)


@cache
def _load_rules(dialect: str) -> None:
    name = f"{__package__}.{dialect}"
    if dialect in ir.registry.DIALECTS and find_spec(name):
        import_module(name)


def _yield_operands(op: Operation, m: Machine) -> list[Any]:
    return m.all(op.operands)


def _rule_for(op: Operation) -> Rule:
    if reason := op.nonsense():
        raise Unsupported(f"'{op.name}' can't run: {reason}", op.loc)
    _load_rules(op.dialect)
    if op.name in _RULES:
        return _RULES[op.name]
    if op.traits & Trait.TERMINATOR:
        return _yield_operands
    raise Unsupported(f"'{op.name}' is not supported at run time", op.loc)


def _check_type(value: Value) -> None:
    if reason := _why_unsupported(value.type):
        owner = value.owner
        assert owner is not None
        raise Unsupported(f"'{owner.name}' can't run with a {value.type}: {reason}", owner.loc)


@cache
def _why_unsupported(type: Type) -> str | None:
    if ir.is_memref(type) and isinstance(type.element, ir.VectorType):
        type = type.element
    if isinstance(type, ir.VectorType) and type.scalable:
        return "scalable vectors are not supported at run time"
    if type.rank > _HIGHEST_RANK:
        return f"ranks above {_HIGHEST_RANK} are not supported at run time"
    if isinstance(type, ir.FunctionType) or str(type).startswith("!shape."):
        return None
    try:
        dtype_of(type.element)
    except Error as error:
        return error.message
    return None
