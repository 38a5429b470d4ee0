"""Steps that tile, fuse and split."""

from __future__ import annotations

from typing import Any

from fuzz.programs.steps.kinds import is_a, is_structured, kind, loop_count, plain, reduces
from fuzz.programs.steps.scene import ANY, Scene
from fuzz.programs.text import listed
from tilery.dialects import linalg, scf, tensor
from tilery.ir import DYNAMIC, Operation, is_tensor


def _parallel_sizes(scene: Scene, op: Any) -> list[int]:
    """Now and then they cut a reduction too, which must be refused."""
    sizes, serial = scene.sizes(loop_count(op)), op.reduction_dims if is_structured(op) else ()
    kept = [0 if i in serial else size for i, size in enumerate(sizes)]
    return kept if any(kept) and scene.rng.random() < 0.9 else sizes


@kind(10, loop_count)
def tile_using_for(scene: Scene, op: Any) -> None:
    sizes = scene.sizes(loop_count(op))
    order = f" interchange = {scene.order(len(sizes))}" if scene.rng.random() < 0.3 else ""
    text = f"structured.tile_using_for {scene.handle(op)} tile_sizes {sizes}{order}"
    scene.step(text, 1 + sum(map(bool, sizes)))


@kind(1, lambda op: is_structured(op) and len(op.reduction_dims) < op.num_loops)
def _tile_parallel_loops(scene: Scene, op: Any) -> None:
    sizes = [0 if i in op.reduction_dims else size for i, size in enumerate(scene.sizes(op.num_loops, 0))]
    scene.step(f"structured.tile_using_for {scene.handle(op)} tile_sizes {sizes}", 1 + sum(map(bool, sizes)))


@kind(2, is_structured)
def _tile_all_alike(scene: Scene, op: Any) -> None:
    """One handle has all the ops of that name."""
    (ops,) = scene.step(f'structured.match ops{{["{op.name}"]}} in %root', 1)
    loop, sizes = scene.rng.choice(["for", "forall"]), scene.sizes(1, 0)
    scene.step(f"structured.tile_using_{loop} {ops} tile_sizes {sizes}", 2)


@kind(5, loop_count)
def _tile_using_forall(scene: Scene, op: Any) -> None:
    how = scene.rng.choice(["tile_sizes", "num_threads"])
    scene.step(f"structured.tile_using_forall {scene.handle(op)} {how} {_parallel_sizes(scene, op)}", 2)


@kind(6, loop_count)
def _fuse(scene: Scene, op: Any) -> None:
    flags = scene.flags("use_forall", "apply_cleanup")
    sizes = _parallel_sizes(scene, op) if "forall" in flags else scene.sizes(loop_count(op))
    order = f" interchange {scene.order(len(sizes))}" if scene.rng.random() < 0.2 else ""
    loops = 1 if "forall" in flags else sum(map(bool, sizes))
    scene.step(f"structured.fuse {scene.handle(op)} tile_sizes {sizes}{order} {flags}", 1 + loops)


def _loops_that_use(op: Any) -> list[Operation]:
    if not any(is_tensor(result.type) for result in op.results) or op.dialect not in ("linalg", "tensor"):
        return []
    around = (outer for result in op.results for user in result.users for outer in (user, *user.ancestors()))
    return [loop for loop in around if isinstance(loop, scf.For | scf.Forall) and loop not in op.ancestors()]


@kind(8, _loops_that_use, after="tile_using_for")
def _fuse_into_containing_op(scene: Scene, op: Any) -> None:
    handles = scene.handle(op), scene.handle(scene.rng.choice(_loops_that_use(op)))
    scene.step(f"structured.fuse_into_containing_op {handles[0]} into {handles[1]}", 2, ANY, ANY)


def _tile_reduction(scene: Scene, op: Any, loop: str, how: str) -> None:
    sizes = [size * (i in op.reduction_dims) for i, size in enumerate(scene.sizes(op.num_loops, 0))]
    text = f"structured.tile_reduction_using_{loop} {scene.handle(op)} by {how} = {sizes}"
    scene.step(text, len(op.inits) + 3)


@kind(3, reduces)
def _tile_reduction_using_for(scene: Scene, op: Any) -> None:
    _tile_reduction(scene, op, "for", "tile_sizes")


@kind(3, reduces)
def _tile_reduction_using_forall(scene: Scene, op: Any) -> None:
    _tile_reduction(scene, op, "forall", "num_threads")


@kind(6, reduces)
def _split_reduction(scene: Scene, op: Any) -> None:
    mode = scene.rng.choice(["", "", ", inner_parallel", ", use_scaling_algorithm", ", use_alloc"])
    position = scene.rng.randint(0, min(init.type.rank for init in op.inits))
    options = f"split_factor = {scene.rng.choice([2, 3, 4, 8])}, insert_split_dimension = {position}{mode}"
    scene.step(f"structured.split_reduction {scene.handle(op)} {{{options}}}", 4)


@kind(2, is_structured)
def _split(scene: Scene, op: Any) -> None:
    where = f"after {scene.rng.randint(1, 5)} {{dimension = {scene.rng.randrange(op.num_loops)}}}"
    scene.line(f"structured.split {scene.handle(op)} {where} : {ANY}")


@kind(1, reduces)
def _split_reductions(scene: Scene, op: Any) -> None:
    choice = [scene.rng.choice([1, 2, 3, 4]), scene.rng.randint(0, min(init.type.rank for init in op.inits))]
    scene.step(f"tilery.split_reductions {scene.handle(op)} {{choices = [{choice}]}}", 4)


def _computed_sizes(scene: Scene, name: str, handle: str, loop: int, count: int) -> tuple[list[str], str]:
    """As parameters or as ops. Also gives their type."""
    type = scene.rng.choice([ANY, "!transform.param<i64>"])
    options = f"dimension = {loop}, target_size = {scene.rng.randint(2, 5)}"
    return scene.line(f"structured.{name} {handle} {{{options}}} : ({ANY}) -> {type}", count), type


@kind(1, is_structured)
def _multitile_sizes(scene: Scene, op: Any) -> None:
    handle, loop = scene.handle(op), scene.rng.randrange(op.num_loops)
    (*sizes, point), type = _computed_sizes(scene, "multitile_sizes", handle, loop, 3)
    (halves,) = scene.line(f"structured.split {handle} after {point} {{dimension = {loop}}} : {ANY}, {type}")
    for part, size in zip(
        scene.step(f"split_handle {halves} {{fail_on_payload_too_small = false}}", 2), sizes
    ):
        scene.step(
            f"structured.tile_using_for {part} tile_sizes [{listed([*[0] * loop, size])}]", 2, ANY, type
        )


@kind(1, is_structured)
def _continuous_tile_sizes(scene: Scene, op: Any) -> None:
    handle, loop = scene.handle(op), scene.rng.randrange(op.num_loops)
    (_, lengths), type = _computed_sizes(scene, "continuous_tile_sizes", handle, loop, 2)
    scene.line(f"structured.split {handle} after {lengths} {{dimension = {loop}, multiway}} : {ANY}, {type}")


@kind(2, is_a(linalg.Copy, tensor.Pad), ops="pad")
def _map_copy_to_threads(scene: Scene, op: Any) -> None:
    threads, bits = scene.rng.choice([4, 8, 32, 33]), scene.rng.choice([32, 64, 128])
    options = f"total_num_threads = {threads} desired_bit_alignment = {bits}"
    scene.step(f"structured.gpu.map_copy_to_threads {scene.handle(op)} {options}", 2)


def _is_maximum(op: Any) -> bool:
    return reduces(op) and any(inner.name.startswith("arith.max") for inner in op.body.block)


_ATTENTION = {"ops": "attention", "after": "decompose_interface"}
_DEFERRED = _ATTENTION | {"after": "decompose_interface defer_division"}


@kind(4, _is_maximum, **_DEFERRED)
def _tile_rescaled_using_for(scene: Scene, op: Any) -> None:
    options = f"tile_size = {scene.sizes(1, 0)[0]}{scene.rng.choice(['', ', skip_masked'])}"
    scene.step(f"tilery.tile_rescaled_using_for {scene.handle(op)} {{{options}}}", 1)


@kind(4, _is_maximum, **_DEFERRED)
def _tile_rescaled_using_forall(scene: Scene, op: Any) -> None:
    sizes = [size or int(i in op.reduction_dims) for i, size in enumerate(scene.sizes(op.num_loops))]
    scene.step(f"tilery.tile_rescaled_using_forall {scene.handle(op)} {{tile_sizes = {sizes}}}", 1)


plain("tilery.defer_division", 4, _is_maximum, 1, **_ATTENTION)
plain("tilery.separate_selection", 4, lambda op: reduces(op) and len(op.inits) > 1, 2, ops="argmax")
plain("structured.scalarize", 1, lambda op: is_structured(op) and DYNAMIC in op.static_loop_sizes)
