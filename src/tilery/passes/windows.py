"""The passes for convolutions, poolings and stencils, in the order in which the scheduler runs them."""

from __future__ import annotations

from tilery.ir import Operation
from tilery.passes import register_pass
from tilery.passes.context import Context


@register_pass("tilery-simplify-graph")
def simplify_graph(root: Operation, *, layouts: bool = True) -> None:
    """Chooses layouts, fuses elementwise ops and numbers the ops, but keeps pads and concatenations whole."""
    from tilery.bufferize.decompose import decompose_tensor_ops
    from tilery.dialects import tensor
    from tilery.lowering.shape import lower_all_shapes
    from tilery.rewrite import Rewriter
    from tilery.transforms.cleanup.inline import inline_calls
    from tilery.transforms.graph import simplification
    from tilery.transforms.sums.widening import ADDED_CAST

    def stays(op: Operation) -> bool:
        return isinstance(op, tensor.Pad | tensor.Concat) or ADDED_CAST in op.attrs

    lower_all_shapes(root)
    inline_calls(root)
    decompose_tensor_ops(root, Rewriter(), keep=stays)
    simplification.simplify_graph(root, layouts=layouts)


@register_pass("tilery-fuse-chains")
def fuse_chains(root: Operation) -> None:
    """Tiles each op that has `tilery.chain_tile`, and overlaps the tiles of its `tilery.chain`."""
    from tilery.transforms.graph import chains, tile_products

    for loop in chains.fuse_chains(root):
        tile_products.shape_products(loop)


@register_pass("tilery-use-winograd")
def use_winograd(root: Operation, context: Context) -> None:
    """Computes each 3x3 convolution that has `tilery.winograd` with 16 products for every 36."""
    from tilery import runtime
    from tilery.transforms.graph import winograd

    winograd.use_winograd_where_marked(root, (context.target or runtime.host_target()).vector_bytes)


@register_pass("tilery-unroll-windows")
def unroll_windows(root: Operation, *, most_taps: int = 49) -> None:
    """Makes elementwise each pooling, depthwise convolution or stencil with at most `most-taps` taps."""
    from tilery.transforms.graph import preparation
    from tilery.transforms.structured import unrolled_windows
    from tilery.transforms.structured.schedule_attributes import number_ops

    for op in unrolled_windows.unroll_small_windows(root, most_taps):
        preparation.fuse_into_reader(op)
    number_ops(root)


@register_pass("tilery-absorb-pads")
def absorb_pads(root: Operation) -> None:
    """Lets elementwise ops that have their plans look up the source of a pad, which is then never made."""
    from tilery.transforms.structured import padded_inputs

    padded_inputs.absorb_pads(root)


@register_pass("tilery-spell-out-copies")
def spell_out_copies(root: Operation) -> None:
    """Gives a `linalg.copy` to each large slice that is inserted or returned, and numbers the ops."""
    from tilery.transforms.graph import large_copies
    from tilery.transforms.structured.schedule_attributes import number_ops

    large_copies.spell_out_copies(root)
    number_ops(root)
