"""Passes that rewrite structured ops into other structured ops."""

from __future__ import annotations

from tilery.ir import Error, Operation
from tilery.passes import Count, Size, register_pass
from tilery.passes.attempts import try_each


@register_pass("linalg-generalize-named-ops")
def _generalize_named_ops(root: Operation) -> None:
    """Turns every named structured op into a linalg.generic."""
    from tilery.rewrite import apply_patterns
    from tilery.transforms.structured.loop_order import generalize_named_ops

    generalize_named_ops(root)
    apply_patterns(root, [])


@register_pass("linalg-specialize-generic-ops")
def _specialize_generic_ops(root: Operation) -> None:
    """Turns each linalg.generic that spells out a named op into that op."""
    from tilery.transforms.structured.specialize import specialize_generic_ops

    specialize_generic_ops(root)


@register_pass("linalg-fuse-elementwise-ops")
def _fuse_elementwise_ops(root: Operation) -> None:
    """Fuses each elementwise linalg.generic into the one linalg.generic that reads it."""
    from tilery.rewrite import apply_patterns
    from tilery.transforms.structured.elementwise import fuse_elementwise_ops
    from tilery.transforms.structured.forms import TRANSPOSED_CONSTANTS

    apply_patterns(root, [TRANSPOSED_CONSTANTS])
    fuse_elementwise_ops(root)


@register_pass("linalg-fold-unit-extent-dims")
def _fold_unit_extent_dims(root: Operation, *, use_rank_reducing_slices: bool = False) -> None:
    """Drops the loops and dimensions of size 1 from linalg.generic ops, pads and slices."""
    from tilery.transforms.structured.unit_dims import fold_unit_extent_dims

    fold_unit_extent_dims(root, via_slices=use_rank_reducing_slices)


@register_pass("linalg-morph-ops")
def _morph_ops(
    root: Operation,
    *,
    named_to_category: bool = False,
    category_to_generic: bool = False,
    named_to_generic: bool = False,
    generic_to_named: bool = False,
) -> None:
    """Moves ops between named forms, linalg.elementwise and linalg.contract, and linalg.generic."""
    from tilery.dialects import linalg
    from tilery.transforms.structured.forms import to_category
    from tilery.transforms.structured.loop_order import generalize, generalize_named_ops
    from tilery.transforms.structured.specialize import specialize_generic_ops

    if generic_to_named and (named_to_generic or category_to_generic):
        raise Error("--linalg-morph-ops can't go both to linalg.generic and from it")
    if generic_to_named:
        specialize_generic_ops(root)
    if named_to_category:
        try_each(root.walk(linalg.Pointwise), to_category)
    if category_to_generic:
        try_each([*root.walk(linalg.Elementwise), *root.walk(linalg.Contract)], generalize)
    if named_to_generic:
        generalize_named_ops(root)


@register_pass("linalg-fold-into-elementwise")
def _fold_into_elementwise(root: Operation) -> None:
    """Lets each linalg.elementwise read the source of a linalg.transpose."""
    from tilery.rewrite import apply_patterns
    from tilery.transforms.structured.forms import REARRANGEMENTS_INTO_ELEMENTWISE

    apply_patterns(root, [REARRANGEMENTS_INTO_ELEMENTWISE])


@register_pass("linalg-inline-scalar-operands")
def _inline_scalar_operands(root: Operation) -> None:
    """Lets the body of a linalg.generic fetch the inputs of which it reads just one element."""
    from tilery.rewrite import apply_patterns
    from tilery.transforms.structured.operands import SCALAR_INPUTS

    apply_patterns(root, [SCALAR_INPUTS])


@register_pass("simplify-depthwise-conv")
def _simplify_depthwise_conv(root: Operation) -> None:
    """Drops a channel multiplier of 1 from 2-D depthwise convolutions."""
    from tilery.transforms.structured.forms import drop_channel_multiplier

    ops = [op for op in root.walk() if op.name.startswith("linalg.depthwise_conv_2d_nhwc_hwcm")]
    try_each(ops, drop_channel_multiplier)


@register_pass("linalg-block-pack-matmul")
def _block_pack_matmul(
    root: Operation,
    *,
    block_factors: tuple[Size, ...] = (),
    allow_padding: bool = True,
    mnk_padded_multiples: tuple[Size, ...] = (),
    mnk_order: tuple[Count, ...] = (0, 1, 2),
    lhs_transpose_outer_blocks: bool = False,
    lhs_transpose_inner_blocks: bool = False,
    rhs_transpose_outer_blocks: bool = True,
    rhs_transpose_inner_blocks: bool = True,
) -> None:
    """Packs the operands of matrix products on tensors into blocks, and unpacks the results."""
    from tilery.dialects import linalg
    from tilery.rewrite import Rewriter, apply_patterns
    from tilery.transforms.structured.block_matmul import Layout, block_pack, is_matrix_product

    if len(block_factors) != 3 or len(mnk_padded_multiples) not in (0, 3) or sorted(mnk_order) != [0, 1, 2]:
        raise Error(
            "--linalg-block-pack-matmul needs three block-factors, three mnk-padded-multiples or none, "
            "and an mnk-order of 0, 1 and 2"
        )
    layouts = (
        Layout(lhs_transpose_outer_blocks, lhs_transpose_inner_blocks),
        Layout(rhs_transpose_outer_blocks, rhs_transpose_inner_blocks),
    )

    def pack(rewriter: Rewriter, op: linalg.StructuredOp) -> None:
        choices = {"order": mnk_order, "multiples": mnk_padded_multiples}
        block_pack(rewriter, op, block_factors, layouts, allow_padding=allow_padding, **choices)

    try_each(filter(is_matrix_product, root.walk(linalg.StructuredOp)), pack)
    apply_patterns(root, [])


@register_pass("fold-tensor-subset-ops")
def _fold_tensor_subset_ops(root: Operation) -> None:
    """Folds slices of tensors into the transfers and insertions next to them."""
    from tilery.rewrite import apply_patterns
    from tilery.transforms.cleanup.tensor_patterns.slices import CONSECUTIVE_INSERTIONS
    from tilery.transforms.vector.patterns.slices import SLICES_INTO_TRANSFERS

    apply_patterns(root, [CONSECUTIVE_INSERTIONS, SLICES_INTO_TRANSFERS])


@register_pass("reify-result-shapes")
def _reify_result_shapes(root: Operation) -> None:
    """Gives the results of tensor.pad and tensor.concat the sizes that their operands decide."""
    from tilery.dialects import tensor
    from tilery.transforms.cleanup.tensor_patterns.sizes import state_known_sizes

    try_each([op for op in root.walk() if isinstance(op, tensor.Pad | tensor.Concat)], state_known_sizes)
