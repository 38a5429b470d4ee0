"""Steps that turn a structured op into other structured ops."""

from __future__ import annotations

from typing import Any

from fuzz.programs.steps.kinds import is_a, is_named, is_structured, kind, plain, reduces
from fuzz.programs.steps.scene import Scene
from tilery.dialects import arith, linalg, tensor
from tilery.ir import I8


@kind(2, lambda op: is_structured(op) and isinstance(op, linalg.Generic))
def _interchange(scene: Scene, op: Any) -> None:
    scene.step(
        f"structured.interchange {scene.handle(op)} iterator_interchange = {scene.order(op.num_loops)}", 1
    )


@kind(10, is_named("conv_2d_nhwc_fhwc"), ops="small_filters")
def _winograd_conv2d(scene: Scene, op: Any) -> None:
    variant = 2 if 5 in op.inputs[1].type.shape[1:3] else scene.rng.randrange(2)
    scene.step(f"structured.winograd_conv2d {scene.handle(op)} {{fmr = {variant} : i32}}", 1)


@kind(2, lambda op: is_structured(op) and op.on_tensors)
def _transpose_result(scene: Scene, op: Any) -> None:
    order = scene.order(op.results[0].type.rank)
    scene.step(f"tilery.transpose_result {scene.handle(op)} {{permutation = {order}}}", 1)


@kind(2, lambda op: is_structured(op) and op.inputs)
def _copy_input(scene: Scene, op: Any) -> None:
    input = scene.rng.randrange(len(op.inputs))
    options = f"input = {input}, permutation = {scene.order(op.inputs[input].type.rank)}"
    scene.step(f"tilery.copy_input {scene.handle(op)} {{{options}}}", 2)


def _computed_inputs(op: Any) -> list[int]:
    inputs = op.inputs if is_structured(op) else ()
    return [position for position, value in enumerate(inputs) if value.defined_by(linalg.StructuredOp)]


@kind(2, _computed_inputs, ops="two_alike")
def _fuse_input(scene: Scene, op: Any) -> None:
    scene.step(
        f"tilery.fuse_input {scene.handle(op)} {{input = {scene.rng.choice(_computed_inputs(op))}}}", 1
    )


@kind(
    5, lambda op: reduces(op) and len(op.inputs) == 2 and op.inputs[0].type.element is I8, ops="byte_product"
)
def _offset_factor(scene: Scene, op: Any) -> None:
    scene.step(f"tilery.offset_factor {scene.handle(op)} {{input = {scene.rng.randrange(2)}}}", 1)


@kind(0.5, is_a(linalg.Matmul), ops="sibling_products")
def _stack_siblings(scene: Scene, op: Any) -> None:
    (products,) = scene.step(f'structured.match ops{{["{op.name}"]}} in %root', 1)
    scene.step(f"tilery.stack_siblings {products}", 1)


@kind(
    0.3, lambda op: isinstance(op, linalg.Fill) and op.inputs[0].defined_by(arith.Constant), ops="contraction"
)
def _replace(scene: Scene, op: Any) -> None:
    (constant,) = scene.step(f"get_producer_of_operand {scene.handle(op)}[0]", 1)
    scene.step(f"structured.replace {constant} {{ arith.constant {op.inputs[0].constant} }}", 1)


plain(
    "structured.decompose_winograd_op",
    10,
    is_a(linalg.WinogradTransform),
    ops="small_filters",
    after="winograd_conv2d",
)
plain("structured.generalize", 2, lambda op: is_structured(op) and not isinstance(op, linalg.Generic))
plain("structured.specialize", 0.7, is_a(linalg.Generic))
plain("structured.flatten_elementwise", 1, lambda op: is_structured(op) and not op.reduction_dims)
plain("structured.decompose", 4, is_named("_2d", "nhwc", "nchw"), ops="windowed")
plain("structured.convert_conv2d_to_img2col", 10, is_named("conv_2d"), 2, ops="windowed")
plain("structured.transpose_conv2d", 5, is_named("fhwc"), ops="small_filters")
plain("structured.transpose_matmul", 2, is_named(".matmul", ".batch_matmul"), ops="contraction")
plain("structured.decompose_interface", 10, is_a(linalg.Softmax), ops="softmax")
plain("structured.rewrite_in_destination_passing_style", 3, is_a(tensor.Pad), ops="pad")
plain("structured.insert_slice_to_copy", 1, is_a(tensor.InsertSlice), ops="insert_slice")
