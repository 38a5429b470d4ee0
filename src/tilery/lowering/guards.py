"""Run-time checks on sizes and slices.

They go into the program as it was written, before any schedule. What a transformation adds later is right by
construction, so tiled loops carry no checks, and a check that can be proved is never emitted.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from tilery.affine import Expr, Kind, Linear, dim
from tilery.analysis.statements import statement_of
from tilery.analysis.winograd import tile_sides
from tilery.dialects import affine, arith, bounds, bufferization, linalg, memref, scf, tensor, vector
from tilery.dialects.slices import Slice, without
from tilery.dialects.tilery import Guard
from tilery.dialects.vector.windows import mask_sizes
from tilery.ir import (
    DYNAMIC,
    I1,
    INDEX,
    Index,
    Operation,
    TensorType,
    Trait,
    Value,
    VectorType,
    as_static,
    is_memref,
    is_tensor,
    split_mixed,
)
from tilery.rewrite import Listener, Rewriter
from tilery.transforms.builders import winograd

_GREATEST_PADDING = 2**62  # two of these and a size can't add up to a small number by wrapping around
_PLAIN_WEIGHT = 2**12  # no size of an array in memory overflows when multiplied by this


class Inserted(Listener):
    """Collects the ops that a rewriter inserts."""

    def __init__(self) -> None:
        self.ops: list[Operation] = []

    def inserted(self, op: Operation) -> None:
        self.ops.append(op)


def insert_guards(root: Operation) -> None:
    inserted = Inserted()
    rewriter = Rewriter([inserted])
    for op in root.walk():
        place = statement_of(op)
        if place.parent is not None:
            Checker(rewriter.before(place), op).check()
    rewriter.erase_if_dead(*inserted.ops)


class Checker:
    """Inserts the guards of one op."""

    def __init__(self, rewriter: Rewriter, op: Operation) -> None:
        self.rewriter, self.op = rewriter, op

    def guard(self, predicate: str, indices: Sequence[Index], message: str) -> None:
        first, second, *sizes = map(as_static, indices)
        if 0 not in sizes:
            # The least index is the mark of a dynamic entry, so it can't be a static one.
            compared = (arith.as_value(self.rewriter, x) if x == DYNAMIC else x for x in (first, second))
            kept = [*compared, *(size for size in sizes if isinstance(size, Value))]
            guard = Guard(predicate, *split_mixed(kept), f"'{self.op.name}' {message}")
            guard.loc = self.op.loc
            self.rewriter.insert(guard)

    def knows_at_least(self, least: Index, actual: Index) -> bool:
        return bounds.prove_le(least, actual)

    def knows_within(self, index: Index, size: Index) -> bool:
        return bounds.prove_le(0, index) and bounds.prove_lt(index, size)

    def knows_span_fits(self, start: Index, length: Index, size: Index) -> bool:
        facts = bounds.Facts()
        room = facts.of(size).minus(facts.of(start)).minus(facts.of(length))
        return facts.least(facts.of(start)) >= 0 and facts.least(room) >= 0

    def equal(self, expected: Index, actual: Index, what: str) -> None:
        if as_static(expected) != as_static(actual) and not bounds.prove_equal(expected, actual):
            self.guard("eq", [expected, actual], f"expected {what} to be {{0}}, but got {{1}}")

    def at_least(self, least: Index, actual: Index, what: str, unless_empty: Sequence[Index] = ()) -> None:
        if not self.knows_at_least(least, actual):
            message = f"expected {what} to be at least {{0}}, but got {{1}}"
            self.guard("sle", [least, actual, *unless_empty], message)

    def within(self, index: Index, size: Index, what: str, unless_empty: Sequence[Index] = ()) -> None:
        if not self.knows_within(index, size):
            message = f"is out of bounds: it reaches index {{0}} in {what}, whose size is {{1}}"
            self.guard("ult", [index, size, *unless_empty], message)

    def span(
        self, start: Index, length: Index, size: Index, what: str, unless_empty: Sequence[Index]
    ) -> None:
        """Once the start is within the size, adding a length can't wrap around into it again."""
        if not self.knows_span_fits(start, length, size):
            self.within(start, size, what, unless_empty)
            if as_static(length) != 1:
                last = affine.apply(self.rewriter, dim(0) + dim(1) - 1, start, length)
                self.within(last, size, what, unless_empty)

    def product(self, a: Index, b: Index, unless_empty: Sequence[Index] = ()) -> Index:
        facts = bounds.Facts()
        largest = [max(-facts.least(facts.of(x)), facts.greatest(facts.of(x))) for x in (a, b)]
        if largest[0] * largest[1] >= 2**63 and min(largest) > 1:
            self.guard(
                "mul", [a, b, *unless_empty], "is out of bounds: {0} times {1} is too large for an index"
            )
        return affine.mul(self.rewriter, a, b)

    def size(self, value: Value, axis: int) -> Index:
        return tensor.dim(self.rewriter, value, axis)

    def same_sizes(self, expected: Sequence[Index], value: Value, name: str, skip: int | None = None) -> None:
        for axis, size in enumerate(expected):
            if axis != skip and size != DYNAMIC:
                self.equal(size, self.size(value, axis), f"the size of dimension {axis} of {name}")

    def check(self) -> None:
        op = self.op
        if isinstance(op, linalg.StructuredOp):
            self.structured(op)
        elif isinstance(op, Slice) and op.dialect == "tensor":
            self.slice(op)
        elif isinstance(op, linalg.Pack | linalg.UnPack):
            self.packing(op)
        elif isinstance(op, linalg.WinogradTransform):
            if isinstance(op, linalg.WinogradOutputTransform):
                self.same_sizes(tile_sides(op), op.input, "its input")
            self.same_sizes(winograd.output_sizes(self.rewriter, op), op.output, "its output")
        elif isinstance(op, vector.Transfer) and isinstance(op.base.type, TensorType):
            self.transfer(op)
        elif isinstance(op, tensor.Cast | tensor.Bitcast) and op.source.type.has_rank:
            self.same_sizes(op.result.type.shape, op.source, "its source")
        elif isinstance(op, tensor.Empty | tensor.Splat | tensor.Generate):
            for size in op.mixed_sizes:
                self.at_least(0, size, "a size")
        elif isinstance(op, tensor.ExpandShape):
            self.expansion(op)
        elif isinstance(op, tensor.Scatter):
            self.scattering(op)
        elif isinstance(op, tensor.Pad):
            self.padding(op)
        elif isinstance(op, tensor.Concat):
            self.concatenation(op)
        elif op.name == "ub.unreachable":  # canonicalization takes a bare one at its word
            self.guard("eq", [0, 1], "was reached")
        elif isinstance(op, arith.Select) and is_memref(op.result.type):
            pass  # it picks one whole memref, whatever the other's sizes
        elif op.traits & Trait.ELEMENTWISE or isinstance(
            op, linalg.Softmax | bufferization.MaterializeInDestination
        ):
            self.alike([value for value in op.operands if value.type.rank])
            self.alike_in_any_rank([v for v in op.operands if is_tensor(v.type) and not v.type.has_rank])

    def alike(self, values: Sequence[Value]) -> None:
        if all(value.type.is_static for value in values):
            return
        for value in values[1:]:
            name = f"operand #{self.op.operands.index(value)}"
            self.same_sizes(tensor.sizes(self.rewriter, values[0]), value, name)

    def alike_in_any_rank(self, values: Sequence[Value]) -> None:
        for value in values[1:]:
            name = f"operand #{self.op.operands.index(value)}"
            rank, own = (self.rewriter.value(tensor.Rank(each)) for each in (values[0], value))
            self.equal(rank, own, f"the rank of {name}")
            loop = scf.For.build(self.rewriter, 0, rank, 1)
            inside = self.rewriter.at_start(loop.body.block)
            size, own = (inside.value(tensor.Dim(each, loop.induction_var)) for each in (values[0], value))
            Checker(inside, self.op).equal(size, own, f"a size of {name}")

    def expansion(self, op: tensor.ExpandShape | memref.ExpandShape) -> None:
        given = op.mixed_output_shape
        declared = op.result.type.shape if op.reassociation else [1] * len(given)
        for axis, (size, fixed) in enumerate(zip(given, declared)):
            self.at_least(0, size, "a size")
            if fixed != DYNAMIC:
                self.equal(fixed, size, f"the output size in dimension {axis}")
        groups = ([given[axis] for axis in group] for group in op.reassociation)
        sizes = [reduce(partial(self.product, unless_empty=group), group) for group in groups]
        self.same_sizes(sizes, op.src, "its source")

    def scattering(self, op: tensor.Scatter) -> None:
        batch, whole = tensor.sizes(self.rewriter, op.indices)[:-1], tensor.sizes(self.rewriter, op.dest)
        part = [1 if axis in op.scatter_dims else size for axis, size in enumerate(whole)]
        is_reduced = op.source.type.rank < len(batch) + len(whole)
        self.same_sizes(
            [*batch, *(without(part, op.scatter_dims) if is_reduced else part)], op.source, "its source"
        )

    def structured(self, op: linalg.StructuredOp) -> None:
        loops = op.loop_sizes(self.rewriter)
        for number, (value, indexing) in enumerate(zip(op.operands, op.indexing_maps)):
            for axis, expr in enumerate(indexing.results):
                place = f"dimension {axis} of operand #{number}"
                if expr.is_dim:
                    self.equal(loops[expr.value], self.size(value, axis), f"the size of {place}")
                else:
                    for end in self.extremes(expr, loops):
                        self.within(end, self.size(value, axis), place, loops)

    def extremes(self, expr: Expr, loops: Sequence[Index]) -> tuple[Index, Index]:
        """Bounds on an index over the whole of the loops: exact unless a loop occurs in it twice."""
        rewriter = self.rewriter
        terms, constant = Linear.of(expr)
        ends: list[Index] = [constant, constant]
        for atom, weight in terms.items():
            inner: Sequence[Index]
            if atom.is_dim:
                inner = (0, affine.sub(rewriter, loops[atom.value], 1))
            elif atom.kind is Kind.MOD:
                low, high = self.extremes(atom.lhs, loops)
                top = atom.rhs.value - 1
                inner = (0, affine.minimum(rewriter, [dim(0), top], high) if bounds.prove_le(0, low) else top)
            else:
                quotient = dim(0) // atom.rhs if atom.kind is Kind.FLOORDIV else dim(0).ceildiv(atom.rhs)
                inner = [affine.apply(rewriter, quotient, end) for end in self.extremes(atom.lhs, loops)]
            if abs(weight) > _PLAIN_WEIGHT:
                self.product(inner[1], weight, loops)
            pairs = zip(ends, inner if weight > 0 else inner[::-1])
            ends = [affine.apply(rewriter, dim(0) + dim(1) * weight, end, term) for end, term in pairs]
        return ends[0], ends[1]

    def slice(self, op: Slice) -> None:
        rewriter, sizes = self.rewriter, op.mixed_sizes
        for axis, (start, size, stride) in enumerate(zip(op.mixed_offsets, sizes, op.mixed_strides)):
            self.at_least(0, size, "a size")
            limit, place = self.size(op.whole, axis), f"dimension {axis}"
            if as_static(stride) == 1:
                self.span(start, size, limit, place, sizes)
                continue
            self.within(start, limit, place, sizes)
            steps = affine.sub(rewriter, size, 1)
            if op.dialect == "tensor" and not (bounds.prove_lt(0, stride) or bounds.prove_lt(stride, 0)):
                # Such a slice would overlap itself, and so could not be updated in place.
                self.guard("ne", [stride, 0, steps, *sizes], f"has a stride of 0 in {place}")
            reach = self.product(steps, stride, sizes)
            self.within(affine.add(rewriter, start, reach), limit, place, sizes)
        if isinstance(op, tensor.InsertsSlice):
            self.same_sizes([sizes[axis] for axis in op.kept_dims], op.source, "its source")

    def packing(self, op: linalg.Pack | linalg.UnPack) -> None:
        rewriter, outer = self.rewriter, tensor.sizes(self.rewriter, op.unpacked)
        for axis, tile in zip(op.inner_dims_pos, op.mixed_tiles):
            self.at_least(1, tile, "a tile's size")
            size, outer[axis] = outer[axis], affine.ceildiv(rewriter, outer[axis], tile)
            if isinstance(op, linalg.Pack) and op.padding_value is None:
                whole = affine.mul(rewriter, outer[axis], tile)
                self.equal(whole, size, f"dimension {axis}, which it has no value to pad with,")
        self.same_sizes(
            [*(outer[axis] for axis in op.outer_order), *op.mixed_tiles], op.packed, "the packed side"
        )

    def transfer(self, op: vector.Transfer) -> None:
        rewriter, enabled = self.rewriter, self.enabled_lanes(op, op.active_mask)
        clipped = clipped_axes(op)
        counts = [count for _, count in enabled.values()] + [self.size(op.base, axis) for axis in clipped]
        for axis, index in enumerate(op.indices):
            first, count = enabled.get(axis, (0, 1))
            start = affine.add(rewriter, index, first)
            if axis in clipped:
                self.at_least(0, start, f"the index in dimension {axis}", counts)
            else:
                self.span(start, count, self.size(op.base, axis), f"dimension {axis}", counts)

    def enabled_lanes(self, op: vector.Transfer, mask: Value | None) -> dict[int | None, tuple[Index, Index]]:
        """By dimension of the base: the first lane that the mask enables, and how many reach to the last."""
        axes = sorted(axis for axis in op.base_dims if axis is not None)
        if mask is None or op.vector_type.scalable:
            return {axis: (0, op.window[axis]) for axis in axes}
        places: Sequence[int | None] = axes or (None,)
        return dict(zip(places, self.true_ranges(mask)))

    def true_ranges(self, mask: Value) -> list[tuple[Index, Index]]:
        rewriter, sizes = self.rewriter, mask_sizes(mask)
        if sizes is None:
            return [self.true_range(mask, axis) for axis in range(mask.type.rank)]
        counts = [
            affine.minimum(rewriter, [dim(0), most], size) for most, size in zip(mask.type.shape, sizes)
        ]
        return [(0, n if bounds.prove_le(0, n) else affine.maximum(rewriter, [dim(0), 0], n)) for n in counts]

    def true_range(self, mask: Value, axis: int) -> tuple[Index, Index]:
        rewriter, size = self.rewriter, mask.type.shape[axis]
        row, others = VectorType((size,), INDEX), tuple(i for i in range(mask.type.rank) if i != axis)
        if others:
            nothing = arith.constant(rewriter, 0, row.with_element(I1))
            mask = rewriter.value(vector.MultiDimReduction("or", mask, nothing, others))
        lanes = rewriter.value(vector.Step(result=row))

        def extreme(kind: str, default: int) -> Value:
            chosen = rewriter.value(arith.Select(mask, lanes, arith.constant(rewriter, default, row)))
            return rewriter.value(vector.Reduction(kind, chosen))

        first, last = extreme("minsi", size), extreme("maxsi", -1)
        return first, affine.maximum(rewriter, [dim(1) - dim(0) + 1, 0], first, last)

    def padding(self, op: tensor.Pad) -> None:
        for axis, (low, high, total) in enumerate(zip(op.mixed_low, op.mixed_high, op.result.type.shape)):
            for amount in (low, high):
                self.at_least(0, amount, "its padding")
                if not bounds.prove_le(amount, _GREATEST_PADDING):
                    self.guard("sle", [amount, _GREATEST_PADDING], "can't allocate a padding of {0}")
            if total != DYNAMIC:
                padded = affine.apply(
                    self.rewriter, dim(0) + dim(1) + dim(2), low, self.size(op.source, axis), high
                )
                self.equal(total, padded, f"the padded size of dimension {axis}")

    def concatenation(self, op: tensor.Concat) -> None:
        rewriter, shape = self.rewriter, op.result.type.shape
        sizes = [n if n != DYNAMIC else self.size(op.operands[0], axis) for axis, n in enumerate(shape)]
        total: Index = 0
        for number, value in enumerate(op.operands):
            self.same_sizes(sizes, value, f"operand #{number}", skip=op.dim)
            total = affine.add(rewriter, total, self.size(value, op.dim))
        if shape[op.dim] != DYNAMIC:
            self.equal(shape[op.dim], total, f"the joined size of dimension {op.dim}")


def clipped_axes(op: vector.Transfer) -> list[int]:
    """The dimensions of the memref in which lanes that lie outside are skipped."""
    return [axis for axis, inside in zip(op.base_dims, op.in_bounds) if axis is not None and not inside]
