"""Structured ops on memrefs become nests of affine.for, or of scf.parallel and scf.for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import groupby

from tilery.affine import AffineMap
from tilery.analysis.aliasing.overlaps import find_overlap
from tilery.dialects import affine, arith, linalg, memref, scf
from tilery.dialects.affine.composition import composed
from tilery.dialects.affine.validity import Scope
from tilery.ir import INDEX, Block, Value
from tilery.rewrite import Rewriter
from tilery.transforms.linalg_to_loops import convert_to_loops
from tilery.transforms.loops.affine import nests


def _check_buffers(op: linalg.StructuredOp) -> None:
    if not op.on_buffers:
        raise op.refusal("only an op on memrefs can become loops: bufferize it first")


def _replace_by_body(
    rewriter: Rewriter,
    op: linalg.StructuredOp,
    point: Sequence[Value],
    load: Callable[[Value, AffineMap], Value],
    store: Callable[[Value, Value, AffineMap], object],
) -> None:
    elements = {
        argument: load(operand, map) if linalg.is_array(operand) else operand
        for argument, operand, map in zip(op.body.block.args, op.operands, op.indexing_maps)
        if argument.users
    }
    results = linalg.body_at(rewriter, op, elements, lambda _, loop: point[loop])
    for result, init, map in zip(results, op.inits, op.init_maps):
        store(result, init, map)
    rewriter.erase(op)


def convert_to_affine_loops(rewriter: Rewriter, op: linalg.StructuredOp) -> None:
    """The loops are scf.for if a size changes within the affine scope, or the body needs fixed symbols."""
    _check_buffers(op)
    here, scope = rewriter.before(op), Scope.of(op)
    sizes = op.loop_sizes(here)
    applies = op.walk(affine.Apply)
    is_plain = all(each in applies for each in op.walk() if each.dialect == "affine")
    if not is_plain or not all(scope.is_dim(size) for size in sizes if isinstance(size, Value)):
        convert_to_loops(rewriter, op)
        return
    loops: list[affine.For] = []
    for size in sizes:
        loop = nests.build_loop(here, nests.fixed_bound(0), composed(AffineMap.identity(1), [size], scope))
        loops.append(loop)
        here = rewriter.before(loop.body.block.terminator)
        scope = Scope.of(loop.body.block.terminator)
    point = [loop.induction_var for loop in loops]
    _replace_by_body(
        here,
        op,
        point,
        lambda buffer, map: here.value(affine.Load(buffer, *composed(map, point, scope))),
        lambda value, buffer, map: here.insert(affine.Store(value, buffer, *composed(map, point, scope))),
    )
    # A linalg.index may have been a symbol, which the counter of an affine loop can't be.
    for apply in loops[-1].walk(affine.Apply) if loops else []:
        inside = rewriter.before(apply)
        rewriter.replace(apply, arith.as_values(inside, affine.apply_map(inside, apply.map, apply.operands)))


def convert_to_parallel_loops(rewriter: Rewriter, op: linalg.StructuredOp) -> None:
    """A loop stays sequential unless its iterations write different elements, and read none of those."""
    _check_buffers(op)
    here = rewriter.before(op)
    sizes = arith.as_values(here, op.loop_sizes(here))
    zero, one = arith.as_values(here, (0, 1))
    owned = [{result.value for result in map.results if result.is_dim} for map in op.init_maps]
    parallel = set() if find_overlap(op) else set(op.parallel_dims).intersection(*owned)
    point: list[Value] = []
    for is_parallel, group in groupby(range(op.num_loops), parallel.__contains__):
        uppers = [sizes[loop] for loop in group]
        if is_parallel:
            body = Block([INDEX] * len(uppers))
            body.insert(scf.Reduce())
            here.insert(scf.Parallel([zero] * len(uppers), uppers, [one] * len(uppers), (), body))
            point, here = point + body.args, rewriter.before(body.terminator)
            continue
        for upper in uppers:
            body = scf.For.build(here, zero, upper, one).body.block
            point, here = point + body.args, rewriter.before(body.terminator)

    def indices(map: AffineMap) -> list[Value]:
        return arith.as_values(here, affine.apply_map(here, map, point))

    _replace_by_body(
        here,
        op,
        point,
        lambda buffer, map: here.value(memref.Load(buffer, indices(map))),
        lambda value, buffer, map: here.insert(memref.Store(value, buffer, indices(map))),
    )
    rewriter.erase_if_dead(zero.op, one.op)
