"""Puts a view of a larger buffer in a buffer's place, although the view has another layout."""

from __future__ import annotations

from tilery import ir
from tilery.dialects import affine, linalg, memref, vector
from tilery.dialects.memref import layouts
from tilery.dialects.tilery.addresses import Apart, OneToOne
from tilery.ir import Operation, Value
from tilery.rewrite import Rewriter

_TAKE_ANY_LAYOUT = (
    Apart,
    OneToOne,
    affine.Access,
    linalg.Softmax,
    linalg.StructuredOp,
    memref.Access,
    memref.Copy,
    memref.Dealloc,
    memref.Dim,
    memref.Rank,
    vector.Load,
    vector.Store,
    vector.Transfer,
)


def check_layout_can_change(buffer: Value) -> None:
    """Refuses unless each user can do with a view whose rows lie further apart, or start elsewhere."""
    for user in buffer.users:
        is_stored = isinstance(user, memref.Store | affine.Store) and user.operands[0] is buffer
        if isinstance(user, memref.SubView | memref.ExpandShape | memref.Transpose):
            check_layout_can_change(user.result)
        elif is_stored or not (isinstance(user, _TAKE_ANY_LAYOUT) or user.has(ir.Trait.UNKNOWN)):
            raise user.refusal(f"this '{user.name}' needs the buffer's layout to stay as it is")


def replace_by_view(rewriter: Rewriter, buffer: Value, view: Value) -> None:
    """For a buffer that has passed the check, and that nothing frees. The views of it are taken anew."""
    for user in list(buffer.users):
        if (again := _same_view_of(rewriter.before(user), user, view)) is None:
            rewriter.replace_operand(user, buffer, view)
        else:
            replace_by_view(rewriter, user.result, again)
            rewriter.erase(user)


def _same_view_of(rewriter: Rewriter, user: Operation, source: Value) -> Value | None:
    if isinstance(user, memref.SubView):
        return memref.subview(rewriter, source, *user.mixed_lists, user.dropped_dims)
    if isinstance(user, memref.ExpandShape):
        shape = user.result.type.shape
        return memref.expand_shape(rewriter, source, user.reassociation, user.mixed_output_shape, shape)
    if isinstance(user, memref.Transpose):
        type = layouts.transposed_type(source.type, user.permutation.positions)
        return rewriter.value(user.copy_with(source=source, result=type))
    return None
