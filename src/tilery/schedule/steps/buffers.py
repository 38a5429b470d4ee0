"""Steps that turn tensors into buffers, and those that tidy buffers."""

from __future__ import annotations

from tilery.bufferize import bufferize
from tilery.bufferize.empties import Elimination, to_alloc_tensor
from tilery.bufferize.hoisting import hoist_allocations
from tilery.bufferize.to_allocation import Request, bufferize_to_allocation, promote_tensor
from tilery.dialects import builtin, func, linalg, memref, tensor, transform
from tilery.ir import Operation
from tilery.rewrite import Listener, Patterns
from tilery.schedule import State, applies, applies_to_each, pattern_set
from tilery.schedule.wiring import Outcome
from tilery.transforms.builders.buffers import Storage
from tilery.transforms.cleanup.addresses import ADDRESSES_INTO_VIEWS
from tilery.transforms.cleanup.dead_stores import erase_dead_buffers_and_stores
from tilery.transforms.cleanup.memref_patterns import RESOLVED_DIMS, VIEWS_INTO_ACCESSES, allocations_to_stack
from tilery.transforms.loops import allocations
from tilery.transforms.structured import promotion


@applies_to_each(transform.OneShotBufferize, (builtin.Module, func.Func))
def one_shot_bufferize(step: transform.OneShotBufferize, target: Operation, state: State) -> Operation:
    if step.test_analysis_only:
        raise step.refusal("'test_analysis_only' asks for MLIR's own analysis, and Tilery has another")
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


class _NewOps(Listener):
    def __init__(self) -> None:
        self.ops: dict[Operation, None] = {}

    def inserted(self, op: Operation) -> None:
        self.ops[op] = None

    def erased(self, op: Operation) -> None:
        self.ops.pop(op, None)


@applies_to_each(transform.BufferizeToAllocation)
def to_allocation(step: transform.BufferizeToAllocation, target: Operation, state: State) -> Outcome:
    storage, new = Storage(step.alloc_op == "memref.alloca", step.memory_space), _NewOps()
    request = Request(storage, step.memcpy_op, step.emit_dealloc, step.bufferize_destination_only)
    buffers = bufferize_to_allocation(state.rewriter.with_listener(new), target, request)
    return buffers, list(new.ops)


@applies(transform.PromoteTensor)
def to_own_allocation(step: transform.PromoteTensor, state: State) -> None:
    tensors = dict.fromkeys(state.values(step.tensor))
    state.set(step.result, [promote_tensor(state.rewriter, value, step.memory_space) for value in tensors])


@applies_to_each(transform.Promote, linalg.StructuredOp)
def promote(step: transform.Promote, target: linalg.StructuredOp, state: State) -> Operation:
    """`mapping` names a GPU's memories, and a processor has one kind."""
    asked = dict(enumerate(step.use_full_tile_buffers))
    return promotion.promote(
        state.rewriter,
        target,
        step.operands_to_promote,
        Storage(step.use_alloca, step.memory_space, step.alignment),
        full=[i for i in range(len(target.operands)) if asked.get(i, step.use_full_tiles_by_default)],
        bounded=not step.use_original_subview_size,
    )


@applies_to_each(transform.LinalgCopyToMemref, linalg.Copy)
def copy_to_memref(step: transform.Step, target: linalg.Copy, state: State) -> Operation:
    return promotion.copy_to_memref(state.rewriter, target)


@applies_to_each(transform.MemRefAllocaToGlobal, memref.Alloca)
def alloca_to_global(step: transform.Step, target: memref.Alloca, state: State) -> Outcome:
    return allocations.alloca_to_global(state.rewriter, target)


@applies_to_each(transform.MemRefMakeLoopIndependent, (memref.Alloca, memref.Alloc))
def make_loop_independent(
    step: transform.MemRefMakeLoopIndependent, target: memref.Allocation, state: State
) -> Operation:
    return allocations.make_allocation_loop_independent(state.rewriter, target, step.num_loops)


@applies_to_each(transform.MemRefMultiBuffer, memref.Alloc)
def multibuffer(step: transform.MemRefMultiBuffer, target: memref.Alloc, state: State) -> Outcome:
    """As in MLIR, a buffer that is also used outside all loops is passed over."""
    uses = [user for user in target.result.users if not isinstance(user, memref.Dealloc)]
    if not all(any(outer.name in ("scf.for", "affine.for") for outer in use.ancestors()) for use in uses):
        return [None]
    return allocations.multibuffer(state.rewriter, target, step.factor, trust=step.skip_analysis)


@pattern_set(transform.ApplyExtractAddressComputationsPatterns)
def extract_address_computations(step: transform.PatternSet) -> Patterns:
    return ADDRESSES_INTO_VIEWS


@pattern_set(transform.ApplyAllocToAlloca)
def alloc_to_alloca(step: transform.ApplyAllocToAlloca) -> Patterns:
    return allocations_to_stack(step.size_limit)


@pattern_set(transform.ApplyFoldMemrefAliasOpsPatterns)
def fold_memref_alias_ops(step: transform.PatternSet) -> Patterns:
    return VIEWS_INTO_ACCESSES


@pattern_set(transform.ApplyResolveRankedShapedTypeResultDimsPatterns)
def resolve_result_dims(step: transform.PatternSet) -> Patterns:
    return RESOLVED_DIMS
