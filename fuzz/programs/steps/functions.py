"""Steps on whole functions, and those that make or change calls."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from fuzz.programs.steps.kinds import is_a, is_structured, kind, plain
from fuzz.programs.steps.scene import ANY, VALUES, Scene
from tilery.affine import AffineMap
from tilery.dialects import func, scf
from tilery.ir import SymbolRef, lookup_symbol

_PASSES = """canonicalize cse loop-invariant-code-motion lower-affine linalg-generalize-named-ops
linalg-specialize-generic-ops linalg-fuse-elementwise-ops linalg-fold-unit-extent-dims
eliminate-empty-tensors resolve-shaped-type-result-dims empty-tensor-to-alloc-tensor convert-linalg-to-loops
fold-memref-alias-ops""".split()
_MATMUL_MAPS = tuple(AffineMap.projection(3, loops) for loops in ([0, 2], [2, 1], [0, 1]))


@kind(5, is_a(func.Func))
def _apply_registered_pass(scene: Scene, op: Any) -> None:
    name = scene.rng.choice(["canonicalize", scene.rng.choice(_PASSES), scene.rng.choice(_PASSES)])
    scene.step(f'apply_registered_pass "{name}" to {scene.handle(op)}', 1)


@kind(0.5, is_a(scf.For), after="tile_using_for")
def _outline(scene: Scene, op: Any) -> None:
    scene.step(f'loop.outline {scene.handle(op)} {{func_name = "outlined"}}', 2)


def _is_called(op: Any) -> bool:
    is_private = op.name == "func.func" and not op.is_public
    return is_private and any(call.function is op for call in op.parent_op.walk(func.Call))


@kind(3, _is_called, ops="call")
def _replace_func_signature(scene: Scene, op: Any) -> None:
    arguments, results = (
        scene.order(len(types)) for types in (op.function_type.inputs, op.function_type.results)
    )
    orders = f"args_interchange = {arguments} results_interchange = {results}"
    scene.step(f"func.replace_func_signature @{op.sym_name} {orders} at %root {{adjust_func_calls}}", 2)


@kind(3, _is_called, ops="call")
def _deduplicate_func_args(scene: Scene, op: Any) -> None:
    scene.step(f"func.deduplicate_func_args @{op.sym_name} at %root", 2)


def _can_call(container: str) -> Callable[[Any], bool]:
    """The payload may define a function that does what any of its plain matmuls does."""

    def suits(op: Any) -> bool:
        if op.name != "linalg.matmul" or not op.enclosing(func.Func).is_public:
            return False
        callee = lookup_symbol(op, SymbolRef((f"matmul_{container}",)))
        if not isinstance(callee, func.Func):
            return False
        elements = {value.type.element for value in (*op.operands, *callee.body.block.args)}
        return len(elements) == 1 and tuple(op.indexing_maps) == _MATMUL_MAPS

    return suits


@kind(5, _can_call("memref"), ops="matmul_with_functions", after="tile_using_for")
def _replace_with_call(scene: Scene, op: Any) -> None:
    scene.step(f'tilery.replace_with_call {scene.handle(op)} {{callee = "matmul_memref"}}', 1)


@kind(5, lambda op: _can_call("tensor")(op) and op.on_tensors, ops="matmul_with_functions")
def _cast_and_call(scene: Scene, op: Any) -> None:
    handle = scene.handle(op)
    (inputs,), (outputs,) = (
        scene.step(f"get_{each} {handle}[all]", [VALUES]) for each in ("operand", "result")
    )
    casts = "{ transform.type_conversion.tensor.cast_shape_dynamic_dims }"
    text = f"func.cast_and_call @matmul_tensor({inputs}) -> {outputs} before {handle} {casts}"
    scene.step(text, 1, ANY, VALUES, VALUES)


@kind(0.3, is_structured)
def _annotate(scene: Scene, op: Any) -> None:
    scene.update(f'annotate {scene.handle(op)} "seen"')


plain("verify", 0.1, is_a(func.Func), None)
plain("apply_cse to", 1.5, is_a(func.Func), None)
plain("apply_dce to", 0.5, is_a(func.Func), None)
