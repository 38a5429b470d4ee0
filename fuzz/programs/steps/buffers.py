"""Steps that turn tensors into buffers, and those on buffers."""

from __future__ import annotations

from typing import Any

from fuzz.programs.steps.kinds import has_dialect, is_a, is_structured, kind, plain
from fuzz.programs.steps.scene import ANY, VALUES, Scene, typed_handle
from tilery.dialects import func, linalg, memref, scf, tensor, vector
from tilery.ir import is_tensor

_PROMOTED = "one_shot_bufferize tile_using_for promote"


@kind(2, is_a(func.Func))
def _one_shot_bufferize(scene: Scene, op: Any) -> None:
    flags = scene.flags("bufferize_function_boundaries = true", 'memcpy_op = "linalg.copy"')
    scene.step(f"bufferization.one_shot_bufferize {scene.handle(op)} {flags}", 1)


def _can_have_an_allocation(op: Any) -> bool:
    kinds = (linalg.StructuredOp, scf.For, tensor.InsertSlice, tensor.Pad, vector.Mask, vector.TransferWrite)
    return isinstance(op, kinds) and any(is_tensor(result.type) for result in op.results)


@kind(3, _can_have_an_allocation)
def _bufferize_to_allocation(scene: Scene, op: Any) -> None:
    copy = scene.rng.choice(["bufferization.materialize_in_destination", "memref.copy", "linalg.copy"])
    storage = scene.rng.choice(['alloc_op = "memref.alloca"', "emit_dealloc"])
    flags = scene.flags("bufferize_destination_only", "memory_space = 1", f'memcpy_op = "{copy}"', storage)
    scene.line(f"structured.bufferize_to_allocation {scene.handle(op)} {flags} : {ANY}", 2)


@kind(1, lambda op: is_structured(op) and op.on_tensors)
def _promote_tensor(scene: Scene, op: Any) -> None:
    (value,) = scene.step(
        f"get_operand {scene.handle(op)}[{scene.rng.randrange(len(op.operands))}]", [VALUES]
    )
    scene.line(f"structured.promote_tensor {scene.rng.choice(['', 'to 1'])} {value} : {VALUES}")


@kind(1, is_a(tensor.Empty))
def _empty_tensor_to_alloc_tensor(scene: Scene, op: Any) -> None:
    text = f"bufferization.empty_tensor_to_alloc_tensor {scene.handle(op, typed=True)}"
    scene.step(text, [typed_handle("bufferization.alloc_tensor")], typed_handle(op.name))


def _has_a_subview(op: Any) -> bool:
    return is_structured(op) and any(value.defined_by(memref.SubView) for value in op.operands)


@kind(8, _has_a_subview, after="one_shot_bufferize tile_using_for")
def _promote(scene: Scene, op: Any) -> None:
    some = scene.rng.sample(range(len(op.operands)), scene.rng.randint(1, len(op.operands)))
    options = ("use_alloca", "use_full_tiles_by_default", "use_original_subview_size", "alignment = 32")
    scene.step(
        f"structured.promote {scene.handle(op)} {scene.flags(*options, f'operands_to_promote = {some}')}", 1
    )


@kind(4, is_a(memref.Alloca), after=_PROMOTED)
def _alloca_to_global(scene: Scene, op: Any) -> None:
    scene.step(f"memref.alloca_to_global {scene.handle(op, typed=True)}", 2, typed_handle(op.name))


@kind(4, lambda op: isinstance(op, memref.Allocation) and op.enclosing(scf.For), after=_PROMOTED)
def _make_memref_loop_independent(scene: Scene, op: Any) -> None:
    scene.step(
        f"memref.make_loop_independent {scene.handle(op)} {{num_loops = {scene.rng.randint(1, 2)}}}", 1
    )


def _is_used_in_later_loops(op: Any) -> bool:
    users = op.result.users if isinstance(op, memref.Alloc) else ()
    loops = [user.enclosing(scf.For) for user in users if not isinstance(user, memref.Dealloc)]
    return bool(loops) and all(loop is not None and not loop.contains(op) for loop in loops)


@kind(6, _is_used_in_later_loops, ops="scratch_buffer")
def _multibuffer(scene: Scene, op: Any) -> None:
    text = f"memref.multibuffer {scene.handle(op, typed=True)} {{factor = {scene.rng.randint(1, 3)}}}"
    scene.step(text, 1, typed_handle(op.name))


plain(
    "structured.linalg_copy_to_memref",
    3,
    lambda op: isinstance(op, linalg.Copy) and op.on_buffers,
    after=_PROMOTED,
)
plain(
    "structured.convert_to_loops",
    3,
    lambda op: is_structured(op) and op.on_buffers,
    after="one_shot_bufferize",
)
plain("structured.eliminate_empty_tensors", 1, is_a(func.Func), None)
plain("bufferization.eliminate_empty_tensors", 1, is_a(func.Func), None)
plain("bufferization.buffer_loop_hoisting", 3, has_dialect("memref"), None, after=_PROMOTED)
plain("memref.erase_dead_alloc_and_stores", 3, has_dialect("memref"), 0, after="one_shot_bufferize")
