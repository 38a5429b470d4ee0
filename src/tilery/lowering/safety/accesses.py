"""Guards that keep each access and each view within its memref. Proofs are left to `hoisting`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce

from tilery.analysis.statements import statement_of
from tilery.arrays.vector_layout import padded_shape
from tilery.dialects import affine, arith, memref, scf, tensor, vector
from tilery.dialects.memref.layouts import collapsed_type, has_identity_layout, ranked
from tilery.dialects.shaped import CHECKED
from tilery.dialects.tilery import Guard
from tilery.dialects.vector.windows import mask_sizes
from tilery.ir import (
    DYNAMIC,
    INDEX,
    UNIT,
    FloatType,
    Index,
    IntegerAttr,
    IntegerType,
    Operation,
    Value,
    VectorType,
    as_static,
    is_memref,
    strided_layout,
    types_of,
)
from tilery.ir.attributes import storage_bytes
from tilery.lowering.guards import Checker, Inserted, clipped_axes
from tilery.rewrite import Rewriter

_STARTS_EARLY = "tilery.starts_early"  # on a guard that stands for a mask: the dimension of the memref
_ADDRESSABLE_ELEMENTS = 2**48
_ACCESSES = (memref.Access, affine.Access, vector.Access, vector.Transfer)
_VIEWS = (
    memref.SubView,
    memref.View,
    memref.Cast,
    memref.ReinterpretCast,
    memref.ExpandShape,
    memref.CollapseShape,
    memref.Reshape,
)


def may_leave_bounds(op: Operation) -> bool:
    if isinstance(op, memref.Allocation):
        return not has_identity_layout(op.result.type)
    is_raw = isinstance(op, (*_ACCESSES, *_VIEWS)) or op.dialect in ("tm_tensor", "iree_linalg_ext")
    is_hint = isinstance(op, memref.Prefetch | affine.Prefetch)
    return is_raw and not is_hint and any(is_memref(value.type) for value in op.operands)


def guard_accesses(root: Operation) -> None:
    inserted = Inserted()
    rewriter = Rewriter([inserted])
    for op in root.walk():
        if may_leave_bounds(op) and _can_run(op):
            _MemrefChecker(rewriter.before(statement_of(op)), op).check()
    rewriter.erase_if_dead(*inserted.ops)


def guards_for(rewriter: Rewriter, op: Operation) -> list[Guard]:
    """Inserts those of one op. A reshape gets some too, though its own code would check it."""
    inserted = Inserted()
    rewriter = rewriter.with_listener(inserted).before(statement_of(op))
    if isinstance(op, memref.Reshape):
        _MemrefChecker(rewriter, op).reshape(op)
    elif _can_run(op):
        _MemrefChecker(rewriter, op).check()
    rewriter.erase_if_dead(*inserted.ops)
    return [each for each in inserted.ops if isinstance(each, Guard)]


def _can_run(op: Operation) -> bool:
    types = types_of((*op.operands, *op.results))
    return not op.nonsense() and not any(isinstance(t, VectorType) and t.scalable for t in types)


class _MemrefChecker(Checker):
    """Settles only what constants show. `hoisting` proves the rest, and allows for wrapping around."""

    def knows_at_least(self, least: Index, actual: Index) -> bool:
        return False

    def knows_within(self, index: Index, size: Index) -> bool:
        index, size = as_static(index), as_static(size)
        return isinstance(index, int) and isinstance(size, int) and 0 <= index < size

    def knows_span_fits(self, start: Index, length: Index, size: Index) -> bool:
        return False

    def check(self) -> None:
        op = self.op
        if isinstance(op, memref.Access):
            self.box(op.memref, op.indices, [])
        elif isinstance(op, affine.Access):
            moved = op.value if isinstance(op, affine.Write) else op.result
            starts = affine.apply_map(self.rewriter, op.map, op.indices)
            self.box(op.memref, starts, _whole(moved, op.memref))
        elif isinstance(op, vector.Load | vector.Store):
            moved = op.value_to_store if isinstance(op, vector.Store) else op.result
            self.box(op.base, op.indices, _whole(moved, op.base))
        elif isinstance(op, vector.PartialLoad | vector.PartialStore):
            self.masked(op)
        elif isinstance(op, vector.Gather | vector.Scatter):
            op.attrs[CHECKED] = UNIT  # the code for it takes the lanes one by one, and checks each
        elif isinstance(op, vector.Transfer):
            self.transfer(op)
        elif isinstance(op, memref.SubView):
            self.slice(op)
        elif isinstance(op, memref.View):
            self.byte_view(op)
        elif isinstance(op, memref.Cast):
            self.cast(op)
        elif isinstance(op, memref.ExpandShape):
            self.expansion(op)
        elif isinstance(op, memref.CollapseShape):
            self.collapse(op)
        elif isinstance(op, memref.ReinterpretCast):  # `lifetimes` checks where it lies
            self.natural(op.mixed_sizes)
        elif isinstance(op, memref.Allocation):
            self.strided_allocation(op)

    def natural(self, sizes: Sequence[Index]) -> None:
        for size in sizes:
            self.at_least(0, size, "a size")

    def box(self, base: Value, indices: Sequence[Index], ranges: Sequence[tuple[Index, Index]]) -> None:
        """`ranges` give, for the last dimensions, the first lane that is touched and how many follow."""
        counts = [count for _, count in ranges]
        padded = [*[(0, 1)] * len(indices), *ranges][len(ranges) :]
        for axis, (index, (first, count)) in enumerate(zip(indices, padded)):
            start = index if first == 0 else affine.add(self.rewriter, index, first)
            self.span(start, count, self.size(base, axis), f"dimension {axis}", counts)

    @contextmanager
    def only_if(self, condition: Value) -> Iterator[None]:
        """Keeps guards that are costly to compute off the usual path."""
        outside = self.rewriter
        self.rewriter = outside.at_start(scf.If.build(outside, condition).then_region.block)
        yield
        self.rewriter = outside

    def sticks_out(self, base: Value, indices: Sequence[Index], window: Sequence[int]) -> Value:
        rewriter, tests = self.rewriter, []
        for axis, (index, length) in enumerate(zip(indices, window)):
            room = affine.sub(rewriter, self.size(base, axis), length)
            tests += [arith.compare(rewriter, "slt", index, 0), arith.compare(rewriter, "sgt", index, room)]
        return reduce(lambda a, b: rewriter.value(arith.OrI(a, b)), tests)

    def masked(self, op: vector.PartialLoad | vector.PartialStore) -> None:
        if not op.indices:
            return
        if mask_sizes(op.mask) is not None:  # packing such a mask's lanes moves none
            self.box(op.base, op.indices, self.true_ranges(op.mask))
            return
        window = [*[1] * len(op.indices), *op.mask.type.shape][op.mask.type.rank :]
        with self.only_if(self.sticks_out(op.base, op.indices, window)):
            ranges = self.true_ranges(op.mask)
            if isinstance(op, vector.ExpandLoad | vector.CompressStore):
                ranges[-1] = (0, self.fullest_row(op.mask))
            self.box(op.base, op.indices, ranges)

    def fullest_row(self, mask: Value) -> Value:
        rewriter, lanes = self.rewriter, mask.type.with_element(INDEX)
        ones = rewriter.value(arith.IndexCastUI(mask, result=lanes))
        if mask.type.rank == 1:
            return rewriter.value(vector.Reduction("add", ones))
        zeros = arith.constant(rewriter, 0, VectorType(lanes.shape[:-1], INDEX))
        counts = rewriter.value(vector.MultiDimReduction("add", ones, zeros, (lanes.rank - 1,)))
        flat = vector.shape_cast(rewriter, counts, VectorType((counts.type.num_elements,), INDEX))
        return rewriter.value(vector.Reduction("maxsi", flat))

    def transfer(self, op: vector.Transfer) -> None:
        clipped = clipped_axes(op)
        if len(clipped) < len(op.indices):
            masks = _masks_of(op)
            if len(masks) <= 1 and all(mask_sizes(mask) is not None for mask in masks):
                self.promised_axes(op, op.active_mask)
            else:
                with self.only_if(self.sticks_out(op.base, op.indices, op.window)):
                    masks += (_lanes_inside(self.rewriter, op, axis) for axis in clipped)
                    self.promised_axes(op, arith.all_of(self.rewriter, masks))
        for axis in clipped:
            self.at_least(0, op.indices[axis], "an index")
            guard = statement_of(op).prev
            assert isinstance(guard, Guard)
            guard.attrs[_STARTS_EARLY] = IntegerAttr(axis)

    def promised_axes(self, op: vector.Transfer, mask: Value | None) -> None:
        """Guards the dimensions in which no lane is skipped, unless the others skip all lanes."""
        rewriter, enabled, clipped = self.rewriter, self.enabled_lanes(op, mask), clipped_axes(op)
        counts = [count for _, count in enabled.values()]
        for axis in clipped:
            index, size, count = op.indices[axis], self.size(op.base, axis), enabled[axis][1]
            if mask is None or mask_sizes(mask) is not None:  # any other mask leaves those lanes out
                starts = arith.compare(rewriter, "slt", index, size)
                arrives = arith.compare(rewriter, "sgt", index, affine.sub(rewriter, 0, count))
                has_lanes = rewriter.value(arith.AndI(starts, arrives))
                counts += [size, rewriter.value(arith.IndexCastUI(has_lanes, result=INDEX))]
        for axis, index in enumerate(op.indices):
            if axis not in clipped:
                first, count = enabled.get(axis, (0, 1))
                start = affine.add(rewriter, index, first)
                self.span(start, count, self.size(op.base, axis), f"dimension {axis}", counts)

    def byte_view(self, op: memref.View) -> None:
        element, size = op.result.type.element, self.size(op.source, 0)
        if not isinstance(element.element, IntegerType | FloatType) and element.element is not INDEX:
            return  # it can't run
        self.natural(op.mixed_sizes)
        container = 1 << (storage_bytes(element.element) - 1).bit_length()
        factors = [*op.mixed_sizes, math.prod(padded_shape(element)) * container]
        length = reduce(partial(self.product, unless_empty=op.mixed_sizes), factors)
        self.at_least(0, op.byte_shift, "its shift")
        message = "is out of bounds: it needs {0} bytes, but its source has {1}"
        self.guard("sle", [op.byte_shift, size], message)
        self.guard(
            "sle", [length, affine.sub(self.rewriter, size, op.byte_shift)], f"{message} after the shift"
        )

    def cast(self, op: memref.Cast) -> None:
        """The code for the op checks it too, but patterns may fold it into its users."""
        source, type = op.source, op.result.type
        if not (source.type.has_rank and type.has_rank):
            return
        self.same_sizes(type.shape, source, "its source")
        known, wanted = strided_layout(ranked(source.type)), strided_layout(ranked(type))
        if known is None or wanted is None or memref.is_at_least_as_static(source.type, type):
            return
        rewriter, sizes = self.rewriter, tensor.sizes(self.rewriter, source)
        _, offset, *fields = rewriter.insert(memref.ExtractStridedMetadata(source)).results
        if wanted.offset != DYNAMIC:
            message = "expected the offset of its source to be {0}, but got {1}"
            self.guard("eq", [wanted.offset, offset, *sizes], message)
        for axis, stride in enumerate(fields[len(sizes) :]):
            expected: Index = wanted.strides[axis]
            if ranked(type).layout is None:
                expected = affine.product(rewriter, sizes[axis + 1 :])
            if expected != DYNAMIC:
                message = f"expected the stride of dimension {axis} of its source to be {{0}}, but got {{1}}"
                self.guard("eq", [expected, stride, affine.sub(rewriter, sizes[axis], 1), *sizes], message)

    def reshape(self, op: memref.Reshape) -> None:
        """To a known rank."""
        rewriter, sizes = self.rewriter, list[Index]()
        for axis, fixed in enumerate(op.result.type.shape):
            size = rewriter.value(memref.Load(op.shape, [arith.constant(rewriter, axis)]))
            sizes.append(size if size.type is INDEX else rewriter.value(arith.IndexCast(size, result=INDEX)))
            if fixed != DYNAMIC:
                self.equal(fixed, sizes[-1], f"the size of dimension {axis}")
        self.natural(sizes)
        count = reduce(partial(self.product, unless_empty=sizes), sizes) if sizes else 1
        self.equal(self.element_count(op.source), count, "the number of elements")

    def element_count(self, value: Value) -> Index:
        rewriter = self.rewriter
        if value.type.has_rank:
            return affine.product(rewriter, tensor.sizes(rewriter, value))

        def times_size(here: Rewriter, at: Sequence[Index], so_far: Sequence[Value]) -> list[Value]:
            size = here.value(memref.Dim(value, arith.as_value(here, at[0])))
            return [here.value(arith.MulI(so_far[0], size))]

        rank = rewriter.value(memref.Rank(value))
        return scf.loop_nest(rewriter, [rank], [arith.constant(rewriter, 1)], times_size)[0]

    def collapse(self, op: memref.CollapseShape) -> None:
        rewriter, source = self.rewriter, op.src
        if collapsed_type(source.type, op.reassociation, proved=True) is not None:
            return
        sizes = tensor.sizes(rewriter, source)
        strides = rewriter.insert(memref.ExtractStridedMetadata(source)).results[2 + len(sizes) :]
        for group in op.reassociation:
            inner: Index = 1  # elements, in the dimensions that have been passed
            expected = strides[group[-1]]
            for axis in reversed(group):
                exempt = [affine.sub(rewriter, n, 1) for n in (sizes[axis], inner)]
                message = f"can't collapse dimension {axis}: expected its stride to be {{0}}, but got {{1}}"
                self.guard("eq", [expected, strides[axis], *exempt, *sizes], message)
                reach = arith.as_value(rewriter, affine.mul(rewriter, strides[axis], sizes[axis]))
                is_unit = arith.compare(rewriter, "eq", sizes[axis], 1)
                expected = rewriter.value(arith.Select(is_unit, expected, reach))
                inner = affine.mul(rewriter, inner, sizes[axis])

    def strided_allocation(self, op: memref.Allocation) -> None:
        """The number of elements that it spans must not wrap around."""
        layout, sizes = strided_layout(ranked(op.result.type)), op.mixed_sizes
        self.natural(sizes)
        for size, stride in zip(sizes, layout.strides if layout else ()):
            if stride > 0:
                most = _ADDRESSABLE_ELEMENTS // stride + 1
                self.guard("sle", [size, most, *sizes], "can't allocate a size of {0} with such strides")


def _whole(moved: Value, base: Value) -> list[tuple[Index, Index]]:
    """The ranges of all lanes of a vector, along the dimensions of the memref."""
    return [] if moved.type is base.type.element else [(0, size) for size in moved.type.shape]


def _masks_of(op: vector.Transfer) -> list[Value]:
    return [mask for mask in (op.mask, op.region_mask) if mask is not None]


def _lanes_inside(rewriter: Rewriter, op: vector.Transfer, axis: int) -> Value:
    """The mask of the lanes that lie within one dimension of the memref."""
    type, index = op.mask_type, op.indices[axis]
    position = sorted(each for each in op.base_dims if each is not None).index(axis)

    def lanes_below(limit: Index) -> Value:
        count = affine.sub(rewriter, limit, index)
        return vector.create_mask(
            rewriter, [count if i == position else n for i, n in enumerate(type.shape)], type
        )

    started = rewriter.value(arith.XOrI(lanes_below(0), arith.constant(rewriter, 1, type)))
    return rewriter.value(arith.AndI(started, lanes_below(tensor.dim(rewriter, op.base, axis))))


def mask_lanes_before_the_start(root: Operation) -> None:
    """Where a transfer may yet start before its memref, that is no fault: it skips those lanes."""
    waiting: list[Guard] = []
    for op in root.walk():
        if isinstance(op, Guard) and _STARTS_EARLY in op.attrs:
            waiting.append(op)
        elif waiting and isinstance(op, vector.Transfer):
            axes = [guard.attrs[_STARTS_EARLY].value for guard in waiting]  # type: ignore[attr-defined]
            while waiting:
                waiting.pop().erase()
            _add_masked_version(Rewriter().before(statement_of(op)), op, axes)


def _add_masked_version(rewriter: Rewriter, op: vector.Transfer, axes: Sequence[int]) -> None:
    statement = statement_of(op)
    starts_inside = arith.all_of(
        rewriter, [arith.compare(rewriter, "sge", op.indices[axis], 0) for axis in axes]
    )
    assert starts_inside is not None

    def masked(here: Rewriter) -> Sequence[Value]:
        mask = arith.all_of(here, [op.mask, *(_lanes_inside(here, op, axis) for axis in axes)])
        copy = here.clone(statement)
        copy.walk(vector.Transfer)[0].mask = mask
        return copy.results

    types = types_of(statement.results)
    results = scf.branch(rewriter, starts_inside, types, lambda here: here.clone(statement).results, masked)
    rewriter.replace(statement, results)
