"""Structured ops on memrefs become nests of scf.for around loads, the body, and stores."""

from __future__ import annotations

from collections.abc import Sequence

from tilery import ir
from tilery.analysis.aliasing.assumptions import assume_apart
from tilery.analysis.aliasing.memory import is_identified
from tilery.analysis.aliasing.overlaps import find_overlap
from tilery.analysis.aliasing.views import root_of
from tilery.dialects import affine, arith, linalg, memref, scf
from tilery.ir import Effect, Operation, Value
from tilery.rewrite import Rewriter


def linalg_to_loops(root: Operation, *, carry_accumulators: bool = True) -> None:
    """Lowers every structured op that works on memrefs."""
    for op in root.walk(linalg.StructuredOp, post_order=True):
        if op.on_buffers:
            convert_to_loops(Rewriter(), op, carry_accumulators=carry_accumulators)


def convert_to_loops(
    rewriter: Rewriter, op: linalg.StructuredOp, *, carry_accumulators: bool = False
) -> list[scf.For]:
    """Returns the loops, outermost first.

    With `carry_accumulators`, the innermost loops that keep writing the same elements carry them as iter
    args, if nothing else in those loops can see the memory. That takes distinct arguments to be apart.
    """
    if not op.on_buffers:
        raise op.refusal("only an op on memrefs can become loops: bufferize it first")
    rewriter = rewriter.before(op)
    sizes = arith.as_values(rewriter, op.loop_sizes(rewriter))
    zero, one = arith.as_values(rewriter, (0, 1)) if sizes else (None, None)
    depth = _depth_of_stores(op) if carry_accumulators else len(sizes)
    if depth < len(sizes):
        assume_apart(op)
    loops: list[scf.For] = []
    point: list[Value] = []

    def enter(outside: Rewriter, carried: Sequence[Value] = ()) -> Rewriter:
        assert zero is not None and one is not None
        loops.append(scf.For.build(outside, zero, sizes[len(loops)], one, carried))
        point.append(loops[-1].induction_var)
        return outside.before(loops[-1].body.block.terminator)

    for _ in range(depth):
        rewriter = enter(rewriter)
    first_init = len(op.inputs)
    outer_point: list[ir.Index] = [*point, *[0] * (len(sizes) - depth)]
    places = [_indices(rewriter, op, first_init + i, outer_point) for i in range(len(op.inits))]
    elements = {
        argument: rewriter.value(memref.Load(init, place))
        for argument, init, place in zip(op.init_args, op.inits, places)
        if argument.users
    }
    inside = rewriter
    while len(loops) < len(sizes):
        inside = enter(inside, list(elements.values()))
        elements = dict(zip(elements, loops[-1].iter_args))
    results = _emit_body(inside, op, point, elements)
    for loop in reversed(loops[depth:]):
        loop.body.block.terminator.set_operands(results)
        results = list(loop.results)
    for result, init, place in zip(results, op.inits, places):
        rewriter.insert(memref.Store(result, init, place))
    rewriter.erase(op)
    return loops


def _indices(
    rewriter: Rewriter, op: linalg.StructuredOp, position: int, point: Sequence[ir.Index]
) -> list[Value]:
    return arith.as_values(rewriter, affine.apply_map(rewriter, op.indexing_maps[position], point))


def _emit_body(
    rewriter: Rewriter, op: linalg.StructuredOp, point: Sequence[Value], mapping: dict[Value, Value]
) -> list[Value]:
    """`mapping` has the elements of the inits. Returns their new values."""
    for argument, operand in zip(op.body.block.args, op.inputs):
        if not linalg.is_array(operand):
            mapping[argument] = operand
        elif argument.users:
            mapping[argument] = rewriter.value(
                memref.Load(operand, _indices(rewriter, op, argument.index, point))
            )
    return linalg.body_at(rewriter, op, mapping, lambda _, loop: point[loop])


def _depth_of_stores(op: linalg.StructuredOp) -> int:
    """How many loops must surround the stores."""
    depth = max((loop + 1 for indexing in op.init_maps for loop in indexing.used_dims()), default=0)
    if depth == op.num_loops or not all(argument.users for argument in op.init_args):
        return op.num_loops
    touched = [value for value in op.operands if linalg.is_array(value)]
    for scalar in op.body.block:
        effects = ir.all_effects(scalar)
        if effects is None or any(effect is not Effect.READ or value is None for effect, value in effects):
            return op.num_loops
        touched += (value for _, value in effects if value is not None)
    are_apart = all(is_identified(root_of(value)) for value in touched) and not find_overlap(op)
    return depth if are_apart else op.num_loops
