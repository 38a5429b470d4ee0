"""Steps that bufferize, or work on buffers."""

from __future__ import annotations

from tilery.dialects.transform.base import (
    DEVICE_MAPPING,
    FUNCTIONAL,
    INTEGERS,
    POSITIVE,
    Consumed,
    Replacing,
    Step,
    Updating,
    flag,
)
from tilery.dialects.transform.types import ANY_OP, ANY_VALUE, OPS, VALUES, ops_named
from tilery.ir import I32, Attr, Operand, OptionalAttr, Result
from tilery.syntax import kinds


def _one_of(*names: str) -> Attr[str]:
    """A string that is the first name unless given."""
    return Attr(kinds.STRING.where(f"one of {', '.join(names)}", lambda name: name in names), names[0])


class OneShotBufferize(Replacing, name="transform.bufferization.one_shot_bufferize"):
    """Turns the tensors of a module or function into buffers."""

    function_boundary_type_conversion = OptionalAttr(
        kinds.int_enum("InferLayoutMap IdentityLayoutMap FullyDynamicLayoutMap", I32)
    )
    allow_return_allocs_from_loops = Attr(kinds.BOOL, False)
    allow_unknown_ops = Attr(kinds.BOOL, False)
    bufferize_function_boundaries = Attr(kinds.BOOL, False)
    dump_alias_sets = Attr(kinds.BOOL, False)
    test_analysis_only = Attr(kinds.BOOL, False)
    print_conflicts = Attr(kinds.BOOL, False)
    check_parallel_regions = Attr(kinds.BOOL, True)
    memcpy_op = _one_of("memref.copy", "linalg.copy")
    format = "(`layout` `{` $function_boundary_type_conversion^ `}`)? $target" + FUNCTIONAL

    def verify(self) -> None:
        if (self.print_conflicts or self.dump_alias_sets) and not self.test_analysis_only:
            raise self.error("can report on its analysis only with 'test_analysis_only'")


class BufferLoopHoisting(Updating, name="transform.bufferization.buffer_loop_hoisting"):
    """Moves allocations out of loops."""


class EliminateEmptyTensors(Updating, name="transform.bufferization.eliminate_empty_tensors"):
    """Replaces a tensor.empty by the slice into which its contents are later inserted."""


class EliminateLinalgOpAnchoredEmptyTensors(Updating, name="transform.structured.eliminate_empty_tensors"):
    """Replaces a tensor.empty by an init of a structured op that doesn't read it."""


class EmptyTensorToAllocTensor(Replacing, name="transform.bufferization.empty_tensor_to_alloc_tensor"):
    """Turns a tensor.empty into a bufferization.alloc_tensor."""

    target = Consumed(ops_named("tensor.empty"))
    result = Result(ops_named("bufferization.alloc_tensor"))


class BufferizeToAllocation(Updating, name="transform.structured.bufferize_to_allocation"):
    """Makes an op write its result into a new buffer."""

    memory_space = OptionalAttr(kinds.ANY)
    memcpy_op = _one_of("bufferization.materialize_in_destination", "memref.copy", "linalg.copy")
    alloc_op = _one_of("memref.alloc", "memref.alloca")
    bufferize_destination_only = flag()
    emit_dealloc = flag()
    allocated_buffer = Result(ANY_VALUE)
    new_ops = Result(ANY_OP)

    def consumed_operands(self) -> list[int]:
        return [] if self.bufferize_destination_only else [0]


class Promote(Replacing, name="transform.structured.promote"):
    """Copies the subviews that a structured op works on into buffers of their own."""

    operands_to_promote = Attr(INTEGERS, ())
    use_full_tile_buffers = Attr(kinds.array_of(kinds.BOOL), ())
    use_full_tiles_by_default = flag()
    use_original_subview_size = flag()
    use_alloca = flag()
    memory_space = OptionalAttr(kinds.ANY)
    mapping = OptionalAttr(DEVICE_MAPPING)
    alignment = OptionalAttr(kinds.I64)


class PromoteTensor(Step, name="transform.structured.promote_tensor"):
    """Gives a tensor an allocation of its own."""

    tensor = Operand(VALUES)
    memory_space = OptionalAttr(kinds.ANY)
    result = Result(VALUES, like="tensor")
    format = "(`to` $memory_space^)? $tensor attr-dict `:` type($tensor)"


class LinalgCopyToMemref(Replacing, name="transform.structured.linalg_copy_to_memref"):
    """Turns a linalg.copy between buffers into a memref.copy."""


class MemRefAllocaToGlobal(Step, name="transform.memref.alloca_to_global"):
    """Turns a stack allocation into a global."""

    alloca = Consumed(ops_named("memref.alloca"))
    get_global = Result(OPS)
    global_op = Result(OPS)
    format = "$alloca" + FUNCTIONAL


class MemRefEraseDeadAllocAndStores(Updating, name="transform.memref.erase_dead_alloc_and_stores"):
    """Forwards stores to loads, and erases buffers that are never read."""

    format = "$target" + FUNCTIONAL


class MemRefMakeLoopIndependent(Replacing, name="transform.memref.make_loop_independent"):
    """Gives an allocation a size that doesn't depend on the enclosing loops."""

    num_loops = Attr(kinds.I64)


class MemRefMultiBuffer(Replacing, name="transform.memref.multibuffer"):
    """Gives consecutive iterations of a loop different parts of a larger buffer."""

    target = Consumed(ops_named("memref.alloc"))
    factor = Attr(POSITIVE)
    skip_analysis = flag()
