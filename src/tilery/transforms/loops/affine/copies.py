"""Lets a nest of affine loops work on compact copies of the boxes that it touches."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tilery.affine import AffineMap, Expr, const, dim, simplify
from tilery.analysis.aliasing.dependences import Touch, touches
from tilery.analysis.aliasing.iterations import Iterations
from tilery.analysis.aliasing.views import is_one_to_one
from tilery.dialects import affine, arith, bounds, func, memref, scf, tensor
from tilery.dialects.affine.composition import Inputs
from tilery.dialects.affine.validity import Scope
from tilery.ir import DYNAMIC, Attribute, FloatType, IndexType, IntegerType, MemRefType, Refusal, Value
from tilery.ir.attributes import storage_bytes
from tilery.rewrite import Rewriter
from tilery.transforms.loops.affine import nests
from tilery.transforms.loops.promises import rely_on

Access = affine.Load | affine.Store

_LONGEST_SIDE = 2**24  # of a box; bounds beyond it are those of the index type, not of the loops


class Box(NamedTuple):
    """Holds every element of the memref that the accesses touch in one run of the loop."""

    memory: Value
    accesses: list[Access]
    inputs: Inputs  # of the corner, all from outside the loop
    corner: list[Expr]
    shape: tuple[int, ...]
    assumptions: Iterations

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * storage_bytes(self.memory.type.element)

    @property
    def is_written(self) -> bool:
        return any(isinstance(access, affine.Store) for access in self.accesses)


def boxes_of(loop: affine.For, space: Attribute | None, report: Callable[[Refusal], None]) -> list[Box]:
    """One for each memref in that memory space that can be copied."""
    accesses: dict[Value, list[Access]] = {}
    for op in loop.walk():
        if isinstance(op, Access) and not op.memref.is_defined_inside(loop):
            accesses.setdefault(op.memref, []).append(op)
    found, boxes = touches([loop]), []
    for memory, own in accesses.items():
        if memref.memory_space_of(memory.type) is space:
            try:
                boxes.append(_box(loop, memory, own, found))
            except Refusal as refusal:
                report(refusal)
    return boxes


def _box(loop: affine.For, memory: Value, accesses: list[Access], found: Sequence[Touch]) -> Box:
    if not isinstance(memory.type.element, IntegerType | IndexType | FloatType) or not is_one_to_one(memory):
        raise accesses[0].refusal("its memref doesn't hold distinct numbers")
    # The copies touch the whole box, so these touches name no element.
    is_written = any(isinstance(access, affine.Store) for access in accesses)
    whole, own = Touch(loop, memory, is_written), set(accesses)
    check = Iterations()
    check.check([loop], [whole], [touch for touch in found if touch.op not in own])
    if is_written and any(
        isinstance(op, affine.Parallel | scf.Parallel | scf.Forall) for op in loop.ancestors()
    ):
        raise loop.refusal("copying a box back could overwrite what another thread writes")
    inputs, scope = Inputs(), Scope.of(loop)
    sides = [_side(loop, accesses, axis, inputs, scope) for axis in range(memory.type.rank)]
    if not memory.type.is_static and not isinstance(memory.block.parent_op, func.Func):
        raise loop.refusal("the sizes of a memref may change within the function")
    return Box(memory, accesses, inputs, [start for start, _ in sides], tuple(n for _, n in sides), check)


def _side(
    loop: affine.For, accesses: Sequence[Access], axis: int, inputs: Inputs, scope: Scope
) -> tuple[Expr, int]:
    """Where the box starts along an axis, and its length."""

    def at_the_start(map: AffineMap, position: int, operands: Sequence[Value]) -> Expr:
        used = set(map.used_inputs(map.results[position]))
        leaves = [first(value) if i in used else const(0) for i, value in enumerate(operands)]
        return map.results[position].replace(leaves[: map.num_dims], leaves[map.num_dims :])

    def first(value: Value) -> Expr:
        """In the first iteration. Any other expression would do, as the box is measured from it."""
        owner = value.owner
        if not value.is_defined_inside(loop):
            return inputs.leaf(value, is_symbol=scope.is_symbol(value))
        if isinstance(owner, affine.For) and value is owner.induction_var:
            return at_the_start(owner.lower_bound_map, 0, owner.lower_bound_operands)
        return at_the_start(owner.map, 0, owner.operands) if isinstance(owner, affine.Apply) else const(0)

    facts, size = bounds.Facts(), accesses[0].memref.type.shape[axis]
    start = simplify(at_the_start(accesses[0].map, axis, accesses[0].indices))
    (origin,) = facts.results(*inputs.applied([start]))
    offsets = [facts.results(access.map, access.indices)[axis].minus(origin) for access in accesses]
    low, high = min(map(facts.least, offsets)), max(map(facts.greatest, offsets))
    if start.is_affine and 0 <= high - low < (_LONGEST_SIDE if size == DYNAMIC else size - 1):
        return simplify(start + low), high - low + 1
    if size == DYNAMIC:
        raise accesses[0].refusal(f"no constant bounds the part of dimension {axis} that the loop touches")
    return const(0), size


def work_on_a_copy(rewriter: Rewriter, loop: affine.For, box: Box, space: Attribute | None) -> None:
    rely_on(box.assumptions)
    before, after = rewriter.before(loop), rewriter.after(loop)
    corner = affine.apply_map(before, *box.inputs.applied(box.corner))
    buffer = before.value(memref.Alloc(result=MemRefType(box.shape, box.memory.type.element, None, space)))
    _copy(before, box, arith.as_values(before, corner), buffer, is_inwards=True)
    if box.is_written:
        _copy(after, box, arith.as_values(after, corner), buffer, is_inwards=False)
    after.insert(memref.Dealloc(buffer))
    for access in box.accesses:
        inputs = Inputs()
        subscripts = inputs.results(access.map, access.indices)
        starts = inputs.results(*box.inputs.applied(box.corner))
        access.map, access.indices = nests.Range(inputs, [], []).applied(
            [subscript - start for subscript, start in zip(subscripts, starts)]
        )
        access.memref = buffer
        rewriter.modified(access)


def _copy(rewriter: Rewriter, box: Box, corner: Sequence[Value], buffer: Value, *, is_inwards: bool) -> None:
    """Of the part of the box that lies within the memref."""
    sizes = tensor.sizes(rewriter.after_value(box.memory), box.memory)
    point: list[Value] = []
    for start, side, size in zip(corner, box.shape, sizes):
        inputs = Inputs()
        low, end = inputs.leaf(start, is_symbol=False), inputs.leaf(size, is_symbol=True)
        span = nests.Range(inputs, [], [])
        loop = nests.build_loop(rewriter, span.applied([low, const(0)]), span.applied([low + side, end]))
        point.append(loop.induction_var)
        rewriter = rewriter.before(loop.body.block.terminator)
    rank = len(point)
    relative = AffineMap(2 * rank, 0, [dim(axis) - dim(rank + axis) for axis in range(rank)])
    places = [(box.memory, AffineMap.identity(rank), point), (buffer, relative, [*point, *corner])]
    source, target = places if is_inwards else reversed(places)
    rewriter.insert(affine.Store(rewriter.value(affine.Load(*source)), *target))
