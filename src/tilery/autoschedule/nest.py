"""What the cost model needs to know of a structured op."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property

from tilery.affine import AffineMap, Linear
from tilery.analysis.reductions import accumulations_of, revisiting_loops
from tilery.dialects import arith, bounds, linalg, scf, tensor
from tilery.dialects.slices import Slice
from tilery.ir import BF16, DYNAMIC, F16, FloatType, Operation, Value
from tilery.target.processor import Target
from tilery.transforms.structured.marks import ASSUMED, SIZES

UNKNOWN_SIZE = 1024
_UNKNOWN_VOLUME = 2**20

# In the time of one vector addition.
_COSTS = {"arith.divf": 8, "math.sqrt": 10, "math.rsqrt": 18, "arith.maximumf": 3, "arith.minimumf": 3}
_COSTS |= {"arith.maxnumf": 3, "arith.minnumf": 3, "math.fma": 1, "math.absf": 1, "math.powf": 115}
_MATH_COST, _DIVISION_COST, _GATHER_COST, _ROUNDING_COST = 20, 60, 30, 6


@dataclass(frozen=True)
class Stream:
    """How the op goes through one operand."""

    position: int
    loops: frozenset[int]
    order: tuple[int, ...]  # those loops, from the slowest in memory to the fastest
    contiguous: int | None  # the loop along which the elements are neighbours
    item_bytes: int
    row_length: int  # the elements from one row to the next in memory: more than a row has, in a slice
    is_constant: bool  # so it can be packed at compile time, for free
    is_window: bool  # several loops move along one dimension, so packing would repeat elements


def is_on_one_thread(op: Operation) -> bool:
    """Whether a loop around the op has taken the threads already."""
    return any(isinstance(outer, scf.Forall | scf.Parallel) for outer in op.ancestors())


def _stream(position: int, value: Value, map: AffineMap, sizes: list[int]) -> Stream:
    order = tuple(dict.fromkeys(loop for expr in map.results for loop in expr.used_dims()))
    contiguous = None
    for expr, extent in zip(reversed(map.results), reversed(value.type.shape)):
        if extent != 1:
            unit = [atom.value for atom, step in Linear.of(expr).terms.items() if atom.is_dim and step == 1]
            contiguous = max(unit, key=sizes.__getitem__, default=None)
            break
    row_length = _row_length(value) or (1 if contiguous is None else sizes[contiguous])
    item_bytes = max(value.type.bits // 8, 1)
    while isinstance(value.op, Slice):
        value = value.op.whole
    is_window = not map.is_projected_permutation(allow_zeros=True)
    is_constant = value.constant is not None and not is_window
    loops = frozenset(order)
    return Stream(position, loops, order, contiguous, item_bytes, row_length, is_constant, is_window)


def _row_length(value: Value) -> int | None:
    """Of what the value is a slice of; None if it is none, or keeps whole rows."""
    length = None
    while isinstance(value.op, Slice) and value.op.whole.type.rank:
        whole, kept = value.op.whole, value.op.mixed_sizes[-1]
        if not tensor.has_size(whole, whole.type.rank - 1, kept):
            length = UNKNOWN_SIZE if whole.type.shape[-1] == DYNAMIC else whole.type.shape[-1]
        value = whole
    return length


def _cost(op: Operation) -> float:
    if isinstance(op, arith.MulF) and all(
        isinstance(user, arith.AddF | arith.SubF) for user in op.result.users
    ):
        cost = 0.0  # fused into the addition
    elif isinstance(op, arith.ExtF | arith.ExtSI | arith.ExtUI) and op.source.op is None:
        cost = 0.25  # once for each load, which several results may share
    elif isinstance(op, arith.Division | tensor.Extract):
        cost = _DIVISION_COST if isinstance(op, arith.Division) else _GATHER_COST
    else:
        cost = _COSTS.get(op.name, _MATH_COST if op.dialect == "math" else 1)
    return cost + _ROUNDING_COST * any(result.type in (F16, BF16) for result in op.results)


class Nest:
    def __init__(self, op: linalg.StructuredOp, target: Target, *, strict: bool) -> None:
        self.op, self.target = op, target
        self.is_static = [size != DYNAMIC for size in op.static_loop_sizes]
        self.sizes = _estimated_sizes(op)
        self.reduced = revisiting_loops(op, 0)
        self.parallel = [loop for loop in range(op.num_loops) if loop not in self.reduced]
        streams = [
            _stream(i, value, map, self.sizes)
            for i, (value, map) in enumerate(zip(op.operands, op.indexing_maps))
            if linalg.is_array(value) and (op.reads(i) or i >= len(op.inputs))
        ]
        self.inputs, self.outputs = streams[: -len(op.inits)], streams[-len(op.inits) :]
        body = op.body.block.without_terminator()
        is_float = any(isinstance(arg.type, FloatType) for arg in op.init_args)
        accumulations = accumulations_of(op) if self.reduced and not (strict and is_float) else None
        self.may_reorder = accumulations is not None
        self.work = max(sum(_cost(nested) for nested in body), 0.5)
        values = [*op.body.block.args, *(result for nested in body for result in nested.results)]
        widest = max(
            (v.type.bits for v in values if isinstance(v.type, FloatType) or v.op is None), default=32
        )
        self.width = max(target.vector_bytes * 8 // max(widest, 32), 1)

    @property
    def features(self) -> Hashable:
        """All that was read from the op, so nests with equal features get equal plans."""
        loops = tuple(self.is_static), tuple(self.sizes), tuple(self.reduced)
        return (
            self.target,
            self.may_reorder,
            self.work,
            self.width,
            loops,
            tuple(self.inputs),
            tuple(self.outputs),
        )

    def volume(self, loops: Iterable[int]) -> int:
        return math.prod(self.sizes[loop] for loop in loops)

    def reuse(self, stream: Stream) -> int:
        """How many results read each of the stream's elements."""
        return self.volume(loop for loop in self.parallel if loop not in stream.loops)

    @property
    def own_loops(self) -> list[int]:
        """The parallel loops that some input doesn't move along: a contraction's rows and columns."""
        return [loop for loop in self.parallel if not all(loop in stream.loops for stream in self.inputs)]

    @property
    def largest_input(self) -> Stream | None:
        return max(self.inputs, key=lambda stream: self.volume(stream.loops), default=None)

    @cached_property
    def is_contraction(self) -> bool:
        """Whether several inputs of a reduction are each read again and again."""
        return bool(self.reduced) and sum(self.reuse(stream) > 1 for stream in self.inputs) > 1

    @cached_property
    def cycles(self) -> float:
        """A rough time for one thread."""
        moved = sum(self.volume(stream.loops) * stream.item_bytes for stream in (*self.inputs, *self.outputs))
        return max(self.volume(range(len(self.sizes))) * self.work / (2 * self.width), moved / 24)


def _estimated_sizes(op: linalg.StructuredOp) -> list[int]:
    """Unless told otherwise, assumes that dynamic sizes are large enough for threads and blocks to matter."""
    static, attribute = op.static_loop_sizes, op.attrs.get(ASSUMED)
    assumed = SIZES.decode(attribute) if SIZES.accepts(attribute) else ()
    if len(assumed) != len(static):
        left = _UNKNOWN_VOLUME / max(math.prod(size for size in static if size != DYNAMIC), 1)
        assumed = (max(round(left ** (1 / max(static.count(DYNAMIC), 1))), UNKNOWN_SIZE),) * len(static)
    sizes = []
    for size, guess, extents in zip(static, assumed, op.loop_extents()):
        if size == DYNAMIC:
            highs = [bounds.size_bounds(value, d)[1] for value, d in extents]
            size = min([guess, *(high for high in highs if high is not None)])
        sizes.append(max(size, 1))
    return sizes
