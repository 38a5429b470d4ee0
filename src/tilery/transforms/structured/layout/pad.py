"""Lengthens the loops of a structured op, by padding its operands."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from tilery import ir
from tilery.affine import Expr, dim, dims
from tilery.analysis.bounds.loop_sizes import loop_size_bounds
from tilery.analysis.linear_forms.subscripts import never_falls
from tilery.dialects import affine, bounds, bufferization, linalg, tensor
from tilery.ir import DYNAMIC, Attribute, Index, Operation, Value, plural
from tilery.rewrite import Rewriter
from tilery.transforms.builders.views import corner
from tilery.transforms.structured.layout.padding_values import mask_iterations, plan_padding
from tilery.transforms.structured.loop_order import generic_like


class Padded(NamedTuple):
    op: linalg.StructuredOp
    pads: list[Operation]
    copies: list[Operation]


class Goal(NamedTuple):
    """A loop grows to at least `least`, and then to a multiple of `multiple`."""

    least: Index = 0
    multiple: Index = 1


def pad(
    rewriter: Rewriter,
    op: linalg.StructuredOp,
    loops: Sequence[int],
    multiples: Sequence[Index] = (),
    *,
    values: Sequence[Attribute] = (),
    nofold: Collection[int] = (),
    copy_back: str = "none",
    static: bool = True,
) -> Padded:
    """Pads each loop to the constant that bounds its size, rounded up to its multiple.

    Without `static` the size itself is rounded up. The operands in `nofold` are copied even if they
    don't grow. `copy_back` names the op that puts each result in the original init.
    """
    goals = {}
    for loop, multiple in zip(loops, multiples or [1] * len(loops)):
        if loop >= op.num_loops:
            continue  # as one list may be meant for ops with different numbers of loops
        bound = loop_size_bounds(op, loop)[1] if static else 0
        if bound is None:
            raise op.refusal(
                f"loop {loop} has no constant bound: tile it, or give use_prescribed_tensor_shapes"
            )
        goals[loop] = Goal(bound, multiple)
    return _pad_loops(rewriter, op, goals, values, dict.fromkeys(nofold, True), copy_back)


def pad_to_sizes(
    rewriter: Rewriter,
    op: linalg.StructuredOp,
    sizes: Sequence[Index],
    *,
    to_multiples: bool = False,
    values: Sequence[Attribute] = (),
) -> Padded:
    """Pads loop i to `sizes[i]`, or to a multiple of it; 0 leaves a loop alone.

    A loop that turns out to be longer than its size at run time keeps its length.
    """
    if len(sizes) > op.num_loops:
        raise op.refusal(f"the op has {plural(op.num_loops, 'loop')}, but there are {len(sizes)} sizes")
    goals = {}
    for loop, (size, static) in enumerate(zip(map(ir.as_static, sizes), op.static_loop_sizes)):
        if not to_multiples and isinstance(size, int) and size not in (0, DYNAMIC) and size < static:
            raise op.refusal(f"loop {loop} has size {static}, so it can't be padded to {size}")
        if size != 0:
            goals[loop] = Goal(multiple=size) if to_multiples else Goal(least=size)
    return _pad_loops(rewriter, op, goals, values, dict.fromkeys(range(len(op.operands)), False), "none")


def check_sizes(op: linalg.StructuredOp, sizes: Sequence[Index]) -> None:
    """For a transformation that pads or packs the op to these sizes."""
    if not op.on_tensors:
        raise op.refusal("the op must work on tensors")
    for size in map(ir.as_static, sizes):
        if isinstance(size, int) and size < 0:
            raise op.refusal(f"a size can't be negative, but one is {size}")
        if isinstance(size, Value) and not ir.dominates(size, op):
            raise op.refusal("a size is computed after the op, or where the op can't see it")


def _growing_loops(op: linalg.StructuredOp, goals: Mapping[int, Goal]) -> list[int]:
    check_sizes(op, [size for goal in goals.values() for size in goal])
    if any(goal.multiple == 0 for goal in goals.values()):
        raise op.refusal("a multiple must be positive, but one is 0")
    growing = []
    for loop, (least, multiple) in goals.items():
        low, high = loop_size_bounds(op, loop)
        is_round = multiple == 1 or (low == high and isinstance(multiple, int) and low % multiple == 0)
        if not (isinstance(least, int) and least <= low and is_round):
            growing.append(loop)
    for i, indexing in enumerate(op.indexing_maps):
        for expr in indexing.results:
            if any(loop in growing for loop in expr.used_dims()) and not never_falls(expr):
                raise op.refusal(f"operand #{i} is indexed by {expr}, which padding at its end may not cover")
    return growing


def _goal_size(rewriter: Rewriter, op: linalg.StructuredOp, loop: int, size: Index, goal: Goal) -> Index:
    high = loop_size_bounds(op, loop)[1]
    if bounds.prove_le(size if high is None else high, goal.least):
        size = goal.least
    elif goal.least != 0:
        size = affine.maximum(rewriter, dims(2), size, goal.least)
    return affine.mul(rewriter, affine.ceildiv(rewriter, size, goal.multiple), goal.multiple)


def _pad_loops(
    rewriter: Rewriter,
    op: linalg.StructuredOp,
    goals: Mapping[int, Goal],
    values: Sequence[Attribute],
    always: Mapping[int, bool],
    copy_back: str,
) -> Padded:
    """`always` has the operands that get a pad even if they don't grow, and whether that is `nofold`."""
    growing = _growing_loops(op, goals)
    padding = plan_padding(op, growing, values)
    here = rewriter.before(op)
    sizes = op.loop_sizes(here)
    targets = [
        _goal_size(here, op, loop, n, goals[loop]) if loop in goals else n for loop, n in enumerate(sizes)
    ]
    operands, pads = list(op.operands), []
    for i, (value, indexing) in enumerate(zip(op.operands, op.indexing_maps)):
        wanted = {
            d: _extent(here, value, d, expr, targets) if expr.depth else targets[expr.value]
            for d, expr in enumerate(indexing.results)
            if any(loop in (growing if expr.depth else goals) for loop in expr.used_dims())
        }
        if linalg.is_array(value) and (
            i in always or any(value.type.shape[d] != n for d, n in wanted.items())
        ):
            filler = padding.value(here, i, value.type.element)
            operands[i] = _padded(here, value, wanted, filler, nofold=always.get(i, False))
            pads.append(operands[i].op)
    new: linalg.StructuredOp
    if padding.needs_mask:
        new = generic_like(here, op, operands, op.indexing_maps)
        new.attrs |= op.extra_attrs
        mask_iterations(rewriter, new, op, {loop: sizes[loop] for loop in growing})
    else:
        new = here.insert(op.with_operands(operands))
    results = [_unpadded(here, result, init) for result, init in zip(new.results, op.inits)]
    copies = [_copied_back(here, *pair, copy_back) for pair in zip(results, op.inits) if copy_back != "none"]
    rewriter.replace(op, [copy.result for copy in copies] or results)
    return Padded(new, [each for each in pads if each], copies)


def _extent(rewriter: Rewriter, value: Value, d: int, expr: Expr, loop_sizes: Sequence[Index]) -> Index:
    """The size for a dimension that is indexed by more than a loop. It never shrinks."""
    needed = affine.apply(
        rewriter, expr.replace([last - 1 for last in dims(len(loop_sizes))]) + 1, *loop_sizes
    )
    bound = bounds.size_bounds(value, d)[1] if isinstance(needed, int) else None
    return affine.maximum(
        rewriter, dims(2), needed, tensor.dim(rewriter, value, d) if bound is None else bound
    )


def _padded(
    rewriter: Rewriter, value: Value, sizes: Mapping[int, Index], filler: Value, nofold: bool
) -> Value:
    shape, high = list(value.type.shape), list[Index]([0] * value.type.rank)
    for d, size in sizes.items():
        high[d] = affine.apply(rewriter, dim(0) - dim(1), size, tensor.dim(rewriter, value, d))
        shape[d] = size if isinstance(size, int) else DYNAMIC
    type = value.type.with_shape(shape)
    return tensor.pad(rewriter, value, [0] * len(high), high, filler, type=type, nofold=nofold)


def _unpadded(rewriter: Rewriter, result: Value, init: Value) -> Value:
    return tensor.cast(rewriter, corner(rewriter, result, tensor.sizes(rewriter, init)), init.type)


def _copied_back(rewriter: Rewriter, result: Value, init: Value, how: str) -> Operation:
    if how == linalg.Copy.name:
        return linalg.copy(rewriter, result, init)
    return rewriter.insert(bufferization.MaterializeInDestination(result, init))
