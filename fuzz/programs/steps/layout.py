"""Steps that pad and pack."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from fuzz.programs.steps.kinds import is_a, is_named, is_structured, kind, loop_count
from fuzz.programs.steps.scene import ANY, Scene, typed_handle
from tilery.dialects import linalg, scf, tensor


@kind(5, is_structured)
def _pad(scene: Scene, op: Any) -> None:
    rng = scene.rng
    loops = sorted(rng.sample(range(op.num_loops), rng.randint(1, op.num_loops)))
    multiples = f"pad_to_multiple_of {scene.sizes(len(loops), 0)} " if rng.random() < 0.7 else ""
    copy = rng.choice(["bufferization.materialize_in_destination", "linalg.copy", "none"])
    options = f'padding_dimensions = {loops}, copy_back_op = "{copy}"'
    options += f", nofold_flags = {[rng.randint(0, 1) for _ in op.operands]}"
    scene.step(f"structured.pad {scene.handle(op)} {multiples}{{{options}}}", 3)


@kind(2, is_structured)
def _pad_tiling_interface(scene: Scene, op: Any) -> None:
    sizes = f"padding_sizes {scene.sizes(op.num_loops)} pad_to_multiple_of"
    scene.step(f"structured.pad_tiling_interface {scene.handle(op)} to {sizes}", 2)


def _is_in_a_loop(*classes: type) -> Callable[[Any], bool]:
    return lambda op: isinstance(op.parent_op, scf.For) and isinstance(op, classes)


@kind(12, _is_in_a_loop(tensor.Pad), after="tile_parallel_loops pad")
def _hoist_pad(scene: Scene, op: Any) -> None:
    order = f", transpose by {scene.order(op.result.type.rank)}" if scene.rng.random() < 0.4 else ""
    scene.step(f"structured.hoist_pad {scene.handle(op)} by {scene.rng.randint(1, 2)} loops{order}", 1)


@kind(4, lambda op: is_structured(op) and op.num_loops < 5)
def _pack(scene: Scene, op: Any) -> None:
    sizes = [min(size, 4) for size in scene.sizes(op.num_loops, 0.5)]
    scene.step(f"structured.pack {scene.handle(op)} packed_sizes = {sizes}", 1)


@kind(2, is_named("matmul", "contract"), ops="contraction")
def _pack_greedily(scene: Scene, op: Any) -> None:
    options = f"matmul_packed_sizes = {scene.sizes(3, 0)} matmul_inner_dims_order = {scene.order(3)}"
    scene.step(f"structured.pack_greedily {scene.handle(op)} {options}", 1)


@kind(
    6, lambda op: isinstance(op, linalg.Pack) and any(map(is_structured, op.results[0].users)), after="pack"
)
def _pack_transpose(scene: Scene, op: Any) -> None:
    handles = scene.handle(op), scene.handle(next(filter(is_structured, op.results[0].users)))
    orders = f"outer_perm = {scene.order(loop_count(op))} inner_perm = {scene.order(len(op.inner_dims_pos))}"
    scene.step(f"structured.pack_transpose {handles[0]} with_compute_op({handles[1]}) {orders}", 3, ANY, ANY)


def _lower(scene: Scene, op: Any, *made: str) -> None:
    name, handle = op.name.removeprefix("linalg."), scene.handle(op, typed=True)
    scene.step(f"structured.lower_{name} {handle}", list(map(typed_handle, made)), typed_handle(op.name))


@kind(3, is_a(linalg.Pack), after="pack")
def _lower_pack(scene: Scene, op: Any) -> None:
    _lower(scene, op, "tensor.pad", "tensor.expand_shape", "linalg.transpose")


@kind(3, is_a(linalg.UnPack), after="pack")
def _lower_unpack(scene: Scene, op: Any) -> None:
    _lower(scene, op, "tensor.empty", "linalg.transpose", "tensor.collapse_shape", "tensor.extract_slice")


@kind(3, _is_in_a_loop(tensor.Pad), after="tile_parallel_loops pad")
def _build_packing_loop_nest(scene: Scene, op: Any) -> None:
    handles = scene.handle(op), scene.handle(op.parent_op)
    scene.step(f"structured.hoist_pad.build_packing_loop_nest {handles[0]} above {handles[1]}", 1, ANY, ANY)


@kind(3, _is_in_a_loop(tensor.Pad, tensor.Empty), after="tile_using_for pad")
def _make_tensor_loop_independent(scene: Scene, op: Any) -> None:
    scene.step(
        f"tensor.make_loop_independent {scene.handle(op)} {{num_loops = {scene.rng.randint(1, 2)}}}", 1
    )


@kind(
    3,
    lambda op: is_structured(op) and op.on_buffers and op.inputs,
    after="one_shot_bufferize",
    ops="contraction",
)
def _pack_panels(scene: Scene, op: Any) -> None:
    options = f"input = {scene.rng.randrange(len(op.inputs))}, width = {scene.sizes(1, 0)[0]}"
    scene.step(f"tilery.pack_panels {scene.handle(op)} {{{options}}}", 1)
