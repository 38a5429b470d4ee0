"""What the cost model needs to know of a structured op."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from tilery.affine import AffineMap
from tilery.analysis.bounds.loop_sizes import extent_factor, longest_extent
from tilery.analysis.contractions import is_contraction, reuses_several_inputs
from tilery.analysis.conversions import converted_value, needed_for
from tilery.analysis.linear_forms.subscripts import direct_steps
from tilery.analysis.loop_roles import loops_in_memory_order, revisiting_loops
from tilery.analysis.reductions.accumulations import accumulations_of
from tilery.autoschedule.op_costs import body_cost, conversion_cost, cost_of
from tilery.dialects import arith, linalg, scf, tensor
from tilery.dialects.slices import Slice
from tilery.ir import DYNAMIC, FloatType, Operation, Value
from tilery.target.dot_products import Narrow
from tilery.target.processor import Target
from tilery.transforms.structured.schedule_attributes import ASSUMED, SIZES
from tilery.transforms.vector.vectorize.dot_products import widenings_of

# A dynamic size is taken to be large enough for threads and cache blocks to matter.
UNKNOWN_SIZE = 1024
_UNKNOWN_ITERATIONS = 2**20  # of an op with dynamic sizes, at least
_FEWEST_PIXELS = 36  # a smaller factor is more likely a number of heads
_LEAST_IMAGE_ITERATIONS = 2**14  # smaller images are worth taking several at a time
_PLAIN_BODY = 2  # ops: a multiplication and an addition
_NARROWEST_LANE_BITS = 32  # narrower elements are mostly widened before they are computed with


class Conversion(NamedTuple):
    """What a contraction computes from each element of an input, before it meets the other inputs."""

    cost: float  # in vector additions
    item_bytes: int  # of its result


@dataclass(frozen=True)
class AccessPattern:
    """How the op goes through one operand."""

    position: int
    loops: frozenset[int]
    order: tuple[int, ...]  # those loops, from the slowest in memory to the fastest
    contiguous: int | None  # the loop along which the elements are neighbours
    item_bytes: int
    row_length: int  # the elements from one row to the next in memory: more than a row has, in a slice
    is_constant: bool  # so it can be packed at compile time, for free
    is_window: bool  # several loops move along one dimension, so packing would repeat elements
    strides: tuple[int, ...] = ()  # in elements, for each loop in `order`; empty unless all are known
    conversion: Conversion | None = None

    @property
    def row_bytes(self) -> int:
        return self.row_length * self.item_bytes


class Workload:
    """A structured op's loops, operands and arithmetic, on one target."""

    def __init__(self, op: linalg.StructuredOp, target: Target, *, strict: bool) -> None:
        self.op, self.target = op, target
        self.is_static = [size != DYNAMIC for size in op.static_loop_sizes]
        self.sizes = _estimated_sizes(op)
        self.reduced = revisiting_loops(op, 0)
        self.parallel = [loop for loop in range(op.num_loops) if loop not in self.reduced]
        patterns = [
            _access_pattern(i, value, map, self.sizes)
            for i, (value, map) in enumerate(zip(op.operands, op.indexing_maps))
            if linalg.is_array(value) and (op.reads(i) or i >= len(op.inputs))
        ]
        self.body_cost = body_cost(op, target.op_costs)  # in vector additions
        self.step_cost = self.body_cost  # without the conversions
        self.factors: tuple[Narrow, ...] = ()  # of a product that widens both
        self.is_contraction = bool(self.reduced) and is_contraction(op)
        if self.is_contraction and len(op.body.block.without_terminator()) > _PLAIN_BODY:
            patterns = [self._with_conversion(pattern) for pattern in patterns]
            casts = widenings_of(op) or ()
            self.factors = tuple(Narrow(cast.source.type, isinstance(cast, arith.ExtUI)) for cast in casts)
        self.operands = tuple(patterns)
        self.inputs = patterns[: -len(op.inits)]
        self.outputs = patterns[-len(op.inits) :]
        self.is_matmul_like = bool(self.reduced) and reuses_several_inputs(op, self.sizes)
        self.order_obstacle = _order_obstacle(op, strict) if self.reduced else "it reduces nothing"
        self.may_reorder = self.order_obstacle is None
        self.vector_width = max(target.vector_bytes * 8 // _lane_bits(op), 1)  # in elements

    def _with_conversion(self, operand: AccessPattern) -> AccessPattern:
        op, costs = self.op, self.target.op_costs
        if operand.position >= len(op.inputs) or operand.loops.isdisjoint(self.reduced):
            return operand
        value = converted_value(op, operand.position)
        needed = needed_for(op, [value])
        ops = [nested for nested in op.body.block if not needed.isdisjoint(nested.results)]
        if not ops:
            return operand
        self.step_cost = max(self.step_cost - cost_of(ops, costs), 1)
        return replace(
            operand, conversion=Conversion(conversion_cost(ops, costs), max(value.type.bits // 8, 1))
        )

    @property
    def features(self) -> Hashable:
        """All that was read from the op, so workloads with equal features get equal plans."""
        loops = tuple(self.is_static), tuple(self.sizes), tuple(self.reduced)
        operands = tuple(self.inputs), tuple(self.outputs)
        arithmetic = self.body_cost, self.step_cost, self.factors, self.vector_width
        return self.target, self.may_reorder, arithmetic, loops, operands

    def volume(self, loops: Iterable[int]) -> int:
        return math.prod(self.sizes[loop] for loop in loops)

    def footprint(self, operand: AccessPattern) -> int:
        """In bytes."""
        return self.volume(operand.loops) * operand.item_bytes

    def reuse(self, operand: AccessPattern) -> int:
        """How many results read each of the operand's elements."""
        return self.volume(loop for loop in self.parallel if loop not in operand.loops)

    @property
    def row_and_column_loops(self) -> list[int]:
        """The parallel loops that some input doesn't move along."""
        return [loop for loop in self.parallel if not all(loop in each.loops for each in self.inputs)]

    @property
    def largest_input(self) -> AccessPattern | None:
        return max(self.inputs, key=lambda operand: self.volume(operand.loops), default=None)

    @property
    def longest_reduced_loop(self) -> int:
        return max(self.reduced, key=self.sizes.__getitem__)

    @property
    def cycles(self) -> float:
        """A rough time for one thread: that of the arithmetic or of the memory traffic."""
        additions = self.volume(range(len(self.sizes))) * self.body_cost
        return max(
            additions / (self.target.core.vector_pipes * self.vector_width),
            sum(map(self.footprint, self.operands)) / self.target.memory.bytes_per_cycle,
        )

    @property
    def is_worth_threads(self) -> bool:
        return self.cycles >= self.target.least_parallel_cycles


def is_on_one_thread(op: Operation) -> bool:
    """Whether a loop around the op has taken the threads already."""
    return any(isinstance(outer, scf.Forall | scf.Parallel) for outer in op.ancestors())


def _order_obstacle(op: linalg.StructuredOp, strict: bool) -> str | None:
    """Why the terms of the op's reduction must keep their order, if they must."""
    if strict and any(isinstance(arg.type, FloatType) for arg in op.init_args):
        return "strict mode keeps the order of a floating-point reduction"
    if accumulations_of(op) is None:
        return "the reduction isn't known to be associative"
    return None


def _lane_bits(op: linalg.StructuredOp) -> int:
    """The widest of the elements that the body is given, and of the floats that it computes."""
    block = op.body.block
    results = (result for nested in block for result in nested.results)
    floats = (result for result in results if isinstance(result.type, FloatType))
    return max([_NARROWEST_LANE_BITS, *(value.type.bits for value in (*block.args, *floats))])


def _access_pattern(position: int, value: Value, map: AffineMap, sizes: list[int]) -> AccessPattern:
    order = tuple(loops_in_memory_order(map))
    contiguous = _contiguous_loop(value, map, sizes)
    is_window = not map.is_projected_permutation(allow_zeros=True)
    whole = value
    while isinstance(whole.op, Slice):
        whole = whole.op.whole
    return AccessPattern(
        position=position,
        loops=frozenset(order),
        order=order,
        contiguous=contiguous,
        item_bytes=max(value.type.bits // 8, 1),
        row_length=_row_length(value) or (1 if contiguous is None else sizes[contiguous]),
        is_constant=whole.constant is not None and not is_window,
        is_window=is_window,
        strides=() if is_window else _strides(whole, map),
    )


def _strides(whole: Value, map: AffineMap) -> tuple[int, ...]:
    shape = whole.type.shape
    if len(shape) != len(map.results) or DYNAMIC in shape[1:]:
        return ()
    return tuple(math.prod(shape[axis + 1 :]) for axis, expr in enumerate(map.results) if expr.is_dim)


def _contiguous_loop(value: Value, map: AffineMap, sizes: list[int]) -> int | None:
    """The longest of those that step by one along the last dimension that has several elements."""
    for expr, extent in zip(reversed(map.results), reversed(value.type.shape)):
        if extent != 1:
            loops = [loop for loop, step in direct_steps(expr).items() if step == 1]
            return max(loops, key=sizes.__getitem__, default=None)
    return None


def _row_length(value: Value) -> int | None:
    """Of what the value is a slice of; None if it is none, or keeps whole rows."""
    length = None
    while isinstance(value.op, Slice) and value.op.whole.type.rank:
        whole, kept = value.op.whole, value.op.mixed_sizes[-1]
        if not tensor.has_size(whole, whole.type.rank - 1, kept):
            length = UNKNOWN_SIZE if whole.type.shape[-1] == DYNAMIC else whole.type.shape[-1]
        value = whole
    return length


def _extent_for_one_image(op: linalg.StructuredOp) -> int | None:
    """If the one dynamic loop runs over images or their pixels. What suits one image suits any batch."""
    static = op.static_loop_sizes
    if static.count(DYNAMIC) != 1 or len(static) < 2 or static[0] != DYNAMIC or 0 in op.reduction_dims:
        return None
    is_of_images = any(value.type.rank > 3 and axis == 0 for value, axis in op.loop_extents()[0])
    if is_of_images and math.prod(static[1:]) >= _LEAST_IMAGE_ITERATIONS:
        return 1
    rows = extent_factor(op, 0)
    return rows if rows >= _FEWEST_PIXELS else None


def _estimated_sizes(op: linalg.StructuredOp) -> list[int]:
    static, attribute = op.static_loop_sizes, op.attrs.get(ASSUMED)
    assumed = SIZES.decode(attribute) if SIZES.accepts(attribute) else ()
    if len(assumed) != len(static):
        left = _UNKNOWN_ITERATIONS / max(math.prod(size for size in static if size != DYNAMIC), 1)
        even_share = round(left ** (1 / max(static.count(DYNAMIC), 1)))
        assumed = (_extent_for_one_image(op) or max(even_share, UNKNOWN_SIZE),) * len(static)
    sizes = []
    for loop, (size, guess) in enumerate(zip(static, assumed)):
        if size == DYNAMIC:
            longest = longest_extent(op, loop)
            size = guess if longest is None else min(guess, longest)
        sizes.append(max(size, 1))
    return sizes
