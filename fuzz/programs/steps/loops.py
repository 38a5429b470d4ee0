"""Steps on loops, branches and affine ops."""

from __future__ import annotations

from typing import Any

from fuzz.programs.steps.kinds import has_dialect, is_a, kind, plain
from fuzz.programs.steps.scene import ANY, Scene, typed_handle
from tilery.dialects import affine, func, memref, scf, tensor, vector
from tilery.ir import Operation


@kind(3, is_a(scf.For), after="tile_using_for")
def _peel(scene: Scene, op: Any) -> None:
    scene.step(
        f"loop.peel {scene.handle(op, typed=True)} {scene.flags('peel_front = true')}",
        2,
        typed_handle(op.name),
    )


@kind(2, is_a(scf.For), after="tile_using_for")
def _unroll(scene: Scene, op: Any) -> None:
    scene.update(f"loop.unroll {scene.handle(op)} {{factor = {scene.rng.randint(2, 3)}}}")


@kind(3, lambda op: isinstance(op, scf.For) and len(op.walk(scf.For)) > 1, after="tile_using_for")
def _unroll_and_jam(scene: Scene, op: Any) -> None:
    scene.update(f"loop.unroll_and_jam {scene.handle(op)} {{factor = {scene.rng.randint(2, 3)}}}")


def _has_a_read(op: Any) -> bool:
    reads = (memref.Load, tensor.Extract, vector.Mask, vector.TransferRead)
    return isinstance(op, scf.For) and any(isinstance(inner, reads) for inner in op.body.block)


@kind(4, _has_a_read, after="tile_using_for vectorize")
def _pipeline(scene: Scene, op: Any) -> None:
    options = f"iteration_interval = {scene.rng.randint(1, 2)}, read_latency = {scene.rng.randint(1, 4)}"
    scene.step(f"loop.pipeline {scene.handle(op, typed=True)} {{{options}}}", 1, typed_handle(op.name))


def _siblings(op: Any) -> list[Operation]:
    is_loop = isinstance(op, scf.For | scf.Forall)
    return [other for other in op.block if other.name == op.name and other is not op] if is_loop else []


@kind(4, _siblings, ops="two_alike", after="tile_all_alike")
def _fuse_sibling(scene: Scene, op: Any) -> None:
    handles = scene.handle(op), scene.handle(scene.rng.choice(_siblings(op)))
    scene.step(f"loop.fuse_sibling {handles[0]} into {handles[1]}", 1, ANY, ANY)


@kind(1.5, is_a(scf.Forall), after="tile_using_forall")
def _forall_to_for(scene: Scene, op: Any) -> None:
    scene.step(f"loop.forall_to_for {scene.handle(op)}", len(op.induction_vars))


@kind(5, lambda op: isinstance(op, scf.If) and "taken" in op.attrs, ops="branch")
def _take_assumed_branch(scene: Scene, op: Any) -> None:
    which = "" if op.attrs["taken"].value else "take_else_branch"
    scene.step(f"scf.take_assumed_branch {scene.handle(op)} {which}", 0)


def _ends_at_an_arguments_size(op: Any) -> bool:
    """For an op directly in a loop. No such size is above the longest."""
    loop = op.parent_op
    if not isinstance(op, affine.MinMax) or not isinstance(loop, scf.For):
        return False
    function, size = op.enclosing(func.Func), loop.upper_bound.defined_by(tensor.Dim)
    return bool(function and function.is_public and size and size.operands[0] in function.body.block.args)


@kind(2, _ends_at_an_arguments_size, after="tile_using_for")
def _simplify_bounded_affine_ops(scene: Scene, op: Any) -> None:
    (size,) = scene.step(f"get_producer_of_operand {scene.handle(op.parent_op)}[1]", 1)
    assumption = f"with [{size} : {ANY}] within [0] and [{scene.longest + 1}]"
    scene.update(f"affine.simplify_bounded_affine_ops {scene.handle(op)} {assumption}")


@kind(0.5, has_dialect("scf"), after="tile_using_for")
def _apply_conversion_patterns(scene: Scene, op: Any) -> None:
    patterns = "{ transform.apply_conversion_patterns.scf.scf_to_control_flow } {partial_conversion}"
    scene.update(f"apply_conversion_patterns to {scene.handle(op)} {patterns}")


plain("affine.simplify_min_max_affine_ops", 1, is_a(affine.MinMax), None, after="tile_using_for")
plain("loop.promote_if_one_iteration", 1, is_a(scf.For, scf.Forall), None, after="tile_using_for")
plain(
    "loop.parallel_for_to_nested_fors",
    3,
    is_a(scf.Parallel),
    after="one_shot_bufferize tile_using_forall forall_to_parallel",
)
plain("loop.hoist_loop_invariant_subsets", 3, is_a(scf.For), None, after="tile_using_for")
plain("loop.coalesce", 1, is_a(scf.For), after="tile_using_for")
plain(
    "loop.forall_to_parallel",
    3,
    lambda op: isinstance(op, scf.Forall) and not op.results,
    after="one_shot_bufferize tile_using_forall",
)
plain("apply_licm to", 1.5, is_a(scf.For), None, after="tile_using_for")
