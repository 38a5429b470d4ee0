"""Runs the body of a structured op on every lane of a space at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tilery.affine import AffineMap, Linear
from tilery.analysis.aliasing.views import memory_of
from tilery.analysis.linear_forms.subscripts import has_constant_divisors
from tilery.analysis.reductions.accumulations import dependents
from tilery.dialects import affine, arith, cf, linalg, math, memref, tensor, vector
from tilery.ir import I1, INDEX, Operation, Trait, Value, constant_int, is_pure, types_of
from tilery.transforms.builders.conditions import implies, require, spans_fit
from tilery.transforms.vector.vectorize import gathers
from tilery.transforms.vector.vectorize.accesses import Access, Axis, axis_of, distinct
from tilery.transforms.vector.vectorize.space import UNIT, Space, check_elements

Lookup = tensor.Extract | memref.Load


def _is_plain_load(nested: Operation, op: linalg.StructuredOp) -> bool:
    """Whether it loads from a row-major memref that the op doesn't write to, and needs no check."""
    if not isinstance(nested, memref.Load) or nested.is_checked:
        return False
    type, memory = nested.memref.type, memory_of(nested.memref)
    return type is type.with_shape(type.shape) and all(memory_of(init) != memory for init in op.inits)


def check_body(op: linalg.StructuredOp) -> None:
    """Refuses a body that `Body` can't run."""
    arguments = [arg for arg, operand in zip(op.body.block.args, op.operands) if linalg.is_array(operand)]
    check_elements(op, types_of(arguments))
    extracts = [nested for nested in op.body.block if isinstance(nested, Lookup)]
    varying = dependents([*arguments, *(nested.result for nested in (*op.index_ops, *extracts))])
    for nested in op.body.block.without_terminator():
        if nested.regions:
            raise op.refusal(f"the body holds '{nested.name}', and regions have no vector form")
        if is_pure(nested) and nested not in varying:
            continue
        if isinstance(nested, affine.Apply | affine.Min | affine.Max):
            if not all(map(has_constant_divisors, nested.map.results)):
                raise op.refusal(f"the body holds an '{nested.name}' that divides by a variable")
        elif isinstance(nested, tensor.Extract) or _is_plain_load(nested, op):
            check_elements(op, [nested.result.type])
        elif nested.has(Trait.ELEMENTWISE):
            check_elements(op, types_of((*nested.operands, *nested.results)))
        elif not isinstance(nested, cf.Assert):
            raise op.refusal(f"the body holds '{nested.name}', which has no vector form")


class Ramp(NamedTuple):
    """A value that is `first` in the first lane, and grows by `steps[d]` from lane to lane of dimension d."""

    first: Value
    steps: dict[int, int]


class Body:
    """Maps each value of the body to a vector over the space, or to a scalar if all lanes agree."""

    def __init__(self, space: Space) -> None:
        self.space, self.rewriter = space, space.rewriter
        self._values: dict[Value, Value] = {}
        self._splats: dict[Value, Value] = {}
        self._ramps: dict[Value, Ramp | None] = {}  # for just the values that are vectors

    def bind_scalar(self, value: Value, scalar: Value) -> None:
        self._values[value] = scalar

    def bind(self, value: Value, lanes: Value, loops: Sequence[int] | None = None) -> None:
        """`loops` are those along which the vector may vary, if that is known."""
        space = self.space
        self._values[value], self._ramps[value] = lanes, None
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
        elif is_uniform and (is_pure(op) or self.space.has_points is None):
            self.rewriter.clone(op, self._values)
        elif isinstance(op, cf.Assert):
            self._assert(op)
        elif isinstance(op, Lookup):
            self._extract(op)
        else:
            for result, lanes in zip(op.results, self._computed(op)):
                self.bind(result, lanes)
            if len(op.results) == 1:
                self._ramps[op.result] = self._derived_ramp(op)

    def _index(self, op: linalg.Index) -> None:
        self._values[op.result] = self.space.index(op.dim)
        if self.space.lanes[op.dim] != UNIT:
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
        if len(ramps) < len(indices) or axes is None or any(axis.stride != 1 for axis in axes):
            lanes = [self.lanes(index) for index in indices]
            self.bind(op.result, gathers.gather(space, base, lanes, checked=True))
            return
        start = [ramp.first for ramp in ramps]
        if space.has_points is None and all(axis.loop is None for axis in axes):
            scalar = self.rewriter.clone(op, dict(zip(op.operands, (base, *start))))
            self.bind_scalar(op.result, scalar.result)
            return
        self._check_window(op, base, axes, start)
        self.bind(op.result, Access(space, base, axes, start).read())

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
