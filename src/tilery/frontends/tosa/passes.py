"""The passes that lower TOSA, under MLIR's names. They import the builder only if there is work for it."""

from __future__ import annotations

from tilery.ir import Operation
from tilery.passes import register_pass
from tilery.passes.frontends import has_tosa

_NAMED = "conv2d conv3d depthwise_conv2d transpose_conv2d matmul max_pool2d avg_pool2d transpose"
_TENSOR = "concat pad reshape slice"
_NOT_FOR_LINALG = f"{_TENSOR} apply_scale scatter"


def _tosa_names(names: str) -> set[str]:
    return {f"tosa.{name}" for name in names.split()}


def _lower_each(root: Operation, names: str, *, all_but: bool = False, filters_last: bool = False) -> None:
    if has_tosa(root):
        from tilery.frontends.tosa.lowering import lower_one_by_one

        listed = _tosa_names(names)
        lower_one_by_one(root, lambda op: (op.name in listed) != all_but, filters_last=filters_last)


@register_pass("tilery-lower-tosa")
def lower_tosa(root: Operation) -> None:
    """Lowers all of TOSA, as compiling does. Quantized types become the integers that store them."""
    if has_tosa(root):
        from tilery.frontends.tosa import lowering, structure

        structure.strip_quantized_types(root)
        structure.lower_variables(root)
        structure.lower_control_flow(root)
        structure.lower_constants(root)
        lowering.lower_together(root)


@register_pass("tosa-to-linalg-named")
def tosa_to_linalg_named(root: Operation, *, prefer_conv2d_kernel_layout_hwcf: bool = False) -> None:
    """Lowers TOSA's products, convolutions, pools and transposes, to named ops where linalg has them."""
    _lower_each(root, _NAMED, filters_last=prefer_conv2d_kernel_layout_hwcf)


@register_pass("tosa-to-linalg")
def tosa_to_linalg(root: Operation) -> None:
    """Lowers the TOSA operators that compute, and leaves those of the other tosa-to-* passes."""
    _lower_each(root, _NOT_FOR_LINALG, all_but=True)


@register_pass("tosa-to-tensor")
def tosa_to_tensor(root: Operation) -> None:
    """Lowers tosa.concat, tosa.pad, tosa.reshape and tosa.slice."""
    _lower_each(root, _TENSOR)


@register_pass("tosa-to-arith")
def tosa_to_arith(root: Operation, *, include_apply_rescale: bool = False) -> None:
    """Lowers tosa.const, and on request tosa.apply_scale."""
    from tilery.frontends.tosa.structure import lower_constants

    lower_constants(root)
    if include_apply_rescale:
        _lower_each(root, "apply_scale")


@register_pass("tosa-to-scf")
def tosa_to_scf(root: Operation) -> None:
    """Lowers tosa.cond_if, tosa.while_loop and tosa.scatter."""
    from tilery.frontends.tosa.structure import lower_control_flow

    lower_control_flow(root)
    _lower_each(root, "scatter")


@register_pass("tosa-to-mlprogram")
def tosa_to_mlprogram(root: Operation) -> None:
    """Turns TOSA's variables into ml_program globals."""
    from tilery.frontends.tosa.structure import lower_variables

    lower_variables(root)


@register_pass("tosa-infer-shapes")
def tosa_infer_shapes(root: Operation) -> None:
    """Gives the results of TOSA's operators the sizes that their operands show."""
    from tilery.frontends.tosa.structure import infer_shapes

    infer_shapes(root)


@register_pass("tosa-optional-decompositions")
def tosa_optional_decompositions(root: Operation) -> None:
    """Lowers tosa.transpose_conv2d, which MLIR's pass turns into other operators."""
    _lower_each(root, "transpose_conv2d")


@register_pass("tosa-to-linalg-pipeline")
def tosa_to_linalg_pipeline(root: Operation) -> None:
    """Runs tosa-infer-shapes, tosa-to-linalg-named and tosa-to-linalg."""
    tosa_infer_shapes(root)
    tosa_to_linalg_named(root)
    tosa_to_linalg(root)
