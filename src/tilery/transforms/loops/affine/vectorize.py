"""Runs several iterations of an affine loop at once, as the lanes of vectors."""

from __future__ import annotations

from tilery.affine import AffineMap, Linear, dim
from tilery.analysis.aliasing.iterations import Iterations
from tilery.dialects import affine, arith, vector
from tilery.dialects.affine.composition import composed
from tilery.dialects.affine.validity import Scope
from tilery.ir import I1, FloatType, IndexType, IntegerType, Operation, Trait, Value, VectorType
from tilery.rewrite import Rewriter
from tilery.transforms.loops.affine import nests
from tilery.transforms.loops.promises import rely_on

_NUMBERS = (IntegerType, IndexType, FloatType)


def _moving_axis(op: affine.Load | affine.Store, loop: affine.For) -> int | None:
    """The dimension in which the access goes one element on with each iteration; None if it stays."""
    map, operands = composed(op.map, op.indices, Scope.of(op))
    counter = dim(operands.index(loop.induction_var)) if loop.induction_var in operands else None
    others = [
        value for value in operands if value is not loop.induction_var and value.is_defined_inside(loop)
    ]
    if any(value.op is not None for value in others):
        raise op.refusal("a subscript is computed inside the loop by other ops than affine.apply")
    if counter is None:
        return None
    axes = [axis for axis, result in enumerate(map.results) if counter.value in result.dim_positions]
    terms = Linear.of(map.results[axes[0]]).terms
    moving = [atom for atom in terms if counter.value in atom.dim_positions]
    if len(axes) > 1 or moving != [counter] or terms[counter] != 1:
        raise op.refusal("it doesn't go through consecutive elements of one dimension")
    return axes[0]


def _plan(loop: affine.For, from_the_end: int | None, *, is_masked: bool) -> dict[Operation, int | None]:
    """The ops that get lanes, with the axis of each access."""
    plan: dict[Operation, int | None] = {}
    for op in loop.walk()[1:]:
        if isinstance(op, affine.Load | affine.Store):
            axis = _moving_axis(op, loop)
            if axis is None and isinstance(op, affine.Load):
                continue
            is_wanted = axis is not None and from_the_end in (None, op.memref.type.rank - 1 - axis)
            if not is_wanted or not isinstance(op.memref.type.element, _NUMBERS):
                raise op.refusal("it doesn't go along the wanted dimension of a memref of numbers")
            if isinstance(op, affine.Store) and _counts(op.value, loop):
                raise op.refusal("it stores the loop's counter")
            plan[op] = axis
        elif isinstance(op, affine.For):
            if op.inits or nests.bounds_vary_in(op, loop):
                raise op.refusal("this inner loop carries values, or has bounds that vary")
        elif op.traits & Trait.ELEMENTWISE and all(isinstance(v.type, _NUMBERS) for v in op.operands):
            if any(_counts(value, loop) for value in op.operands):
                raise op.refusal("it computes with the loop's counter")
            if any(value.op in plan for value in op.operands):
                if is_masked and not op.is_speculatable():
                    raise op.refusal("it could fault in the lanes past the end of the loop")
                plan[op] = None
        elif not isinstance(op, affine.Apply | affine.Yield | arith.Constant):
            raise op.refusal("it has no form on vectors")
    return plan


def _counts(value: Value, loop: affine.For) -> bool:
    return value is loop.induction_var or (isinstance(value.op, affine.Apply) and loop.contains(value.op))


def vectorize(rewriter: Rewriter, loop: affine.For, lanes: int, from_the_end: int | None = None) -> None:
    """`from_the_end` names the dimension that the accesses must go along: 0 is the last."""
    if loop.inits or loop.step != 1:
        raise loop.refusal("it carries values, or its step isn't 1")
    count = nests.trip_count(loop)
    is_masked = count is None or count % lanes != 0
    plan = _plan(loop, from_the_end, is_masked=is_masked)
    if not plan:
        raise loop.refusal("nothing in it goes along a memref")
    nests.check_independent(check := Iterations(), loop)
    rely_on(check)
    mask = _mask(rewriter, loop, lanes) if is_masked else None
    vectors: dict[Value, Value] = {}
    for op, axis in plan.items():
        here = rewriter.before(op)

        def in_lanes(value: Value, here: Rewriter = here) -> Value:
            return vectors.get(value) or vector.broadcast(here, value, VectorType((lanes,), value.type))

        types = [VectorType((lanes,), result.type) for result in op.results]
        if axis is None:
            new = here.insert(op.create([in_lanes(value) for value in op.operands], types, dict(op.attrs)))
            vectors.update(zip(op.results, new.results))
            continue
        assert isinstance(op, affine.Load | affine.Store)
        indices = affine.apply_map(here, op.map, op.indices)
        along = AffineMap.projection(len(indices), [axis])
        if isinstance(op, affine.Store):
            vector.transfer_write(here, in_lanes(op.value), op.memref, indices, map=along, mask=mask)
        else:
            zero = arith.constant(here, 0, op.result.type)
            vectors[op.result] = vector.transfer_read(
                here, op.memref, types[0], indices, map=along, padding=zero, mask=mask
            )
    for op in reversed(plan):
        rewriter.erase(op)
    loop.step = lanes
    rewriter.modified(loop)


def _mask(rewriter: Rewriter, loop: affine.For, lanes: int) -> Value:
    outside, inside = rewriter.before(loop), rewriter.at_start(loop.body.block)
    end = affine.extreme(outside, affine.Min, *nests.upper_bound(loop))
    left = inside.value(arith.SubI(arith.as_value(outside, end), loop.induction_var))
    return vector.create_mask(inside, [left], VectorType((lanes,), I1))
