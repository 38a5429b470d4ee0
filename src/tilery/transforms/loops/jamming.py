"""Whether the iterations of a loop may share its inner loops, and which ops then run side by side.

Jamming lets a later iteration's early inner steps overtake an earlier iteration's late ones. That is safe for
an array if the iterations touch separate parts of it, or if the inner steps do.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from tilery import ir
from tilery.affine import Expr, Linear, simplify
from tilery.analysis.aliasing.dependences import Reordering, Touch, touches
from tilery.analysis.aliasing.views import VIEWS, base_of, is_allocated_inside
from tilery.analysis.linear_forms.indices import IndexForms
from tilery.dialects import bounds, memref, scf, tensor, vector
from tilery.dialects.slices import Slice
from tilery.ir import Index, Operation, Value, captured_values
from tilery.transforms.loops.promises import commit

_VIEWS_WITHIN = (memref.SubView, memref.Cast, memref.CollapseShape, memref.ExpandShape, memref.Transpose)


class Jam(NamedTuple):
    ops: list[Operation]  # of the body; the others need values from the previous iteration, and run last
    loops: set[scf.For]  # those that the iterations share
    # For each version of a tensor that the nest updates in place, the iter arg that it starts as.
    versions: dict[Value, Value]


class _Access(NamedTuple):
    """`box` has an offset and a size for each dimension of the array, or is empty if they are unknown."""

    op: Operation
    box: Sequence[tuple[Index, Index]]


def plan_jam(loop: scf.For) -> Jam:
    """Refuses, or else states what it assumes about memory."""
    planner = _Planner(loop)
    versions: dict[Value, Value] = {}
    for argument in loop.iter_args:
        updates = _Updates(loop, argument)
        if ir.is_tensor(argument.type) and updates.are_in_place and planner.keeps_order(updates.accesses):
            versions.update(dict.fromkeys(updates.versions, argument))
    carried, jammed = {argument for argument in loop.iter_args if argument not in versions}, []
    for op in loop.body.block.without_terminator():
        inputs = (*op.operands, *captured_values(op))
        if carried.isdisjoint(inputs):
            jammed.append(op)
        elif isinstance(op, scf.For) or not ir.is_effect_free(op) or any(v in versions for v in inputs):
            raise op.refusal(f"this '{op.name}' depends on the previous iteration of the loop to unroll")
        else:
            carried.update(op.results)
    for inner in (op for op in jammed if isinstance(op, scf.For) and op not in planner.shared):
        raise inner.refusal("the bounds of this loop may differ between the iterations to jam")
    commit(planner.checked_memory())
    return Jam(jammed, planner.shared, versions)


class _Planner:
    def __init__(self, loop: scf.For) -> None:
        self.loop, self.forms = loop, IndexForms()
        self.shared: set[scf.For] = set()
        for inner in loop.walk(scf.For)[1:]:
            if inner.parent_op in (loop, *self.shared) and all(map(self._is_fixed, inner.operands[:3])):
                self.shared.add(inner)

    def _is_fixed(self, bound: Value) -> bool:
        """Whether it is the same in all the iterations to jam, at any one step of the shared loops."""
        if bound.constant is not None or not bound.is_defined_inside(self.loop):
            return True
        if bound.op is None:
            return any(bound is inner.induction_var for inner in self.shared)
        is_computed = ir.is_effect_free(bound.op) and not bound.op.regions
        return (is_computed and all(map(self._is_fixed, bound.op.operands))) or (
            bound.type is ir.INDEX and self.forms.is_fixed_in(self.forms.of(bound), self.loop)
        )

    def keeps_order(self, accesses: Sequence[_Access]) -> bool:
        """Whether those of the accesses to one array that may meet still run in their former order."""
        if self._are_apart(accesses, self.loop):
            return True
        nests = {tuple(outer for outer in each.op.ancestors() if outer in self.shared) for each in accesses}
        if (
            len(nests) != 1
            or not (nest := nests.pop())
            or any(op in self.shared for op in nest[0].body.block)
        ):
            return False
        return all(isinstance(inner, scf.For) and self._are_apart(accesses, inner) for inner in nest)

    def _are_apart(self, accesses: Sequence[_Access], loop: scf.For) -> bool:
        """Whether, in some dimension, each step of the loop has a stretch of the array to itself."""
        if not loop.is_plain:
            return False
        dimensions = zip(*(each.box for each in accesses))
        return loop.static_trip_counts == [1] or any(self._have_own_stretch(d, loop) for d in dimensions)

    def _have_own_stretch(self, spans: Sequence[tuple[Index, Index]], loop: scf.For) -> bool:
        variable, step = self.forms.of(loop.induction_var), self.forms.of(loop.step)
        offsets = [Linear.of(self.forms.of(offset)) for offset, _ in spans]
        scale = offsets[0].terms.get(variable, 0)
        rest = offsets[0].minus(Linear.of(variable).times(scale)).expr()
        if scale < 1 or not self.forms.is_fixed_in(rest, self.loop):
            return False
        if any(offset.terms != offsets[0].terms for offset in offsets):
            return False
        first = min(offset.constant for offset in offsets)
        return all(
            self._is_at_most(size, simplify(step * scale - (offset.constant - first)))
            for offset, (_, size) in zip(offsets, spans)
        )

    def _is_at_most(self, size: Index, limit: Expr) -> bool:
        is_below_a_number = limit.is_constant and bounds.prove_le(size, limit.value)
        return is_below_a_number or limit in self.forms.options(self.forms.of(size))

    def checked_memory(self) -> Reordering:
        by_array: dict[Value | None, list[Touch]] = {}
        for touch in touches(self.loop.body.block.without_terminator()):
            if touch.memory is None:
                by_array.setdefault(None, []).append(touch)
            elif not is_allocated_inside(touch.memory, self.loop):
                by_array.setdefault(base_of(touch.memory, self.loop), []).append(touch)
        reordering, variable = Reordering(), self.loop.induction_var
        for array, touched in by_array.items():
            if array is None or array.is_defined_inside(self.loop):
                reordering.check(touched, touched)
            elif not self.keeps_order([_memory_access(touch, array) for touch in touched]):
                reordering.check(touched, touched, [(variable, variable)])
            elif any(touch.writes for touch in touched):
                reordering.told_apart.append(touched[0]._replace(memory=array))
        for first, second in combinations(by_array.values(), 2):
            reordering.check(first, second)
        return reordering


def _box_of(op: Operation) -> list[tuple[Index, Index]]:
    if isinstance(op, Slice) and op.has_unit_strides:
        return list(zip(op.mixed_offsets, op.mixed_sizes))
    if isinstance(op, vector.Transfer) and not op.vector_type.scalable:
        return list(zip(op.indices, op.window))
    if isinstance(op, memref.Load | memref.Store | tensor.Extract | tensor.Insert):
        return [(index, 1) for index in op.indices]
    return []


def _memory_access(touch: Touch, array: Value) -> _Access:
    """The op stays within the first view that is taken of the array, unless a later one reinterprets it."""
    first, memory = touch.op, touch.memory
    while memory is not array:
        assert memory is not None and memory.op is not None
        first = memory.op
        if isinstance(first, VIEWS) and not isinstance(first, _VIEWS_WITHIN):
            return _Access(touch.op, [])
        memory = first.operands[0]
    return _Access(touch.op, _box_of(first))


class _Updates:
    """Follows a tensor that a loop carries. In place, each op takes a part of the latest version."""

    def __init__(self, loop: scf.For, argument: Value) -> None:
        self.versions: set[Value] = set()
        self.accesses: list[_Access] = []
        self.are_in_place = self._follow(loop, argument)

    def _follow(self, loop: scf.For, argument: Value) -> bool:
        latest: Value | None = argument
        self.versions.add(argument)
        for op in loop.body.block.without_terminator():
            used = [value for value in (*op.operands, *captured_values(op)) if value in self.versions]
            if not used or isinstance(op, tensor.Dim):
                continue
            if used != [latest] or (latest := self._after(op, used[0])) is None:
                return False
            self.versions.add(latest)
        yielded = [(i, value) for i, value in enumerate(loop.yielded) if value in self.versions]
        return yielded == [(loop.iter_args.index(argument), latest)]

    def _after(self, op: Operation, version: Value) -> Value | None:
        """The latest version once the op has run, or None if it uses the tensor in another way."""
        if isinstance(op, scf.For) and version in op.inits:
            position = op.inits.index(version)
            return op.results[position] if self._follow(op, op.iter_args[position]) else None
        inner = (op.masked_op if isinstance(op, vector.Mask) else None) or op
        self.accesses.append(_Access(op, _box_of(inner)))
        if isinstance(inner, tensor.ExtractSlice | tensor.Extract | vector.TransferRead):
            return version
        is_update = isinstance(inner, tensor.InsertSlice | tensor.Insert | vector.TransferWrite)
        return op.result if is_update and inner.operands[1] is version else None
