"""Chooses dynamic sizes for a function's arguments that agree with the ops that use them.

Sizes that must be equal are joined into a class. A class is fixed by a static size, or computed from others
(the input of a convolution, the tiles of a pack), or as large as the loops that index it need, or else free,
down to the least that fixed subscripts and slices need.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

from tilery import ir
from tilery.affine import Expr
from tilery.arrays import subscripts
from tilery.arrays.subscripts import GREATEST_LOOKUP, Subscript
from tilery.dialects.func import Call, Func
from tilery.ir import DYNAMIC, Trait, Value

Node = Hashable  # an int, an index Value, (shaped Value, axis), or (op, loop)

_ATTEMPTS = 12
_LONGEST_STEP = 256
_KEEP_SHAPE = (
    "cast bitcast memory_space_cast copy softmax to_tensor to_buffer clone materialize_in_destination"
)


class Sizes:
    def __init__(self, function: Func, choose: Callable[[int, int], int], sizes: tuple[int, int]) -> None:
        """`choose(least, greatest)` draws a number. Free sizes lie in the range `sizes` if they can."""
        self._draw, self._range = choose, sizes
        self._steps: list[int] = []
        self._multiple = 1  # free sizes are rounded up to this
        self._subscripts: list[Subscript] = []
        self._passed: dict[Value, Value] = {}
        self._indices = subscripts.Indices(self._passed)
        self._parents: dict[Node, Node] = {}
        self._formulas: list[tuple[Node, Callable[[], int]]] = []
        self._least: list[tuple[Node, int]] = []
        functions = [function]
        for reached in functions:
            for op in reached.walk():
                self._relate(op)
                if isinstance(op, Call) and op.function not in functions:
                    functions.append(op.function)
                    if not op.function.is_external:
                        self._passed.update(zip(op.function.body.block.args, op.operands))
        computed = [
            node for node in self._parents if isinstance(node, Value) and subscripts.is_computed(node)
        ]
        self._formulas += [(node, partial(self._computed, node)) for node in computed]
        self._floors = {self._find(node): least for node, least in sorted(self._least, key=lambda x: x[1])}
        self._indexed: dict[Node, list[Subscript]] = {}
        self._used: set[Value] = set()  # the integers that subscripts depend on
        self._counts: set[Value] = set()  # those among them that bound a loop
        for subscript in self._subscripts:
            indexed_class = self._find(_axes(subscript.shaped)[subscript.axis])
            self._indexed.setdefault(indexed_class, []).append(subscript)
            self._used.update(self._indices.inputs_of(subscript.operands))
        self._counts.update(self._indices.inputs_of([b for v in self._used for b in subscripts.bounds_of(v)]))
        self._solve()

    def _start_over(self) -> None:
        self._solved: dict[Node, int] = {}
        self._unmet = dict(self._indexed)
        self._reached = dict(self._floors)
        self._pending: dict[Node, list[Callable[[], int]]] = {}
        for node, formula in self._formulas:
            self._pending.setdefault(self._find(node), []).append(formula)

    def _solve(self) -> None:
        """Draws again until no subscript is outside, or else keeps the best draw.

        A loop may need a whole number of steps, and a static size may be too small for the free ones.
        """
        attempts = []
        for _ in range(_ATTEMPTS):
            for multiple in dict.fromkeys((1, min(math.lcm(*self._steps), _LONGEST_STEP))):
                self._multiple = multiple
                self._start_over()
                misses = sum(map(self._is_outside, self._subscripts))
                if not misses:
                    return
                attempts.append((misses, self._range, self._multiple, self._solved))
            self._range = max(self._range[0] // 2, 1), max(self._range[1] * 2 // 3, 1)
        self._start_over()
        _, self._range, self._multiple, self._solved = min(attempts, key=lambda attempt: attempt[0])

    def shape(self, value: Value) -> list[int]:
        return [self._size(node) for node in _axes(value)]

    def of_index(self, value: Value) -> int | None:
        """The value for an integer that serves as a size, or that subscripts depend on."""
        return self._given(value) if self._is_size(value) or value in self._used else None

    def _is_size(self, node: Node) -> bool:
        return node in self._parents or node in self._floors or node in self._counts

    def _given(self, node: Node) -> int:
        if isinstance(node, Value) and node.op is None and not self._is_size(node):
            if node not in self._solved:
                self._solved[node] = self._draw(0, min(GREATEST_LOOKUP, self._range[1] - 1))
            return self._solved[node]
        return self._size(node)

    def _choose(self) -> int:
        return -(-self._draw(*self._range) // self._multiple) * self._multiple

    def _computed(self, value: Value) -> int:
        numbers = [number for (number,) in self._indices.evaluate([value], self._given)]
        return max(numbers) if numbers else self._choose()

    def _positions(self, subscript: Subscript) -> list[int]:
        points = self._indices.evaluate(subscript.operands, self._given)
        try:
            return [int(position) for point in points for position in subscript.positions(*point)]
        except ZeroDivisionError:
            return []

    def _is_outside(self, subscript: Subscript) -> bool:
        size = self._size(_axes(subscript.shaped)[subscript.axis])
        return not all(0 <= position < size for position in self._positions(subscript))

    def _is_swept(self, subscript: Subscript) -> bool:
        return any(map(subscripts.is_induction_variable, self._indices.inputs_of(subscript.operands)))

    def _needed(self, node: Node) -> int:
        """Just enough for the loops that index the class. Without any, a free size that holds the rest."""
        is_swept = False
        # Loops come last: one over this very size leads back here, and takes what is reached so far.
        for subscript in sorted(self._unmet.pop(node, ()), key=self._is_swept):
            if positions := self._positions(subscript):
                is_swept = self._is_swept(subscript)
                self._reached[node] = max(self._reached.get(node, 0), max(positions) + 1)
        least = self._reached.get(node, 0)
        return least if is_swept else max(self._choose(), least)

    def _size(self, node: Node) -> int:
        node = self._find(node)
        if isinstance(node, int):
            return node
        if node not in self._solved:
            formulas = self._pending.pop(node, ())  # popped first: a formula may lead back here
            size = max((formula() for formula in formulas), default=None)
            size = self._needed(node) if size is None else max(size, 0)
            self._solved.setdefault(node, size)
        return self._solved[node]

    def _find(self, node: Node) -> Node:
        while (parent := self._parents.get(node, node)) != node:
            self._parents[node] = node = self._parents.get(parent, parent)
        return node

    def _join(self, firsts: Sequence[Node], seconds: Sequence[Node]) -> None:
        if len(firsts) != len(seconds):
            return
        for pair in zip(firsts, seconds):
            a, b = sorted((self._find(_static(node)) for node in pair), key=lambda n: isinstance(n, int))
            if not isinstance(a, int):
                self._parents.setdefault(b, b)
                self._parents[a] = b

    def _join_shapes(self, firsts: Sequence[Value], seconds: Sequence[Value]) -> None:
        for first, second in zip(firsts, seconds):
            self._join(_axes(first), _axes(second))

    def _relate(self, op: Any) -> None:
        name = op.name.partition(".")[2]
        self._subscripts += subscripts.subscripts_of(op)
        if op.traits & Trait.ELEMENTWISE or name in _KEEP_SHAPE.split():
            shaped = [value for value in (*op.operands, *op.results) if value.type.rank]
            self._join_shapes(shaped, shaped[1:])
        if hasattr(op, "inits"):
            self._join_shapes(op.inits, op.results)
            self._join_shapes(op.inits, getattr(op, "iter_args", ()))
        if op.dialect in ("scf", "affine"):
            steps = [op.step] if op.name == "affine.for" else getattr(op, "steps", ())
            self._steps += (n for n in map(ir.constant_int, steps) if n and 0 < n <= _LONGEST_STEP)
        if op.dialect == "scf":
            self._least += [(step, 1) for step in getattr(op, "steps", ())]
        if op.dialect == "linalg" and hasattr(op, "iterator_types"):
            self._relate_loops(op)
        elif name in ("pack", "unpack"):
            self._relate_tiles(op)
        elif hasattr(op, "dropped_dims") and name != "reinterpret_cast":
            self._relate_slice(op)
        elif name == "expand_shape":
            self._relate_groups(op, collapsed=op.operands[0], expanded=op.result)
        elif name == "collapse_shape":
            self._relate_groups(op, collapsed=op.result, expanded=op.operands[0])
        elif name == "dim" and op.dialect != "shape":
            axes, axis = _axes(op.operands[0]), ir.constant_int(op.operands[1])
            if axis is not None and 0 <= axis < len(axes):
                self._join([op.result], [axes[axis]])
        elif name in ("empty", "alloc", "alloca", "alloc_tensor", "generate"):
            self._join([axis for axis in _axes(op.result) if not isinstance(axis, int)], op.operands)
        elif op.name == "tensor.pad":
            self._relate_padding(op)
        elif op.name == "tensor.concat":
            for value in op.operands:
                self._join(*([a for i, a in enumerate(_axes(v)) if i != op.dim] for v in (value, op.result)))
        elif op.name == "cf.assert":
            self._relate_assertion(op.operands[0].op)
        elif op.name == "tilery.guard" and op.predicate == "eq":  # all that is left of a lowered op's sizes
            self._join(op.indices[:1], op.indices[1:2])
        elif isinstance(op, Call) and not op.function.is_external:
            self._join_shapes(op.operands, op.function.body.block.args)
            self._join_shapes(op.results, op.function.body.blocks[-1].terminator.operands)

    def _relate_assertion(self, test: Any) -> None:
        if test is not None and test.name == "arith.cmpi" and test.predicate == "eq":
            self._join(*([_without_casts(side)] for side in test.operands))

    def _relate_loops(self, op: Any) -> None:
        def needed(expr: Expr) -> int:
            last = [self._size((op, loop)) - 1 for loop in range(len(op.iterator_types))]
            return int(max(expr.evaluate(last), expr.evaluate([0] * len(last)))) + 1

        for value, map in zip(op.operands, op.indexing_maps):
            for node, expr in zip(_axes(value), map.results):
                if expr.is_dim:
                    self._join([node], [(op, expr.value)])
                else:
                    self._formulas.append((node, partial(needed, expr)))

    def _relate_tiles(self, op: Any) -> None:
        packed, unpacked = _axes(op.packed), _axes(op.unpacked)
        tiles = dict(zip(op.inner_dims_pos, op.mixed_tiles))
        self._join(packed[len(unpacked) :], op.mixed_tiles)
        for outer, axis in zip(packed, op.outer_order):
            if axis in tiles:
                self._relate_product(unpacked[axis], [outer, tiles[axis]])
            else:
                self._join([outer], [unpacked[axis]])

    def _relate_groups(self, op: Any, collapsed: Value, expanded: Value) -> None:
        parts = _axes(expanded)
        self._join([axis for axis in parts if not isinstance(axis, int)], op.operands[1:])
        for whole, group in zip(_axes(collapsed), op.reassociation):
            self._relate_product(whole, [parts[axis] for axis in group])

    def _relate_product(self, whole: Node, parts: Sequence[Node]) -> None:
        """Whichever side is asked for first, the whole is a multiple of the later parts."""
        first, *rest = sorted(map(_static, parts), key=lambda part: isinstance(part, int))
        if not rest:
            self._join([whole], [first])
            return
        self._formulas.append((whole, lambda: math.prod(map(self._size, (first, *rest)))))
        self._formulas.append((first, lambda: self._quotient(whole, math.prod(map(self._size, rest)))))

    def _quotient(self, whole: Node, divisor: int) -> int:
        root = self._find(whole)
        is_open = (
            not isinstance(root, int) and root not in self._solved and len(self._pending.get(root, ())) < 2
        )
        return self._choose() if is_open else -(-self._size(whole) // max(divisor, 1))

    def _relate_padding(self, op: Any) -> None:
        amounts = zip(op.mixed_low, op.mixed_high)
        for source, result, (low, high) in zip(_axes(op.source), _axes(op.result), amounts):
            if _static(low) == _static(high) == 0:
                self._join([source], [result])
            elif isinstance(low, int) and isinstance(high, int):
                self._relate_sum(result, source, low + high)

    def _relate_sum(self, total: Node, part: Node, extra: int) -> None:
        self._formulas.append((total, lambda: self._size(part) + extra))
        self._formulas.append((part, lambda: max(self._size(total) - extra, 1)))

    def _relate_slice(self, op: Any) -> None:
        whole, part = (op.dest, op.source) if "insert" in op.name else (op.operands[0], op.result)
        self._join(_axes(part), [size for i, size in enumerate(op.mixed_sizes) if i not in op.dropped_dims])
        for node, *triple in zip(_axes(whole), op.mixed_offsets, op.mixed_sizes, op.mixed_strides):
            offset, size, stride = (ir.constant_int(index) for index in triple)
            if size is not None:
                self._least.append((node, (offset or 0) + (size - 1) * (stride or 1) + 1))


def _without_casts(value: Value) -> Value:
    while value.op is not None and value.op.name == "arith.index_cast":
        value = value.op.operands[0]
    return value


def _static(node: Node) -> Node:
    return ir.as_static(node) if isinstance(node, Value) else node


def _axes(value: Value) -> list[Node]:
    return [(value, axis) if size == DYNAMIC else size for axis, size in enumerate(value.type.shape)]
