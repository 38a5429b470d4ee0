"""Makes up for the guards that must stay in an innermost loop, such as those of indices read from memory."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.dialects import affine, arith, bounds, memref, scf, ub
from tilery.dialects.tilery import Guard
from tilery.ir import Effect, Operation, Value, constant_int, is_tensor
from tilery.rewrite import Rewriter
from tilery.transforms.builders.carrying import carry
from tilery.transforms.builders.conditions import has_iterations
from tilery.transforms.loops.convert import as_scf_for
from tilery.transforms.loops.invariants import LOOPS, hoist_loop_invariants
from tilery.transforms.loops.unroll import unroll

_UNROLL_FACTOR = 4
_LARGEST_BODY = 16  # ops; beside more, a comparison costs little
_LARGEST_START_OR_STEP = 2**32  # so that the unrolled ones can't wrap around


def speed_up_guarded_loops(guards: Sequence[Guard]) -> None:
    for loop in dict.fromkeys(guard.parent_op for guard in guards):
        if isinstance(loop, scf.For | affine.For) and all(map(_is_simple, loop.body.block)):
            as_scf_for(Rewriter(), loop, _improve)


def _improve(rewriter: Rewriter, loop: scf.For) -> None:
    _carry_the_accumulator(rewriter, loop)
    if _pays_to_unroll(loop):
        # An end far below the start would make the point where the rest begins wrap around.
        loop.upper_bound = rewriter.before(loop).folded(arith.MaxSI(loop.upper_bound, loop.lower_bound))
        unroll(rewriter, loop, _UNROLL_FACTOR)


def _is_simple(op: Operation) -> bool:
    """Schedules address linalg ops by number, so those are never copied."""
    has_tensors = any(is_tensor(result.type) for result in op.results)
    return not (op.regions or has_tensors or op.dialect == "linalg" or op.effects() is None)


def _carry_the_accumulator(rewriter: Rewriter, loop: scf.For) -> None:
    """Keeps an element that each iteration updates in a register. A guard stops LLVM from doing so."""
    hoist_loop_invariants(rewriter, loop)
    ops = [op for op in loop.body.block if not isinstance(op, Guard)]
    guarded = {guard.loc for guard in loop.walk(Guard)}
    writers = [op for op in ops if any(effect is not Effect.READ for effect, _ in op.effects() or ())]
    if len(writers) != 1 or not isinstance(store := writers[0], memref.Store):
        return
    for load in ops[: ops.index(store)]:
        if not isinstance(load, memref.Load) or load.memref is not store.memref or load.loc in guarded:
            continue
        is_fixed = not any(value.is_defined_inside(loop) for value in (*load.operands, *store.indices))
        if is_fixed and all(map(bounds.prove_equal, load.indices, store.indices)):
            _carry(rewriter, loop, load, store.value)
            return


def _carry(rewriter: Rewriter, loop: scf.For, load: memref.Load, stored: Value) -> None:
    here, type = rewriter.before(loop), load.result.type
    runs = has_iterations(here, loop)
    (first,) = scf.branch(
        here,
        runs,
        [type],
        lambda arm: arm.clone(load).results,
        lambda arm: [arm.value(ub.Poison(result=type))],
    )
    current = carry(rewriter, loop, first)
    loop.body.block.terminator.set_operands((*loop.yielded, stored))
    rewriter.replace(load, current)


def _pays_to_unroll(loop: scf.For) -> bool:
    """Each copy of the body saves the loop's own comparison. Counts that vary would be mispredicted."""
    start, step, end = constant_int(loop.lower_bound), constant_int(loop.step), loop.upper_bound
    if (
        start is None
        or step is None
        or not (0 <= start < _LARGEST_START_OR_STEP and 0 < step < _LARGEST_START_OR_STEP)
    ):
        return False
    inputs = end.op.operands if isinstance(end.op, affine.MapOp | arith.Constant) else [end]
    outer = [op for op in loop.ancestors() if isinstance(op, LOOPS)]
    varies = any(value.is_defined_inside(each) for value in inputs for each in outer[-1:])
    return loop.is_plain and len(loop.walk()) <= _LARGEST_BODY and not varies
