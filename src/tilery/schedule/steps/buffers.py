"""Steps that turn tensors into buffers, and those that tidy buffers."""

from __future__ import annotations

from tilery.bufferize import bufferize
from tilery.bufferize.empties import Elimination, to_alloc_tensor
from tilery.bufferize.hoisting import hoist_allocations
from tilery.dialects import builtin, func, tensor, transform
from tilery.ir import Operation
from tilery.rewrite import Patterns
from tilery.schedule import State, applies_to_each, pattern_set
from tilery.transforms.cleanup.dead_stores import erase_dead_buffers_and_stores
from tilery.transforms.cleanup.memref_patterns import RESOLVED_DIMS, VIEWS_INTO_ACCESSES, allocations_to_stack


@applies_to_each(transform.OneShotBufferize, (builtin.Module, func.Func))
def one_shot_bufferize(step: transform.OneShotBufferize, target: Operation, state: State) -> Operation:
    if step.test_analysis_only:
        raise step.refusal("'test_analysis_only' is not implemented")
    if step.bufferize_function_boundaries and not isinstance(target, builtin.Module):
        raise target.refusal("function boundaries can be bufferized only for a whole module")
    bufferize(
        target,
        state.rewriter,
        function_boundaries=step.bufferize_function_boundaries,
        allow_unknown_ops=step.allow_unknown_ops,
        copy_with_linalg=step.memcpy_op == "linalg.copy",
        mark_checks=True,
    )
    return target


@applies_to_each(transform.EliminateEmptyTensors)
def eliminate_empty_tensors(step: transform.EliminateEmptyTensors, target: Operation, state: State) -> None:
    Elimination(state.rewriter).run(target)


@applies_to_each(transform.EliminateLinalgOpAnchoredEmptyTensors)
def compute_in_unread_inits(step: transform.Step, target: Operation, state: State) -> None:
    Elimination(state.rewriter).into_unread_inits(target)


@applies_to_each(transform.EmptyTensorToAllocTensor, tensor.Empty)
def empty_tensor_to_alloc_tensor(step: transform.Step, target: tensor.Empty, state: State) -> Operation:
    return to_alloc_tensor(state.rewriter, target)


@applies_to_each(transform.BufferLoopHoisting)
def buffer_loop_hoisting(step: transform.BufferLoopHoisting, target: Operation, state: State) -> None:
    hoist_allocations(target, state.rewriter)


@applies_to_each(transform.MemRefEraseDeadAllocAndStores)
def erase_dead_alloc_and_stores(step: transform.Step, target: Operation, state: State) -> None:
    erase_dead_buffers_and_stores(target, state.rewriter)


@pattern_set(transform.ApplyAllocToAlloca)
def alloc_to_alloca(step: transform.ApplyAllocToAlloca) -> Patterns:
    return allocations_to_stack(step.size_limit)


@pattern_set(transform.ApplyFoldMemrefAliasOpsPatterns)
def fold_memref_alias_ops(step: transform.PatternSet) -> Patterns:
    return VIEWS_INTO_ACCESSES


@pattern_set(transform.ApplyResolveRankedShapedTypeResultDimsPatterns)
def resolve_result_dims(step: transform.PatternSet) -> Patterns:
    return RESOLVED_DIMS
