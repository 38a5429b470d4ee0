"""Runs the body of a structured op on every lane of a space at once."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from tilery.affine import AffineMap, Linear, dim
from tilery.analysis.aliasing.views import memory_of
from tilery.analysis.linear_forms.subscripts import has_constant_divisors
from tilery.analysis.lookups import PaddedLookup, padded_lookup
from tilery.analysis.reductions.accumulations import dependents
from tilery.dialects import affine, arith, bounds, cf, linalg, math, memref, tensor, vector
from tilery.ir import I1, INDEX, Index, Operation, Trait, Value, constant_int, is_pure, types_of
from tilery.transforms.builders.conditions import implies, require, spans_fit
from tilery.transforms.vector.vectorize import gathers
from tilery.transforms.vector.vectorize.accesses import Access, Axis, axis_of, distinct
from tilery.transforms.vector.vectorize.padded_reads import PaddedReads
from tilery.transforms.vector.vectorize.space import UNIT, Ramp, Space, check_elements

Lookup = tensor.Extract | memref.Load


def _is_plain_load(nested: Operation, op: linalg.StructuredOp, *, in_tiles: bool) -> bool:
    """Whether it loads from a memref that the op doesn't write to."""
    if not isinstance(nested, memref.Load):
        return False
    type, memory = nested.memref.type, memory_of(nested.memref)
    if not in_tiles and (nested.is_checked or type is not type.with_shape(type.shape)):
        return False
    return all(memory_of(init) != memory for init in op.inits)


def _is_plain_lookup(branch: Operation, op: linalg.StructuredOp) -> bool:
    """Whether it is a padded lookup with fixed limits and padding, in a table that the op doesn't write."""
    padded = padded_lookup(branch)
    if padded is None or any(
        value and value.is_defined_inside(op) and not value.constant
        for value in (*padded.limits, padded.padding)
    ):
        return False
    return all(_is_plain_load(load, op, in_tiles=True) for load in branch.walk(memref.Load))


def check_body(op: linalg.StructuredOp, *, in_tiles: bool = False) -> None:
    """Refuses a body that `Body` can't run. More can be done `in_tiles`, which are never empty."""
    arguments = [arg for arg, operand in zip(op.body.block.args, op.operands) if linalg.is_array(operand)]
    check_elements(op, types_of(arguments))
    extracts = [nested for nested in op.body.block if isinstance(nested, Lookup)]
    varying = dependents([*arguments, *(nested.result for nested in (*op.index_ops, *extracts))])
    for nested in op.body.block.without_terminator():
        if in_tiles and _is_plain_lookup(nested, op):
            check_elements(op, [nested.result.type])
            continue
        if nested.regions:
            raise op.refusal(f"the body holds '{nested.name}', and regions have no vector form")
        if is_pure(nested) and nested not in varying:
            continue
        if isinstance(nested, affine.Apply | affine.Min | affine.Max):
            if not all(map(has_constant_divisors, nested.map.results)):
                raise op.refusal(f"the body holds an '{nested.name}' that divides by a variable")
        elif isinstance(nested, tensor.Extract) or _is_plain_load(nested, op, in_tiles=in_tiles):
            check_elements(op, [nested.result.type])
        elif nested.has(Trait.ELEMENTWISE):
            check_elements(op, types_of((*nested.operands, *nested.results)))
        elif not isinstance(nested, cf.Assert):
            raise op.refusal(f"the body holds '{nested.name}', which has no vector form")


class Body:
    """Maps each value of the body to a vector over the space, or to a scalar if all lanes agree."""

    def __init__(self, space: Space) -> None:
        self.space, self.rewriter = space, space.rewriter
        self._values: dict[Value, Value] = {}
        self._splats: dict[Value, Value] = {}
        self._ramps: dict[Value, Ramp | None] = {}  # for just the values that are vectors
        self._loops: dict[
            Value, frozenset[int]
        ] = {}  # for those too: the loops along which the lanes may differ

    def bind_scalar(self, value: Value, scalar: Value) -> None:
        self._values[value] = scalar

    def bind(self, value: Value, lanes: Value, loops: Sequence[int] | None = None) -> None:
        """`loops` are those along which the vector may vary, if that is known."""
        space = self.space
        self._values[value], self._ramps[value] = lanes, None
        self._loops[value] = frozenset(
            d for d in (space.dims if loops is None else loops) if space.lanes[d] != UNIT
        )
        if loops is not None and all(space.lanes[d] == UNIT for d in loops):
            first = vector.extract(self.rewriter, lanes, [0] * len(space.dims))
            if not space.dims:
                self._values[value] = first
                del self._ramps[value]
            elif space.has_points is None:
                self._ramps[value] = Ramp(first, {})

    def read(self, argument: Value, operand: Value, map: AffineMap) -> None:
        """Binds an argument of the body to its operand's elements: by a transfer, or else by a gather."""
        space = self.space
        if not linalg.is_array(operand):
            self.bind_scalar(argument, operand)
        elif access := Access.through(space, operand, map):
            self.bind(argument, access.read(), access.loops)
        else:
            loops = [space.index(d) for d in space.dims]
            indices = [gathers.evaluate(space, expr, loops) for expr in map.results]
            self.bind(argument, gathers.gather(space, operand, indices))

    def lanes(self, value: Value) -> Value:
        if value not in self._splats:
            self._splats[value] = self.space.splat(self._values.get(value, value))
        return self._splats[value]

    def _ramp(self, value: Value) -> Ramp | None:
        return self._ramps[value] if value in self._ramps else Ramp(self._values.get(value, value), {})

    def run_all(self, op: linalg.StructuredOp) -> None:
        """Reads the inputs and the inits whose arguments aren't bound yet, and runs the body."""
        for argument, operand, map in zip(op.body.block.args, op.operands, op.indexing_maps):
            if argument.users and argument not in self._values:
                self.read(argument, operand, map)
        for nested in op.body.block.without_terminator():
            self.run(nested)

    def run(self, op: Operation) -> None:
        is_uniform = not any(operand in self._ramps for operand in op.operands)
        if isinstance(op, linalg.Index):
            self._index(op)
        elif padded := padded_lookup(op):
            self._read_padded(op, padded)
        elif is_uniform and (is_pure(op) or self.space.has_points is None):
            self.rewriter.clone(op, self._values)
        elif isinstance(op, cf.Assert):
            self._assert(op)
        elif isinstance(op, Lookup):
            self._extract(op)
        else:
            for result, lanes in zip(op.results, self._computed(op)):
                self.bind(result, lanes)
                self._loops[result] = frozenset().union(*(self._loops.get(each, ()) for each in op.operands))
            if len(op.results) == 1:
                self._ramps[op.result] = self._derived_ramp(op)

    def _index(self, op: linalg.Index) -> None:
        self._values[op.result] = self.space.index(op.dim)
        if self.space.lanes[op.dim] != UNIT:
            self._loops[op.result] = frozenset([op.dim])
            self._ramps[op.result] = Ramp(
                arith.as_value(self.rewriter, self.space.origin[op.dim]), {op.dim: 1}
            )

    def _computed(self, op: Operation) -> Sequence[Value]:
        rewriter, operands = self.rewriter, [self.lanes(operand) for operand in op.operands]
        if isinstance(op, affine.Apply | affine.Min | affine.Max):
            dims, symbols = operands[: op.map.num_dims], operands[op.map.num_dims :]
            best, *others = (gathers.evaluate(self.space, expr, dims, symbols) for expr in op.map.results)
            for other in others:
                best = vector.combine(
                    rewriter, "minsi" if isinstance(op, affine.Min) else "maxsi", best, other
                )
            return [best]
        divisor = _divisor_position(op)
        if divisor is not None and (mask := self.space.mask()):
            one = arith.constant(rewriter, 1, operands[divisor].type)
            operands[divisor] = rewriter.value(arith.Select(mask, operands[divisor], one))
        types = [self.space.type(result.type) for result in op.results]
        return rewriter.insert(op.create(operands, types, dict(op.attrs), loc=op.loc)).results

    def _derived_ramp(self, op: Operation) -> Ramp | None:
        ramps = [ramp for ramp in map(self._ramp, op.operands) if ramp is not None]
        if len(ramps) < len(op.operands) or not is_pure(op):
            return None
        steps: dict[int, int] = {}
        if any(ramp.steps for ramp in ramps):
            weights = _weights(op, ramps)
            if weights is None:
                return None
            for ramp, weight in zip(ramps, weights):
                for d, step in ramp.steps.items():
                    steps[d] = steps.get(d, 0) + weight * step
        first = self.rewriter.folded(op.clone(dict(zip(op.operands, (ramp.first for ramp in ramps)))))
        return Ramp(first, {d: step for d, step in steps.items() if step})

    def _assert(self, op: cf.Assert) -> None:
        if (ramp := self._ramp(op.arg)) and not ramp.steps and self.space.has_points is None:
            self.rewriter.clone(op, {op.arg: ramp.first})
            return
        true = arith.constant(self.rewriter, 1, I1)
        every = vector.MultiDimReduction("and", self.lanes(op.arg), true, self.space.dims)
        holds = vector.masked(self.rewriter, every, self.space.mask()).result
        self.rewriter.clone(op, {op.arg: holds})

    def _extract(self, op: Lookup) -> None:
        """A scalar read or a transfer where the indices are proved to step by 0 or 1, and else a gather."""
        space, (source, *indices) = self.space, op.operands
        base = self._values.get(source, source)
        ramps = [ramp for ramp in map(self._ramp, indices) if ramp is not None]
        axes = distinct([axis_of(ramp.steps, space.lanes) for ramp in ramps])
        is_checked_load = isinstance(op, memref.Load) and op.is_checked
        if len(ramps) < len(indices) or axes is None or any(axis.stride != 1 for axis in axes):
            lanes = [self.lanes(index) for index in indices]
            padding = self._check_lanes(op, base) if is_checked_load else None
            if isinstance(op, memref.Load) and (across := self._rows_of(indices)) is not None:
                read = gathers.gather_along_rows(space, base, lanes, across, padding)
            else:
                read = gathers.gather(
                    space, base, lanes, padding=padding, checked=isinstance(op, tensor.Extract)
                )
            self.bind(op.result, read)
            return
        start = [ramp.first for ramp in ramps]
        if space.has_points is None and all(axis.loop is None for axis in axes):
            self.bind_scalar(op.result, self._element(op, base, start))
            return
        padding = self._check_lanes(op, base) if is_checked_load else None
        if not is_checked_load:
            self._check_window(op, base, axes, start)
        self.bind(op.result, Access(space, base, axes, start).read(padding=padding))

    @cached_property
    def _padded_reads(self) -> PaddedReads:
        return PaddedReads(self.space)

    def _read_padded(self, op: Operation, padded: PaddedLookup) -> None:
        table, padding = (self._values.get(value, value) for value in (padded.table, padded.padding))
        limits = [limit and self._values.get(limit, limit) for limit in padded.limits]
        ramps = [ramp for ramp in map(self._ramp, padded.indices) if ramp is not None]
        lanes = self._padded_reads.read(table, ramps, limits, padding) if len(ramps) == len(limits) else None
        if lanes is None:
            inside = self.rewriter.value(arith.AndI(self.lanes(op.operands[0]), self.space.lanes_in_use()))
            indices = [self.lanes(index) for index in padded.indices]
            lanes = gathers.gather(self.space, table, indices, mask=inside, padding=padding)
        self.bind(op.result, lanes)

    def _rows_of(self, indices: Sequence[Value]) -> list[int] | None:
        """The loops that choose a row, if the last loop alone chooses the element, and no row is masked."""
        space = self.space
        *outer, columns = (self._loops.get(index, frozenset()) for index in indices)
        across = sorted(frozenset().union(*outer))
        if space.may_be_empty or columns != {space.dims[-1]} or columns & {*across}:
            return None
        return None if any(space.partial[d] for d in across) else across

    def _check_lanes(self, op: Lookup, base: Value) -> Value:
        """One checked load, at the furthest indices, checks all the lanes and reports an index that is wrong.

        It lasts only while it has a use, as padding, so an assertion stands behind it.
        """
        furthest = [self._furthest(index) for index in op.operands[1:]]
        element = self._element(op, base, furthest)
        self._check_window(op, base, [Axis()] * len(furthest), furthest)
        return element

    def _element(self, op: Lookup, base: Value, indices: Sequence[Value]) -> Value:
        return self.rewriter.insert(
            op.create([base, *indices], [op.result.type], dict(op.attrs), loc=op.loc)
        ).result

    def _furthest(self, index: Value) -> Value:
        """The largest in the lanes, where a negative one counts as huge."""
        rewriter, space, ramp = self.rewriter, self.space, self._ramp(index)
        if ramp is None or min(ramp.steps.values(), default=0) < 0:
            loops = sorted(self._loops[index]) or [0]
            sizes = [count if d in loops else 1 for d, (count, _) in enumerate(space.lanes)]
            lanes = rewriter.value(
                vector.ExtractStridedSlice(self.lanes(index), [0] * len(sizes), sizes, [1] * len(sizes))
            )
            lanes = vector.shape_cast(rewriter, lanes, space.type(INDEX, loops))
            largest = vector.MultiDimReduction(
                "maxui", lanes, arith.constant(rewriter, 0), tuple(range(len(loops)))
            )
            return vector.masked(rewriter, largest, space.mask(loops)).result
        last: Index = ramp.first
        for d, step in ramp.steps.items():
            last = affine.apply(rewriter, dim(0) + (dim(1) - 1) * step, last, space.sizes[d])
        last = arith.as_value(rewriter, last)
        return last if bounds.prove_le(0, ramp.first) else rewriter.folded(arith.MaxUI(ramp.first, last))

    def _check_window(self, op: Operation, base: Value, axes: Sequence[Axis], start: Sequence[Value]) -> None:
        rewriter, space = self.rewriter, self.space
        lengths = [1 if axis.loop is None else space.sizes[axis.loop] for axis in axes]
        inside = spans_fit(rewriter, base, zip(range(len(axes)), start, lengths))
        require(
            rewriter,
            implies(rewriter, space.has_points, inside),
            f"an index of {op.name} is out of bounds",
            op.loc,
        )


def _divisor_position(op: Operation) -> int | None:
    """The operand that must not be zero. A negative power divides by its base."""
    if isinstance(op, math.IPowI):
        return 0
    return 1 if isinstance(op, arith.Division) and not op.is_speculatable() else None


def _weights(op: Operation, ramps: Sequence[Ramp]) -> Sequence[int] | None:
    """The factor of each operand that varies, if the op is linear in those. Narrow integers could wrap."""
    if op.result.type is not INDEX:
        return None
    if isinstance(op, arith.AddI | arith.SubI):
        return (1, 1 if isinstance(op, arith.AddI) else -1)
    if isinstance(op, arith.MulI):
        lhs, rhs = (None if ramp.steps else constant_int(ramp.first) for ramp in ramps)
        return None if lhs is None and rhs is None else (rhs or 0, lhs or 0)
    if not isinstance(op, affine.Apply):
        return None
    weights = [0] * len(ramps)
    for atom, weight in Linear.of(op.map.results[0]).terms.items():
        used = op.map.used_inputs(atom)
        if not atom.depth:
            weights[used[0]] = weight
        elif any(ramps[position].steps for position in used):
            return None
    return weights
