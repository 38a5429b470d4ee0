"""Whether one iteration of a linalg op may write to memory that another one touches under another name.

Only views of one buffer count here. `shared_memory` tests the rest at run time.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

from tilery import ir
from tilery.affine import AffineMap, Expr, Linear, dim, dims
from tilery.analysis.aliasing.assumptions import assume_apart
from tilery.analysis.aliasing.memory import effects_on_arguments
from tilery.analysis.aliasing.places import Places
from tilery.analysis.aliasing.views import is_allocated_inside, memory_of, offset_origin, root_of
from tilery.analysis.linear_forms.subscripts import steps_over_zero
from tilery.dialects import func, linalg, memref
from tilery.dialects.bounds.solver import constant, key_of
from tilery.ir import DYNAMIC, Effect, Index, Operation, Value

_VIEWS_OF_THE_WHOLE_BUFFER = (memref.ReinterpretCast, memref.ExtractStridedMetadata)
ComputingOp = linalg.StructuredOp | linalg.Softmax

_Place = dict[Hashable, Sequence[Linear]]
"""The indices of one element in each view that it is reached through, and its address."""


class Access(NamedTuple):
    name: str
    memory: Value
    subscripts: Sequence[Expr | None]  # None may be any index
    writes: bool
    is_in_body: bool = False


def check_no_overlap(op: ComputingOp) -> None:
    """Refuses if running the iterations in another order, or at once, could change what memory holds.

    The updates of one result by itself are left to `reductions`.
    """
    if overlap := find_overlap(op):
        raise op.refusal(f"{overlap}, so the iterations must keep their order")
    assume_apart(op)


def find_overlap(op: ComputingOp) -> str | None:
    """Names two accesses, of which one writes, that are neither provably disjoint nor in step."""
    for first, second in combinations_with_replacement(accesses_of(op), 2):
        if not (first.writes or second.writes) or (first is second and not first.is_in_body):
            continue
        if memory_of(first.memory) != memory_of(second.memory):
            continue
        places = _OnePoint(op)
        if not (places.are_in_step(first, second) or places.are_disjoint(first, second)):
            other = "itself" if first is second else first.name
            return f"{second.name} may overlap {other} at other positions"
    return None


def _identity(value: Value) -> Hashable:
    return memory_of(value) if root_of(value) is value else value


def accesses_of(op: ComputingOp) -> list[Access]:
    if isinstance(op, linalg.Softmax):
        both = (("the input", op.input, False), ("the output", op.output, True))
        return [
            Access(name, v, dims(v.type.rank), writes) for name, v, writes in both if ir.is_memref(v.type)
        ]
    found, count = [], len(op.inputs)
    for i, value in enumerate(op.operands):
        if ir.is_memref(value.type) and (i >= count or op.reads(i)):
            name = f"input #{i}" if i < count else f"output #{i - count}"
            found.append(Access(name, value, op.indexing_maps[i].results, i >= count))
    for nested in op.walk()[1:]:
        effects = effects_on_arguments(nested) if isinstance(nested, func.Call) else nested.effects()
        for effect, memory in effects or ():
            if memory is None or not ir.is_memref(memory.type):
                continue
            if not is_allocated_inside(memory, op):
                found.append(_body_access(op, nested, memory, effect is not Effect.READ))
    return found


def _body_access(op: ComputingOp, nested: Operation, memory: Value, writes: bool) -> Access:
    def subscript(index: Value) -> Expr | None:
        return dim(index.op.dim) if isinstance(index.op, linalg.Index) and index.op.parent_op is op else None

    subscripts: Sequence[Expr | None]
    if isinstance(nested, memref.Load | memref.Store) and not memory.is_defined_inside(op):
        subscripts = [subscript(index) for index in nested.indices]
    else:
        memory = root_of(memory) if memory.is_defined_inside(op) else memory
        subscripts = [None] * len(memory.type.shape)
    return Access(f"the body's {nested.name}", memory, subscripts, writes, is_in_body=True)


class _OnePoint(Places):
    """Follows the element of an access, at a point of the op's loops, down through the views."""

    def __init__(self, op: ComputingOp) -> None:
        super().__init__()
        self._positions: dict[Index, Linear] = {}
        self._unfollowed: dict[Hashable, list[Linear]] = {}
        if isinstance(op, linalg.Softmax):
            self._sizes = self._shape(op.output)
        else:
            self._sizes = [
                self.size(*extents[0]) if size == DYNAMIC else constant(size)
                for size, extents in zip(op.static_loop_sizes, op.loop_extents())
            ]

    def are_in_step(self, first: Access, second: Access) -> bool:
        """Whether at each point both touch one element, which they touch at no other point."""
        written = first if first.writes else second
        if any(
            size != constant(1) and dim(i) not in written.subscripts for i, size in enumerate(self._sizes)
        ):
            return False
        point = self._any_point()
        mine, theirs = self._place(first, point), self._place(second, point)
        return any(indices == theirs.get(view) for view, indices in mine.items())

    def are_disjoint(self, first: Access, second: Access) -> bool:
        mine, theirs = (self._place(access, self._any_point()) for access in (first, second))
        pairs = (pair for view, indices in mine.items() for pair in zip(indices, theirs.get(view, ())))
        return any(self._is_never_zero(a.minus(b)) for a, b in pairs)

    def of(self, index: Index) -> Linear:
        return self._positions.get(index) or super().of(index)

    def _is_never_zero(self, form: Linear) -> bool:
        return steps_over_zero(form) or self.least(form) > 0 or self.greatest(form) < 0

    def _shape(self, value: Value) -> list[Linear]:
        return [self.size(value, d) for d in range(len(value.type.shape))]

    def _any_point(self) -> list[Value]:
        point = [Value(ir.INDEX, None, 0) for _ in self._sizes]
        self._positions.update(zip(point, map(self.any_below, self._sizes)))
        return point

    def _place(self, access: Access, point: Sequence[Value]) -> _Place:
        value, place = access.memory, _Place()
        indices = [
            self.any_below(size) if expr is None else self.results(AffineMap(len(point), 0, [expr]), point)[0]
            for expr, size in zip(access.subscripts, self._shape(value))
        ]
        while value.type.has_rank:
            place[_identity(value)] = indices
            if (address := self._address(value, indices)) is not None:
                place.setdefault((_identity(offset_origin(value)), "address"), [address])
            view = value.op
            if not isinstance(view, memref.ViewLike) or isinstance(view, _VIEWS_OF_THE_WHOLE_BUFFER):
                break
            if not view.operands[0].type.has_rank:
                break
            value, indices = view.operands[0], self._in_source(view, indices)
        return place

    def _address(self, value: Value, indices: Sequence[Linear]) -> Linear | None:
        """In elements from `offset_origin(value)`, if the strides are constants and the offset is known."""
        if isinstance(value.op, memref.ReinterpretCast):
            offset = value.op.mixed_offsets[0]
            _, strides = ir.split_mixed(map(ir.as_static, value.op.mixed_strides))
        elif isinstance(value.type, ir.MemRefType) and (layout := ir.strided_layout(value.type)):
            offset, strides = layout.offset, layout.strides
        else:
            return None
        if DYNAMIC in (offset, *strides):
            return None
        address = self.of(offset)
        for index, stride in zip(indices, strides):
            address = address.plus(index.times(stride))
        return address

    def _in_source(self, view: memref.ViewLike, indices: list[Linear]) -> list[Linear]:
        if isinstance(view, memref.SubView):
            _, _, strides = ([self.of(index) for index in each] for each in view.mixed_lists)
            if any(stride.terms for stride in strides):
                return self._somewhere_in_source(view, indices)
        followed = self.in_source(view, indices)
        return self._somewhere_in_source(view, indices) if followed is None else followed

    def _somewhere_in_source(self, view: memref.ViewLike, indices: list[Linear]) -> list[Linear]:
        """Unknown indices, which are the same for the same element of views that are made alike."""
        source, type = view.operands[0], view.results[0].type
        shape = self._shape(source)
        forms = [*indices, *shape, *map(self.of, view.operands[1:])]
        key = (view.name, type, *view.attrs.items(), *map(key_of, forms))
        if key not in self._unfollowed:
            is_scalar = isinstance(type.element, ir.IntegerType | ir.FloatType)
            if (
                isinstance(view, memref.View)
                and type.is_static
                and is_scalar
                and type.bits in (8, 16, 32, 64)
            ):
                length = constant(math.prod(type.shape) * type.bits // 8)
                self._unfollowed[key] = [self.of(view.byte_shift).plus(self.any_below(length))]
            else:
                self._unfollowed[key] = [self.any_below(size) for size in shape]
        return self._unfollowed[key]
