"""The passes that rewrite the whole graph of ops, as the automatic scheduler does."""

from __future__ import annotations

from tilery.ir import UNIT, Operation
from tilery.passes import register_pass


@register_pass("tilery-widen-accumulators")
def widen_accumulators(root: Operation, *, always: bool = False) -> None:
    """Accumulates f16 and bf16 in f32, `always` or if the module has `tilery.accurate_sums`."""
    from tilery.transforms.structured.kernel.casts import widen_planned_ops
    from tilery.transforms.sums import policy, widening

    is_forced = always and not policy.wants_accurate_sums(root)
    if is_forced:
        policy.require_accurate_sums(root)
    widen_planned_ops(root)
    widening.widen_all_accumulators(root)
    if is_forced:
        del root.attrs[policy.ACCURATE_SUMS]
    for op in root.walk():
        op.attrs.pop(widening.ADDED_CAST, None)


@register_pass("tilery-keep-attention")
def keep_attention(root: Operation) -> None:
    """Marks the module, so that `tilery-prepare` leaves the loops of attention's ops as they are."""
    from tilery.transforms.graph.reshapes import KEEPS_ATTENTION

    root.attrs[KEEPS_ATTENTION] = UNIT


@register_pass("tilery-prepare")
def prepare(root: Operation) -> None:
    """Inlines calls, spells everything out as structured ops, fuses elementwise ones, and numbers them."""
    from tilery.bufferize.decompose import decompose_tensor_ops
    from tilery.lowering.shape import lower_all_shapes
    from tilery.rewrite import Rewriter
    from tilery.transforms.cleanup.inline import inline_calls
    from tilery.transforms.graph import preparation
    from tilery.transforms.graph.channels_last import put_channels_last
    from tilery.transforms.graph.reshapes import drop_unit_dims_of_pads
    from tilery.transforms.sums.widening import ADDED_CAST

    lower_all_shapes(root)
    inline_calls(root)
    put_channels_last(root)
    drop_unit_dims_of_pads(root)
    decompose_tensor_ops(root, Rewriter(), keep=lambda op: ADDED_CAST in op.attrs)
    preparation.prepare(root)


@register_pass("tilery-fuse-groups")
def fuse_groups(root: Operation) -> None:
    """Tiles each op that has `tilery.group_tile`, and fuses the ops whose `tilery.group` is its number."""
    from tilery.transforms.graph import groups

    groups.fuse_groups(root)


@register_pass("tilery-make-versions")
def make_versions(root: Operation) -> None:
    """Gives each op that has `tilery.versions` a copy for each range of sizes, chosen at run time."""
    from tilery.transforms.graph import preparation, versions

    versions.make_versions(root)
    preparation.prepare(root)


@register_pass("tilery-number-ops")
def number_ops(root: Operation) -> None:
    """Numbers the structured ops afresh, in `tilery.op`, so that a schedule can name new ones."""
    from tilery.transforms.structured import schedule_attributes

    schedule_attributes.number_ops(root)
